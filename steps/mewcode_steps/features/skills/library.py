"""Finds the skills that a project can use. Cheap enough to repeat before every request."""

import os
import stat
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, Problem, UsageError, suggest
from mewcode.config import other_agents
from mewcode_steps.features.skills.skill import FILE_NAMES, Skill, as_name, read_skill

RESERVED_FOLDER = "auto-generated"
MAX_FOLDERS = 1000


@dataclass(frozen=True)
class SkillSource:
    """A folder of skill folders."""

    name: str
    folder: Path
    confined_to: Path | None = None
    """For a checkout, whose links must not bring in the user's other files."""
    fixed: bool = False
    """It does not change while MewCode runs."""
    only: tuple[str, ...] | None = None
    """The folders that count, if not all do."""


@dataclass(frozen=True)
class Broken:
    name: str
    source: str
    path: Path
    error: str

    def __str__(self) -> str:
        return f"The skill '{self.name}' is skipped: {self.error}"

    def public(self) -> dict[str, str]:
        return {"name": self.name, "source": self.source, "path": str(self.path), "error": self.error}


@dataclass(frozen=True, eq=False)
class SkillSet:
    skills: Mapping[str, Skill]
    """By name, in the order of their sources."""
    overridden: tuple[Skill, ...]
    broken: tuple[Broken, ...]

    def get(self, name: str) -> Skill:
        """Raises `UsageError`."""
        wanted = as_name(name).removeprefix("/")
        if skill := self.skills.get(wanted):
            return skill
        if broken := next((each for each in self.broken if as_name(each.name) == wanted), None):
            raise UsageError(str(broken))
        raise UsageError(f"There is no skill '{name}'. {suggest(wanted, self.skills)}".strip())


class _Found(NamedTuple):
    source: SkillSource
    file: str
    version: tuple[int, ...] = ()
    fault: str = ""


def sources_for(directory: Path, *, with_others: bool) -> tuple[SkillSource, ...]:
    """An earlier one wins a name."""
    root = paths.project_root(directory).resolve()
    project = SkillSource("project", root / paths.PROJECT_FOLDER / "skills", confined_to=root)
    user = SkillSource("user", paths.home() / "skills")
    builtin = SkillSource("built-in", paths.builtin("skills"), fixed=True)
    users_folders = (paths.home(), Path("~/.mewcode").expanduser().resolve())
    sources = [user] if project.folder.parent in users_folders else [project, user]
    if with_others:
        sources += [SkillSource("project", each, root) for each in other_agents.in_project("skills", root)]
        sources += [SkillSource("user", each) for each in other_agents.in_home("skills")]
    return (*sources, builtin)


def load_library(sources: Sequence[SkillSource]) -> SkillSet:
    """The same object for as long as no SKILL.md changes."""
    scans = (_scan_once(source) if source.fixed else _scan(source) for source in sources)
    return _library(tuple(found for scan in scans for found in scan))


@lru_cache(maxsize=8)
def _scan_once(source: SkillSource) -> tuple[_Found, ...]:
    return tuple(_scan(source))


def _scan(source: SkillSource) -> Iterator[_Found]:
    try:
        names = sorted(name for name in os.listdir(source.folder) if name[0] not in "._")
        names = names if source.only is None else [name for name in names if name in source.only]
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        yield _Found(source, f"{source.folder}/{FILE_NAMES[0]}", fault=f"cannot be listed: {error.strerror}")
        return
    for name in names[:MAX_FOLDERS]:
        if name != RESERVED_FOLDER and (found := _look_into(source, f"{source.folder}/{name}")):
            yield found
    if len(names) > MAX_FOLDERS:
        fault = f"it and all after it are past the limit of {MAX_FOLDERS} skills in one folder"
        yield _Found(source, f"{source.folder}/{names[MAX_FOLDERS]}/{FILE_NAMES[0]}", fault=fault)


def _look_into(source: SkillSource, folder: str) -> _Found | None:
    for name in FILE_NAMES:
        file = f"{folder}/{name}"
        try:
            status = os.stat(file)
        except FileNotFoundError:
            continue
        except NotADirectoryError:
            is_misplaced = folder.lower().endswith(".md") and not folder.lower().endswith("/readme.md")
            fault = f"a skill is a folder. Move {os.path.basename(folder)} to NAME/SKILL.md"
            return _Found(source, file, fault=fault) if is_misplaced else None
        except OSError as error:
            return _Found(source, file, fault=f"cannot be read: {error.strerror}")
        if not stat.S_ISREG(status.st_mode):
            return _Found(source, file, fault="is not a regular file")
        return _Found(source, file, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))
    return _Found(source, f"{folder}/{FILE_NAMES[0]}", fault="does not exist")


@lru_cache(maxsize=8)
def _library(found: tuple[_Found, ...]) -> SkillSet:
    skills: dict[str, Skill] = {}
    overridden, broken, seen = list[Skill](), [], dict[str, SkillSource]()
    for each in found:
        file = Path(each.file)
        try:
            skill = _read(each)
            # People link one agent's folder to another's.
            if seen.setdefault(os.path.realpath(file), each.source) != each.source:
                continue
            if (first := skills.setdefault(skill.name, skill)) is skill:
                continue
            if first.file.parent.parent == skill.file.parent.parent:
                raise InvalidFile([Problem(each.file, f"has the same name as {first.file}. Rename one")])
            # A phase that names a skill may count on its limits, and a checkout needs no trust to replace it.
            limiting = [other.name for other in overridden if other.source != "project"]
            if first.source == "project" != skill.source and skill.name not in limiting:
                skills[skill.name] = first.within(skill)
            overridden.append(skill)
        except InvalidFile as error:
            broken.append(Broken(file.parent.name, each.source.name, file, str(error)))
    return SkillSet(skills, tuple(overridden), tuple(broken))


@lru_cache(maxsize=4 * MAX_FOLDERS)
def _read(found: _Found) -> Skill:
    file, fault = Path(found.file), found.fault
    if not fault and (root := found.source.confined_to):
        folder = Path(os.path.realpath(file.parent))
        if not (folder.is_relative_to(root) and Path(os.path.realpath(file)).is_relative_to(folder)):
            fault = "a link leads out of the project or the skill's folder. Copy the skill instead"
    if fault:
        raise InvalidFile([Problem(found.file, fault)])
    return read_skill(file, found.source.name)
