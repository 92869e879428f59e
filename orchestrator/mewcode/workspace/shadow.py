"""The shadow index: what the last snapshot of one working tree held, and the step to the next.

git's own index will not do. It compares times to the second, stops at the first file that vanishes
or cannot be read, and needs a lock. This one is only a cache: any version of it, or none, leads to
the same tree, so processes share it without locking.
"""

import asyncio
import errno
import hashlib
import marshal
import os
import re
import stat
import zlib
from collections.abc import AsyncGenerator, Iterable, Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from pathlib import Path

from mewcode.base import disk
from mewcode.base.errors import MewError
from mewcode.process.git import Git
from mewcode.process.git_names import quote, readable
from mewcode.workspace.scan import Scan, Stamp

_CHUNK = 1 << 18
_FEW = 100
_SECOND = 1_000_000_000
_GONE = (errno.ENOENT, errno.ENOTDIR, errno.ELOOP, errno.EINVAL)
# Names that git refuses to store.
_RESERVED = rb"(?i)(^|/)\.git(/|\Z)"
_RESERVED_FOR_LINKS = rb"(?i)(^|/)\.git(modules)?(/|\Z)"


class FileShrank(MewError):
    """A large file got shorter while it was being stored."""


@dataclass(frozen=True)
class ShadowIndex:
    tree: str | None
    stamps: dict[bytes, Stamp | None]
    """Every file in `tree`. None: it was so new that a further edit might leave the same stamp."""
    fresh: dict[bytes, bytes] = field(default_factory=dict)
    """Digests of some of those, so that reading them again tells whether anything needs storing."""

    @classmethod
    def load(cls, path: Path) -> "ShadowIndex":
        with suppress(OSError, ValueError, EOFError, TypeError):
            data = path.read_bytes()
            if data[:4] == _checksum(data[4:]):
                return cls(*marshal.loads(data[4:]))
        return cls(None, {})

    def save(self, path: Path) -> None:
        data = marshal.dumps((self.tree, self.stamps), 2)
        disk.replace_file(path, _checksum(data) + data, private=True, durable=False)

    async def updated(self, store: Git, root: Path, found: Scan, scanned_at: int) -> "ShadowIndex":
        """Stores what differs from this index. Files that turn out unreadable are noted in `found`."""
        if self.tree and self.stamps == found.files:
            return self
        known = self.stamps
        changed = [name for name, stamp in found.files.items() if known.get(name) != stamp]
        removed = known.keys() - found.files.keys()
        tree, fresh = self.tree, self.fresh
        is_same = not removed and all(
            name in fresh and fresh[name] == _digest(_file_commands(root, name, found)) for name in changed
        )
        if not (tree and is_same):
            changed, fresh = [name for name in changed if name in found.files], {}
            removed = known.keys() - found.files.keys()
            async with aclosing(self._script(root, found, changed, removed, fresh)) as script:
                tree = (await store.run("fast-import", "--quiet", "--done", stdin=script)).split()[2].decode()
        stamps: dict[bytes, Stamp | None] = dict(found.files)
        for name in changed:
            if name in stamps and not _has_settled(found.files[name], scanned_at):
                stamps[name] = None
        return ShadowIndex(tree, stamps, fresh)

    async def _script(
        self, root: Path, found: Scan, changed: list[bytes], removed: set[bytes], fresh: dict[bytes, bytes]
    ) -> AsyncGenerator[bytes, None]:
        """Input for `git fast-import`, which stores bytes as they come: no attribute applies."""
        # Only the tree is wanted. The random message keeps two writers from naming their packs alike.
        script = bytearray(b"commit refs/unused\ncommitter MewCode <> 0 +0000\n")
        script += b"data 16\n%b\n" % os.urandom(8).hex().encode()
        if self.tree and self.stamps:
            script += b'M 040000 %b ""\n' % self.tree.encode()
        script += b"".join(b"D %b\n" % quote(name) for name in removed)
        for name in changed:
            pieces: Iterable[bytes] = _file_commands(root, name, found)
            if len(changed) <= _FEW and found.files[name][1] < _CHUNK:
                fresh[name] = _digest(pieces := list(pieces))
            for piece in pieces:
                script += piece
                if len(script) >= _CHUNK:
                    yield bytes(script)
                    script.clear()
                    await asyncio.sleep(0)
        yield bytes(script) + b'ls ""\n\nreset refs/unused\n\ndone\n'


def _digest(pieces: Iterable[bytes]) -> bytes:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.digest()


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)


def _has_settled(stamp: Stamp, now: int) -> bool:
    """Whether a further edit must change the stamp. Some file systems count in steps of two seconds."""
    times = stamp[3:]
    tick = _SECOND // 20 if all(time % _SECOND for time in times) else 3 * _SECOND
    return max(times) < now - tick


def _file_commands(root: Path, name: bytes, found: Scan) -> Iterator[bytes]:
    """Commands that store the file; or that drop it, from `found` too, if it cannot be had."""
    scanned_mode = found.files[name][0]
    reserved = _RESERVED_FOR_LINKS if stat.S_ISLNK(scanned_mode) else _RESERVED
    content = _read(os.path.join(os.fsencode(root), name), scanned_mode)
    try:
        mode = None if re.search(reserved, name) else next(content, None)
    except OSError as error:
        if error.errno in (errno.EMFILE, errno.ENFILE, errno.ENOMEM):
            raise  # no fault of this file
        if error.errno not in _GONE:
            found.unreadable.add(name)
        mode = None
    if mode is None:
        del found.files[name]
        yield b"D %b\n" % quote(name)
    else:
        yield b"M %b inline %b\n" % (mode, quote(name))
        yield from content


def _read(path: bytes, scanned_mode: int) -> Iterator[bytes]:
    """git's mode for the file, then its `data` command in pieces. Nothing if it is a file no more."""
    if stat.S_ISLNK(scanned_mode):
        target = os.readlink(path)
        yield from (b"120000", b"data %d\n" % len(target), target)
        return
    descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK)
    try:
        info = os.fstat(descriptor)
        if not stat.S_ISREG(info.st_mode):
            return
        with open(descriptor, "rb", closefd=False) as file:
            start = file.read(min(info.st_size, _CHUNK))
            size = info.st_size if len(start) == _CHUNK else len(start)
            yield from (b"100755" if info.st_mode & stat.S_IXUSR else b"100644", b"data %d\n" % size, start)
            while left := size - file.tell():
                if not (piece := file.read(min(left, _CHUNK))):
                    raise FileShrank(
                        f"{readable(path)} kept changing during a snapshot. "
                        "Stop the program that writes it, or have git ignore it."
                    )
                yield piece
    finally:
        os.close(descriptor)
