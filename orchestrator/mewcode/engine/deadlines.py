"""Ends a phase early: at its `timeout`, when the `time` of a budget is up, or when a person says so."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import BudgetSpent
from mewcode.engine.context import Context
from mewcode.engine.records import OVERTIME
from mewcode.engine.run import Can
from mewcode.expressions.effort import due_in
from mewcode.journal.keys import is_within
from mewcode.journal.ledger import Account, time_spent
from mewcode.journal.records import PHASE
from mewcode.spec.phase import Phase

# For the phases that are promised to run although the time is up, unless they have a `timeout`.
OVERTIME_SECONDS = 600
CANCELLED = "cancelled"


@asynccontextmanager
async def deadline(seconds: float, error: Callable[[], BaseException]) -> AsyncIterator[None]:
    if seconds <= 0:
        raise error()
    timer = asyncio.timeout(seconds)
    try:
        async with timer:
            with due_in(seconds):
                yield
    except TimeoutError:
        if timer.expired():
            raise error() from None
        raise


def cancellable(phase: Phase, context: Context) -> AbstractAsyncContextManager[None]:
    """Leaves only, so that the loop around them goes on."""
    return (
        _until_cancelled(context)
        if Can.CONVERSE in context.run.host.can and not phase.inner()
        else nullcontext()
    )


@asynccontextmanager
async def _until_cancelled(context: Context) -> AsyncIterator[None]:
    timer, cancellers = asyncio.timeout(None), context.run.cancellers
    try:
        async with timer:
            cancellers[context.key] = lambda: None if timer.expired() else timer.reschedule(0)
            yield
    except TimeoutError:
        if timer.expired():
            raise PhaseFailure(CANCELLED, "Cancelled.", keep_progress=True) from None
        raise
    finally:
        cancellers.pop(context.key, None)


def time_budget(phase: Phase, context: Context) -> AbstractAsyncContextManager[None]:
    """Cuts off leaves only, so that the refusal rises through any loop that may absorb it."""
    limits = []
    for account in () if phase.inner() else context.accounts:
        if (cap := account.budget.time) is None:
            continue
        left = cap - context.run.ledger.used(account, "time")
        if context.finishing and is_within(context.workflow_key, account.owner):
            left = max(left, phase.timeout or OVERTIME_SECONDS)
        elif since := _overtime_since(account, context):
            left = max(left, phase.timeout or since + OVERTIME_SECONDS - context.journal.clock)
        limits.append((left, account))
    if not limits:
        return nullcontext()
    left, account = min(limits, key=lambda limit: limit[0])
    return deadline(left, lambda: time_spent(account, context.key))


def require_time(context: Context) -> None:
    """For work that goes on until a budget is spent, and so must not begin in overtime."""
    for account in context.accounts:
        if (
            account.budget.time is not None
            and context.run.ledger.used(account, "time") >= account.budget.time
        ):
            raise time_spent(account, context.key)


def absorb(spent: BudgetSpent, context: Context) -> None:
    """Lets later phases run under a budget whose time is up. Model calls are still refused."""
    if spent.measure == "time":
        OVERTIME.write(context.journal, spent.owner, {"after": context.key})


def _overtime_since(account: Account, context: Context) -> float | None:
    """It holds as long as the phase that absorbed the refusal stays finished, and the cap is not raised."""
    granted = context.journal.get(OVERTIME, account.owner)
    if granted and context.journal.first(granted.data["after"], PHASE):
        return granted.clock if granted.clock - account.opened >= (account.budget.time or 0) - 0.1 else None
    return None
