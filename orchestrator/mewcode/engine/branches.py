"""Runs branches side by side, for the kinds that fan out."""

import asyncio
from collections.abc import Coroutine, Iterable
from typing import Any, TypeVar

from mewcode.engine.signals import Signal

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
        raise max(errors, key=lambda error: error.urgency if isinstance(error, Signal) else -1)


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
