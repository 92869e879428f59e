"""Carries out one slot's run, or continues a run, in this process."""

import asyncio
import os
import shutil
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import datetime
from pathlib import Path

from mewcode.base.errors import MewError, UsageError
from mewcode.base.events import Event, RunStarted
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.engine.resume import resume_run
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.engine.worktree_cleanup import release_succeeded
from mewcode.journal.history import History
from mewcode.scheduler.caps import caps_of, within
from mewcode.scheduler.environment import enter_environment, with_remedy
from mewcode.scheduler.follower import News
from mewcode.scheduler.records import GOING, Attempts, Registered, Slot
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.tick import Scheduler
from mewcode.scheduler.workers import WorkerProcesses, hold
from mewcode.scheduler.workflows import accepted_definition, launch_of


async def perform(
    registry: Registry, run_id: str, host: Host, interrupt: asyncio.Event, *, paused_too: bool = False
) -> Outcome:
    """Nobody is there to tidy up, so a run that succeeds leaves a worktree only if it has unsaved work."""
    outcome = await _begin_or_continue(registry, run_id, host, interrupt, paused_too)
    if outcome.status == "succeeded" and await release_succeeded(host.home, host.store, run_id):
        return replace(outcome, worktree=None)
    return outcome


async def _begin_or_continue(
    registry: Registry, run_id: str, host: Host, interrupt: asyncio.Event, paused_too: bool
) -> Outcome:
    """Why it could not begin is left in the registry, for the scheduler to record."""
    try:
        if await host.store.entry(run_id):
            return await _continue(registry, run_id, host, interrupt, paused_too)
        for slot in registry.open_slots():
            registered = registry.find(slot.schedule)
            if registered and slot.run_name == run_id and slot.status == "starting":
                return await _begin(registry, registered, slot, host, interrupt)
        raise UsageError(f"There is no run '{run_id}', and no slot waits for it.")
    except (MewError, OSError) as error:
        message = with_remedy(str(error))
        with registry.turn():
            registry.save(replace(registry.attempts(run_id), error=message))
        raise (UsageError if isinstance(error, UsageError) else MewError)(message) from error


async def _begin(
    registry: Registry, registered: Registered, slot: Slot, host: Host, interrupt: asyncio.Event
) -> Outcome:
    enter_environment(registered.search_path)
    launch = within(launch_of(registered, accepted_definition(registered)), slot.caps)
    os.chdir(launch.directory)
    if missing := [program for program in registered.programs.split() if not shutil.which(program)]:
        raise UsageError(
            f"Its PATH no longer has: {', '.join(missing)}. Put that back, or add the schedule again."
        )
    caps = caps_of(launch)

    def listen(event: Event) -> None:
        # The run exists and has done nothing yet. From here on the slot is taken, even once `gc`
        # removes the run; until here, the run's id keeps it from being created twice.
        if isinstance(event, RunStarted):
            try:
                with registry.turn():
                    registry.save(replace(slot, status="running", run_id=slot.run_name, caps=caps))
            except (MewError, OSError):
                interrupt.set()
                raise
        host.listener(event)

    options = {**launch.options, "slot": slot.time.isoformat()}
    launch = replace(launch, options=options, run_id=slot.run_name)
    return await start_run(launch, replace(host, listener=listen), interrupt)


async def _continue(
    registry: Registry, run_id: str, host: Host, interrupt: asyncio.Event, paused_too: bool
) -> Outcome:
    history = await History.load(host.store, run_id)
    if history.entry.status not in GOING or (history.entry.status == "paused" and not paused_too):
        return recorded_outcome(history)
    registered = registry.find(history.header["options"].get("schedule", ""))
    enter_environment(registered.search_path if registered else None)
    if Path(history.header["directory"]).is_dir():
        os.chdir(history.header["directory"])
    return await resume_run(run_id, host, interrupt)


async def run_by_hand(
    registry: Registry,
    name: str,
    at: datetime | None,
    host: Host,
    interrupt: asyncio.Event,
    tell: Callable[[News], None],
) -> Outcome:
    """Obeys the caps, but neither a pause nor `overlap`. A slot that has a run keeps it."""
    scheduler = Scheduler(registry, host.store, WorkerProcesses(), tell)
    with registry.turn():
        slot = await _claim_by_hand(scheduler, registry.get(name), at)
        alive = hold(slot.run_name)
    try:
        with alive:
            outcome = await perform(registry, slot.run_name, host, interrupt, paused_too=True)
            if outcome.status == "interrupted":
                with registry.turn():
                    slot = await scheduler.refresh(registry.slot(slot.schedule, slot.at) or slot)
                    reason = f"Stopped by hand. Go on with: mewcode flow resume {slot.run_name}"
                    registry.save(replace(slot, status="abandoned", reason=reason))
            return outcome
    finally:
        with registry.turn():
            await scheduler.refresh(registry.slot(slot.schedule, slot.at) or slot)


async def _claim_by_hand(scheduler: Scheduler, registered: Registered, at: datetime | None) -> Slot:
    registry, name = scheduler.registry, registered.name
    second = int(at.timestamp() if at else time.time())
    # A whole minute may be a slot of the cron expression.
    while not at and (second % 60 == 0 or registry.slot(name, second)):
        second += 1
    counted = await scheduler.counted_slots(registered)
    slot = await scheduler.refresh(registry.slot(name, second) or Slot(name, second, "queued"))
    if scheduler.workers.is_alive(slot.run_name):
        raise UsageError(f"That slot is running. Follow it with: mewcode flow watch {slot.run_name}")
    if slot.run_id and not await scheduler.store.entry(slot.run_id):
        raise UsageError(f"That slot has had its run, {slot.run_id}, since removed. Leave out --slot.")
    if slot.run_id:
        return slot
    slot = scheduler.claim(registered, slot, [each for each in counted if each.at != slot.at])
    if slot.status != "starting":
        raise UsageError(f"{slot.reason} Raise it and add the schedule again, or wait.")
    registry.save(slot, Attempts(slot.run_name))
    return slot
