"""Keeps processes, and cancellation, from cutting into work on files."""

import asyncio
import fcntl
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from pathlib import Path
from typing import TypeVar

from mewcode.base import disk

T = TypeVar("T")


@asynccontextmanager
async def locked(path: Path, *, shared: bool = False, wait: bool = True) -> AsyncIterator[bool]:
    """Whether the lock is held, which it always is with `wait`. It dies with the process."""
    with path.open("ab") as file:
        mode = fcntl.LOCK_SH if shared else fcntl.LOCK_EX
        while not (held := disk.try_lock(file.fileno(), mode)) and wait:
            await asyncio.sleep(0.01)
        yield held


class SharedLock:
    """A lock between processes, which the tasks of one hold together."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._holders = 0
        self._entering = asyncio.Lock()
        self._stack = AsyncExitStack()

    @asynccontextmanager
    async def held(self, *, alone: bool, on_wait: Callable[[], None]) -> AsyncIterator[None]:
        async with self._entering:
            if not self._holders:
                late = asyncio.get_running_loop().call_later(1, on_wait)
                try:
                    await self._stack.enter_async_context(locked(self._path, shared=not alone))
                finally:
                    late.cancel()
            self._holders += 1
        try:
            yield
        finally:
            self._holders -= 1
            if not self._holders:
                await self._stack.aclose()


async def uninterrupted(work: Awaitable[T]) -> T:
    """A cancellation takes effect only once `work` is done, so a timeout leaves nothing half written."""
    task = asyncio.ensure_future(work)
    cancelled = None
    while not task.done():
        try:
            await asyncio.wait([task])
        except asyncio.CancelledError as error:
            cancelled = error
    if cancelled:
        raise cancelled from task.exception()
    return task.result()
