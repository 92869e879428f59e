"""Finds a schedule's workflow, and refuses one that has changed without the user's consent."""

import hashlib
import os
import shlex
from collections.abc import Iterator
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.config.gates import SUFFIXES
from mewcode.config.trust import Trust, trusted_by_environment
from mewcode.engine.launch import Launch
from mewcode.journal.budget import Budget
from mewcode.process.git import inside_repository
from mewcode.scheduler.records import Registered
from mewcode.scheduler.schedule_file import Schedule
from mewcode.spec.loader import Definition, load_named, load_workflow


def find_definition(schedule: Schedule, directory: Path, source: Path | None) -> Definition:
    """A path is tried beside the schedule's file first."""
    name = schedule.workflow
    if source and ("/" in name or name.endswith(SUFFIXES)) and source.parent != directory:
        beside = Path(os.path.normpath(source.parent / name))
        if os.path.isfile(beside) and beside != source:
            name = str(beside)
    return load_named(name, directory, has_budget=_has_budget(schedule))


def file_of(definition: Definition) -> str:
    is_builtin = definition.path.parent == paths.builtin("workflows")
    return definition.path.name if is_builtin else os.path.abspath(definition.path)


def hashes(definition: Definition) -> dict[str, str]:
    return {
        os.path.abspath(path): hashlib.sha256(text.encode(errors="surrogatepass")).hexdigest()
        for path, text in _texts(definition)
    }


def accepted_definition(registered: Registered) -> Definition:
    """A path that a person types always runs. At night nobody is there to read it first."""
    directory = Path(registered.directory)
    if not directory.is_dir():
        raise UsageError(f"The folder {directory} is gone. Put it back, or remove the schedule.")
    definition = load_workflow(
        paths.builtin("workflows") / registered.workflow_file,
        has_budget=_has_budget(registered.schedule),
        directory=directory,
    )
    trust, place = Trust(directory), shlex.quote(str(directory))
    for name, digest in hashes(definition).items():
        # Even if it is unchanged itself: trust also covers the helper scripts beside it.
        if trust.ignores(_settled(Path(name))):
            raise UsageError(
                f"{name} is in a project that is not trusted as it is now. Run `mewcode trust` in {place}."
            )
        if registered.accepted.get(name) != digest and not _is_trusted(Path(name), trust):
            raise UsageError(
                f"{name} has changed since the schedule was added, and an agent or a branch could have "
                f"done that. Read it, then add the schedule again in {place}."
            )
    return definition


def launch_of(registered: Registered, definition: Definition) -> Launch:
    schedule = registered.schedule
    options = {"model": schedule.model, "permission_mode": schedule.permission_mode}
    return Launch(
        definition,
        Path(registered.directory),
        schedule.inputs,
        Budget.model_validate(schedule.budget.caps),
        {name: value for name, value in options.items() if value} | {"schedule": registered.name},
    )


def _has_budget(schedule: Schedule) -> bool:
    return bool(schedule.budget.caps or schedule.daily_budget.caps or schedule.monthly_budget.caps)


def _texts(definition: Definition) -> Iterator[tuple[Path, str]]:
    yield definition.path, definition.text
    for name, text in definition.files.items():
        yield definition.path.parent / name, text
    for child in definition.called.values():
        yield from _texts(child)


def _settled(file: Path) -> Path:
    return file.parent.resolve() / file.name


def _is_trusted(file: Path, trust: Trust) -> bool:
    place = _settled(file)
    own_folders = (paths.builtin("workflows").resolve(), (paths.home() / "workflows").resolve())
    if trusted_by_environment() or any(place.is_relative_to(folder) for folder in own_folders):
        return True
    if any(item.file == place and not item.key for item in trust.gated):
        return not trust.ignores(place)
    return not any(
        each.is_relative_to(trust.root) or inside_repository(each.parent) for each in (file, file.resolve())
    )
