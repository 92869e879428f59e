"""What may follow the text before the cursor: commands, their arguments and paths."""

import asyncio
import os
import re
import threading
import time
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import suppress
from heapq import nsmallest
from pathlib import Path

from mewcode.base import paths
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import Command, all_commands
from mewcode_cli.chat.mentions import START, as_mention
from mewcode_cli.chat.shell import working_context
from mewcode_cli.chat.terminal.menu import OnEnter, Suggestion
from mewcode_steps.tools.ignore_rules import IgnoreRules, scope_of

MAX_FOUND = 50
MAX_KNOWN = 100_000
MAX_WALK_SECONDS = 2
FRESH_SECONDS = 10
MAX_WORD = 1024
_BEGINS_NAME, _BEGINS_ALIAS = 1, 2
_MENTION = re.compile(rf'{START}(?:"([^"\n]*)|([^\s"]*))\Z')
_LAST_WORD = re.compile(r"(?:\\ |\S)*\Z")
_COMMAND = re.compile(r"/([^\s/]*)(?:\s+(.*))?", re.DOTALL)


def _entries(folder: Path, rules: IgnoreRules) -> Iterator[str]:
    """A folder's name ends in a slash."""
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        for entry in entries:
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if entry.name != ".git" and entry.name.isprintable() and not rules.ignores(entry.path, is_folder):
                yield entry.name + ("/" if is_folder else "")


class Files:
    """Blocks, so it belongs in a thread."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self._known: list[str] = []
        self._stale_at = 0.0
        self._one_walk = threading.Lock()

    def starting_with(self, word: str) -> list[str]:
        start = word.rpartition("/")[2]
        parent = word.removesuffix(start)
        if "\0" in word:
            return []
        folder = Path(os.path.realpath(self.directory / os.path.expanduser(parent)))
        names = (
            name
            for name in _entries(folder, self._rules(folder))
            if name.lower().startswith(start.lower()) and (start or not name.startswith("."))
        )
        return [parent + name for name in nsmallest(MAX_FOUND, names, key=str.lower)]

    def matching(self, word: str) -> list[str]:
        """Those that start with it, then any in the project that contain it."""
        found, wanted = self.starting_with(word), word.lower()
        if word and not word.startswith(("/", "~", "./", "../")) and not (found and word.endswith("/")):
            with self._one_walk:
                if time.monotonic() > self._stale_at:
                    self._known, self._stale_at = self._walk(), time.monotonic() + FRESH_SECONDS

            def rank(path: str) -> tuple[bool, bool, int, str]:
                name = os.path.basename(path.rstrip("/")).lower()
                return not name.startswith(wanted), wanted not in name, len(path), path

            found += nsmallest(MAX_FOUND, (path for path in self._known if wanted in path.lower()), key=rank)
        return list(dict.fromkeys(found))[:MAX_FOUND]

    def _rules(self, folder: Path) -> IgnoreRules:
        return IgnoreRules.for_folder(folder, scope_of(folder, paths.project_root(self.directory)))

    def _walk(self) -> list[str]:
        """Level by level, so that a tree too large to finish still gives its upper part."""
        top, deadline = self.directory.resolve(), time.monotonic() + MAX_WALK_SECONDS
        found: list[str] = []
        waiting = deque([("", self._rules(top))])
        while waiting and len(found) < MAX_KNOWN and time.monotonic() < deadline:
            parent, rules = waiting.popleft()
            rules = rules.entering(top / parent) if parent else rules
            for name in _entries(top / parent, rules):
                found.append(parent + name)
                if name.endswith("/") and not os.path.islink(top / parent / name):
                    waiting.append((parent + name, rules))
        return found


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
