"""One running command: feeds it, reads it, and sees that it ends.

asyncio's own subprocess support waits for the pipes to close, which a background child can put
off for ever, and it can be cancelled in the middle of a spawn.
"""

import asyncio
import codecs
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from typing import IO

from mewcode.process.ending import KILL_SECONDS, end_processes
from mewcode.process.finding import find_group, find_started
from mewcode.process.output import BoundedOutput, new_decoder

CHUNK_BYTES = 64 * 1024
MAX_PIPE_BYTES = 1024 * 1024
LINGER_SECONDS = 0.25
"""Time for a helper such as `> >(tee log)` to finish after the main process has."""


class Child:
    def __init__(
        self,
        process: subprocess.Popen[bytes],
        token: str,
        max_output: int,
        on_output: Callable[[str], None] | None,
    ) -> None:
        self.stdout = BoundedOutput(max_output)
        self.stderr = BoundedOutput(max_output)
        self._process = process
        self._token = token
        self._on_output = on_output
        self._loop = asyncio.get_running_loop()
        self._streams: dict[IO[bytes], tuple[BoundedOutput, codecs.IncrementalDecoder]] = {}
        self._exit_descriptor: int | None = None
        self._finished = asyncio.Event()
        self._failure: Exception | None = None

    @property
    def exit_code(self) -> int:
        code = -signal.SIGKILL if self._process.returncode is None else self._process.returncode
        return code if code >= 0 else 128 - code

    def attend(self, stdin: bytes) -> None:
        for pipe, output in ((self._process.stdout, self.stdout), (self._process.stderr, self.stderr)):
            if pipe:
                os.set_blocking(pipe.fileno(), False)
                self._streams[pipe] = output, new_decoder()
                self._loop.add_reader(pipe.fileno(), self._read, pipe)
        if self._process.stdin:
            os.set_blocking(self._process.stdin.fileno(), False)
            self._write(self._process.stdin, memoryview(stdin))
        self._watch_exit()

    async def wait(self, timeout: float | None) -> bool:
        """Whether the main process exited in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                await self._finished.wait()
        if self._failure:
            raise self._failure
        if self._process.poll() is None:
            return False
        deadline = self._loop.time() + LINGER_SECONDS
        self._drain()
        while (self._streams or find_group(self._process.pid)) and self._loop.time() < deadline:
            await asyncio.sleep(0.01)
        return True

    async def end(self, *, with_escaped: bool) -> None:
        """Ends the process group, and `with_escaped` whatever left it. Safe to cancel."""
        pid = self._process.pid
        try:
            if with_escaped:
                await end_processes(lambda: find_started({self._token}, session=pid))
            else:
                await end_processes(lambda: find_group(pid))
        finally:
            if self._process.poll() is None:
                # The search failed, perhaps for want of file descriptors.
                with suppress(OSError, subprocess.TimeoutExpired):
                    os.killpg(pid, signal.SIGKILL)
                    self._process.wait(KILL_SECONDS)
            self._drain()
            self._close()
        if self._failure:
            raise self._failure

    def _watch_exit(self) -> None:
        if sys.platform == "linux":
            # Old kernels, some containers and some builds of Python have no pidfd.
            with suppress(OSError, AttributeError):
                self._exit_descriptor = os.pidfd_open(self._process.pid)
                self._loop.add_reader(self._exit_descriptor, self._on_exit)
                return
        threading.Thread(target=self._wait_in_thread, daemon=True).start()

    def _wait_in_thread(self) -> None:
        self._process.wait()
        with suppress(RuntimeError):  # The loop may have closed.
            self._loop.call_soon_threadsafe(self._on_exit)

    def _on_exit(self) -> None:
        self._stop_watching()
        self._finished.set()

    def _stop_watching(self) -> None:
        if self._exit_descriptor is not None:
            self._loop.remove_reader(self._exit_descriptor)
            os.close(self._exit_descriptor)
            self._exit_descriptor = None

    def _write(self, pipe: IO[bytes], data: memoryview) -> None:
        try:
            data = data[os.write(pipe.fileno(), data) :]
        except BlockingIOError:
            pass
        except OSError:  # The command does not want the rest.
            data = data[:0]
        if data:
            self._loop.add_writer(pipe.fileno(), self._write, pipe, data)
        else:
            self._loop.remove_writer(pipe.fileno())
            pipe.close()

    def _read(self, pipe: IO[bytes]) -> int:
        try:
            chunk = os.read(pipe.fileno(), CHUNK_BYTES)
        except BlockingIOError:
            return 0
        output, decoder = self._streams[pipe]
        output.add(chunk)
        if not chunk:
            del self._streams[pipe]
            self._loop.remove_reader(pipe.fileno())
        if self._on_output and not self._failure and (text := decoder.decode(chunk, final=not chunk)):
            try:
                self._on_output(text)
            except Exception as error:
                self._failure = error
                self._finished.set()
        return len(chunk)

    def _drain(self) -> None:
        """Reads what is in the pipes now, and no more: an escaped process may still be writing."""
        for pipe in list(self._streams):
            left = MAX_PIPE_BYTES
            while left > 0 and (size := self._read(pipe)):
                left -= size

    def _close(self) -> None:
        self._stop_watching()
        for pipe in (self._process.stdin, self._process.stdout, self._process.stderr):
            if pipe and not pipe.closed:
                self._loop.remove_reader(pipe.fileno())
                self._loop.remove_writer(pipe.fileno())
                pipe.close()
