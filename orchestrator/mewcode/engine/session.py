"""One process's stretch of a run: from taking it over to recording how it ended."""

import asyncio
import time
from dataclasses import replace
from datetime import UTC, datetime

from mewcode.base.errors import JournalError, MewError
from mewcode.base.events import RunStarted
from mewcode.base.signals import Parked
from mewcode.engine.branches import cancel_and_wait, first_of
from mewcode.engine.context import Context
from mewcode.engine.control import POLL_SECONDS, record_answer
from mewcode.engine.observers import SessionActivity, observed
from mewcode.engine.outcome import Outcome
from mewcode.engine.placement import open_workspace
from mewcode.engine.records import PAUSE
from mewcode.engine.rewind import rewind_files
from mewcode.engine.run import HEARTBEAT_SECONDS, Run
from mewcode.engine.takeover import take_over
from mewcode.engine.waits import can_go_on, describe_wait
from mewcode.engine.workflows import Ending, run_workflow
from mewcode.engine.workspace import Workspace, latest_files
from mewcode.journal.budget import Budget
from mewcode.journal.ledger import Account
from mewcode.journal.records import END, HEARTBEAT, SESSION
from mewcode.journal.store import RunEntry
from mewcode.spec.loader import Definition

INTERRUPTED = Ending("interrupted")


class Session:
    def __init__(
        self, run: Run, entry: RunEntry, definition: Definition, budget: Budget, given: Budget
    ) -> None:
        """`given` is the part of `budget` that came from the command line."""
        self._run = run
        self._entry = entry
        self._definition = definition
        self._budget = budget
        self._given = given
        self._workspace: Workspace | None = None
        self._is_ending = False

    async def carry_out(self, interrupt: asyncio.Event, notice: str = "") -> Outcome:
        """Setting `interrupt` ends the session as `interrupted`. So does cancellation, which goes on."""
        run = self._run
        try:
            with observed(run.observers, SessionActivity("", run, self._definition.name)) as activity:
                activity.outcome = await self._carry_out(interrupt, notice)
            return activity.outcome
        finally:
            for observer in run.observers:
                await observer.session_ended()

    async def _carry_out(self, interrupt: asyncio.Event, notice: str) -> Outcome:
        run, journal = self._run, self._run.journal
        # Whoever queues a run for a cluster records its budget in a session that does no work.
        resumed = (earlier := journal.get(SESSION, "")) is not None and "unbegun" not in earlier.data
        SESSION.write(journal, "", {"budget": self._budget.caps, "given": self._given.caps})
        journal.update_entry(replace(self._entry, status="running", updated=time.time()))
        try:
            await journal.flush()
            name, spent = self._definition.name, run.ledger.spent()
            run.emit(RunStarted("", run.id, name, resumed, str(self._budget), spent, journal.clock))
            for warning in run.config.borrowed.warnings:
                run.notify("", "warning", str(warning), once=True)
            if run.config.notice:
                run.notify("", "warning", run.config.notice, once=True)
            if notice:
                run.notify("", "warning", notice)
            ending = await first_of(
                self._work(resumed), self._attend(), _interrupted(interrupt), _broken(run)
            )
        except asyncio.CancelledError:
            await asyncio.shield(self._close(INTERRUPTED))
            raise
        except JournalError as error:
            ending = _failed("journal", error)
        return await self._close(ending)

    async def _work(self, resumed: bool) -> Ending:
        run = self._run
        if leftovers := await run.processes.end_leftovers():
            run.notify("", "info", f"Ended {leftovers} leftover process(es) of the interrupted run.")
        try:
            workspace = await open_workspace(run, self._definition)
            started = datetime.fromtimestamp(self._entry.created, UTC).isoformat(timespec="seconds")
            about = {"id": run.id, "started": started, "status": "running", "error": None}
            names = {"inputs": run.header["inputs"], "run": about | {"branch": workspace.branch}}
            context = Context(run, self._definition, workspace, names, (Account("", self._budget),))
            if resumed:
                await take_over(context)
            # Only now may the session's end take the files for the run's.
            self._workspace = workspace
            await rewind_files(context)
            for observer in run.observers:
                await observer.run_started(context, resumed=resumed)
            ending = await self._until_ended_or_parked(context)
            self._is_ending = True
            for observer in run.observers:
                await observer.run_ended(context, ending)
            return ending
        except JournalError:
            raise
        except (MewError, OSError, Parked) as error:
            return _failed("environment", error)

    async def _until_ended_or_parked(self, context: Context) -> Ending:
        run = self._run
        while True:
            run.parked.clear()
            try:
                run.stop_at_obstacle()
                ending = await run_workflow(context.nested())
                if ending.status == "succeeded" and context.workspace.authorship:
                    await context.workspace.snapshot()
                    run.stop_at_obstacle()
                return ending
            except Parked:
                if run.obstacle:
                    return _failed("environment", MewError(run.obstacle))
                if run.pausing:
                    return Ending("paused")
                if not can_go_on(context):
                    return Ending(
                        "waiting", waiting=[describe_wait(wait) for _, wait in sorted(run.parked.items())]
                    )

    async def _attend(self) -> Ending:
        """Takes requests from other processes, and keeps the journal's clock current."""
        run, last_beat = self._run, time.monotonic()
        # Whoever still means an earlier request will make it again.
        await run.host.store.collect(run.id)
        while True:
            await asyncio.sleep(POLL_SECONDS)
            if time.monotonic() - last_beat >= HEARTBEAT_SECONDS:
                last_beat = time.monotonic()
                HEARTBEAT.write(run.journal, "", {})
            for request in await run.host.store.collect(run.id):
                if request["kind"] == "cancelled":
                    return Ending("cancelled")
                if self._is_ending:
                    # Nothing would act on it now. Its sender asks on, and gets the run once it is free.
                    continue
                if request["kind"] == "answer":
                    record_answer(run.journal, request)
                elif not run.pausing:
                    run.pausing = True
                    PAUSE.write(run.journal, "", {})
                    run.notify("", "info", "Pausing once the steps in flight have finished.")

    async def _close(self, ending: Ending) -> Outcome:
        run, journal = self._run, self._run.journal
        await cancel_and_wait(run.background)
        await run.processes.end_leftovers()
        usage = run.ledger.spent()
        try:
            await self._leave_files(ending)
            ending = replace(ending, worktree=self._worktree_with_changes())
            if self._workspace and self._workspace.authorship and ending.error:
                # In one commit with the end, so that no resume goes past what nobody was told.
                self._workspace.authorship.keep("told", ending.error["message"])
            stored = END.write(journal, "", ending.stored()).data
            journal.update_entry(
                replace(self._entry, status=ending.status, updated=time.time(), usage=usage.stored())
            )
            await journal.flush()
        except JournalError as error:
            stored = _failed("journal", error).stored()
        finally:
            await run.cleanup.aclose()
        return Outcome(run.id, usage=usage, seconds=journal.clock, notices=tuple(run.notices), **stored)

    def _worktree_with_changes(self) -> str | None:
        workspace = self._workspace
        if workspace and workspace.worktree and latest_files(self._run.journal)[0] != workspace.base[0]:
            return str(workspace.root)
        return None

    async def _leave_files(self, ending: Ending) -> None:
        try:
            if ending.status == "cancelled":
                await self._run.abandon("")
            if self._workspace:
                await self._workspace.finish()
        except JournalError:
            raise
        except (MewError, OSError, Parked) as error:
            self._run.notify("", "warning", f"The run's files could not be put in order: {error}")


def _failed(kind: str, error: BaseException) -> Ending:
    return Ending("failed", {"kind": kind, "message": str(error), "phase": ""})


async def _interrupted(interrupt: asyncio.Event) -> Ending:
    await interrupt.wait()
    return INTERRUPTED


async def _broken(run: Run) -> Ending:
    raise await asyncio.shield(run.journal.broken)
