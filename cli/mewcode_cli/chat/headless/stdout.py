"""The process's real stdout, kept for results and written without ever holding the run up."""

import asyncio
import os
import queue
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress

from mewcode.base.errors import UsageError


class Stdout:
    """From its creation to the end of the process, whatever else is printed goes to stderr."""

    def __init__(self) -> None:
        if sys.stdout is None:
            raise UsageError("Stdout is closed. To discard the result, send it to /dev/null.")
        self.is_terminal = os.isatty(1)
        self.error: OSError | None = None
        """Why nothing more can be written."""
        self.on_error: Callable[[], object] = lambda: None
        self._descriptor = os.dup(1)
        os.dup2(2 if sys.stderr else os.open(os.devnull, os.O_WRONLY), 1)
        self._loop = asyncio.get_running_loop()
        self._queue: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._queued = self._written = 0
        self._finished = asyncio.Event()
        threading.Thread(target=self._pass_on, name="stdout", daemon=True).start()

    @property
    def backlog(self) -> int:
        """Bytes that the reader has yet to take."""
        return self._queued - self._written

    def write(self, text: str) -> None:
        data = text.encode(errors="replace")
        self._queued += len(data)
        self._queue.put(data)

    async def finish(self, interrupt: asyncio.Event) -> bool:
        """Waits for the reader, but after a signal only briefly. Says whether all was written."""
        self._queue.put(None)
        while not self._finished.is_set():
            is_last_chance = interrupt.is_set()
            with suppress(TimeoutError):
                async with asyncio.timeout(3 if is_last_chance else 0.2):
                    await self._finished.wait()
            if is_last_chance:
                break
        return self._finished.is_set() and self.error is None

    def _pass_on(self) -> None:
        while (data := self._queue.get()) is not None:
            try:
                if self.error is None:
                    self._write_whole(memoryview(data))
            except OSError as error:
                self.error = error
                self._tell(self.on_error)
            self._written += len(data)
        self._tell(self._finished.set)

    def _write_whole(self, data: memoryview) -> None:
        while data:
            try:
                data = data[os.write(self._descriptor, data) :]
            except BlockingIOError:
                select.select([], [self._descriptor], [])

    def _tell(self, callback: Callable[[], object]) -> None:
        # The loop is gone if a signal ended the wait for the reader.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)
