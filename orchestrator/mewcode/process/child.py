"""One running command: waits for it, and sees that it ends.

asyncio's own subprocess support waits for the pipes to close, which a background child can put
off for ever, and it can be cancelled in the middle of a spawn.
"""

import asyncio
import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

from mewcode.process.ending import KILL_SECONDS, end_processes
from mewcode.process.finding import find_group, find_started
from mewcode.process.pipes import Pipes


class Child:
    def __init__(self, process: subprocess.Popen[bytes], token: str, pipes: Pipes) -> None:
        self.pipes = pipes
        self._process = process
        self._token = token
        self._loop = asyncio.get_running_loop()
        self._exit_descriptor: int | None = None

    @property
    def exit_code(self) -> int:
        code = -signal.SIGKILL if self._process.returncode is None else self._process.returncode
        return code if code >= 0 else 128 - code

    async def wait(self, stdin: bytes, timeout: float | None) -> bool:
        """Whether the main process exited in time."""
        self.pipes.attend(stdin)
        self._watch_exit()
        await self.pipes.wait(timeout)
        if self._process.poll() is None:
            return False
        await self.pipes.linger(lambda: find_group(self._process.pid))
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
            self._stop_watching()
            self.pipes.close()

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
        self.pipes.finished.set()

    def _stop_watching(self) -> None:
        if self._exit_descriptor is not None:
            self._loop.remove_reader(self._exit_descriptor)
            os.close(self._exit_descriptor)
            self._exit_descriptor = None
