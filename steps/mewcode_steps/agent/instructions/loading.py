"""Reads the instruction files of the user and of a project's folders, with all that they include."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path

from mewcode.errors import InvalidFile
from mewcode_steps.agent.instructions.includes import find_includes
from mewcode_steps.agent.instructions.places import Places, Refused
from mewcode_steps.agent.instructions.rules import Rule, parse_rule
from mewcode_steps.agent.tools.paths import locate, printable, real

MAX_DEPTH = 5
MAX_INCLUDES = 100
MAX_RULES = 200
MAX_RULE_FOLDERS = 200
Level = tuple[tuple[str, ...], ...]
"""Groups of names. The first group that has a file is used."""
_USER_LEVELS: tuple[Level, Level] = ((("MEWCODE.md",), ("AGENTS.md", "CLAUDE.md")), ())
_PROJECT_LEVELS: tuple[Level, Level] = (
    (("MEWCODE.md", ".mewcode/MEWCODE.md"), ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")),
    (("MEWCODE.local.md",), ("CLAUDE.local.md",)),
)


@dataclass(frozen=True)
class Part:
    source: str
    text: str
    applies_to: str = ""
    included_by: str = ""


@dataclass(frozen=True)
class Source:
    """An instruction file or a rule, whose includes are not read yet."""

    path: Path
    text: str
    base: Path
    """The folder that it speaks for, where its globs start."""
    check_include: Callable[[Path], None]
    rule: Rule | None = None

    @property
    def is_conditional(self) -> bool:
        return self.rule is not None and not self.rule.is_always

    def covers(self, file: Path) -> bool:
        if not file.is_relative_to(self.base):
            return False
        return not (self.rule and self.is_conditional) or self.rule.matches(str(file.relative_to(self.base)))


class Loader:
    """What cannot be used is left out, and `warn` is told why."""

    def __init__(self, places: Places, warn: Callable[[str], None]) -> None:
        self.places = places
        self._warn = warn
        self._folders: dict[Path | None, list[Source]] = {}

    def at_start(self) -> list[Part]:
        """What holds from the first request on, the most general first."""
        return self.expand([source for source in self._starting_sources() if not source.is_conditional])

    def for_file(self, file: Path) -> list[Source]:
        """What holds for `file` besides: matching rules, and the files of the folders on the way to it."""
        found = [source for source in self._starting_sources() if source.is_conditional]
        from_start = self.places.way_to(self.places.directory)
        for folder in self.places.way_to(file.parent):
            if folder not in from_start:
                if folder.name in (".mewcode", ".claude", "node_modules", "site-packages"):
                    break
                found += self._sources(folder)
        return [source for source in found if source.covers(file)]

    def expand(self, sources: list[Source]) -> list[Part]:
        """Each file once, followed by what it includes."""
        expansion = _Expansion(self.places, self._warn)
        for source in sources:
            expansion.add(source)
        return expansion.parts

    def _starting_sources(self) -> list[Source]:
        if None not in self._folders:
            in_project = [each for folder in self.places.project_folders() for each in self._sources(folder)]
            self._folders[None] = [*self._read_folder(self.places.home, is_users=True), *in_project]
        return self._folders[None]

    def _sources(self, folder: Path) -> list[Source]:
        if folder not in self._folders:
            self._folders[folder] = list(self._read_folder(folder, is_users=False))
        return self._folders[folder]

    def _read_folder(self, folder: Path, *, is_users: bool) -> Iterator[Source]:
        places = self.places
        top = places.root if folder.is_relative_to(places.root) else folder
        check = partial(places.check_project_file, top=top)
        for path, is_rule in self._files(folder, is_users):
            try:
                if is_users:
                    check = partial(places.check_user_include, top=real(path).parent)
                else:
                    check(path)
                text = places.read(path)
                rule = parse_rule(text, places.label(path)) if is_rule else None
                yield Source(
                    path, rule.body if rule else text, places.root if is_users else folder, check, rule
                )
            except Refused as reason:
                self._warn(f"The instructions in {places.label(path)} are left out: {reason}.")
            except InvalidFile as error:
                self._warn(f"A rule is left out. {error}")

    def _files(self, folder: Path, is_users: bool) -> Iterator[tuple[Path, bool]]:
        places = self.places
        twins = [folder]
        if places.checkout and not is_users:
            twins.append(places.checkout / folder.relative_to(places.root))
        shared, personal = _USER_LEVELS if is_users else _PROJECT_LEVELS
        rules = "rules" if is_users else ".mewcode/rules"
        # In the home directory, `.mewcode` is the user's own folder.
        has_own = is_users or not os.path.isdir(own := f"{folder}/.mewcode") or real(Path(own)) != places.home

        def present(level: Level) -> Iterator[tuple[Path, bool]]:
            for group in level:
                names = [name for name in group if has_own or not name.startswith(".mewcode")]
                if found := [name for name in names if any(os.path.lexists(f"{at}/{name}") for at in twins)]:
                    return ((folder / name, False) for name in found)
            return iter(())

        yield from present(shared)
        names = sorted({name for at in twins if has_own for name in self._rule_names(at, rules, is_users)})
        if len(names) > MAX_RULES:
            self._warn(f"Only the first {MAX_RULES} rules in {places.label(folder / rules)} are used.")
        yield from ((folder / rules / name, True) for name in names[:MAX_RULES])
        yield from present(personal)

    def _rule_names(self, folder: Path, rules: str, is_users: bool) -> Iterator[str]:
        top = f"{folder}/{rules}"
        if not os.path.isdir(top):
            return
        allowed = (self.places.root, self.places.checkout or folder)
        if not (is_users or any(map(real(Path(top)).is_relative_to, allowed))):
            self._warn(
                f"The rules in {self.places.label(Path(top))} are left out: it leads outside the project."
            )
            return
        for at, folders, files in islice(os.walk(top, followlinks=is_users), MAX_RULE_FOLDERS):
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for name in files:
                if name.lower().endswith((".md", ".mdc")) and not name.startswith("."):
                    yield os.path.relpath(f"{at}/{name}", top)


class _Expansion:
    def __init__(self, places: Places, warn: Callable[[str], None]) -> None:
        self.parts: list[Part] = []
        self._places = places
        self._warn = warn
        self._seen: set[Path | tuple[Path, str]] = set()
        self._includes = 0

    def add(self, source: Source) -> None:
        target = self._places.resolve(source.path)
        # CLAUDE.md is often a copy of AGENTS.md, or a link to it.
        identities = (target, (source.path.parent, source.text.strip()))
        if self._seen.isdisjoint(identities):
            self._seen.update(identities)
            self._add(source, source.path, source.text, (target,), "")

    def _add(self, source: Source, path: Path, text: str, chain: tuple[Path, ...], included_by: str) -> None:
        label, position, lines = self._places.label(path), len(self.parts), text.split("\n")
        offset = source.rule.first_line - 1 if source.rule and not included_by else 0
        for include in find_includes(text):
            try:
                if not include.path.isprintable():
                    raise Refused("it is not a path")
                wanted = locate(include.path, chain[-1].parent)
                if include.is_certain or os.path.isfile(self._places.on_disk(wanted)):
                    self._include(source, wanted, chain, label)
            except Refused as reason:
                self._includes += 1
                name = printable(include.path[:200])
                self._warn(f"{label}:{include.line + offset}: {name} is not included: {reason}.")
                lines[include.line - 1] += f" [not included: {reason}]"
                if self._includes > MAX_INCLUDES:
                    break
        if body := "\n".join(lines).strip():
            self.parts.insert(position, Part(label, body, self._scope(source), included_by))

    def _include(self, source: Source, path: Path, chain: tuple[Path, ...], included_by: str) -> None:
        source.check_include(path)
        target = self._places.resolve(path)
        if target in chain:
            circle = (*chain[chain.index(target) :], target)
            raise Refused(f"it would form a cycle ({' -> '.join(map(self._places.label, circle))})")
        if target in self._seen:
            return
        if len(chain) > MAX_DEPTH:
            raise Refused(f"includes go at most {MAX_DEPTH} deep")
        if self._includes >= MAX_INCLUDES:
            raise Refused(f"there are more than {MAX_INCLUDES} includes")
        text = self._places.read(path)
        self._includes += 1
        self._seen.add(target)
        self._add(source, path, text, (*chain, target), included_by)

    def _scope(self, source: Source) -> str:
        is_below = not self._places.root.is_relative_to(source.base)
        folder = f"{self._places.label(source.base)}/" if is_below else ""
        if source.rule and source.is_conditional:
            return ", ".join(source.rule.globs)[:200] + (f" in {folder}" if folder else "")
        return folder
