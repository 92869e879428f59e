"""A cluster's schedules as PostgreSQL keeps them, and what becomes of each slot that Temporal fires."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import JournalError, MewError, UsageError
from mewcode.cluster.connections import Cluster
from mewcode.cluster.dispatch import carry_on, create
from mewcode.cluster.origin import Origin, remote_tips
from mewcode.engine.launch import Launch
from mewcode.engine.outcome import recorded_outcome
from mewcode.engine.placement import workspace_settings
from mewcode.journal.history import History
from mewcode.journal.records import SESSION, StoredDefinition
from mewcode.journal.store import Store
from mewcode.scheduler.caps import allowance_left, refusal, within
from mewcode.scheduler.cron import times_after
from mewcode.scheduler.records import FAILURES, GOING, Registered, Slot
from mewcode.scheduler.tick import MAX_QUEUED, ON_TIME_SECONDS
from mewcode.scheduler.workflows import launch_of
from mewcode.spec.loader import restore_definition

_SCHEDULES = "@cluster schedules"


@dataclass(frozen=True)
class Shared:
    """A schedule with all that a worker needs to start its runs."""

    registered: Registered
    """Its `served_until` is when it was added or last resumed."""
    definition: StoredDefinition
    origin: Origin

    @property
    def name(self) -> str:
        return self.registered.name

    def changed(self, **keys: Any) -> "Shared":
        return replace(self, registered=replace(self.registered, **keys))


def temporal_id(name: str) -> str:
    return f"mewcode.{name.lower()}"


async def shared_schedules(store: Store) -> dict[str, Shared]:
    """By name in lower case, removed ones too."""
    return {
        name: Shared(Registered(**each["registered"]), each["definition"], Origin(**each["origin"]))
        for name, each in (await store.read_state(_SCHEDULES)).items()
    }


async def save_schedule(store: Store, shared: Shared) -> None:
    await store.write_state(_SCHEDULES, {shared.name.lower(): asdict(shared)})


def _slots_scope(name: str, at: float) -> str:
    """One a month, so that a firing does not read all of a schedule's past."""
    return f"@cluster slots {name.lower()} {datetime.fromtimestamp(at, UTC):%Y-%m}"


async def _save_slot(store: Store, slot: Slot) -> Slot:
    await store.write_state(_slots_scope(slot.schedule, slot.recorded), {str(slot.at): asdict(slot)})
    return slot


async def recent_slots(store: Store, name: str) -> list[Slot]:
    """Oldest first, as their runs are now: of this month and the last, or back to the latest with a run."""
    slots, month = dict[int, Slot](), datetime.now(UTC)
    for back in range(13):
        if back > 1 and any(slot.run_id for slot in slots.values()):
            break
        stored = await store.read_state(_slots_scope(name, month.timestamp()))
        slots = {each["at"]: Slot(**each) for each in stored.values()} | slots
        month = month.replace(day=1) - timedelta(days=1)
    entries = {entry.id: entry for entry in await store.entries(prefix=f"{name}-")}
    for slot in list(slots.values()):
        entry = entries.get(slot.run_name)
        if entry and (entry.updated, entry.status) != (slot.seen, slot.status):
            slots[slot.at] = await _save_slot(store, _with_run(slot, await History.load(store, entry.id)))
        elif not entry and slot.run_id and slot.status in GOING:
            # What it spent is unknown, so it is taken to have spent all it could.
            removed = replace(slot, status="removed", spent=slot.spent | slot.caps)
            slots[slot.at] = await _save_slot(store, removed)
    return [slots[at] for at in sorted(slots)]


def _with_run(slot: Slot, history: History) -> Slot:
    outcome = recorded_outcome(history)
    return replace(
        slot,
        status=history.entry.status,
        reason=outcome.error["message"] if outcome.error else outcome.message,
        run_id=history.entry.id,
        caps=history.need(SESSION).data["budget"],
        spent={"usd": outcome.usage.usd, "tokens": outcome.usage.tokens},
        seen=history.entry.updated,
    )


async def fire(cluster: Cluster, name: str, at: int) -> Slot | None:
    """Safe to repeat. None if that is no slot: Temporal's calendar has more times than the expression."""
    shared = (await shared_schedules(cluster.store)).get(name.lower())
    if shared is None or shared.registered.removed:
        return None
    registered, moment = shared.registered, datetime.fromtimestamp(at, UTC)
    times = times_after(registered.cron, registered.zone, moment - timedelta(seconds=1))
    if next(times) != moment:
        return None
    slots = await recent_slots(cluster.store, shared.name)
    slot = next((each for each in slots if each.at == at), Slot(shared.name, at, "starting"))
    if slot.status not in ("starting", "queued"):
        if slot.run_id:
            await carry_on(cluster, slot.run_id)
        return slot
    others = [each for each in slots if each.at != at]
    registered = await _pause_after_failures(cluster, shared, others)
    later = len(list(islice(takewhile(lambda each: each.timestamp() <= time.time(), times), MAX_QUEUED)))
    if passed_over := _reason_to_pass_over(registered, slot, others, later):
        status, reason = passed_over
        return await _save_slot(
            cluster.store, replace(slot, status=status, reason=reason, recorded=time.time())
        )
    return await start_slot(cluster, shared, slot, others)


def _reason_to_pass_over(
    registered: Registered, slot: Slot, others: Sequence[Slot], later: int
) -> tuple[str, str] | None:
    """`later` counts the slots that have come due since."""
    schedule = registered.schedule
    going = next((each for each in others if each.run_id and each.status in GOING), None)
    if registered.paused:
        return "skipped", "The schedule was paused."
    if schedule.overlap == "queue" and (going or any(each.seen > slot.at for each in others)):
        if later >= MAX_QUEUED:
            return "skipped", f"{MAX_QUEUED} later slots are queued."
        return ("queued", f"{going.run_name} is still {going.status}.") if going else None
    if later or (schedule.missed == "skip" and time.time() - slot.at > ON_TIME_SECONDS):
        return "missed", "No worker was running at the time."
    return ("skipped", f"{going.run_name} is still {going.status}.") if going else None


async def _pause_after_failures(cluster: Cluster, shared: Shared, slots: Sequence[Slot]) -> Registered:
    registered = shared.registered
    since = [each for each in slots if each.recorded >= registered.served_until]
    ended = [each for each in reversed(since) if each.status in (*FAILURES, "succeeded")]
    failed = list(takewhile(lambda each: each.status != "succeeded", ended))
    if registered.paused or not 0 < registered.schedule.pause_after_failures <= len(failed):
        return registered
    last = failed[0].reason or failed[0].status
    paused = shared.changed(paused=f"Paused itself after {len(failed)} failure(s) in a row. The last: {last}")
    await save_schedule(cluster.store, paused)
    await cluster.temporal.get_schedule_handle(temporal_id(shared.name)).pause(note="Too many failures.")
    return paused.registered


async def start_slot(cluster: Cluster, shared: Shared, slot: Slot, others: Sequence[Slot]) -> Slot:
    """Within the schedule's caps, and from the remote's branch as it is now."""
    store, registered = cluster.store, shared.registered
    slot = replace(slot, recorded=time.time(), reason="")
    counted = [each for each in others if each.run_id]
    if reason := refusal(registered, counted):
        return await _save_slot(store, replace(slot, status="over_cap", reason=reason))
    # The slot is on record first, so that no run escapes the caps.
    slot = await _save_slot(store, replace(slot, status="starting"))
    try:
        if await store.entry(slot.run_name):
            await carry_on(cluster, slot.run_name)
        else:
            launch = launch_of(registered, restore_definition(shared.definition))
            launch = within(launch, allowance_left(registered, counted))
            options = {**launch.options, "slot": slot.time.isoformat()}
            launch = replace(launch, options=options, run_id=slot.run_name)
            await create(cluster, launch, await at_the_tip(shared.origin, launch))
    except JournalError:
        raise
    except MewError as error:
        if await store.entry(slot.run_name):
            raise
        return await _save_slot(store, replace(slot, status="broken", reason=str(error)))
    return await _save_slot(store, _with_run(slot, await History.load(store, slot.run_name)))


async def at_the_tip(origin: Origin, launch: Launch) -> Origin:
    tips = await remote_tips(origin.url, paths.private_folder(paths.home()))

    def commit_of(name: str) -> str:
        short = name.removeprefix(f"{origin.remote}/")
        for ref in (name, f"refs/heads/{short}", f"refs/tags/{name}"):
            if ref in tips:
                return tips[ref]
        raise UsageError(
            f"A cluster's schedule starts at '{name}' on the remote, which has no such branch or tag. "
            f"Push it: git push {origin.remote} {short}"
        )

    head = commit_of(origin.branch or "HEAD")
    wished = workspace_settings(launch.definition, launch.preflight().inputs).from_
    start = commit_of(wished) if wished and wished != "HEAD" else head
    return replace(origin, head=head, start=start, basis=list(dict.fromkeys([head, start])))
