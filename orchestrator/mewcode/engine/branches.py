"""Runs branches side by side, for the kinds that fan out."""

import asyncio
from collections.abc import Coroutine, Iterable, Sequence
from typing import Any, TypeVar

from mewcode.base.signals import BudgetSpent, Failed, Parked, Skipped, Stopped

T = TypeVar("T")


async def together(branches: Iterable[Coroutine[Any, Any, None]]) -> None:
    """Lets every branch finish, since its work is paid for, and then raises the most urgent outcome.

    Among equals that is the first in order, never the first in time, so that replay agrees.
    """
    tasks = [asyncio.create_task(branch) for branch in branches]
    try:
        if tasks:
            await asyncio.wait(tasks)
    except BaseException:
        await cancel_and_wait(tasks)
        raise
    errors = [error for task in tasks if (error := task.exception())]
    if errors:
        raise most_urgent(errors)


def most_urgent(errors: Sequence[BaseException]) -> BaseException:
    """Neither a `stop` nor a spent budget may hide a sibling's failure. A parked branch, which can
    still finish, keeps the phase open unless a `stop` ends it anyway.
    """
    stops = any(type(error) is Stopped for error in errors)

    def urgency(error: BaseException) -> float:
        if isinstance(error, Failed):
            return 5
        if isinstance(error, Parked):
            return 0 if stops else 4
        if isinstance(error, Stopped):
            return 0.5 if isinstance(error, Skipped) else 2
        if isinstance(error, BudgetSpent):
            return 1
        return 0 if getattr(error, "kind", "") == "budget" and not stops else 3

    return max(errors, key=urgency)


async def first_of(*contenders: Coroutine[Any, Any, T]) -> T:
    """The outcome of whichever ends first. The others are cancelled."""
    tasks = [asyncio.create_task(each) for each in contenders]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        await cancel_and_wait(tasks)
    return next(task for task in tasks if task in done).result()


async def cancel_and_wait(tasks: Iterable[asyncio.Task[Any]]) -> None:
    """Returns only when the tasks have cleaned up, even if cancelled again meanwhile."""
    tasks = list(tasks)
    for task in tasks:
        task.cancel()
    cancelled = None
    while not all(task.done() for task in tasks):
        try:
            await asyncio.wait(tasks)
        except asyncio.CancelledError as again:
            cancelled = again
    for task in tasks:
        if not task.cancelled():
            task.exception()
    if cancelled:
        raise cancelled
