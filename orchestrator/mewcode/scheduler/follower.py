"""Keeps slots in step with their runs, and decides which runs to get going again."""

import time
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

from mewcode.base.units import format_time
from mewcode.engine.outcome import recorded_outcome
from mewcode.engine.records import PAUSE
from mewcode.journal.history import History, last_session, with_true_status
from mewcode.journal.records import SESSION
from mewcode.journal.store import RunEntry, Store
from mewcode.scheduler.records import FAILURES, GOING, Attempts, Slot
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.schedules import unqueued
from mewcode.scheduler.workers import Workers, log_of

MAX_TRIES = 3
MAX_RESUMES = 3
RETRY_SECONDS = 600


class News(NamedTuple):
    subject: str
    text: str
    is_failure: bool = False


class Follower:
    """Every method must be called within the registry's `turn`."""

    def __init__(
        self, registry: Registry, store: Store, workers: Workers, tell: Callable[[News], None]
    ) -> None:
        self.registry = registry
        self.store = store
        self.workers = workers
        self.tell = tell
        self._due: dict[str, tuple[float, float | None]] = {}

    async def refresh(self, slot: Slot) -> Slot:
        if not slot.run_id and slot.status != "starting":
            return slot
        entry = await self.store.entry(slot.run_name)
        if entry is None:
            return self._without_run(slot)
        entry = await with_true_status(self.store, entry)
        if entry.updated == slot.seen and slot.status in (entry.status, "abandoned"):
            return slot
        history = History(entry, await self.store.read(entry.id))
        outcome, status = recorded_outcome(history), entry.status
        if status == "interrupted" and last_session(history, PAUSE):
            status = "paused"
        return self.settle(
            slot,
            status,
            outcome.error["message"] if outcome.error else outcome.message,
            replace(
                slot,
                run_id=entry.id,
                caps=history.need(SESSION).data["budget"],
                spent={"usd": outcome.usage.usd, "tokens": outcome.usage.tokens},
                seen=entry.updated,
            ),
        )

    def _without_run(self, slot: Slot) -> Slot:
        if slot.run_id and slot.status in GOING:
            # What it spent since the last look is unknown, so it is taken to have spent all it could.
            reason = "Its run was removed before it was seen to end."
            return self.settle(slot, "removed", reason, replace(slot, spent=slot.spent | slot.caps))
        if slot.run_id or self.workers.is_alive(slot.run_name):
            return slot
        attempts = self.registry.attempts(slot.run_name)
        if attempts.error or attempts.tries >= MAX_TRIES:
            died = f"Its process died {MAX_TRIES} times before the run began. See {log_of(slot.run_name)}"
            return self.settle(slot, "broken", attempts.error or died)
        return slot

    def settle(self, old: Slot, status: str, reason: str, details: Slot | None = None) -> Slot:
        """Saves the slot, with its effect on the schedule's failures in a row."""
        new = replace(details or old, status=status, reason=reason)
        registered = self.registry.find(old.schedule)
        is_news = status != old.status and status != "running"
        if is_news:
            text = f"{new.run_id or format_time(new.time)} {status}. {reason}"
            self.tell(News(new.schedule, text.strip(), status in FAILURES))
        if not (registered and is_news and status in (*FAILURES, "succeeded")):
            if new != old or is_news:
                self.registry.save(new)
            return new
        failures = 0 if status == "succeeded" else registered.failures + 1
        limit = 0 if registered.problem else registered.schedule.pause_after_failures
        dropped = []
        if 0 < limit <= failures and not (registered.paused or registered.removed):
            why = f"Paused itself after {failures} failure(s) in a row. The last: {reason or status}"
            registered = replace(registered, paused=why)
            dropped = [slot for slot in unqueued(self.registry, registered.name) if slot.at != new.at]
            self.tell(News(new.schedule, f"{why}\nGo on with: mewcode schedule resume {new.schedule}", True))
        self.registry.save(new, replace(registered, failures=failures), *dropped)
        return new

    async def carry_on(self, slot: Slot) -> None:
        """Starts again a run whose process died, before or after creating it."""
        if slot.status not in ("starting", "interrupted", "waiting") or self.workers.is_alive(slot.run_name):
            return
        attempts, registered = self._attempts(slot.run_name, slot.seen), self.registry.find(slot.schedule)
        is_resume, by_hand = slot.status == "interrupted", f"Go on with: mewcode flow resume {slot.run_name}"
        if slot.status == "starting":
            self.start(attempts)
        elif attempts.tries >= MAX_TRIES:
            cause = attempts.error or f"See {log_of(slot.run_name)}"
            self.settle(slot, "abandoned", f"It could not be resumed. {cause}\n{by_hand}")
        elif is_resume and (registered is None or registered.removed):
            self.settle(slot, "abandoned", f"Its schedule was removed. {by_hand}")
        elif is_resume and attempts.resumes >= MAX_RESUMES and not attempts.tries:
            self.settle(slot, "abandoned", f"It was interrupted again after {MAX_RESUMES} resumes. {by_hand}")
        elif is_resume and _may_try(attempts):
            self.tell(News(slot.schedule, f"Resuming {slot.run_name}."))
            self.start(replace(attempts, resumes=attempts.resumes + (not attempts.tries)))

    async def wake(self, entry: RunEntry) -> None:
        """Continues a `waiting` run, scheduled or not, whose time has come."""
        if entry.id not in self._due or self._due[entry.id][0] != entry.updated:
            waits = recorded_outcome(History(entry, await self.store.read(entry.id))).waiting
            self._due[entry.id] = entry.updated, min((w["due"] for w in waits if w["due"]), default=None)
        due = self._due[entry.id][1]
        if due is None or due > time.time() or self.workers.is_alive(entry.id):
            return
        attempts = self._attempts(entry.id, entry.updated)
        if _may_try(attempts) and not await self.store.is_owned(entry.id):
            again = f" The last try failed: {attempts.error}" if attempts.error else ""
            self.tell(News(entry.workflow, f"Waking {entry.id}.{again}"))
            self.start(attempts)

    def start(self, attempts: Attempts, *slots: Slot) -> None:
        """The try is on disk first, so that a process which always dies is not started for ever."""
        attempts = replace(attempts, tries=attempts.tries + 1, last=time.time(), error="")
        self.registry.save(attempts, *slots)
        try:
            self.workers.start(attempts.run_id)
        except OSError as error:
            self.registry.save(replace(attempts, error=f"Its process could not be started: {error}"))

    def _attempts(self, run_id: str, updated: float) -> Attempts:
        attempts = self.registry.attempts(run_id)
        return attempts if attempts.seen == updated else Attempts(run_id, updated, resumes=attempts.resumes)


def _may_try(attempts: Attempts) -> bool:
    return attempts.tries < MAX_TRIES and (not attempts.error or time.time() - attempts.last >= RETRY_SECONDS)


async def latest_slots(registry: Registry, store: Store, name: str, count: int) -> list[Slot]:
    return [await _true_slot(store, slot) for slot in registry.latest_slots(name, count)]


async def _true_slot(store: Store, slot: Slot) -> Slot:
    entry = await store.entry(slot.run_name)
    if entry is None or (slot.status == "abandoned" and entry.updated == slot.seen):
        return slot
    status = (await with_true_status(store, entry)).status
    return replace(slot, run_id=entry.id, status=status, reason=slot.reason if status == slot.status else "")
