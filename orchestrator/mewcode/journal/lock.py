"""Ownership of a run: a file lock, which the kernel releases when its process dies."""

import asyncio
import fcntl
import os
from pathlib import Path

from mewcode import disk
from mewcode.paths import private_folder


class RunLock:
    """The file also holds a record number known to be committed.

    SQLite takes damage in its write-ahead log for the log's end. Without this second witness, the
    work recorded after the damage would silently be done again.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    async def acquire(self) -> bool:
        # Someone who only asks whether the run is alive holds the lock for an instant.
        for pause in (0.01, 0.05, 0.2, 0):
            private_folder(self._path.parent)
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            # A lock on a file that `gc` has just removed would exclude nobody.
            if disk.try_lock(descriptor, fcntl.LOCK_EX) and os.fstat(descriptor).st_nlink:
                self._descriptor = descriptor
                return True
            os.close(descriptor)
            await asyncio.sleep(pause)
        return False

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def is_held(self) -> bool:
        try:
            with self._path.open("rb") as file:
                return not disk.try_lock(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def witness(self, seq: int) -> None:
        assert self._descriptor is not None
        os.pwrite(self._descriptor, b"%020d" % seq, 0)

    def witnessed(self) -> int:
        try:
            return int(self._path.read_bytes())
        except (OSError, ValueError):
            return 0
