"""Adds, removes, pauses and resumes schedules."""

import shutil
import time
from dataclasses import replace
from itertools import count
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.scheduler.cron import machine_zone
from mewcode.scheduler.environment import absolute_path
from mewcode.scheduler.programs import programs_of
from mewcode.scheduler.records import Registered, Slot
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.schedule_file import MAX_NAME, Schedule, as_name
from mewcode.scheduler.workflows import accepted_definition, file_of, find_definition, hashes, launch_of


def add_schedule(
    registry: Registry,
    schedule: Schedule,
    directory: Path,
    *,
    source: Path | None = None,
    replace_own: bool = False,
    rename: bool = False,
) -> Registered:
    """Checks the workflow and its inputs, and accepts the workflow's files as they are now.

    `replace_own` updates this project's schedule of that name. With `rename`, a name that another
    project has, or had, gets this project's added to it.
    """
    project = paths.project_root(directory)
    definition = find_definition(schedule, directory, source)
    zone = schedule.timezone or machine_zone()
    search_path = absolute_path()
    with registry.turn():
        name = _free_name(registry, schedule.name, project) if rename else schedule.name
        old = registry.find(name)
        if old and not old.removed and not (replace_own and old.project == str(project)):
            raise UsageError(
                f"There is a schedule '{old.name}' already, in {old.project}. Choose another name "
                f"(--name), or remove it with: mewcode schedule remove {old.name}"
            )
        name = old.name if old else name
        added = Registered(
            name,
            str(project),
            str(directory),
            schedule.model_dump(mode="json") | {"name": name, "timezone": zone},
            file_of(definition),
            hashes(definition),
            search_path,
            "",
            time.time(),
        )
        if old and not (old.removed or old.paused) and (old.cron, old.zone) == (added.cron, added.zone):
            added = replace(added, served_until=old.served_until)
        preflight = launch_of(added, accepted_definition(added)).preflight()
        found = (each for each in programs_of(definition, preflight) if shutil.which(each, path=search_path))
        added = replace(added, programs=" ".join(found))
        if preflight.config.secrets().redact(added.written) != added.written:
            raise UsageError("The schedule holds a key, which would be stored with it. Take the key out.")
        registry.save(added)
    return added


def remove_schedule(registry: Registry, name: str) -> Registered:
    """Its slots are kept, so that adding it again repeats none and resets no cap."""
    with registry.turn():
        removed = replace(registry.get(name), removed=True)
        registry.save(removed, *unqueued(registry, removed.name, "The schedule was removed."))
    return removed


def pause_schedule(registry: Registry, name: str) -> Registered:
    with registry.turn():
        old = registry.get(name)
        paused = replace(old, paused=old.paused or "Paused by hand.")
        registry.save(paused, *unqueued(registry, paused.name))
    return paused


def resume_schedule(registry: Registry, name: str) -> Registered:
    """The slots of the pause are not made up for."""
    with registry.turn():
        found = registry.get(name)
        if found.paused:
            found = replace(found, paused="", failures=0, served_until=max(found.served_until, time.time()))
            registry.save(found)
    return found


def unqueued(registry: Registry, name: str, reason: str = "The schedule was paused.") -> list[Slot]:
    queued = [slot for slot in registry.open_slots(name) if slot.status == "queued"]
    return [replace(slot, status="skipped", reason=reason) for slot in queued]


def name_here(registry: Registry, name: str, directory: Path) -> str:
    """In a project whose schedule was renamed because another had the name, that name still means its own."""
    own = registry.find(_free_name(registry, name, paths.project_root(directory)))
    return own.name if own and not own.removed else name


def _free_name(registry: Registry, name: str, project: Path) -> str:
    longer = as_name(f"{name}-{project.name}")[: MAX_NAME - 5]
    numbers, candidate = count(1), name
    while (taken := registry.find(candidate)) and taken.project != str(project):
        candidate = longer if (number := next(numbers)) == 1 else f"{longer}-{number}"
    return candidate
