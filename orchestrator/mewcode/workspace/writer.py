"""Carries changes out on disk.

A file is replaced only while it holds what the change expects, which a snapshot has a copy of. So
nothing else can be lost, and changes that were half carried out can be carried out again.
"""

import asyncio
import hashlib
import os
import stat
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from mewcode.process.git_names import readable
from mewcode.workspace.snapshots import SnapshotStore
from mewcode.workspace.trees import EXECUTABLE, LINK, PLAIN, Change, TreeEntry, read_blobs

# One fixed name, so that a second try clears away the draft of a first that was killed.
_DRAFT = b".mewcode-draft"
_FOLDER, _FOREIGN = TreeEntry("folder", ""), TreeEntry("foreign", "")


async def write_changes(store: SnapshotStore, root: Path, changes: Sequence[Change], keep: Path) -> list[str]:
    """Returns the paths that something else was in the way of. The folder `keep` stays even if emptied."""
    disk = _Disk(root, store.object_format)
    await asyncio.to_thread(disk.delete, [change for change in changes if not change.new], os.fsencode(keep))
    by_blob = defaultdict(list)
    for change in changes:
        if change.new:
            by_blob[change.new.blob].append(change)
    async for contents in read_blobs(store, by_blob):
        await asyncio.to_thread(disk.write, [each for blob in contents for each in by_blob[blob]], contents)
    return sorted(map(readable, disk.blocked))


async def find_obstacles(store: SnapshotStore, root: Path, changes: Sequence[Change]) -> list[str]:
    """The paths that `write_changes` would have to skip."""
    disk = _Disk(root, store.object_format)
    deleted = {change.name for change in changes if not change.new}
    return await asyncio.to_thread(
        lambda: [readable(change.name) for change in changes if not disk.has_room(change, deleted)]
    )


class _Disk:
    def __init__(self, root: Path, object_format: str) -> None:
        self.blocked: list[bytes] = []
        self._root = os.fsencode(root)
        self._object_format = object_format

    def has_room(self, change: Change, deleted: set[bytes]) -> bool:
        if (parent := self._false_parent(change.name)) is not None:
            return parent in deleted or not change.new
        found = self._entry(change.name)
        if found == _FOLDER:
            return not change.new or self._files_below(change.name) <= deleted
        return found in (None, change.old, change.new)

    def delete(self, changes: Sequence[Change], keep: bytes) -> None:
        for name, old, _ in changes:
            if self._false_parent(name) is not None:
                continue
            found = self._entry(name)
            if found == old:
                os.unlink(self._path(name))
            elif found not in (None, _FOLDER):
                self.blocked.append(name)
            while (name := os.path.dirname(name)) and self._path(name) != keep:
                try:
                    with suppress(FileNotFoundError):
                        os.rmdir(self._path(name))
                except OSError:
                    break

    def write(self, changes: Sequence[Change], contents: dict[str, bytes]) -> None:
        for change in changes:
            assert change.new
            if not self.has_room(change, set()):
                self.blocked.append(change.name)
            elif self._entry(change.name) != change.new:
                self._replace(self._path(change.name), change.new.mode, contents[change.new.blob])

    def _replace(self, path: bytes, mode: str, content: bytes) -> None:
        folder = os.path.dirname(path)
        draft = os.path.join(folder, _DRAFT)
        os.makedirs(folder, exist_ok=True)
        with suppress(FileNotFoundError):
            os.unlink(draft)
        before = os.lstat(path).st_mode if os.path.lexists(path) else 0
        if stat.S_ISDIR(before):
            for empty, _, _ in os.walk(path, topdown=False):
                os.rmdir(empty)
        try:
            if mode == LINK:
                os.symlink(content, draft)
            else:
                _write_new(draft, content, before, executable=mode == EXECUTABLE)
            os.replace(draft, path)
        except OSError:
            with suppress(OSError):
                os.unlink(draft)
            raise

    def _path(self, name: bytes) -> bytes:
        return os.path.join(self._root, name)

    def _false_parent(self, name: bytes) -> bytes | None:
        """A file or symlink that stands where the name needs a folder."""
        parent = b""
        for step in name.split(b"/")[:-1]:
            parent = os.path.join(parent, step)
            try:
                if not stat.S_ISDIR(os.lstat(self._path(parent)).st_mode):
                    return parent
            except FileNotFoundError:
                break
            except PermissionError:
                return parent
        return None

    def _files_below(self, name: bytes) -> set[bytes]:
        found = set()
        with os.scandir(self._path(name)) as entries:
            for entry in entries:
                inner = os.path.join(name, entry.name)
                found |= self._files_below(inner) if entry.is_dir(follow_symlinks=False) else {inner}
        return found

    def _entry(self, name: bytes) -> TreeEntry | None:
        path = self._path(name)
        try:
            info = os.lstat(path)
            digest = hashlib.new(self._object_format, b"blob %d\0" % info.st_size)
            if stat.S_ISLNK(info.st_mode):
                digest.update(os.readlink(path))
                return TreeEntry(LINK, digest.hexdigest())
            if not stat.S_ISREG(info.st_mode):
                return _FOLDER if stat.S_ISDIR(info.st_mode) else _FOREIGN
            with open(path, "rb") as file:
                hashlib.file_digest(file, lambda: digest)
        except FileNotFoundError:
            return None
        except PermissionError:
            return _FOREIGN
        return TreeEntry(EXECUTABLE if info.st_mode & stat.S_IXUSR else PLAIN, digest.hexdigest())


def _write_new(path: bytes, content: bytes, before: int, *, executable: bool) -> None:
    """`before` is the mode of what the file will replace, so that a private file stays private."""
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if executable else 0o666)
    with open(descriptor, "wb") as file:
        if stat.S_ISREG(before):
            bits = stat.S_IMODE(before)
            if executable != bool(bits & stat.S_IXUSR):
                bits = bits | (bits & 0o444) >> 2 if executable else bits & ~0o111
            os.fchmod(descriptor, bits)
        file.write(content)
        if before:
            file.flush()
            os.fsync(descriptor)
