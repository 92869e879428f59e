"""The one lock, which dies with its process, and the one way to write a file whole or not at all."""

import fcntl
import os
import shutil
import stat
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from mewcode.base.errors import MewError

LOCK_SECONDS = 30


def try_lock(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path, *, patience: float = LOCK_SECONDS) -> Iterator[None]:
    """Blocks while it waits. `path` is a folder, or a file that is made if need be."""
    descriptor = os.open(path, os.O_RDONLY if path.is_dir() else os.O_RDWR | os.O_CREAT, 0o600)
    try:
        give_up = time.monotonic() + patience
        while not try_lock(descriptor):
            if time.monotonic() > give_up:
                raise MewError(f"Another process has held {path} for {patience:g}s. Try again.")
            time.sleep(0.01)
        yield
    finally:
        os.close(descriptor)


def replace_file(
    path: Path, content: bytes, *, private: bool = False, draft: str | None = None, durable: bool = True
) -> None:
    """At every moment the file holds all of its old content or all of the new, and it keeps its attributes.

    `private` is for a new file. With a fixed name for the `draft`, a second try clears away what a kill has
    left. Only a cache can do without being `durable` through a power cut.
    """
    temporary, exists = (
        path.with_name(draft or f".mewcode-{os.urandom(8).hex()}.tmp"),
        path.is_file() and not path.is_symlink(),
    )
    temporary.unlink(missing_ok=True)
    descriptor = os.open(
        temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600 if exists or private else 0o666
    )
    try:
        with open(descriptor, "wb") as file:
            file.write(content)
            file.flush()
            if exists:
                _copy_attributes(path, temporary)
            if durable:
                os.fsync(descriptor)
        os.replace(temporary, path)
    except BaseException:
        temporary.unlink(missing_ok=True)
        raise
    # Some file systems cannot sync a folder.
    with suppress(OSError):
        if durable:
            sync(path.parent)


def _copy_attributes(source: Path, copy: Path) -> None:
    status = source.stat()
    # Only root may give a file away, and some file systems have no owners or attributes.
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)):
        with suppress(OSError):
            os.chown(copy, owner, group)
    with suppress(OSError):
        shutil.copystat(source, copy)
    if copy.stat().st_mode != status.st_mode:
        copy.chmod(stat.S_IMODE(status.st_mode))
    # Build tools must see that the file changed.
    os.utime(copy)


def sync(path: Path) -> None:
    """A file's content, or a folder's entries."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
