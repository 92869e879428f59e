"""Locks that die with their process, and syncing what a rename has changed."""

import fcntl
import os
import time
from pathlib import Path

from mewcode.base.errors import MewError

LOCK_SECONDS = 30


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def wait_for_lock(descriptor: int, path: Path) -> None:
    """Blocks, so it is for locks that are held for milliseconds. `path` names it in the error."""
    give_up = time.monotonic() + LOCK_SECONDS
    while not try_lock(descriptor):
        if time.monotonic() > give_up:
            raise MewError(f"Another process has held {path} for {LOCK_SECONDS}s. Try again.")
        time.sleep(0.01)


def sync(path: Path) -> None:
    """A file's content, or a folder's entries."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
