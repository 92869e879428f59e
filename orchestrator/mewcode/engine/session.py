"""One process's stretch of a run: from taking it over to recording how it ended."""

import asyncio
import time
from collections.abc import Coroutine
from dataclasses import asdict, replace
from datetime import UTC, datetime
from typing import Any

from mewcode.budget.ledger import Account
from mewcode.budget.limits import Budget
from mewcode.engine.branches import cancel_and_wait
from mewcode.engine.context import Context
from mewcode.engine.outcome import Outcome
from mewcode.engine.run import Run
from mewcode.engine.workflows import Ending, run_workflow
from mewcode.errors import JournalError, MewError
from mewcode.events import RunStarted
from mewcode.journal.store import RunEntry
from mewcode.spec.loader import Definition
from mewcode.workspace.workspace import open_workspace

# How much running time a crash can hide from a `time` budget.
HEARTBEAT_SECONDS = 15
INTERRUPTED = Ending("interrupted")


class Session:
    def __init__(self, run: Run, entry: RunEntry, definition: Definition, budget: Budget) -> None:
        self._run = run
        self._entry = entry
        self._definition = definition
        self._budget = budget

    async def carry_out(self, interrupt: asyncio.Event) -> Outcome:
        """Setting `interrupt` ends the session as `interrupted`. So does cancellation, which goes on."""
        run, journal = self._run, self._run.journal
        resumed = journal.get("session", "") is not None
        journal.record("session", "", {"budget": self._budget.caps})
        journal.update_entry(replace(self._entry, status="running", updated=time.time()))
        await journal.flush()
        run.emit(
            RunStarted(
                "",
                run.id,
                self._definition.name,
                resumed,
                str(self._budget),
                run.ledger.spent(),
                journal.clock,
            )
        )
        try:
            ending = await _first_of(self._work(), self._heartbeat(), _interrupted(interrupt), _broken(run))
        except asyncio.CancelledError:
            await asyncio.shield(self._close(INTERRUPTED))
            raise
        except JournalError as error:
            ending = _failed("journal", error)
        return await self._close(ending)

    async def _work(self) -> Ending:
        run = self._run
        if leftovers := await run.processes.end_leftovers():
            run.notify("", "info", f"Ended {leftovers} leftover process(es) of the interrupted run.")
        try:
            workspace = await open_workspace(run, self._definition)
            started = datetime.fromtimestamp(self._entry.created, UTC).isoformat(timespec="seconds")
            about = {"id": run.id, "started": started, "status": "running", "error": None}
            names = {"inputs": run.header["inputs"], "run": about | {"branch": workspace.branch}}
            return await run_workflow(
                Context(run, self._definition, workspace, names, (Account("", self._budget),))
            )
        except JournalError:
            raise
        except (MewError, OSError) as error:
            return _failed("environment", error)

    async def _heartbeat(self) -> Ending:
        while True:
            await asyncio.sleep(HEARTBEAT_SECONDS)
            self._run.journal.record("heartbeat", "", {})

    async def _close(self, ending: Ending) -> Outcome:
        run, journal = self._run, self._run.journal
        await run.processes.end_leftovers()
        await run.cleanup.aclose()
        usage = run.ledger.spent()
        try:
            ending = Ending(**journal.record("end", "", asdict(ending)).data)
            journal.update_entry(
                replace(self._entry, status=ending.status, updated=time.time(), usage=usage.stored())
            )
            await journal.flush()
        except JournalError as error:
            ending = _failed("journal", error)
        return Outcome(
            run.id, usage=usage, seconds=journal.clock, notices=tuple(run.notices), **asdict(ending)
        )


def _failed(kind: str, error: Exception) -> Ending:
    return Ending("failed", {"kind": kind, "message": str(error), "phase": ""})


async def _interrupted(interrupt: asyncio.Event) -> Ending:
    await interrupt.wait()
    return INTERRUPTED


async def _broken(run: Run) -> Ending:
    raise await asyncio.shield(run.journal.broken)


async def _first_of(*contenders: Coroutine[Any, Any, Ending]) -> Ending:
    tasks = [asyncio.create_task(each) for each in contenders]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_and_wait(tasks)
    return next(task for task in tasks if task in done).result()
