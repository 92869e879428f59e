"""`/diff`, `/undo`, `/init`, `/context`, `/copy` and `/export`."""

import asyncio
import shutil
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from subprocess import DEVNULL, PIPE

from mewcode.base.errors import UsageError
from mewcode.base.units import format_tokens
from mewcode.journal.history import History
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.output import show_table, show_text
from mewcode_cli.chat.commands.registry import Command, always
from mewcode_cli.chat.commands.rewind import rewind
from mewcode_cli.chat.commands.surroundings import conversation_name
from mewcode_cli.chat.frontend import Copied
from mewcode_cli.chat.shell import working_context
from mewcode_cli.chat.status import status_of
from mewcode_steps.agent.conversation import Conversation
from mewcode_steps.agent.shared_conversations import shared_conversation
from mewcode_steps.models.messages import Text, ToolCall, ToolResult
from mewcode_steps.models.tokens import estimate_tokens, tokens_of

INIT = """\
Write {file}: what a coding agent must know to work in this project, and could not quickly see for itself.
Read the README, the build and CI files, and some of the code and tests first. Give the exact commands that \
set up, build, lint and test it, one test alone included; how its main parts fit together; and the \
conventions that a newcomer would break. Keep it under 100 lines, with no general advice and nothing that \
you have not checked. If the file exists, keep what is true in it, and only correct or add."""
_INSTRUCTIONS = ("MEWCODE.md", "AGENTS.md", "CLAUDE.md")
_CLIPBOARDS = (["pbcopy"], ["wl-copy"], ["xclip", "-selection", "clipboard"], ["xsel", "-ib"], ["clip.exe"])


def commands(chat: Chat) -> Iterator[Command]:
    for command in (
        Command("diff", "Show what this chat has changed", _diff, "[PATH]", only_reads=always),
        Command("undo", "Take back the last message and its changes", _undo),
        Command("init", "Have the agent write the project's instructions", _init, "[WISHES]"),
        Command("context", "Show what fills the context window", _context, only_reads=always),
        Command("copy", "Copy the last reply", _copy, only_reads=always),
        Command("export", "Save the chat as Markdown", _export, "[FILE]", only_reads=always),
    ):
        yield replace(command, gives_way=True)


async def _diff(chat: Chat, path: str) -> None:
    workspace = working_context(chat).workspace
    wanted = (workspace.directory / path.removeprefix("@")).resolve() if path else workspace.root.resolve()
    diffs = [
        # Of a text file, the lines that name it say enough.
        each.patch[each.patch.find("\n--- ") + 1 :]
        for each in await workspace.diff_of_run()
        if (workspace.root.resolve() / each.path).is_relative_to(wanted)
    ]
    if diffs:
        show_text(chat, "".join(diffs), "diff")
    else:
        chat.say(
            f"This chat has changed nothing{' there' if path else ''}. For all changes: !git diff", "info"
        )


async def _undo(chat: Chat, arguments: str) -> None:
    if arguments:
        raise UsageError("/undo takes no arguments. To go further back, or keep a part: /rewind")
    await rewind(chat, "1 both")


async def _init(chat: Chat, wishes: str) -> str:
    root = working_context(chat).workspace.root
    file = next((name for name in _INSTRUCTIONS if (root / name).exists()), "AGENTS.md")
    return f"{INIT.format(file=root / file)}\n\n{wishes}".strip()


def _conversation(chat: Chat) -> Conversation:
    if conversation := shared_conversation(chat.context, conversation_name(chat)):
        return conversation
    raise UsageError("Nothing has been said in this chat yet.")


async def _context(chat: Chat, arguments: str) -> None:
    conversation, status = _conversation(chat), status_of(chat)
    system = estimate_tokens(conversation.prefix.system + conversation.prefix.environment)
    parts = Counter({"System prompt and instructions": system})
    parts["Tool definitions"] = Conversation(conversation.prefix).tokens() - system
    tools: dict[str, str] = {}
    for message in conversation.messages:
        for block in message.blocks:
            name = "Replies and tool calls" if message.role == "assistant" else "Your messages and files"
            if isinstance(block, ToolCall):
                tools[block.id] = block.name
            elif isinstance(block, ToolResult):
                name = f"Results of {tools.get(block.call_id, 'tools')}"
            parts[name] += tokens_of([block])
    used, window = status.context_used or parts.total(), status.context_window
    # The provider counts only the total.
    shares = [(name, round(tokens * used / parts.total())) for name, tokens in parts.most_common()]
    shares += [("Free", max(0, window - used))] if window else []
    rows = [(name, format_tokens(each), f"{each / (window or used):.0%}") for name, each in shares]
    show_table(chat, ("Part", "Tokens", "Share"), rows)
    chat.say("The parts are estimates. /compact frees room.", "info")


async def _copy(chat: Chat, arguments: str) -> None:
    replies = (each for each in reversed(_conversation(chat).messages) if each.role == "assistant")
    text = next((each.text for each in replies if any(isinstance(b, Text) for b in each.blocks)), "")
    if not text:
        raise UsageError("There is no reply to copy yet.")
    for program in (each for each in _CLIPBOARDS if shutil.which(each[0])):
        # Not among the run's processes: xclip stays behind to serve the clipboard.
        process = await asyncio.create_subprocess_exec(
            *program, env=chat.run.secrets.environment(), stdin=PIPE, stdout=DEVNULL, stderr=DEVNULL
        )
        await process.communicate(text.encode(errors="replace"))
        if process.returncode == 0:
            return chat.say("Copied the last reply.", "info")
    chat.frontend.show(Copied("", text))
    return chat.say("Asked the terminal to copy the last reply. If it does not, use /export.", "info")


async def _export(chat: Chat, name: str) -> None:
    from mewcode_steps.reports.export import as_markdown

    file = chat.directory / Path(name.strip("'\"") or f"{chat.run.id}.md").expanduser()
    await chat.run.journal.flush()
    text = "\n".join(as_markdown(await History.load(chat.store, chat.run.id)))
    try:
        with file.open("x", encoding="utf-8") as out:
            out.write(text)
    except FileExistsError:
        raise UsageError(f"{file} exists. Name another: /export FILE") from None
    chat.say(f"Saved the chat in {file}", "info")
