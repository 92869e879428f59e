"""The memories of one level, as its files hold them now."""

import os
import stat
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from mewcode.base.errors import InvalidFile, Problem
from mewcode.files.text import read_text
from mewcode_steps.features.memory.entry import Entry, Level, parse_entry

LEARNT = "learnt"
INDEX = "MEMORY.md"
INDEX_MARK = "<!-- MewCode rewrites this index. Edit the files that it lists. -->"
MAX_FILES = 2000
MAX_FILE_BYTES = 64 * 1024

_Stamp = tuple[int, ...]
_Read = Entry | list[Problem]


class MemoryStore:
    """People's files lie in `folder`, and what runs have learnt in its subfolder `learnt`."""

    def __init__(self, level: Level, folder: Path) -> None:
        self.level = level
        self.folder = folder
        self.entries: list[Entry] = []
        """Replaced ones too. It stays the same list until a file changes."""
        self.problems: list[Problem] = []
        self._read: dict[str, tuple[_Stamp, _Read]] = {}

    def place(self, *, learnt: bool) -> Path:
        return self.folder / LEARNT if learnt else self.folder

    def link_on_the_way(self, place: Path) -> Path | None:
        """A checkout could otherwise have any file of the user's read, or written."""
        steps = (self.folder.parent, self.folder, place) if self.level == "project" else ()
        return next((step for step in steps if step.is_symlink()), None)

    def refresh(self) -> list[Entry]:
        """Needs no lock, since a file appears whole or not at all."""
        read, problems = {}, list[Problem]()
        for learnt in (False, True) if os.path.lexists(self.folder) else ():
            for path, info in self._files(self.place(learnt=learnt), problems):
                stamp = (info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns)
                known = self._read.get(path)
                read[path] = known if known and known[0] == stamp else (stamp, self._load(path, info, learnt))
        if read != self._read:
            self._read = read
            self.entries = _with_replacements([each for _, each in read.values() if isinstance(each, Entry)])
        problems += [problem for _, each in read.values() if isinstance(each, list) for problem in each]
        self.problems = list(dict.fromkeys(problems))
        return self.entries

    def _files(self, place: Path, problems: list[Problem]) -> Iterator[tuple[str, os.stat_result]]:
        if link := self.link_on_the_way(place):
            problems.append(Problem(str(link), "is a symbolic link, which a project's memory may not be"))
            return
        try:
            names = sorted(name for name in os.listdir(place) if _is_memory(name))
        except FileNotFoundError:
            return
        except OSError as error:
            problems.append(Problem(str(place), f"cannot be read: {error.strerror}"))
            return
        if len(names) > MAX_FILES + 1:
            message = f"holds over {MAX_FILES:,} memories, and the rest are left out"
            problems.append(Problem(str(place), message, hint="Delete some."))
        for name in names[: MAX_FILES + 1]:
            path = f"{place}{os.sep}{name}"
            try:
                yield path, os.stat(path, follow_symlinks=self.level == "user")
            except FileNotFoundError:
                continue  # forgotten meanwhile
            except OSError as error:
                problems.append(Problem(path, f"cannot be read: {error.strerror}"))

    def _load(self, name: str, info: os.stat_result, learnt: bool) -> _Read:
        path = Path(name)
        if not stat.S_ISREG(info.st_mode):
            return [Problem(name, "is a link, a folder or a device", hint="Put the text in a plain file.")]
        if not path.name.isprintable():
            return [Problem(ascii(name), "has control characters in its name", hint="Rename it.")]
        try:
            # The index may well be longer than any memory.
            if path.name == INDEX and is_index(path):
                return []
            if info.st_size > MAX_FILE_BYTES:
                return [Problem(name, "is larger than the limit of 64 KiB", hint="Split it.")]
            entry = parse_entry(read_text(path, name), name, self.level)
        except InvalidFile as error:
            return error.problems if path.exists() else []
        steps = (self.level, LEARNT, path.stem) if learnt else (self.level, path.stem)
        return replace(entry, id="/".join(steps), path=path, learnt=learnt)


def is_index(path: Path) -> bool:
    """Someone's own notes under the index's name are a memory like any other."""
    try:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as file:
            return INDEX_MARK.encode() in file.read(200)
    except OSError:
        return False


def _is_memory(name: str) -> bool:
    return name.lower().endswith(".md") and not name.startswith(".")


def _with_replacements(entries: list[Entry]) -> list[Entry]:
    successors = {version: each.id for each in entries for version in each.replaces}
    return [
        replace(each, replaced_by=successors[each.version]) if each.version in successors else each
        for each in entries
    ]
