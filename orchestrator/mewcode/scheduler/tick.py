"""One pass of the scheduler: which slots are due, and what becomes of each."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from datetime import UTC, datetime

from mewcode.base.errors import MewError, UsageError
from mewcode.base.units import format_time
from mewcode.journal.stores import local_part
from mewcode.scheduler.caps import allowance_left, period_starts, refusal
from mewcode.scheduler.cron import latest_times
from mewcode.scheduler.follower import Follower, News
from mewcode.scheduler.records import GOING, Attempts, Registered, Slot
from mewcode.scheduler.registry import CLOCK_SLACK
from mewcode.scheduler.workers import WorkerProcesses

ON_TIME_SECONDS = 300
MAX_QUEUED = 3
MAX_MISSES_RECORDED = 100
PASS_SECONDS = 5
log = logging.getLogger("mewcode.scheduler")


class Scheduler(Follower):
    async def tick(self) -> None:
        with self.registry.turn():
            for slot in self.registry.open_slots():
                with self._alone(slot.schedule):
                    await self.carry_on(await self.refresh(slot))
            for registered in self.registry.schedules():
                with self._alone(registered.name):
                    await self._serve(registered)
            for entry in await local_part(self.store).entries():
                if entry.status == "waiting":
                    with self._alone(entry.id):
                        await self.wake(entry)

    async def look(self) -> None:
        """Records how runs have ended, and starts nothing."""
        with self.registry.turn():
            for slot in self.registry.open_slots():
                with self._alone(slot.schedule):
                    await self.refresh(slot)

    @contextmanager
    def _alone(self, subject: str) -> Iterator[None]:
        """Whatever is wrong with one schedule or run, the others are served."""
        try:
            yield
        except Exception as error:
            if not isinstance(error, MewError):
                log.exception("%s could not be served", subject)
            self.tell(News(subject, f"Could not be served: {error}", is_failure=True))

    async def _serve(self, registered: Registered) -> None:
        if registered.paused:
            return
        if problem := registered.problem:
            slot = Slot(registered.name, int(time.time()), "broken", problem, recorded=time.time())
            claimed = self.registry.slot(slot.schedule, slot.at)
            self.registry.save(replace(registered, paused=problem), claimed or slot)
            raise UsageError(problem)
        if registered.served_until > (now := time.time()) + CLOCK_SLACK:
            ahead = format_time(registered.served_until)
            self.tell(News(registered.name, f"The clock has gone back from {ahead}. Going on from now."))
            self.registry.save(registered := replace(registered, served_until=now - ON_TIME_SECONDS))
        due = self._due_slots(registered)
        if not due and not any(slot.status == "queued" for slot in self.registry.open_slots(registered.name)):
            return
        counted = await self.counted_slots(registered)
        registered = self.registry.get(registered.name)
        if registered.paused:
            return
        going = next((slot for slot in counted if slot.status in GOING), None)
        queue = [slot for slot in self.registry.open_slots(registered.name) if slot.status == "queued"]
        if due:
            decided = self._decide(registered, due, going, len(queue))
            self.registry.save(replace(registered, served_until=due[-1].at), *decided)
            queue += [slot for slot in decided if slot.status == "queued"]
            for slot in decided[-2:]:
                if going or slot.status != "queued":
                    self.tell(News(slot.schedule, f"{format_time(slot.time)} {slot.status}. {slot.reason}"))
        if queue and not going and (slot := self.claim(registered, queue[0], counted)).status == "starting":
            self.tell(News(slot.schedule, f"Starting {slot.run_name}."))
            self.start(Attempts(slot.run_name), slot)

    def _due_slots(self, registered: Registered) -> list[Slot]:
        now, served = time.time(), registered.served_until
        after, until = (datetime.fromtimestamp(each, UTC) for each in (served, max(served, now)))
        times = latest_times(registered.cron, registered.zone, after, until, MAX_MISSES_RECORDED + 1)
        return [Slot(registered.name, int(each.timestamp()), "missed", recorded=now) for each in times]

    def _decide(self, registered: Registered, due: list[Slot], going: Slot | None, queued: int) -> list[Slot]:
        """Even a slot that can start at once is queued first, so that a kill here does not lose it."""
        schedule, latest, reason = registered.schedule, due[-1], "No scheduler was running at the time."
        decided = [replace(slot, reason=reason) for slot in due]
        if len(due) > MAX_MISSES_RECORDED:
            decided[0] = replace(due[0], reason=f"{reason} Earlier misses are not listed.")
        if schedule.missed == "run_once" or time.time() - latest.at <= ON_TIME_SECONDS:
            blocked = f"{going.run_name} is still {going.status}." if going else ""
            if schedule.overlap == "skip" and (going or queued):
                decided[-1] = replace(
                    latest, status="skipped", reason=blocked or "An earlier slot goes first."
                )
            elif queued >= MAX_QUEUED:
                full = f"{MAX_QUEUED} slots are queued already. {blocked}"
                decided[-1] = replace(latest, status="skipped", reason=full.strip())
            else:
                decided[-1] = replace(latest, status="queued", reason=blocked)
        return [slot for slot in decided if not self._is_taken(slot)]

    def _is_taken(self, slot: Slot) -> bool:
        """What a clock that was ahead has noted as missed is still to come."""
        known = self.registry.slot(slot.schedule, slot.at)
        return bool(known and (known.run_id or known.recorded <= time.time()))

    async def counted_slots(self, registered: Registered) -> list[Slot]:
        """Those that bear on the next one. A person may have resumed a run that had ended."""
        name, schedule = registered.name, registered.schedule
        slots = [*self.registry.open_slots(name), *self.registry.latest_runs(name, 3)]
        if schedule.daily_budget.caps or schedule.monthly_budget.caps:
            period = "monthly_budget" if schedule.monthly_budget.caps else "daily_budget"
            slots += self.registry.slots(name, period_starts(registered.zone)[period])
        return [await self.refresh(slot) for _, slot in sorted({slot.at: slot for slot in slots}.items())]

    def claim(self, registered: Registered, slot: Slot, counted: list[Slot]) -> Slot:
        """`starting` and for the caller to save, or else recorded as `over_cap`."""
        slot = replace(slot, recorded=time.time())
        if reason := refusal(registered, counted):
            return self.settle(replace(slot, status="queued"), "over_cap", reason)
        return replace(slot, status="starting", reason="", caps=allowance_left(registered, counted))


async def serve(
    scheduler: Scheduler,
    workers: WorkerProcesses,
    stop: asyncio.Event,
    make_pass: Callable[[], Awaitable[None]],
    *,
    forever: bool,
) -> None:
    """Without `forever`, makes one pass and waits for the runs that it started."""
    try:
        while not stop.is_set():
            try:
                await make_pass()
            except (MewError, OSError) as error:
                if not forever:
                    raise
                scheduler.tell(News("scheduler", str(error), is_failure=True))
            running, until = workers.count(), time.time() + min(PASS_SECONDS, 60 - time.time() % 60)
            # Short naps by the wall clock, which a suspended machine's timers do not follow.
            while not stop.is_set() and (
                workers.count() == running and 0 < until - time.time() <= PASS_SECONDS
                if forever
                else workers.count()
            ):
                await asyncio.sleep(0.1)
            if not forever:
                break
    finally:
        workers.stop()
    await scheduler.look()
