"""What may follow the text before the cursor: commands, their arguments and paths."""

import asyncio
import re
from collections.abc import Sequence

from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import Command, all_commands
from mewcode_cli.chat.mentions import START, as_mention
from mewcode_cli.chat.shell import working_context
from mewcode_cli.chat.terminal.files import Files
from mewcode_cli.chat.terminal.menu import OnEnter, Suggestion

MAX_WORD = 1024
_BEGINS_NAME, _BEGINS_ALIAS = 1, 2
_MENTION = re.compile(rf'{START}(?:"([^"\n]*)|([^\s"]*))\Z')
_LAST_WORD = re.compile(r"(?:\\ |\S)*\Z")
_COMMAND = re.compile(r"/([^\s/]*)(?:\s+(.*))?", re.DOTALL)


class Completer:
    def __init__(self, chat: Chat) -> None:
        self._chat = chat
        self._files = Files(chat.directory)

    def _here(self) -> Files:
        if (directory := working_context(self._chat).workspace.directory) != self._files.directory:
            self._files = Files(directory)
        return self._files

    def commands(self, before: str) -> list[Suggestion]:
        if not (self._chat.is_open and (match := _COMMAND.fullmatch(before))):
            return []
        name, arguments = match.groups()
        commands = all_commands(self._chat)
        if arguments is None:
            return matching_commands(commands, name)
        command = next((each for each in commands if name in (each.name, *each.aliases)), None)
        word = re.split(r"\s", arguments)[-1]
        return [
            Suggestion(_ended(value), len(word), value, detail)
            for value, detail in (command.complete(self._chat, arguments) if command else ())
            if value.lower().startswith(word.lower())
        ]

    async def paths(self, before: str, *, was_asked: bool) -> list[Suggestion]:
        """A word without `@` is taken for a path only when Tab `was_asked`."""
        if mention := _MENTION.search(before, max(0, len(before) - MAX_WORD)):
            word = mention[1] or mention[2] or ""
            names = await asyncio.to_thread(self._here().matching, word)
            on_enter: OnEnter = "ignore" if word in names or not word else "insert"
            return [
                Suggestion(_ended(as_mention(name)), len(mention[0]), name, "", on_enter)
                for name in sorted(names, key=lambda name: name != word)
            ]
        last = _LAST_WORD.search(before[-MAX_WORD:].removeprefix("!")) if was_asked and before else None
        if last is None:
            return []
        names = await asyncio.to_thread(self._here().starting_with, re.sub(r"\\(.)", r"\1", last[0]))
        special = r"""[ \\'"`$&;|<>()*?!#{}\[\]]""" if before.startswith("!") else " "
        return [
            Suggestion(_ended(re.sub(special, r"\\\g<0>", name)), len(last[0]), name, "", "insert")
            for name in names
        ]


def _ended(word: str) -> str:
    """A folder, an MCP server and a parameter's name go on without a space."""
    return word if word.endswith(("/", ":", "=")) else f"{word} "


def matching_commands(commands: Sequence[Command], typed: str) -> list[Suggestion]:
    wanted, ranked = typed.lower(), []
    for command in commands:
        names = [each.lower() for each in (command.name, *command.aliases)]
        matches = [
            wanted in names,
            names[0].startswith(wanted),
            any(name.startswith(wanted) for name in names),
            any(wanted in name for name in names),
            wanted in command.description.lower(),
        ]
        if any(matches):
            ranked.append((matches.index(True), command))
    ranked.sort(key=lambda pair: pair[0])
    # Enter runs a command that was only begun if no other begins that way.
    begun: OnEnter = "send" if sum(rank <= _BEGINS_ALIAS for rank, _ in ranked) == 1 else "insert"
    return [
        Suggestion(
            _ended(f"/{command.name}"),
            len(typed) + 1,
            f"/{command.name}",
            command.description,
            begun if typed and rank in (_BEGINS_NAME, _BEGINS_ALIAS) else "ignore",
        )
        for rank, command in ranked
    ]
