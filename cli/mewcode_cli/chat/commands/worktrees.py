"""`/worktree`: moves the conversation into a git worktree, and out of it."""

import re
from typing import cast

from mewcode.base.errors import UsageError, suggest
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.actions import Action, Words, flags_and_words, with_actions
from mewcode_cli.chat.commands.output import show_table, show_text
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.chat.commands.surroundings import begin, conversation_name
from mewcode_cli.chat.frontend import Dialog, Option
from mewcode_cli.chat.partner import partner_phase
from mewcode_steps.features.worktrees.places import current_worktree, enter_worktree, list_worktrees, owner_of

WAYS_OUT = {
    "merge": "Bring its changes into your files",
    "keep": "Leave its changes in the worktree",
    "discard": "Drop its changes",
}
EXIT_FLAGS = {"--resolved": "After a conflict: the worktree's files now hold both sides"}


def commands(chat: Chat) -> list[Command]:
    return [
        with_actions(
            "worktree",
            "Work in an isolated copy of the files",
            Action("list", "Show this chat's worktrees", _list, only_reads=True),
            Action("enter", "Go into a new worktree, or one that you kept", _enter, "[NAME]", complete=_kept),
            Action(
                "exit",
                "Go back to your files",
                _exit,
                f"[{'|'.join(WAYS_OUT)}]",
                complete=lambda chat, typed: WAYS_OUT.items(),
                flags=EXIT_FLAGS,
            ),
        )
    ]


def _owner(chat: Chat) -> str:
    return owner_of(conversation_name(chat))


async def _list(chat: Chat, arguments: str) -> None:
    context, owner = chat.context, _owner(chat)
    current = current_worktree(context, owner)
    rows = []
    for tree in list_worktrees(context):
        state = "in use" if tree == current else "kept" if tree.owner == owner else "another agent's"
        rows.append((tree.name, state, tree.path))
    if rows:
        show_table(chat, ("Worktree", "State", "Folder"), rows)
    else:
        chat.say("This chat has no worktrees. Make one with /worktree enter [NAME].", "info")


async def _enter(chat: Chat, name: str) -> None:
    if not re.fullmatch(r"([A-Za-z0-9][A-Za-z0-9_-]{0,39})?", name):
        raise UsageError(f"'{name[:80]}' cannot name a worktree. Use up to 40 letters, digits, '-' and '_'.")
    context = begin(chat.context, f"/worktree enter {name}")
    await enter_worktree(context, context.key, _owner(chat), name)


async def _exit(chat: Chat, arguments: str) -> None:
    from mewcode_steps.features.worktrees import exit as leaving

    flags, words = flags_and_words(arguments, EXIT_FLAGS)
    owner, way = _owner(chat), " ".join(words).lower()
    if way and way not in WAYS_OUT:
        raise UsageError(f"A worktree cannot be left with '{way[:80]}'. {suggest(way, WAYS_OUT)}")
    if (tree := current_worktree(chat.context, owner)) is None:
        raise UsageError("No worktree is in use, so there is none to leave.")
    if not way and (changed := await tree.changed(chat.context)):
        options = [Option(each, each.capitalize(), meaning) for each, meaning in WAYS_OUT.items()]
        title = f"What is to become of the changes in '{tree.name}'?"
        if (choice := await chat.decide(Dialog("pick", title, options, leaving.named(changed)))) is None:
            raise UsageError("You are still in the worktree. Write /worktree exit merge, keep or discard.")
        way = choice.value
    context = begin(chat.context, f"/worktree exit {way}")
    # Without changes it is still kept if nobody chose, since it may hold ignored files or commits.
    action = cast(leaving.Action, way or "keep")
    try:
        said = await leaving.exit_worktree(context, context.key, owner, action, resolved="resolved" in flags)
    except leaving.MergeConflict as conflict:
        show_text(chat, conflict.patch, "diff")
        chat.notes.append(
            f"The user tried to merge the worktree. {conflict} The workspace's changes:\n{conflict.patch}"
        )
        raise UsageError(
            f"{conflict} Work the changes above into the worktree, or have the agent do it. "
            "Then: /worktree exit merge --resolved"
        ) from None
    chat.notes.append(f"The user left the worktree. {said}")


def _kept(chat: Chat, typed: str) -> Words:
    trees = list_worktrees(chat.context, _owner(chat)) if chat.is_open and partner_phase(chat) else []
    return [(each.name, each.branch) for each in trees]
