"""`/memory`."""

import asyncio
from collections.abc import Sequence
from typing import TYPE_CHECKING

from mewcode.base.errors import UsageError
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.actions import Action, Words, split_words, take_flags, with_actions
from mewcode_cli.chat.commands.output import short, show_table, show_text
from mewcode_cli.chat.commands.registry import Command
from mewcode_steps.features.memory.settings import MemoryKeys

if TYPE_CHECKING:
    from mewcode_steps.features.memory.entry import Entry
    from mewcode_steps.features.memory.library import Library

ADD_FLAGS = {
    "--user": "For all your projects",
    "--always": "Recall it whatever the task",
    "--kind KIND": "preference, correction, project or reference",
    "--replaces ID": "The memory that it corrects",
}


def commands(chat: Chat) -> list[Command]:
    return [
        with_actions(
            "memory",
            "List, add or forget memories",
            Action("list", "Show all, or those that match", _list, "[WORDS]", only_reads=True),
            Action("add", "Remember a fact for this project", _add, "TEXT", flags=ADD_FLAGS),
            Action("forget", "Delete memories", _forget, "ID...", complete=_ids),
        )
    ]


def _library(chat: Chat) -> "Library":
    from mewcode_steps.features.memory.recall import library_of

    return library_of(chat.context)


async def _list(chat: Chat, query: str) -> None:
    library = _library(chat)
    entries = [match.entry for match in library.search(query, 20)] if query else library.entries()
    if entries:
        _show(chat, entries)
    else:
        chat.say("No memory matches." if query else "No memories. Add one with /memory add TEXT.", "info")
    for problem in library.problems:
        show_text(chat, str(problem), "warning")
    _warn_if_unused(chat)


async def _add(chat: Chat, arguments: str) -> None:
    flags, text = take_flags(arguments, ADD_FLAGS)
    if not text:
        raise UsageError("Write it as: /memory add TEXT")
    saved = await asyncio.to_thread(
        _library(chat).add,
        text,
        level="user" if "user" in flags else None,
        kind=flags.get("kind"),
        always="always" in flags,
        replaces=[flags["replaces"]] if "replaces" in flags else [],
    )
    instead = f", in place of {', '.join(each.id for each in saved.replaced)}" if saved.replaced else ""
    chat.say(f"{'Remembered' if saved.is_new else 'Already remembered'} as {saved.entry.id}{instead}", "info")
    if saved.is_new:
        chat.notes.append(f"The user saved this as a memory: {saved.entry.text}")
    _warn_if_unused(chat)


async def _forget(chat: Chat, arguments: str) -> None:
    entries = await asyncio.to_thread(_library(chat).forget, split_words(arguments))
    chat.say("Forgot:", "info")
    _show(chat, entries)
    # It may have been recalled into the conversation, which cannot be changed.
    chat.notes += [f"The user deleted this memory, so disregard it: {short(chat, e.text)}" for e in entries]


def _show(chat: Chat, entries: Sequence["Entry"]) -> None:
    def kind(entry: "Entry") -> str:
        marks = (entry.kind, "always" * entry.always, "replaced" if entry.replaced_by else "")
        return ", ".join(filter(None, marks))

    show_table(chat, ("Id", "Kind", "Text"), [(e.id, kind(e), short(chat, e.text, 300)) for e in entries])


def _warn_if_unused(chat: Chat) -> None:
    if not MemoryKeys.of(chat.run.config.settings).memory.enabled:
        chat.say("Agents use no memories, because memory.enabled is false.", "warning")


def _ids(chat: Chat, typed: str) -> Words:
    return [(each.id, short(chat, each.text)) for each in _library(chat).entries()] if chat.is_open else []
