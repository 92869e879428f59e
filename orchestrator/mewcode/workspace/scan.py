"""Finds the files that belong in a snapshot, and stamps each so that a change can be seen unread."""

import asyncio
import os
import stat
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mewcode.workspace.git import Git, GitError

MAX_UNTRACKED_BYTES = 50_000_000
# Files are examined on the event loop, in slices: a thread would wait for the GIL after each one.
_SLICE = 500

Stamp = tuple[int, int, int, int, int]
"""Mode, size, inode, and the times of modification and change in nanoseconds."""


@dataclass
class Scan:
    """Names are relative to the root."""

    files: dict[bytes, Stamp] = field(default_factory=dict)
    too_large: set[bytes] = field(default_factory=set)
    unreadable: set[bytes] = field(default_factory=set)


def without(names: list[bytes], paths: Sequence[bytes]) -> list[bytes]:
    """The names that are neither among `paths` nor below one."""
    if not paths:
        return names
    folders = tuple(path + b"/" for path in paths)
    return [name for name in names if not (name + b"/").startswith(folders)]


async def scan(root: Path, leave_out: Sequence[bytes]) -> Scan:
    found = Scan()
    top = os.open(root, os.O_RDONLY | os.O_DIRECTORY)
    try:
        await _Scanner(top, leave_out, found).add_repository(Git(root, filterless=True), b"")
    finally:
        os.close(top)
    return found


@dataclass
class _Scanner:
    top: int
    """The root, open."""
    leave_out: Sequence[bytes]
    found: Scan
    entered: set[bytes] = field(default_factory=set)

    async def add_repository(self, git: Git, prefix: bytes, *paths: str) -> None:
        listing = await git.run(
            "ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", "--", *paths
        )
        names = [prefix + entry[2:] for entry in listing.split(b"\0")[:-1]]
        names = without(names, self.leave_out)
        names = without(names, self._linked_folders(names))
        folders: list[bytes] = []
        for start in range(0, len(names), _SLICE):
            self._stamp(names[start : start + _SLICE], folders, listing, prefix)
            await asyncio.sleep(0)
        for folder in folders:
            if folder not in self.entered:
                self.entered.add(folder)
                await self._add_folder(git, prefix, folder)

    def _linked_folders(self, names: list[bytes]) -> list[bytes]:
        """Folders of tracked files that are now symlinks; what lies behind them is not ours."""
        folders: set[bytes] = set()
        for folder in {name.rpartition(b"/")[0] for name in names}:
            while folder and folder not in folders:
                folders.add(folder)
                folder = folder.rpartition(b"/")[0]
        return [folder for folder in folders if self._is_link(folder)]

    def _is_link(self, name: bytes) -> bool:
        try:
            return stat.S_ISLNK(os.lstat(name, dir_fd=self.top).st_mode)
        except OSError:
            return False

    def _stamp(self, names: list[bytes], folders: list[bytes], listing: bytes, prefix: bytes) -> None:
        files, top = self.found.files, self.top
        for name in names:
            try:
                info = os.lstat(name, dir_fd=top)
            except (FileNotFoundError, NotADirectoryError):
                continue  # deleted, or outside a sparse checkout
            except OSError:
                self.found.unreadable.add(name)
                continue
            mode, size = info.st_mode, info.st_size
            if size > MAX_UNTRACKED_BYTES and b"\0? %b\0" % name.removeprefix(prefix) in b"\0" + listing:
                self.found.too_large.add(name)
            elif stat.S_ISREG(mode) or stat.S_ISLNK(mode):
                files[name] = (mode, size, info.st_ino, info.st_mtime_ns, info.st_ctime_ns)
            elif stat.S_ISDIR(mode):
                folders.append(name.removesuffix(b"/"))

    async def _add_folder(self, git: Git, prefix: bytes, folder: bytes) -> None:
        """Adds what git lists as one entry: a submodule or a nested repository."""
        inner = os.fsdecode(folder.removeprefix(prefix))
        path = git.directory / inner
        try:
            if os.path.lexists(path / ".git"):
                nested = Git(path, {"GIT_CEILING_DIRECTORIES": str(path.parent)}, filterless=True)
                try:
                    return await self.add_repository(nested, folder + b"/")
                except GitError as error:
                    if "not a git repository" not in str(error):
                        raise
            if os.listdir(path):
                # With no index, git does not know the folder for a submodule, and looks inside.
                no_index = {**git.env, "GIT_INDEX_FILE": ""}
                await self.add_repository(Git(git.directory, no_index, filterless=True), prefix, inner)
        except (GitError, OSError) as error:
            if isinstance(error, GitError) and error.exit_code != 128:
                raise  # not a refusal: git was killed, or could not start
            if os.path.lexists(path):
                self.found.unreadable.add(folder)
