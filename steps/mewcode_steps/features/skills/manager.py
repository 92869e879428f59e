"""Lists, shows and installs skills, for the command line, chat and the InstallSkill tool alike."""

import math
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mewcode.base import disk, paths
from mewcode.base.errors import MewError, UsageError
from mewcode.config.loader import load_config
from mewcode_steps.features.skills.files import contents_of
from mewcode_steps.features.skills.library import (
    RESERVED_FOLDER,
    SkillSet,
    SkillSource,
    load_library,
    sources_for,
)
from mewcode_steps.features.skills.option import EVERY
from mewcode_steps.features.skills.skill import Skill, read_skill


@dataclass(frozen=True)
class Installed:
    skill: Skill
    status: str
    """installed, replaced or unchanged."""
    notes: tuple[str, ...]

    def __str__(self) -> str:
        done = "was already there" if self.status == "unchanged" else f"is {self.status}"
        return "\n".join((f"The skill {self.skill.name} {done}: {self.skill.file.parent}", *self.notes))

    def public(self) -> dict[str, Any]:
        return self.skill.public() | {"status": self.status, "notes": list(self.notes)}


def list_skills(directory: Path, with_others: bool | None = None) -> SkillSet:
    """As they are on disk now."""
    if with_others is None:
        with_others = load_config(directory).settings.other_agents
    return load_library(sources_for(directory, with_others=with_others))


def skill_info(directory: Path, name: str) -> dict[str, Any]:
    library = list_skills(directory)
    skill = library.get(name)
    return skill.public() | {
        "overrides": [str(each.file) for each in library.overridden if each.name == skill.name],
        "files": list(contents_of(skill.file.parent).files),
        "body": skill.body,
    }


def as_command(directory: Path, name: str, arguments: str = "") -> list[str]:
    """The `skills` option with which a phase carries out the user's `/NAME ARGUMENTS`."""
    skill = list_skills(directory).get(name)
    if not skill.user_invocable:
        raise UsageError(f"The skill '{skill.name}' is not a command: only the model loads it.")
    return [EVERY, f"{skill.name} {arguments}".strip()]


def destination(directory: Path, *, project: bool) -> SkillSource:
    wanted = "project" if project else "user"
    source = next((each for each in sources_for(directory, with_others=False) if each.name == wanted), None)
    if source is None:
        raise UsageError("This folder is not in a project. Install the skill for your user instead.")
    if source.confined_to and not Path(os.path.realpath(source.folder)).is_relative_to(source.confined_to):
        raise UsageError(f"{source.folder} links out of the project. Remove the link first.")
    return source


async def install_skill(
    source: str,
    directory: Path,
    *,
    relative_to: Path | None = None,
    name: str | None = None,
    ref: str | None = None,
    project: bool = False,
    replace: bool = False,
    may_read: Callable[[Path], bool] = lambda path: True,
) -> Installed:
    """All or nothing. `name` picks one of several skills. Raises `MewError` or `OSError`."""
    from mewcode_steps.features.skills.packages import unpack
    from mewcode_steps.features.skills.sources import entries_of, origin_of, without_credentials

    try:
        origin = origin_of(source, relative_to or directory, ref)
        target = destination(directory, project=project)
        with ExitStack() as stack:
            work = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mewcode-skill-")))
            entries = await entries_of(origin, work, stack, may_read)
            skill, left_out = await unpack(entries, name, origin.stem, work)
            if skill.name == RESERVED_FOLDER:
                raise UsageError(f"The name {RESERVED_FOLDER} is reserved. Rename the skill.")
            if not project:
                paths.private_folder(target.folder)
            folder, status = _put_in_place(skill, target, replace=replace)
    except MewError as error:
        kind = UsageError if isinstance(error, UsageError) else MewError
        raise kind(without_credentials(f"Nothing was installed from {source[:300]}\n{error}")) from None
    skill = read_skill(folder / skill.file.name, target.name)
    notes = list(skill.warnings)
    if left_out:
        notes.append(f"Links and files that may not be read were left out: {', '.join(left_out[:10])}.")
    library = list_skills(directory)
    if (winner := library.skills.get(skill.name, skill)).source != skill.source:
        notes.append(f"In this project, {winner.file} overrides it.")
    else:
        notes += [f"It overrides {each.file}." for each in library.overridden if each.name == skill.name]
    return Installed(skill, status, tuple(notes))


def _put_in_place(skill: Skill, target: SkillSource, *, replace: bool) -> tuple[Path, str]:
    target.folder.mkdir(parents=True, exist_ok=True)
    with disk.locked(target.folder, patience=math.inf):
        _tidy_up(target.folder)
        present = load_library([target]).skills.get(skill.name)
        folder = present.file.parent if present else target.folder / skill.name
        exists = os.path.lexists(folder)
        if present and _snapshot(folder) == _snapshot(skill.file.parent):
            return folder, "unchanged"
        if exists and not replace:
            raise UsageError(f"{folder} exists, and differs. Use the option `replace` to overwrite it.")
        # Hidden, so that no scan sees half a skill.
        new, old = target.folder / ".installing", target.folder / f".replaced-{folder.name}"
        try:
            shutil.copytree(skill.file.parent, new)
            if exists:
                folder.rename(old)
            new.rename(folder)
        finally:
            _tidy_up(target.folder)
        return folder, "replaced" if exists else "installed"


def _tidy_up(skills: Path) -> None:
    """Also after an installation that was killed: a skill that was moved aside for nothing comes back."""
    for path in [*skills.glob(".replaced-?*"), skills / ".installing"]:
        original = skills / path.name.removeprefix(".replaced-")
        if original != path and not os.path.lexists(original):
            path.rename(original)
        elif path.is_symlink() or path.is_file():
            path.unlink()
        elif path.exists():
            shutil.rmtree(path)


def _snapshot(folder: Path) -> dict[str, tuple[bytes, int]] | None:
    try:
        files = contents_of(folder).files
    except UsageError:
        return None
    return {name: ((folder / name).read_bytes(), each.st_mode & stat.S_IXUSR) for name, each in files.items()}
