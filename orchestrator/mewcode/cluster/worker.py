"""A worker: takes stretches of runs from Temporal's task queues."""

import asyncio
import logging
import socket
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import NamedTuple, TypeVar, cast

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import UnsandboxedWorkflowRunner
from temporalio.worker import Worker as TemporalWorker

from mewcode.base import paths
from mewcode.base.errors import JournalError, MewError, UsageError
from mewcode.base.locks import locked, uninterrupted
from mewcode.base.secrets import Secrets
from mewcode.cluster import workflows
from mewcode.cluster.checkouts import Checkouts, RemoteUnavailable
from mewcode.cluster.connections import Cluster
from mewcode.cluster.dispatch import TO_BE_CARRIED_OUT, carry_on
from mewcode.cluster.origin import Origin
from mewcode.cluster.relocation import WORKER, WORKERS, WorkerStart, WorkerStore
from mewcode.cluster.slots import fire
from mewcode.cluster.workflows import Dispatch, Firing
from mewcode.engine.branches import cancel_and_wait, first_of
from mewcode.engine.outcome import recorded_outcome
from mewcode.engine.placement import free_branch, starts_on_remote, workspace_settings
from mewcode.engine.records import ANSWER, PAUSE
from mewcode.engine.resume import resume_run
from mewcode.engine.run import Host
from mewcode.engine.workflows import Ending
from mewcode.engine.workspace import WORKTREE, folder_name
from mewcode.journal.history import History, last_session
from mewcode.journal.journal import Journal
from mewcode.journal.postgres import LeasedStore
from mewcode.journal.records import DEFINITION, END, INTENT, PHASE, RUN, SESSION
from mewcode.journal.store import Store
from mewcode.spec.loader import restore_definition

MAX_CRASHES = 10
MAX_FETCH_ATTEMPTS = 4
T = TypeVar("T")
BEATS_PER_TIMEOUT = 5
GRACE = timedelta(seconds=60)
log = logging.getLogger("mewcode.cluster")


class Fence(NamedTuple):
    dispatch: int
    attempt: int


class Unfinished(Exception):
    """The run needs another attempt."""


@dataclass(frozen=True)
class WorkerSession:
    run_id: str
    fence: Fence
    store: LeasedStore
    host: Host
    checkouts: Checkouts
    secrets: Secrets
    interrupt: asyncio.Event

    async def carry_out(self) -> History | None:
        """The run as this stretch leaves it, or None if it is another's now. Raises `Unfinished`."""
        if not await self.store.acquire(self.run_id):
            return None
        self.store.will_retry = True
        try:
            history = await History.load(self.store, self.run_id)
            if history.entry.status in TO_BE_CARRIED_OUT or _was_answered(history):
                await self._go_on(history)
                history = await History.load(self.store, self.run_id)
            if self.store.lost:
                raise Unfinished("Another process has taken the run over.")
            if history.entry.status in TO_BE_CARRIED_OUT:
                raise Unfinished("It was interrupted.")
            self.store.will_retry = False
        finally:
            await self.store.release(self.run_id)
            await self.checkouts.remove(self.run_id)
        return history

    async def _go_on(self, history: History) -> None:
        if last_session(history, PAUSE):
            return await self._end(Ending("paused"))
        try:
            self._refuse_endless_crashes(history)
            if store := await first_of(self._take_over(history), self._interrupted()):
                await resume_run(self.run_id, replace(self.host, store=cast(Store, store)), self.interrupt)
                if store.unstorable:
                    raise store.unstorable
        except JournalError:
            raise
        except (MewError, OSError) as error:
            if isinstance(error, RemoteUnavailable) and self.fence.attempt < MAX_FETCH_ATTEMPTS:
                raise
            message = f"On {socket.gethostname()}: {error}"
            await self._end(Ending("failed", {"kind": "environment", "message": message, "phase": ""}))
        return None

    async def _interrupted(self) -> None:
        await self.interrupt.wait()

    def _refuse_endless_crashes(self, history: History) -> None:
        settled = max(each.seq for each in history.records if each.kind in (RUN, END, PHASE))
        if sum(each.seq > settled for each in history.under(WORKERS, WORKER)) >= MAX_CRASHES:
            raise MewError(f"{MAX_CRASHES} workers in a row were lost in this run. See their logs.")

    async def _take_over(self, history: History) -> WorkerStore | None:
        origin, home = Origin.of(history.header), self.host.home
        root, snapshots = await self.checkouts.build(self.store, self.run_id, origin)
        store = WorkerStore(self.store, history, home, root, snapshots)
        store.directory.mkdir(parents=True, exist_ok=True)
        self.checkouts.trust_as_submitted(store.directory, root, origin)
        definition = restore_definition(history.need(DEFINITION).data)
        # What starts on the remote is fetched by the engine, when the run begins.
        fetches = await starts_on_remote(workspace_settings(definition, history.header["inputs"]), root)
        branch = None if history.has(WORKTREE) or fetches else await free_branch(root, self.run_id)
        journal = Journal(self.store, self.run_id, history.records, self.secrets)
        about = WorkerStart(
            name=socket.gethostname(),
            home=str(home),
            dispatch=self.fence.dispatch,
            attempt=self.fence.attempt,
        )
        WORKER.write(journal, f"{WORKERS}/{journal.next_seq}", about)
        if branch:
            # In a worktree, the engine itself rebuilds the files from their latest snapshot.
            plan = {"name": folder_name(root.name), "branch": branch, "source": origin.source}
            INTENT.write(journal, WORKTREE, plan)
        await journal.flush()
        return store

    async def _end(self, ending: Ending) -> None:
        """For an end that no session of the engine records."""
        history = await History.load(self.store, self.run_id)
        journal = Journal(self.store, self.run_id, history.records, self.secrets)
        SESSION.write(journal, "", history.need(SESSION).data)
        END.write(journal, "", ending.stored())
        usage = history.spending.spent().stored()
        journal.update_entry(replace(history.entry, status=ending.status, updated=time.time(), usage=usage))
        await journal.flush()


def _was_answered(history: History) -> bool:
    """Since it parked. If its worker died just then, whoever answered has left it to the next attempt."""
    end = last_session(history, END)
    answers = history.under("", ANSWER)
    return bool(history.entry.status == "waiting" and end and answers and answers[-1].seq > end.seq)


def due_of(history: History) -> float | None:
    """When a parked run has to be woken."""
    waits = recorded_outcome(history).waiting if history.entry.status == "waiting" else []
    return min((wait["due"] for wait in waits if wait["due"]), default=None)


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
        self._going: dict[str, tuple[WorkerSession, asyncio.Event]] = {}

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
        stretch = WorkerSession(run_id, fence, store, self._host, self._checkouts, self._secrets, interrupt)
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

    async def _in_turn(self, stretch: WorkerSession) -> float | None:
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

    async def _guard(self, stretch: WorkerSession, timeout: float) -> None:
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
