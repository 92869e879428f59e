"""Enforces `timeout` and the `time` of budgets, on the run's clock."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext

from mewcode.budget.ledger import time_spent
from mewcode.engine.context import Context
from mewcode.engine.signals import BudgetSpent
from mewcode.journal.index import is_within
from mewcode.spec.phase import Phase

# For each phase that is promised to run although the time is up, unless it has its own `timeout`.
OVERTIME_SECONDS = 600


@asynccontextmanager
async def deadline(seconds: float, error: Callable[[], BaseException]) -> AsyncIterator[None]:
    if seconds <= 0:
        raise error()
    timer = asyncio.timeout(seconds)
    try:
        async with timer:
            yield
    except TimeoutError:
        if timer.expired():
            raise error() from None
        raise


def time_budget(phase: Phase, context: Context) -> AbstractAsyncContextManager[None]:
    """Cuts off leaves only, so that the refusal rises through any loop that may absorb it."""
    limits = []
    for account in () if phase.inner() else context.accounts:
        if (cap := account.budget.time) is None:
            continue
        left = cap - context.run.ledger.used(account, "time")
        in_its_finally = context.finishing and is_within(context.workflow_key, account.owner)
        if in_its_finally or context.journal.get("overtime", account.owner):
            left = max(left, phase.timeout or OVERTIME_SECONDS)
        limits.append((left, account))
    if not limits:
        return nullcontext()
    left, account = min(limits, key=lambda limit: limit[0])
    return deadline(left, lambda: time_spent(account, context.key))


def absorb(spent: BudgetSpent, context: Context) -> None:
    """Lets later phases run under a budget whose time is up. Model calls are still refused."""
    if spent.measure == "time":
        context.journal.record("overtime", spent.owner, {})
