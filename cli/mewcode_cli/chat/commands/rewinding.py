"""`/rewind`: back to before a message, with the conversation, the files or both."""

from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from mewcode.engine.resuming import Resume
from mewcode.errors import UsageError
from mewcode_cli.chat.catalogue import MOST_TO_PICK, TITLE_WIDTH
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.chat.frontend import Cleared, Dialog, Drafted, Option
from mewcode_cli.chat.messages import Sent, messages_in
from mewcode_cli.chat.sessions import continuing
from mewcode_cli.chat.undoing import Undoing, plan_undoing
from mewcode_cli.display.text import one_line

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat

USAGE = "[N] [both|conversation|files] | undo"
_PARTS = {"both": "Conversation and files", "conversation": "Conversation only", "files": "Files only"}
# Not below a prompt, whose records a later rewind takes back.
_UNDOINGS = "@undoings"


def commands(chat: "Chat") -> Iterator[Command]:
    description = "Go back to before a message: the conversation, the files or both"
    yield Command("rewind", description, rewind, USAGE, complete=_complete)


def _complete(chat: "Chat", typed: str) -> Iterable[tuple[str, str]]:
    return [*_PARTS.items(), *([] if " " in typed else [("undo", "Get back the files of the last rewind")])]


async def rewind(chat: "Chat", arguments: str) -> None:
    words = arguments.lower().split()
    if words == ["undo"]:
        return await _undo(chat)
    numbers, parts = [each for each in words if each.isdecimal()], [each for each in words if each in _PARTS]
    if len(numbers) > 1 or len(parts) > 1 or len(numbers + parts) < len(words):
        raise UsageError(f"Write: /rewind {USAGE}")
    if (message := await _message(chat, numbers[0] if numbers else None)) is None:
        return None
    undoing = await plan_undoing(chat.context, lambda seq, key: seq > message.seq)
    if (part := parts[0] if parts else await _part(chat, message, undoing)) is None:
        return None
    restored = [] if part == "conversation" else await _restore(chat, undoing)
    if restored is None:
        return None
    left = [name for name in (*undoing.names, *undoing.lost) if name not in restored]
    report = _report(restored, left)
    if part == "files":
        _tell_model(chat, restored)
        return chat.say(report or "The chat has changed no files since that message.", "info")

    def arrived() -> None:
        chat.say(f"Rewound to before: {one_line(message.text, TITLE_WIDTH)}\n{report}".strip(), "info")
        if left:
            chat.notes.append(f"The user took back later messages, but their changes stay in: {_some(left)}")
        chat.frontend.show(Drafted("", message.text))

    how = Resume(start_at=message.key, past_stop=True, keep_files=True)
    chat.frontend.show(Cleared(""))
    return chat.leave(continuing(chat.run.id, how), arrived, learns=False)


async def _message(chat: "Chat", number: str | None) -> Sent | None:
    messages = {str(place): each for place, each in enumerate(reversed(messages_in(chat.run.journal)), 1)}
    if not messages:
        raise UsageError("There is no message to go back to yet.")
    if number is None:
        options = [Option(place, one_line(each.text, TITLE_WIDTH)) for place, each in messages.items()]
        choice = await chat.decide(Dialog("pick", "Go back to before which message?", options[:MOST_TO_PICK]))
        return messages[choice.value] if choice else None
    if number not in messages:
        raise UsageError(f"Say how many messages to go back, from 1 to {len(messages)}.")
    return messages[number]


async def _part(chat: "Chat", message: Sent, undoing: Undoing) -> str | None:
    if not undoing.names:
        return "conversation"
    options = [Option(value, label) for value, label in _PARTS.items()]
    body = f"Changed since: {_some(undoing.names)}"
    if chat.context.workspace.store is None:
        body += "\nOutside git, what commands changed cannot be undone."
    choice = await chat.decide(Dialog("pick", "Restore what?", options, body))
    return choice.value if choice else None


async def _restore(chat: "Chat", undoing: Undoing) -> list[str] | None:
    """None if the person thought better of it."""
    names = undoing.names
    if undoing.touched:
        options = [
            Option("keep", "Leave them, and restore the others"),
            Option("overwrite", "Restore them too", "/rewind undo gets them back"),
        ]
        title = "These files also have changes that are not the chat's."
        if (choice := await chat.decide(Dialog("pick", title, options, _some(undoing.touched)))) is None:
            chat.say("Nothing was rewound.", "info")
            return None
        if choice.value != "overwrite":
            names = [name for name in names if name not in undoing.touched]
    if not names:
        return []
    key = f"{_UNDOINGS}/{chat.run.journal.next_seq}"
    chat.run.journal.record("undoing", _UNDOINGS, {"key": key})
    return await undoing.carry_out(key, names)


async def _undo(chat: "Chat") -> None:
    if (last := chat.run.journal.get("undoing", _UNDOINGS)) is None:
        raise UsageError("No rewind has changed files in this chat.")
    undoing = await plan_undoing(chat.context, lambda seq, key: f"{last.data['key']}/" in key)
    if (restored := await _restore(chat, undoing)) is not None:
        _tell_model(chat, restored)
        left = [name for name in (*undoing.names, *undoing.lost) if name not in restored]
        chat.say(_report(restored, left) or "The files are as they were before that rewind.", "info")


def _tell_model(chat: "Chat", restored: Sequence[str]) -> None:
    if restored:
        chat.notes.append(
            f"The user restored other versions of these files. Read them again: {_some(restored)}"
        )


def _report(restored: Sequence[str], left: Sequence[str]) -> str:
    lines = [f"Restored {_some(restored)}. To get back what was replaced: /rewind undo"] if restored else []
    return "\n".join(lines + ([f"Not restored: {_some(left)}"] if left else []))


def _some(names: Sequence[str], most: int = 12) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")
