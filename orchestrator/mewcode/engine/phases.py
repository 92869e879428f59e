"""Runs one phase of any kind: its condition, budget, timeout, retries and result."""

import asyncio
import logging
from collections.abc import Sequence
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import replace
from typing import TypeVar

from mewcode.base.errors import JournalError, MewError, PhaseFailure
from mewcode.base.events import PhaseEnded, PhaseStarted
from mewcode.base.signals import BudgetSpent, Parked, Signal
from mewcode.base.units import format_duration
from mewcode.base.usage import Usage
from mewcode.engine.context import SKIPPED, Context, Result
from mewcode.engine.deadlines import CANCELLED, cancellable, deadline, time_budget
from mewcode.engine.observers import PhaseActivity, observed
from mewcode.engine.records import ATTEMPT, OVERTIME
from mewcode.engine.stretches import changed_by, changing
from mewcode.journal.history import phase_ended
from mewcode.journal.ledger import Account
from mewcode.journal.records import PHASE, START, UNWOUND, PhaseEnd, PhaseStart
from mewcode.journal.store import Record
from mewcode.spec.phase import Phase, allows

EndT = TypeVar("EndT", PhaseStart, PhaseEnd)
log = logging.getLogger("mewcode.engine")


class ChildFailed(PhaseFailure):
    """A nested phase failed and was not allowed to. `phase` is the path where it began."""

    def __init__(self, kind: str, message: str, phase: str) -> None:
        super().__init__(kind, message, keep_progress=True)
        self.phase = phase


async def run_phases(phases: Sequence[Phase], context: Context) -> None:
    for phase in phases:
        await run_phase(phase, context)


async def run_phase(phase: Phase, parent: Context) -> None:
    """Leaves the result in `parent.results`. Raises `ChildFailed` or a `Signal`."""
    context = parent.nested(phase.id)
    record = context.journal.get(PHASE, context.key)
    if record:
        _announce(record, context, reused=True)
    else:
        try:
            with observed(context.run.observers, PhaseActivity(context.key, phase)) as activity:
                record = activity.ending = await _first_result(phase, context)
        except Signal as signal:
            # Not a final result: the phase is entered again if the run goes on.
            error = None if signal.phase_status == "succeeded" else (signal.kind, signal.message)
            data = _ending(phase, context, signal.phase_status, error)
            if not isinstance(signal, Parked):
                await _observe_end(phase, context, data)
            record = UNWOUND.write(context.journal, context.key, data)
            _announce(record, context)
            _publish(record, phase, parent)
            raise
        _announce(record, context)
    _publish(record, phase, parent)
    if "on_resume" in record.data:
        error = record.data["result"]["error"]
        raise ChildFailed(error["kind"], error["message"], record.data["origin"])


def skip_phase(phase: Phase, parent: Context) -> None:
    """For a phase that is left out for now. It is not journaled, so a resume may still run it."""
    parent.results[phase.id] = SKIPPED
    parent.run.emit(PhaseEnded(parent.path(phase.id), phase.kind, "skipped", "", 0, Usage()))


async def _first_result(phase: Phase, context: Context) -> Record:
    journal = context.journal
    start = journal.get(START, context.key)
    failure = None
    if not phase.inner():
        context.run.checkpoint(context.key)
    try:
        await context.workspace.ensure()
        if not start and phase.condition and not await context.evaluate(phase.condition):
            return PHASE.write(journal, context.key, {"kind": phase.kind, "result": SKIPPED})
        phase = await context.resolve(phase)
        start = start or START.write(journal, context.key, _placed(PhaseStart(kind=phase.kind), context))
        context.run.emit(PhaseStarted(context.key, phase.kind))
        for observer in context.run.observers:
            await observer.phase_started(phase, context)
        await _try_until_done(phase, context, start)
    except Exception as error:
        failure = _as_failure(error, context)
    if phase.writes and start:
        context.fields["changed"] = await changed_by(context)
    cause = (failure.kind, failure.message) if failure else None
    status = "succeeded" if not failure else CANCELLED if failure.kind == CANCELLED else "failed"
    data = _placed(_ending(phase, context, status, cause), context)
    if failure and not allows(phase.allow_failure, failure.kind):
        data["on_resume"] = "continue" if failure.keep_progress else "restart"
        data["origin"] = failure.phase if isinstance(failure, ChildFailed) else context.key
    await _observe_end(phase, context, data)
    return PHASE.write(journal, context.key, data)


async def _observe_end(phase: Phase, context: Context, data: PhaseEnd) -> None:
    for observer in context.run.observers:
        await observer.phase_ended(phase, context, data["result"])


def _placed(data: EndT, context: Context) -> EndT:
    if context.workspace_key:
        data["workspace"] = context.workspace_key
    return data


async def _try_until_done(phase: Phase, context: Context, start: Record) -> None:
    journal, key = context.journal, context.key
    if phase.budget:
        context = replace(context, accounts=(*context.accounts, Account(key, phase.budget, start.clock)))
    while True:
        attempt = journal.get(ATTEMPT, key) or start
        number, retries = attempt.data.get("number", 1), attempt.data.get("retries", 0)
        begins = attempt.clock + attempt.data.get("delay", 0)
        try:
            await _try_once(phase, replace(context, attempt=number), begins)
            return
        except BudgetSpent as spent:
            if spent.owner != key:
                raise
            raise PhaseFailure("budget", spent.message, keep_progress=True) from None
        except Exception as error:
            failure = _as_failure(error, context)
            await context.run.abandon(key)
            # `on_interrupt` or a person has said that it must not simply run again.
            if failure.kind in ("interrupted", CANCELLED) or not phase.retry or retries >= phase.retry.max:
                raise failure from None
        journal.supersede(key, kinds=[OVERTIME])
        ATTEMPT.write(
            journal, key, {"number": number + 1, "retries": retries + 1, "delay": phase.retry.delay}
        )
        context.run.notify(key, "info", f"Retry {retries + 1} of {phase.retry.max}, after: {failure.message}")
        context.fields.clear()
        context.results.maps[0].clear()


async def _try_once(phase: Phase, context: Context, begins: float) -> None:
    async with time_budget(phase, context), cancellable(phase, context):
        while (delay := begins - context.journal.clock) > 0.001:
            context.run.checkpoint(context.key)
            await asyncio.sleep(min(delay, 1))
        async with (
            _timeout(phase, context, begins),
            changing(context, phase.act()) if phase.writes else nullcontext(),
        ):
            stand_in = context.run.host.stand_in
            context.fields.update(await (stand_in(phase, context) if stand_in else phase.perform(context)))


def _timeout(phase: Phase, context: Context, begins: float) -> AbstractAsyncContextManager[None]:
    if phase.timeout is None or phase.keeps_own_timeout:
        return nullcontext()
    message = f"Timed out after {format_duration(phase.timeout)}."
    return deadline(
        begins + phase.timeout - context.journal.clock,
        lambda: PhaseFailure("timeout", message, keep_progress=True),
    )


def _as_failure(error: Exception, context: Context) -> PhaseFailure:
    if isinstance(error, JournalError):
        raise error
    if isinstance(error, PhaseFailure):
        context.fields.update(error.fields)
        return error
    if isinstance(error, MewError | OSError):
        return PhaseFailure("environment", str(error), keep_progress=True)
    log.error("%s: %s failed unexpectedly", context.run.id, context.key, exc_info=error)
    message = f"Unexpected {type(error).__name__}: {error}. The log file has the traceback."
    return PhaseFailure("internal", message, keep_progress=True)


def _ending(phase: Phase, context: Context, status: str, error: tuple[str, str] | None = None) -> PhaseEnd:
    result: Result = {
        **context.fields,
        "ok": status == "succeeded",
        "status": status,
        "error": error and {"kind": error[0], "message": error[1]},
        "usage": context.run.ledger.spent(context.key).public(),
    }
    own = context.own_results
    exports = {child.id: own[child.id] for child in phase.exported() if child.id in own}
    return {"kind": phase.kind, "result": result, "exports": exports}


def _publish(record: Record, phase: Phase, parent: Context) -> None:
    parent.results.update(record.data.get("exports", {}))
    parent.results[phase.id] = record.data["result"]


def _announce(record: Record, context: Context, *, reused: bool = False) -> None:
    start = context.journal.get(START, record.key)
    context.run.emit(phase_ended(record, start, context.run.ledger.spent(record.key), reused=reused))
