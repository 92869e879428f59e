"""The files of a skill's folder, and the copy of them that an agent works with."""

import hashlib
import os
import shutil
import stat
import tempfile
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

from mewcode.base.errors import UsageError

MAX_FILES = 1000
MAX_BYTES = 50 * 1024 * 1024
CLUTTER = frozenset({".git", ".DS_Store", "__MACOSX", "__pycache__", "node_modules", ".venv"})


@dataclass
class Contents:
    files: dict[str, os.stat_result] = field(default_factory=dict)
    """By path from the skill's folder."""
    left_out: list[str] = field(default_factory=list)


def check_size(count: int, size: int) -> None:
    if count > MAX_FILES or size > MAX_BYTES:
        raise UsageError(
            f"A skill may have {MAX_FILES:,} files and {MAX_BYTES >> 20} MiB at most, and this one has more. "
            "Move what it does not need out of its folder."
        )


def contents_of(folder: Path, may_read: Callable[[Path], bool] = lambda path: True) -> Contents:
    """Regular files, and links to such files inside the folder. Raises `UsageError` past the limits."""
    top, contents, size, visited = Path(os.path.realpath(folder)), Contents(), 0, 0
    for parent, folders, names in os.walk(top):
        folders[:] = sorted(name for name in folders if name not in CLUTTER)
        linked = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        visited += len(folders)
        for path in (Path(parent, name) for name in sorted([*names, *linked]) if name not in CLUTTER):
            name, real = path.relative_to(top).as_posix(), Path(os.path.realpath(path))
            status = real.stat() if real.is_relative_to(top) and os.path.exists(real) else None
            if status and stat.S_ISREG(status.st_mode) and may_read(real):
                contents.files[name] = status
                size += status.st_size
            else:
                contents.left_out.append(name)
        check_size(max(len(contents.files) + len(contents.left_out), visited), size)
    return contents


def copy_files(folder: Path, contents: Contents, target: Path) -> None:
    for name, status in contents.files.items():
        (target / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(folder / name, target / name)
        (target / name).chmod(0o755 if status.st_mode & stat.S_IXUSR else 0o644)


def working_copy(folder: Path, contents: Contents, scratch: Path, private: Path) -> Path:
    """In the run's temporary folder, where file tools and the sandbox reach without any new permission.

    It is put together in `private`, where no command can plant a link.
    """
    versions = [(name, each.st_size, each.st_ctime_ns) for name, each in contents.files.items()]
    target = scratch / f"skill-{hashlib.sha256(ascii((folder, versions)).encode()).hexdigest()[:12]}"
    if not target.is_dir():
        with tempfile.TemporaryDirectory(dir=private) as temporary:
            copy_files(folder, contents, made := Path(temporary, "skill"))
            try:
                made.rename(target)
            except OSError:
                if not target.is_dir():  # Otherwise another branch was quicker.
                    raise
    return target
