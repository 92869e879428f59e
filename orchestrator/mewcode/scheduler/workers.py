"""One process for each run."""

import fcntl
import os
import subprocess
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO, Protocol

from mewcode.base import disk, paths

GRACE_SECONDS = 30


class Workers(Protocol):
    def start(self, run_id: str) -> None: ...

    def is_alive(self, run_id: str) -> bool:
        """Whichever scheduler started it, and from before it has created or taken over its run."""


def log_of(run_id: str) -> Path:
    """In the run's folder, so that `gc` removes it with the run."""
    return paths.run_folder(paths.home(), run_id) / "output.log"


def hold(run_id: str) -> BinaryIO:
    """Marks a worker as alive until every copy of the file is closed, as death does too."""
    file = open_log(run_id)
    fcntl.flock(file, fcntl.LOCK_SH)
    return file


class WorkerProcesses:
    def __init__(self, command: Sequence[str] = ()) -> None:
        """`command` carries out the run whose id is added to it."""
        self._command = command
        self._children: list[subprocess.Popen[bytes]] = []

    def start(self, run_id: str) -> None:
        # The child inherits the lock, so there is no moment at which it lives and seems not to.
        with hold(run_id) as lock, open_log(run_id) as log:
            child = subprocess.Popen(
                [*self._command, run_id],
                cwd="/",
                env=os.environ | {"MEWCODE_HOME": str(paths.home())},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
                start_new_session=True,
            )
        self._children.append(child)

    def is_alive(self, run_id: str) -> bool:
        try:
            with log_of(run_id).open("rb") as file:
                return not disk.try_lock(file.fileno())
        except FileNotFoundError:
            return False

    def count(self) -> int:
        """Of this process's own that are left."""
        self._children = [child for child in self._children if child.poll() is None]
        return len(self._children)

    def stop(self) -> None:
        for child in self._children:
            child.terminate()
        deadline = time.monotonic() + GRACE_SECONDS
        for child in self._children:
            with suppress(subprocess.TimeoutExpired):
                child.wait(max(0, deadline - time.monotonic()))
            child.kill()
            child.wait()


def open_log(run_id: str) -> BinaryIO:
    paths.private_folder(log_of(run_id).parent)
    return open(log_of(run_id), "ab", opener=lambda name, flags: os.open(name, flags, 0o600))
