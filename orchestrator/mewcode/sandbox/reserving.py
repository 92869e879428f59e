"""Guards the names `.mewcode` and `.git` where there is nothing to mount read-only."""

import fcntl
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# The sticky bit tells a placeholder from the user's own empty folder, even one left by a crash.
_PLACEHOLDER_MODE = stat.S_ISVTX | 0o755


@contextmanager
def placeholder(folder: Path) -> Iterator[None]:
    """An empty folder to mount on. Removing it would undo every such mount, so the last user does that."""
    descriptor = _hold(folder)
    try:
        yield
    finally:
        if descriptor is not None:
            with suppress(OSError):
                fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                if os.fstat(descriptor).st_mode & stat.S_ISVTX:
                    folder.rmdir()
            os.close(descriptor)


def _hold(folder: Path) -> int | None:
    for _ in range(10):
        with suppress(OSError):
            folder.mkdir(_PLACEHOLDER_MODE)
        try:
            descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError:
            continue
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_SH)
        if os.fstat(descriptor).st_nlink:
            return descriptor
        os.close(descriptor)
    return None


def guard_names(names: Iterable[Path], report: Callable[[str], None]) -> Callable[[], None]:
    """For names that are free or are links. Calling the result moves aside whatever took their place."""
    before = {path: _target(path) for path in names if os.path.islink(path) or not os.path.lexists(path)}

    def put_back() -> None:
        for path, target in before.items():
            try:
                if os.path.lexists(path) and (target is None or _target(path) != target):
                    aside = path.rename(path.with_name(f"{path.name}-refused-{os.urandom(3).hex()}"))
                    report(f"{path} appeared while a sandboxed command ran, and was moved to {aside.name}.")
                if target is not None and not os.path.lexists(path):
                    path.symlink_to(target)
            except OSError as error:
                report(f"A sandboxed command changed {path}. Check it: undoing that failed ({error}).")

    return put_back


def _target(path: Path) -> str | None:
    return os.readlink(path) if os.path.islink(path) else None
