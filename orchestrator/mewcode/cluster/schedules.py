"""Adds, removes, pauses, resumes and fires by hand the schedules that Temporal keeps time for."""

import time
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path
from zoneinfo import ZoneInfo

from temporalio import client as temporal
from temporalio.service import RPCError, RPCStatusCode

from mewcode.base import paths
from mewcode.base.errors import UsageError, suggest
from mewcode.cluster.connections import Cluster
from mewcode.cluster.origin import origin_of, refuse_lost_helpers
from mewcode.cluster.slots import (
    Shared,
    at_the_tip,
    recent_slots,
    save_schedule,
    shared_schedules,
    start_slot,
    temporal_id,
)
from mewcode.cluster.workflows import SlotWorkflow
from mewcode.process.git import Git
from mewcode.scheduler.cron import clock_times, machine_zone
from mewcode.scheduler.records import Registered, Slot
from mewcode.scheduler.schedule_file import Schedule
from mewcode.scheduler.workflows import accepted_definition, file_of, find_definition, hashes, launch_of

# Slots that pass while Temporal itself is down are still fired, and judged by `missed`.
CATCH_UP = timedelta(days=30)
_DAYS_AHEAD = 2 * 366


async def add_schedule(
    cluster: Cluster, schedule: Schedule, directory: Path, source: Path | None, task_queue: str | None = None
) -> Shared:
    """Or updates this project's of that name. Its runs use the workflow's text as it is now."""
    old = (await shared_schedules(cluster.store)).get(schedule.name.lower())
    name = old.name if old else schedule.name
    definition = find_definition(schedule, directory, source)
    written = schedule.model_dump(mode="json") | {
        "name": name,
        "timezone": schedule.timezone or machine_zone(),
    }
    place = (str(paths.project_root(directory)), str(directory))
    registered = Registered(
        name, *place, written, file_of(definition), hashes(definition), "", "", time.time()
    )
    launch = launch_of(registered, accepted_definition(registered))
    origin = await origin_of(launch, task_queue or cluster.settings.task_queue)
    if origin.branch is None:
        raise UsageError("A cluster's schedule follows a branch, and none is checked out. Switch to one.")
    if old and not old.registered.removed and old.origin.url != origin.url:
        raise UsageError(
            f"The cluster has a schedule '{name}' already, for {old.origin.url}. Choose another name "
            f"(--name), or remove it with: mewcode schedule remove {name} --cluster"
        )
    await at_the_tip(origin, launch)
    await refuse_lost_helpers(definition, origin, Git(Path(origin.root), filterless=True), "HEAD")
    shared = Shared(registered, launch.definition.stored(), origin)
    if launch.preflight().config.secrets().redact(asdict(shared)) != asdict(shared):
        raise UsageError("The schedule or its workflow holds a key, which would be stored. Take the key out.")
    await save_schedule(cluster.store, shared)
    await _tell_temporal(cluster, shared)
    return shared


async def find_schedule(cluster: Cluster, name: str) -> Shared:
    known = await shared_schedules(cluster.store)
    if (found := known.get(name.lower())) and not found.registered.removed:
        return found
    names = [each.name for each in known.values() if not each.registered.removed]
    raise UsageError(f"The cluster has no schedule '{name}'. {suggest(name, names)}".strip())


async def remove_schedule(cluster: Cluster, name: str) -> Registered:
    """Its slots are kept, so that adding it again repeats none and resets no cap."""
    removed = (await find_schedule(cluster, name)).changed(removed=True)
    try:
        await cluster.temporal.get_schedule_handle(temporal_id(name)).delete()
    except RPCError as error:
        if error.status != RPCStatusCode.NOT_FOUND:
            raise
    await save_schedule(cluster.store, removed)
    return removed.registered


async def pause_schedule(cluster: Cluster, name: str) -> Registered:
    found = await find_schedule(cluster, name)
    paused = found.changed(paused=found.registered.paused or "Paused by hand.")
    await save_schedule(cluster.store, paused)
    await _tell_temporal(cluster, paused)
    return paused.registered


async def resume_schedule(cluster: Cluster, name: str) -> Registered:
    """The slots of the pause are not made up for."""
    found = await find_schedule(cluster, name)
    if found.registered.paused:
        await save_schedule(cluster.store, found := found.changed(paused="", served_until=time.time()))
    await _tell_temporal(cluster, found)
    return found.registered


async def run_by_hand(cluster: Cluster, name: str, at: datetime | None) -> str:
    """The id of the slot's run. Obeys the caps, but neither a pause nor `overlap`."""
    shared = await find_schedule(cluster, name)
    slots = {slot.at: slot for slot in await recent_slots(cluster.store, shared.name)}
    second = int(at.timestamp() if at else time.time())
    # A whole minute may be a slot of the cron expression.
    while not at and (second % 60 == 0 or second in slots):
        second += 1
    slot = slots.pop(second, Slot(shared.name, second, "starting"))
    if slot.run_id and not await cluster.store.entry(slot.run_id):
        raise UsageError(f"That slot has had its run, {slot.run_id}, since removed. Leave out --slot.")
    if not slot.run_id:
        slot = await start_slot(cluster, shared, slot, list(slots.values()))
    if not slot.run_id:
        raise UsageError(slot.reason)
    return slot.run_id


def calendar_of(cron: str, zone: str) -> dict[int, set[int]]:
    """By hour, the minutes at which the expression can fire.

    Temporal reads days and clock changes differently from cron. So it fires at these times every day, and
    `fire` drops those that are no slot.
    """
    today, place = datetime.now(UTC).replace(hour=12), ZoneInfo(zone)
    noons = [(today + timedelta(days=ahead)).astimezone(place) for ahead in range(_DAYS_AHEAD)]
    days = {noons[0].date(), noons[1].date(), noons[2].date()}
    for before, after in pairwise(noons):
        if before.utcoffset() != after.utcoffset():
            days.update((before.date(), after.date()))
    minutes: dict[int, set[int]] = defaultdict(set)
    for day in days:
        for moment in clock_times(cron, zone, day):
            minutes[moment.hour].add(moment.minute)
    return dict(minutes)


async def _tell_temporal(cluster: Cluster, shared: Shared) -> None:
    registered, name = shared.registered, temporal_id(shared.name)
    calendars = [
        temporal.ScheduleCalendarSpec(
            hour=[temporal.ScheduleRange(hour)],
            minute=[temporal.ScheduleRange(each) for each in sorted(minutes)],
        )
        for hour, minutes in sorted(calendar_of(registered.cron, registered.zone).items())
    ]
    schedule = temporal.Schedule(
        temporal.ScheduleActionStartWorkflow(
            SlotWorkflow.run, shared.name, id=name, task_queue=shared.origin.task_queue
        ),
        temporal.ScheduleSpec(calendars=calendars, time_zone_name=registered.zone),
        temporal.SchedulePolicy(overlap=temporal.ScheduleOverlapPolicy.BUFFER_ALL, catchup_window=CATCH_UP),
        temporal.ScheduleState(paused=bool(registered.paused)),
    )
    with suppress(temporal.ScheduleAlreadyRunningError):
        await cluster.temporal.create_schedule(name, schedule)
        return
    await cluster.temporal.get_schedule_handle(name).update(lambda _: temporal.ScheduleUpdate(schedule))
