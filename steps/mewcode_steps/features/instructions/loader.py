"""Reads the instruction files of the machine, the user and a project, with all that they include."""

import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import AliasChoices, ConfigDict, Field

from mewcode.base.errors import InvalidFile, suggest
from mewcode.config import other_agents
from mewcode.files.folders import MarkdownFolder
from mewcode.files.front_matter import split_front_matter, split_list
from mewcode.files.model import FileModel, ListOf
from mewcode.files.validation import validate_document
from mewcode_steps.agent.tool import ToolError
from mewcode_steps.features.instructions.places import Places, RefusedFile
from mewcode_steps.tools.paths import locate, printable, real
from mewcode_steps.tools.patterns import GlobPattern

MAX_LINE_CHARACTERS = 4000
_LIST_MARK = r"(?:(?:[-*+]|\d{1,9}[.)])\s+)?"
_FENCE = re.compile(rf"[\s>]*{_LIST_MARK}(?P<fence>`{{3,}}+(?!.*`)|~{{3,}})(?P<info>.*)")
_DIRECTIVE = re.compile(rf"\s*{_LIST_MARK}@include\s+(?P<path>\S.*)")
_INDENTED_CODE = re.compile(r"(?: {4}|\t)(?!\s*(?:[-*+]|\d+[.)])\s)")
_CODE_OR_COMMENT = re.compile(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)|<!--.*?(?:-->|$)")
_MENTION = re.compile(r"(?<![^\s(\u3000-\u9fff\uff00-\uffef])@((?:\\ |[^\s\u3001\u3002\uff08-\uff1f])+)")
_SURELY_A_PATH = re.compile(r"(?:\.{0,2}|~)/.+|.+\.(?:mdc?|markdown|txt|rst)", re.IGNORECASE)
_QUOTES = ('""', "''", "``", "<>", "\u201c\u201d", "\u2018\u2019")
_GLOB_KEYS = ("globs", "paths", "applyTo")
MAX_DEPTH = 5
MAX_INCLUDES = 100
MAX_RULES = 200
Level = tuple[tuple[str, ...], ...]
"""Groups of names. The first group that has a file is used."""
_USER_LEVELS: tuple[Level, Level] = ((("MEWCODE.md",), ("AGENTS.md", "CLAUDE.md")), ())
_PROJECT_LEVELS: tuple[Level, Level] = (
    (("MEWCODE.md", ".mewcode/MEWCODE.md"), ("AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md")),
    (("MEWCODE.local.md",), ("CLAUDE.local.md",)),
)


class Include(NamedTuple):
    line: int
    """Counted from 1."""
    path: str
    is_certain: bool
    """False for what may be no file at all, such as `@alice`, `@types/node` or `@property`."""


def find_includes(text: str) -> Iterator[Include]:
    for number, line in _prose_lines(text):
        if "@" not in line or len(line) > MAX_LINE_CHARACTERS:
            continue
        if directive := _DIRECTIVE.fullmatch(line):
            path = directive["path"].partition("<!--")[0].strip()
            path = path[1:-1] if path[:1] + path[-1:] in _QUOTES else path.removeprefix("@")
            if path:
                yield Include(number, _as_posix(path), True)
            continue
        for mention in _MENTION.finditer(_CODE_OR_COMMENT.sub(" ", line)):
            if path := _as_posix(mention[1].partition("#")[0].rstrip(".,;:!?)")):
                yield Include(number, path, bool(_SURELY_A_PATH.fullmatch(path)))


def _as_posix(path: str) -> str:
    return path.replace("\\ ", " ").replace("\\", "/")


def _prose_lines(text: str) -> Iterator[tuple[int, str]]:
    """Those outside code blocks and comments."""
    fence, in_comment, may_start_code = "", False, True
    for number, line in enumerate(text.split("\n"), 1):
        marker = _FENCE.fullmatch(line[:MAX_LINE_CHARACTERS])
        if fence:
            if marker and marker["fence"].startswith(fence) and not marker["info"].strip():
                fence = ""
        elif in_comment:
            in_comment = "-->" not in line
        elif marker:
            fence = marker["fence"]
        elif line.lstrip().startswith("<!--") and "-->" not in line:
            in_comment = True
        elif not (may_start_code and _INDENTED_CODE.match(line)):
            may_start_code = not line.strip() or line.startswith("#")
            yield number, line


class RuleHeader(FileModel):
    model_config = ConfigDict(extra="ignore")
    """Other tools keep their own keys here."""

    globs: ListOf[str] = Field(default_factory=list, validation_alias=AliasChoices(*_GLOB_KEYS))
    always: bool | None = Field(default=None, validation_alias="alwaysApply")
    description: Any = None


@dataclass(frozen=True)
class RuleFile:
    body: str
    first_line: int
    is_always: bool
    globs: tuple[str, ...]
    wanted: tuple[GlobPattern, ...]
    excluded: tuple[GlobPattern, ...]

    def matches(self, name: str) -> bool:
        """A glob that matches a folder covers all that is in it."""
        parts = name.split("/")
        names = ["/".join(parts[:end]) for end in range(len(parts), 0, -1)]

        def any_matches(patterns: tuple[GlobPattern, ...]) -> bool:
            return any(pattern.matches(each) for pattern in patterns for each in names)

        is_wanted = any_matches(self.wanted) if self.wanted else bool(self.excluded)
        return is_wanted and not any_matches(self.excluded)


@lru_cache(maxsize=512)
def parse_rule(text: str, name: str) -> RuleFile:
    """Raises `InvalidFile`."""
    document, body = split_front_matter(text, name)
    header = validate_document(RuleHeader, document)
    keys = list(document.data or ())
    if not set(keys) & set(_GLOB_KEYS):
        # With its key misspelt, a rule would silently apply to everything.
        for key in keys:
            if (hint := suggest(key, _GLOB_KEYS)).startswith("Did") and key != "alwaysApply":
                raise InvalidFile([document.problem((key,), f"unknown key '{key}'", hint)])
    globs = tuple(glob for each in header.globs for glob in split_list(each) if glob)
    try:
        wanted = tuple(_pattern(glob) for glob in globs if not glob.startswith("!"))
        excluded = tuple(_pattern(glob[1:]) for glob in globs if glob.startswith("!"))
    except ToolError:
        hint = "Write globs that stay in the project, such as src/**/*.py, with at most 256 alternatives."
        raise InvalidFile([document.problem(_GLOB_KEYS, "a glob cannot be used", hint)]) from None
    is_always = not globs if header.always is None else header.always
    first_line = text.count("\n", 0, text.rfind(body)) + 1
    if not (is_always or globs) and isinstance(header.description, str) and header.description.strip():
        # Cursor leaves it to the model to ask for such a rule.
        body, is_always = f"Read this file when your task concerns: {header.description.strip()[:500]}", True
    return RuleFile(body, first_line, is_always, globs, wanted, excluded)


def _pattern(glob: str) -> GlobPattern:
    """As in .gitignore, a leading slash stands for the top."""
    return GlobPattern(glob, Path("/"))


@dataclass(frozen=True)
class Part:
    source: str
    text: str
    applies_to: str = ""
    included_by: str = ""


@dataclass(frozen=True)
class InstructionSource:
    """An instruction file or a rule, whose includes are not read yet."""

    path: Path
    text: str
    base: Path
    """The folder that it speaks for, where its globs start."""
    check_include: Callable[[Path], None]
    rule: RuleFile | None = None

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
        self._folders: dict[Path | None, list[InstructionSource]] = {}

    def at_start(self) -> list[Part]:
        """What holds from the first request on, the most general first."""
        return self.expand([source for source in self.starting_sources() if not source.is_conditional])

    def for_file(self, file: Path) -> list[InstructionSource]:
        """What holds for `file` besides: matching rules, and the files of the folders on the way to it."""
        found = [source for source in self.starting_sources() if source.is_conditional]
        from_start = self.places.way_to(self.places.directory)
        for folder in self.places.way_to(file.parent):
            if folder not in from_start:
                if folder.name in (".mewcode", ".claude", "node_modules", "site-packages"):
                    break
                found += self._sources(folder)
        return [source for source in found if source.covers(file)]

    def expand(self, sources: list[InstructionSource]) -> list[Part]:
        """Each file once, followed by what it includes."""
        expansion = _Expansion(self.places, self._warn)
        for source in sources:
            expansion.add(source)
        return expansion.parts

    def starting_sources(self) -> list[InstructionSource]:
        if None not in self._folders:
            in_project = [each for folder in self.places.project_folders() for each in self._sources(folder)]
            general = (self.places.system, self.places.home)
            own = [each for folder in general for each in self._read_folder(folder, is_users=True)]
            self._folders[None] = [*own, *in_project]
        return self._folders[None]

    def _sources(self, folder: Path) -> list[InstructionSource]:
        if folder not in self._folders:
            self._folders[folder] = list(self._read_folder(folder, is_users=False))
        return self._folders[folder]

    def _read_folder(self, folder: Path, *, is_users: bool) -> Iterator[InstructionSource]:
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
                yield InstructionSource(
                    path, rule.body if rule else text, places.root if is_users else folder, check, rule
                )
            except RefusedFile as reason:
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

        def rules_in(top: str, beside: list[Path]) -> Iterator[tuple[Path, bool]]:
            names = sorted({name for at in beside for name in self._rule_names(at, top, is_users)})
            if len(names) > MAX_RULES:
                self._warn(f"Only the first {MAX_RULES} rules in {places.label(beside[0] / top)} are used.")
            return ((beside[0] / top / name, True) for name in names[:MAX_RULES])

        # Other agents' come first, since the later one wins.
        home = other_agents.home_folder()
        if places.with_others and (folder == places.home if is_users else folder != home):
            theirs, beside = (other_agents.IN_HOME, [home]) if is_users else (other_agents.IN_PROJECT, twins)
            for name in theirs["instructions"]:
                if any(os.path.isfile(f"{at}/{name}") for at in beside):
                    yield beside[0] / name, False
            for top in theirs["rules"]:
                yield from rules_in(top, beside)
        yield from present(shared)
        if has_own:
            yield from rules_in(rules, twins)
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
        for file in MarkdownFolder(Path(top), (".md", ".mdc"), follows_links=is_users).files():
            yield os.path.relpath(file, top)


class _Expansion:
    def __init__(self, places: Places, warn: Callable[[str], None]) -> None:
        self.parts: list[Part] = []
        self._places = places
        self._warn = warn
        self._seen: set[Path | tuple[Path, str]] = set()
        self._includes = 0

    def add(self, source: InstructionSource) -> None:
        target = self._places.resolve(source.path)
        # CLAUDE.md is often a copy of AGENTS.md, or a link to it.
        identities = (target, (source.path.parent, source.text.strip()))
        if self._seen.isdisjoint(identities):
            self._seen.update(identities)
            self._add(source, source.path, source.text, (target,), "")

    def _add(
        self, source: InstructionSource, path: Path, text: str, chain: tuple[Path, ...], included_by: str
    ) -> None:
        label, position, lines = self._places.label(path), len(self.parts), text.split("\n")
        offset = source.rule.first_line - 1 if source.rule and not included_by else 0
        for include in find_includes(text):
            try:
                if not include.path.isprintable():
                    raise RefusedFile("it is not a path")
                wanted = locate(include.path, chain[-1].parent)
                if include.is_certain or os.path.isfile(self._places.on_disk(wanted)):
                    self._include(source, wanted, chain, label)
            except RefusedFile as reason:
                self._includes += 1
                name = printable(include.path[:200])
                self._warn(f"{label}:{include.line + offset}: {name} is not included: {reason}.")
                lines[include.line - 1] += f" [not included: {reason}]"
                if self._includes > MAX_INCLUDES:
                    break
        if body := "\n".join(lines).strip():
            self.parts.insert(position, Part(label, body, self._scope(source), included_by))

    def _include(
        self, source: InstructionSource, path: Path, chain: tuple[Path, ...], included_by: str
    ) -> None:
        source.check_include(path)
        target = self._places.resolve(path)
        if target in chain:
            circle = (*chain[chain.index(target) :], target)
            raise RefusedFile(f"it would form a cycle ({' -> '.join(map(self._places.label, circle))})")
        if target in self._seen:
            return
        if len(chain) > MAX_DEPTH:
            raise RefusedFile(f"includes go at most {MAX_DEPTH} deep")
        if self._includes >= MAX_INCLUDES:
            raise RefusedFile(f"there are more than {MAX_INCLUDES} includes")
        text = self._places.read(path)
        self._includes += 1
        self._seen.add(target)
        self._add(source, path, text, (*chain, target), included_by)

    def _scope(self, source: InstructionSource) -> str:
        is_below = not self._places.root.is_relative_to(source.base)
        folder = f"{self._places.label(source.base)}/" if is_below else ""
        if source.rule and source.is_conditional:
            return ", ".join(source.rule.globs)[:200] + (f" in {folder}" if folder else "")
        return folder
