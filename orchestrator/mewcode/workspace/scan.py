"""Finds the files that belong in a snapshot, and stamps each so that a change can be seen unread."""

import asyncio
import os
import stat
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cache, lru_cache
from operator import attrgetter
from pathlib import Path

from mewcode.process.git import Git, GitError

MAX_UNTRACKED_BYTES = 50_000_000
# Files are examined on the event loop, in slices: a thread would wait for the GIL after each one.
_SLICE = 250

Stamp = tuple[int, int, int, int, int]
_stamp_of = attrgetter("st_mode", "st_size", "st_ino", "st_mtime_ns", "st_ctime_ns")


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
    unwanted = set(paths)

    @cache
    def is_out(name: bytes) -> bool:
        return bool(name) and (name in unwanted or is_out(name.rpartition(b"/")[0]))

    return [name for name in names if name not in unwanted and not is_out(name.rpartition(b"/")[0])]


async def scan(
    root: Path, leave_out: Sequence[bytes], expected: Collection[bytes], pinned: Sequence[bytes] = ()
) -> Scan:
    """`pinned` files count as tracked. `expected` ones are stamped while git lists, to save time."""
    scanner = _Scanner(os.open(root, os.O_RDONLY | os.O_DIRECTORY), leave_out)
    git = Git(root, filterless=True)
    listing = asyncio.ensure_future(_list(git))
    try:
        await scanner.stamp(list(expected))
        await scanner.add(git, b"", await listing)
        if pinned:
            await scanner.add(git, b"", b"".join(b"H %b\0" % name for name in pinned))
            scanner.found.too_large.difference_update(pinned)
    finally:
        os.close(scanner.top)
        listing.cancel()
        await asyncio.gather(listing, return_exceptions=True)
    return scanner.found


async def _list(git: Git, *paths: str) -> bytes:
    return await git.run("ls-files", "-z", "-t", "--cached", "--others", "--exclude-standard", "--", *paths)


# Most snapshots of a tree find the same names as the last.
@lru_cache(maxsize=2)
def _listed(
    prefix: bytes, listing: bytes, leave_out: tuple[bytes, ...]
) -> tuple[Sequence[bytes], frozenset[bytes]]:
    """The names, and the folders that they lie in."""
    names = without([prefix + entry[2:] for entry in listing.split(b"\0")[:-1]], leave_out)
    folders: set[bytes] = set()
    for folder in {name.rpartition(b"/")[0] for name in names}:
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition(b"/")[0]
    return names, frozenset(folders)


class _Scanner:
    def __init__(self, top: int, leave_out: Sequence[bytes]) -> None:
        self.top = top
        self.found = Scan()
        self._leave_out = tuple(leave_out)
        self._stamps: dict[bytes, Stamp] = {}
        self._denied: set[bytes] = set()
        self._entered: set[bytes] = set()

    async def stamp(self, names: list[bytes]) -> None:
        stamps, top = self._stamps, self.top
        for start in range(0, len(names), _SLICE):
            await asyncio.sleep(0)
            for name in names[start : start + _SLICE]:
                try:
                    stamps[name] = _stamp_of(os.lstat(name, dir_fd=top))
                except (FileNotFoundError, NotADirectoryError):
                    pass  # deleted, or outside a sparse checkout
                except OSError:
                    self._denied.add(name)

    async def add(self, git: Git, prefix: bytes, listing: bytes) -> None:
        """Adds what `git`, whose working tree is at `prefix`, has listed."""
        stamps, files = self._stamps, self.found.files
        names, folders = _listed(prefix, listing, self._leave_out)
        if links := tuple(link + b"/" for link in await self._links_among(folders)):
            names = [name for name in names if not name.startswith(links)]
        await self.stamp([name for name in names if name not in stamps])
        for name in names:
            if (stamp := stamps.get(name)) is None:
                if name in self._denied:
                    self.found.unreadable.add(name)
            elif stamp[1] > MAX_UNTRACKED_BYTES and b"\0? %b\0" % name[len(prefix) :] in b"\0" + listing:
                self.found.too_large.add(name)
            elif stat.S_ISREG(stamp[0]) or stat.S_ISLNK(stamp[0]):
                files[name] = stamp
            elif stat.S_ISDIR(stamp[0]):
                await self._add_folder(git, prefix, name.removesuffix(b"/"))

    async def _links_among(self, folders: frozenset[bytes]) -> list[bytes]:
        """Folders of tracked files that are now symlinks; what lies behind them is not ours."""
        await self.stamp(list(folders))
        return [each for each in folders if each in self._stamps and stat.S_ISLNK(self._stamps[each][0])]

    async def _add_folder(self, git: Git, prefix: bytes, folder: bytes) -> None:
        """Adds what git lists as one entry: a submodule or a nested repository."""
        if folder in self._entered:
            return None
        self._entered.add(folder)
        inner = os.fsdecode(folder.removeprefix(prefix))
        path = git.directory / inner
        try:
            if os.path.lexists(path / ".git"):
                nested = Git(path, {"GIT_CEILING_DIRECTORIES": str(path.parent)}, filterless=True)
                try:
                    return await self.add(nested, folder + b"/", await _list(nested))
                except GitError as error:
                    if not error.no_repository:
                        raise
            if os.listdir(path):
                # With no index, git does not know the folder for a submodule, and looks inside.
                outer = Git(git.directory, {**git.env, "GIT_INDEX_FILE": ""}, filterless=True)
                await self.add(outer, prefix, await _list(outer, inner))
        except (GitError, OSError) as error:
            if isinstance(error, GitError) and error.exit_code != 128:
                raise  # not a refusal: git was killed, or could not start
            if os.path.lexists(path):
                self.found.unreadable.add(folder)
