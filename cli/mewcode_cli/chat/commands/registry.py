"""The one registry of slash commands."""

import logging
from collections.abc import Awaitable, Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from mewcode.base import plugins
from mewcode.base.errors import UsageError, suggest
from mewcode_cli.chat.chat import Chat

COMMANDS = "mewcode.commands"
log = logging.getLogger("mewcode.chat")


@dataclass(frozen=True)
class Command:
    """An entry of `mewcode.commands` is a function that takes the chat and yields these."""

    name: str
    description: str
    run: Callable[[Chat, str], Awaitable[str | None]]
    """Gets the rest of the line. Returns a message to send to the agent, if any. May raise `MewError`."""
    usage: str = ""
    aliases: Sequence[str] = ()
    only_reads: Callable[[str], bool] = lambda arguments: False
    """Whether it may run, with these arguments, while a turn is under way."""
    complete: Callable[[Chat, str], Iterable[tuple[str, str]]] = lambda chat, typed: ()
    """Given the arguments so far, the words that may come last, each with a description."""
    is_custom: bool = False
    """Made from a skill, a file or a server's prompt. It never hides another command."""
    details: Sequence[tuple[str, str]] = ()
    """For `/help NAME`: each form of its arguments, with what that does."""
    file: Path | None = None
    """The Markdown file that it was made from."""
    gives_way: bool = False
    """To any other command of its name, which people may have had before this one existed."""
    spare_name: str = ""
    """What it is called if its own name is taken."""


def always(arguments: str) -> bool:
    return True


def all_commands(chat: Chat) -> list[Command]:
    """Read anew each time, so that new files and skills need no restart."""
    found: list[Command] = []
    for source in plugins.names(COMMANDS):
        try:
            found += plugins.load(COMMANDS, source)(chat)
        except Exception as error:
            log.warning("The commands of %s failed to load", source, exc_info=True)
            chat.warn_once(f"The commands of '{source}' are left out: {error}")
    taken: set[str] = set()
    kept = []
    for command in sorted(found, key=lambda each: (each.gives_way, each.is_custom)):
        if command.name in taken and command.spare_name:
            command = replace(command, name=command.spare_name, file=None)
        if command.name not in taken:
            kept.append(replace(command, aliases=[each for each in command.aliases if each not in taken]))
            taken.update((command.name, *command.aliases))
        elif command.file and not any(each.is_custom and each.name == command.name for each in kept):
            chat.warn_once(f"A command is skipped: /{command.name} is built in. Rename {command.file}")
    return sorted(kept, key=lambda each: (each.is_custom, each.name))


def find_command(chat: Chat, line: str) -> tuple[Command, str] | None:
    """With its arguments. None for a message that merely starts with a path, such as /etc/hosts."""
    name, *rest = line[1:].split(maxsplit=1) or ["help"]
    by_name = {each: command for command in all_commands(chat) for each in (command.name, *command.aliases)}
    if command := by_name.get(name) or by_name.get(name.lower()):
        return command, "".join(rest).strip()
    group, colon, member = name.partition(":")
    if command := by_name.get(group + colon):
        # An MCP server stands for its prompts, which are not known until it has started.
        return command, " ".join([member, *rest]).strip()
    if "/" in name:
        return None
    hint = suggest(name, by_name)
    raise UsageError(f"There is no command /{name}. {hint if hint.startswith('Did') else 'See /help.'}")
