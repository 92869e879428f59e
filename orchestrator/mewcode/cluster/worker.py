"""A worker: takes stretches of runs from Temporal's task queues."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from datetime import timedelta
from typing import TypeVar

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner
from temporalio.worker import Worker as TemporalWorker

from mewcode import paths
from mewcode.cluster import workflows
from mewcode.cluster.checkouts import Checkouts
from mewcode.cluster.connecting import Cluster
from mewcode.cluster.dispatching import carry_on
from mewcode.cluster.slots import fire
from mewcode.cluster.stretch import Fence, Stretch, Unfinished, due_of
from mewcode.cluster.workflows import Dispatch, Firing
from mewcode.engine.branches import cancel_and_wait, first_of
from mewcode.engine.run import Host
from mewcode.errors import MewError, UsageError
from mewcode.secrets import Secrets
from mewcode.workspace.locks import locked, uninterrupted

T = TypeVar("T")
BEATS_PER_TIMEOUT = 5
GRACE = timedelta(seconds=60)
log = logging.getLogger("mewcode.cluster")


class Worker:
    def __init__(
        self, cluster: Cluster, host: Host, secrets: Secrets, tell: Callable[[str, str], None]
    ) -> None:
        """`tell` gets a subject and a line about it."""
        self._cluster = cluster
        self._host = host
        self._secrets = secrets
        self._output = tell
        self._checkouts = Checkouts(host.home)
        self._going: dict[str, tuple[Stretch, asyncio.Event]] = {}

    async def serve(self, task_queues: Sequence[str], concurrency: int, stop: asyncio.Event) -> None:
        """Once stopped, interrupts its runs, which other workers then take."""
        folder = paths.private_folder(self._host.home / "cluster")
        async with locked(folder / "worker.lock", wait=False) as held:
            if not held:
                raise UsageError(
                    f"Another worker uses {self._host.home}. Raise its --concurrency, or give this one "
                    "its own MEWCODE_HOME."
                )
            await self._checkouts.remove_leftovers()
            pollers = [self._poller(name, concurrency) for name in task_queues]
            polling = [asyncio.create_task(each.run()) for each in pollers]
            self._tell("worker", f"Serving {', '.join(task_queues)}, {concurrency} run(s) at a time.")
            await first_of(asyncio.wait(polling, return_when=asyncio.FIRST_COMPLETED), stop.wait())
            await asyncio.gather(*(each.shutdown() for each in pollers))
            try:
                await asyncio.gather(*polling)
            except RuntimeError as error:
                raise MewError(f"Temporal ended this worker: {error.__cause__ or error}") from None

    def _tell(self, subject: str, text: str) -> None:
        self._output(subject, self._secrets.redact_text(text))

    def _poller(self, task_queue: str, concurrency: int) -> TemporalWorker:
        return TemporalWorker(
            self._cluster.temporal,
            task_queue=task_queue,
            workflows=[workflows.DispatchWorkflow, workflows.SlotWorkflow],
            activities=[self._stretch, self._wake, self._fire],
            workflow_runner=UnsandboxedWorkflowRunner(),
            # The histories are tiny, and a cached one would wait for a worker that may be gone.
            max_cached_workflows=0,
            max_concurrent_activities=concurrency,
            max_heartbeat_throttle_interval=timedelta(seconds=0.5),
            graceful_shutdown_timeout=GRACE,
        )

    @activity.defn(name=workflows.STRETCH)
    async def _stretch(self, dispatch: Dispatch) -> float | None:
        """Returns when to wake the run, if it has parked until a time."""
        run_id, interrupt = dispatch.run_id, asyncio.Event()
        fence = Fence(dispatch.number, activity.info().attempt)
        store = self._cluster.store.leased(run_id, *fence)
        stretch = Stretch(run_id, fence, store, self._host, self._checkouts, self._secrets, interrupt)
        guards = [
            asyncio.create_task(_beat(dispatch.heartbeat_seconds)),
            asyncio.create_task(self._guard(stretch, dispatch.heartbeat_seconds)),
        ]
        work = asyncio.create_task(self._privately(run_id, self._in_turn(stretch)))
        try:
            return await asyncio.shield(work)
        except asyncio.CancelledError:
            # Temporal has given the run to another.
            interrupt.set()
            with suppress(ApplicationError):
                await uninterrupted(work)
            raise
        finally:
            await cancel_and_wait(guards)

    async def _in_turn(self, stretch: Stretch) -> float | None:
        """A worker can be given a run that it has not yet noticed losing."""
        run_id, done = stretch.run_id, asyncio.Event()
        while going := self._going.get(run_id.lower()):
            if going[0].fence > stretch.fence:
                raise Unfinished("A later attempt has the run.")
            going[0].interrupt.set()
            await going[1].wait()
        self._going[run_id.lower()] = stretch, done
        try:
            self._tell(run_id, f"Taking it (attempt {stretch.fence.attempt}).")
            history = await stretch.carry_out()
        finally:
            del self._going[run_id.lower()]
            done.set()
        self._tell(run_id, history.entry.status if history else "That attempt is out of date.")
        return due_of(history) if history else None

    async def _guard(self, stretch: Stretch, timeout: float) -> None:
        """Cut off from both servers, a worker would not hear that it has been replaced."""

        async def until_cut_off() -> None:
            with suppress(TimeoutError, MewError):
                while True:
                    await asyncio.sleep(timeout / BEATS_PER_TIMEOUT)
                    async with asyncio.timeout(timeout):
                        await self._reach_either(stretch.run_id)

        await first_of(until_cut_off(), activity.wait_for_worker_shutdown())
        stretch.interrupt.set()

    async def _reach_either(self, run_id: str) -> None:
        """Whichever answers would bring the news: Temporal by cancelling, PostgreSQL by its fence."""

        async def temporal() -> None:
            await asyncio.sleep(1)
            while True:
                with suppress(Exception):
                    await self._cluster.temporal.service_client.check_health()
                    return
                await asyncio.sleep(1)

        async def database() -> None:
            await self._cluster.store.entry(run_id)

        await first_of(database(), temporal())

    @activity.defn(name=workflows.WAKE)
    async def _wake(self, dispatch: Dispatch) -> None:
        await self._privately(dispatch.run_id, carry_on(self._cluster, dispatch.run_id, dispatch.number))

    @activity.defn(name=workflows.FIRE)
    async def _fire(self, firing: Firing) -> str:
        slot = await self._privately(firing.schedule, fire(self._cluster, firing.schedule, firing.at))
        if slot and slot.status != "queued":
            self._tell(slot.schedule, f"{slot.run_name} {slot.status}. {slot.reason}".strip())
        return slot.status if slot else ""

    async def _privately(self, subject: str, work: Awaitable[T]) -> T:
        """Temporal keeps an activity's error, which could quote a key or a prompt. It gets none of it."""
        try:
            return await work
        except Exception as error:
            if not isinstance(error, MewError | Unfinished):
                log.exception("%s failed unexpectedly", subject)
            self._tell(subject, f"Left for another attempt. {error}")
        raise ApplicationError("Not finished here. The worker's output says why.")


async def _beat(timeout: float) -> None:
    while True:
        activity.heartbeat()
        await asyncio.sleep(timeout / BEATS_PER_TIMEOUT)
