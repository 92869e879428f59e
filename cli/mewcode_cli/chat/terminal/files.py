"""Finds the paths that a word may stand for, leaving out what git ignores."""

import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from heapq import nsmallest
from pathlib import Path

from mewcode import paths
from mewcode_steps.agent.tools.ignoring import IgnoreRules, scope_of

MAX_FOUND = 50
MAX_KNOWN = 100_000
MAX_WALK_SECONDS = 2
FRESH_SECONDS = 10


def _entries(folder: Path, rules: IgnoreRules) -> Iterator[str]:
    """A folder's name ends in a slash."""
    with suppress(OSError, ValueError), os.scandir(folder) as entries:
        for entry in entries:
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if entry.name != ".git" and entry.name.isprintable() and not rules.ignores(entry.path, is_folder):
                yield entry.name + "/" * is_folder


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
