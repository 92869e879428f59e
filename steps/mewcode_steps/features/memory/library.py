"""The user's and a project's memories together: what commands, tools and agents call."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from mewcode.base import paths
from mewcode.base.errors import MewError, Problem, UsageError, suggest
from mewcode.base.secrets import Secrets
from mewcode_steps.agent.search import TextIndex
from mewcode_steps.features.memory import writer
from mewcode_steps.features.memory.entry import DEFAULT_KINDS, KINDS, Entry, Kind, Level
from mewcode_steps.features.memory.screen import screened
from mewcode_steps.features.memory.store import MemoryStore


class Match(NamedTuple):
    entry: Entry
    score: float


class SearchIndex:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._index = TextIndex([(" ".join([each.text, *each.keywords]),) for each in entries])

    def search(self, query: str, limit: int) -> list[Match]:
        return [Match(self._entries[number], score) for number, score in self._index.search(query, limit)]


class Library:
    """Every call sees the files as they are now. `add` and `forget` may wait for a lock."""

    def __init__(self, home: Path, project: Path, secrets: Secrets) -> None:
        self.secrets = secrets
        self.shelves: dict[Level, MemoryStore] = {"user": MemoryStore("user", home / "memory")}
        if (settings := project / paths.PROJECT_FOLDER).resolve() != home.resolve():
            self.shelves["project"] = MemoryStore("project", settings / "memory")
        self._indexed: tuple[list[Entry], SearchIndex] | None = None

    @property
    def problems(self) -> list[Problem]:
        """Why the last reading left files out."""
        return [problem for shelf in self.shelves.values() for problem in shelf.problems]

    def shelf(self, level: Level) -> MemoryStore:
        if level not in self.shelves:
            raise UsageError("This folder is not in a project. Change to one, or use the user's level.")
        return self.shelves[level]

    def entries(self, level: Level | None = None, kind: str | None = None) -> list[Entry]:
        """Those that a correction hides too."""
        wanted = KINDS if kind is None else (_known_kind(kind),)
        found = [each for shelf in self.shelves.values() for each in shelf.refresh()]
        return [each for each in found if each.kind in wanted and level in (None, each.level)]

    def current(self) -> list[Entry]:
        """Without what is corrected, and with what several files say only once."""
        distinct: dict[str, Entry] = {}
        for entry in (each for each in self.entries() if not each.replaced_by):
            first = distinct.setdefault(entry.fingerprint, entry)
            if entry.always and not first.always:
                distinct[entry.fingerprint] = replace(first, always=True)
        return list(distinct.values())

    def search(self, query: str, limit: int = 10, among: list[Entry] | None = None) -> list[Match]:
        """The best first. `among` saves a second reading for a caller that has `current()`."""
        entries = self.current() if among is None else among
        if not entries:
            return []
        if self._indexed is None or self._indexed[0] != entries:
            self._indexed = (entries, SearchIndex(entries))
        return self._indexed[1].search(query, limit)

    def find(self, name: str) -> Entry:
        """By its id, or by its file's name where only one has that."""
        entries = self.entries()
        found = [each for each in entries if each.id == name] or [
            each for each in entries if each.path and name in (each.path.name, each.path.stem)
        ]
        if len(found) > 1:
            raise UsageError(
                f"'{name}' could be {' or '.join(each.id for each in found)}. Give the whole id."
            )
        if not found:
            hint = suggest(name, [each.id for each in entries]) or "Nothing is remembered yet."
            raise UsageError(f"There is no memory '{name}'. {hint}")
        return found[0]

    def add(
        self,
        text: str,
        *,
        level: Level | None = None,
        kind: str | None = None,
        keywords: Sequence[str] = (),
        always: bool = False,
        replaces: Sequence[str] = (),
        learnt: bool = False,
    ) -> writer.Saved:
        """The level is that of what it `replaces`, or else the project's. A model's text is `learnt`."""
        old = [self.find(name) for name in replaces]
        level = level or (old[0].level if old else "project")
        for each in old:
            if each.level != level:
                raise UsageError(f"A {level} memory cannot replace {each.id}. Forget that one instead.")
            if each.replaced_by:
                raise UsageError(f"{each.id} is replaced already. Replace {each.replaced_by} instead.")
        chosen = _known_kind(kind or ("correction" if old else DEFAULT_KINDS[level]))
        versions = tuple(each.version for each in old)
        entry = Entry(level, chosen, text, tuple(keywords), always, versions, today(), learnt=learnt)
        with _explained():
            return writer.save(self.shelf(level), screened(entry, self.secrets))

    def forget(self, names: Sequence[str]) -> list[Entry]:
        """Deletes their files; none if a name is unknown."""
        entries = list(dict.fromkeys(self.find(name) for name in names))
        with _explained():
            for entry in entries:
                writer.remove(self.shelf(entry.level), entry)
        return entries


def open_library(directory: Path, secrets: Secrets) -> Library:
    """For a command. Within a run, use `recalling.library_of`."""
    return Library(paths.home(), paths.project_root(directory.resolve()), secrets)


def today() -> str:
    return datetime.now(UTC).date().isoformat()


def _known_kind(name: str) -> Kind:
    for kind in KINDS:
        if kind == name.lower():
            return kind
    raise UsageError(f"There is no kind of memory '{name}'. {suggest(name, KINDS)}")


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise MewError(f"Cannot change the memory files: {error}") from None
