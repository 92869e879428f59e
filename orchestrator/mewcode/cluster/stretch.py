"""One stretch of a run on this worker: claim it, rebuild its files, run the engine, and clear up."""

import asyncio
import socket
import time
from dataclasses import dataclass, replace
from typing import NamedTuple, cast

from mewcode.cluster.checkouts import Checkouts, RemoteUnavailable
from mewcode.cluster.dispatching import TO_BE_CARRIED_OUT
from mewcode.cluster.origin import Origin
from mewcode.cluster.relocating import WORKERS, WorkerStore
from mewcode.engine.branches import first_of
from mewcode.engine.outcome import recorded_outcome
from mewcode.engine.resuming import resume_run
from mewcode.engine.run import Host
from mewcode.engine.workflows import Ending
from mewcode.errors import JournalError, MewError
from mewcode.journal.journal import Journal
from mewcode.journal.postgres import LeasedStore
from mewcode.journal.reading import History, last_session
from mewcode.journal.store import Store
from mewcode.secrets import Secrets
from mewcode.spec.loader import restore_definition
from mewcode.workspace.opening import free_branch, starts_on_remote, workspace_settings
from mewcode.workspace.workspace import WORKTREE, folder_name

MAX_CRASHES = 10
MAX_FETCH_ATTEMPTS = 4


class Fence(NamedTuple):
    dispatch: int
    attempt: int


class Unfinished(Exception):
    """The run needs another attempt."""


@dataclass(frozen=True)
class Stretch:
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
        if last_session(history, "pause"):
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
        settled = max(each.seq for each in history.records if each.kind in ("run", "end", "phase"))
        if sum(each.seq > settled for each in history.under(WORKERS, "worker")) >= MAX_CRASHES:
            raise MewError(f"{MAX_CRASHES} workers in a row were lost in this run. See their logs.")

    async def _take_over(self, history: History) -> WorkerStore | None:
        origin, home = Origin.of(history.header), self.host.home
        root, snapshots = await self.checkouts.build(self.store, self.run_id, origin)
        store = WorkerStore(self.store, history, home, root, snapshots)
        store.directory.mkdir(parents=True, exist_ok=True)
        self.checkouts.trust_as_submitted(store.directory, root, origin)
        definition = restore_definition(history.root.records["definition"].data)
        # What starts on the remote is fetched by the engine, when the run begins.
        fetches = await starts_on_remote(workspace_settings(definition, history.header["inputs"]), root)
        branch = None if history.has(WORKTREE) or fetches else await free_branch(root, self.run_id)
        journal = Journal(self.store, self.run_id, history.records, self.secrets)
        about = {"name": socket.gethostname(), "home": str(home)}
        fence = {"dispatch": self.fence.dispatch, "attempt": self.fence.attempt}
        journal.record("worker", f"{WORKERS}/{journal.next_seq}", about | fence)
        if branch:
            # In a worktree, the engine itself rebuilds the files from their latest snapshot.
            plan = {"name": folder_name(root.name), "branch": branch, "source": origin.source}
            journal.record("intent", WORKTREE, plan)
        await journal.flush()
        return store

    async def _end(self, ending: Ending) -> None:
        """For an end that no session of the engine records."""
        history = await History.load(self.store, self.run_id)
        journal = Journal(self.store, self.run_id, history.records, self.secrets)
        journal.record("session", "", history.root.records["session"].data)
        journal.record("end", "", ending.stored())
        usage = history.spending.spent().stored()
        journal.update_entry(replace(history.entry, status=ending.status, updated=time.time(), usage=usage))
        await journal.flush()


def _was_answered(history: History) -> bool:
    """Since it parked. If its worker died just then, whoever answered has left it to the next attempt."""
    end = last_session(history, "end")
    answers = history.under("", "answer")
    return bool(history.entry.status == "waiting" and end and answers and answers[-1].seq > end.seq)


def due_of(history: History) -> float | None:
    """When a parked run has to be woken."""
    waits = recorded_outcome(history).waiting if history.entry.status == "waiting" else []
    return min((wait["due"] for wait in waits if wait["due"]), default=None)
