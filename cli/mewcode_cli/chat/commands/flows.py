"""`/flow` and `/review`."""

from contextlib import suppress

from mewcode.base.errors import MewError, UsageError
from mewcode.spec.loader import Definition, load_named, load_workflow
from mewcode.spec.lookup import available_workflows
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.actions import (
    Action,
    Words,
    flag_words,
    flags_and_words,
    split_words,
    take_flags,
    with_actions,
    words_before,
)
from mewcode_cli.chat.commands.output import short, show_table
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.common.options import CHAT

REVIEW_FLAGS = {"--base REF": "Compare with this branch, tag or commit"}
SAVE_FLAGS = {
    "--budget CAPS": "Such as usd=2,tokens=1M",
    "--user": "For all your projects",
    "--yes": "Do not ask. Never replaces a file",
}


def commands(chat: Chat) -> list[Command]:
    return [
        with_actions(
            "flow",
            "List or run workflows, or save this chat as one",
            Action("list", "Show the workflows", _list, only_reads=True),
            Action(
                "run", "Run one here, on this chat's budget", _run, "NAME [INPUT=VALUE]...", False, _words
            ),
            Action("save", "Draft a workflow from this chat", _save, "NAME", flags=SAVE_FLAGS),
        ),
        Command(
            "review",
            "Review the changes, and tell the agent the findings",
            _review,
            "[--base REF] [FOCUS]",
            complete=lambda chat, typed: flag_words(REVIEW_FLAGS, typed),
            details=[*REVIEW_FLAGS.items(), ("FOCUS", "What to pay special attention to")],
        ),
    ]


def _has_budget(chat: Chat) -> bool:
    return any(account.budget.caps for account in chat.context.accounts)


def _by_name(chat: Chat, name: str, *, has_budget: bool = True) -> Definition:
    """Never a file in the working directory, which the agent could have written."""
    directory = chat.directory
    return load_workflow(available_workflows(directory)[name][1], has_budget=has_budget, directory=directory)


async def _review(chat: Chat, arguments: str) -> None:
    from mewcode_cli.chat.commands.child_runs import run_child

    flags, focus = take_flags(arguments, REVIEW_FLAGS)
    definition = _by_name(chat, "review", has_budget=_has_budget(chat))
    await run_child(
        chat, f"/review {arguments}".strip(), definition, flags | ({"focus": focus} if focus else {})
    )


async def _list(chat: Chat, arguments: str) -> None:
    from mewcode.config.trust import Trust

    directory, rows = chat.directory, []
    trust = Trust(directory)
    for name, (level, path) in available_workflows(directory, trust).items():
        try:
            workflow = load_workflow(path, has_budget=True, directory=directory).workflow
            needed = " ".join(f"{key}=..." for key, spec in workflow.inputs.items() if spec.required)
            about = short(chat, workflow.description) + (f" Needs {needed}" if needed else "")
        except MewError:
            about = f"Invalid. See: mewcode flow validate {name}"
        if name != CHAT:
            rows.append((name, level, about.strip()))
    show_table(chat, ("Workflow", "From", "Description"), rows)
    if trust.notice:
        chat.say(trust.notice, "warning")


async def _run(chat: Chat, arguments: str) -> None:
    from mewcode_cli.chat.commands.child_runs import run_child

    name, *words = split_words(arguments)
    inputs: dict[str, str] = {}
    # `-i` is how the command line says it, and how its messages do.
    for word in (each for each in words if each != "-i"):
        key, equals, value = word.partition("=")
        if not equals:
            raise UsageError(f"'{word[:80]}' does not set an input. Write NAME=VALUE, or NAME=\"TWO WORDS\".")
        if key in inputs:
            raise UsageError(f"The input '{key}' is given twice. For a list, write {key}=a,b.")
        inputs[key] = value
    if name in available_workflows(chat.directory):
        definition = _by_name(chat, name, has_budget=_has_budget(chat))
    else:
        definition = load_named(name, chat.directory, has_budget=_has_budget(chat))
    await run_child(chat, f"/flow run {arguments}", definition, inputs)


async def _save(chat: Chat, arguments: str) -> None:
    from mewcode_cli.chat.commands.flow_save import save_flow

    flags, words = flags_and_words(arguments, SAVE_FLAGS)
    if len(words) != 1:
        raise UsageError("Write it as: /flow save NAME")
    await save_flow(
        chat, words[0], caps=flags.get("budget"), for_user="user" in flags, asks="yes" not in flags
    )


def _words(chat: Chat, typed: str) -> Words:
    if not (before := words_before(typed)):
        return [
            (name, level) for name, (level, _) in available_workflows(chat.directory).items() if name != CHAT
        ]
    with suppress(MewError, KeyError):
        inputs, given = _by_name(chat, before[0]).workflow.inputs, [e.partition("=")[0] for e in before[1:]]
        return [(f"{name}=", spec.description) for name, spec in inputs.items() if name not in given]
    return ()
