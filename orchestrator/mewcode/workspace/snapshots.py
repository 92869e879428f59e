"""Byte-exact snapshots of a working tree, kept as git trees in a repository of MewCode's own."""

import asyncio
import hashlib
import os
import shutil
import tempfile
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Hashable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mewcode.base import disk
from mewcode.base.errors import MewError
from mewcode.base.locks import locked
from mewcode.process.git import Git, GitError
from mewcode.process.git_names import readable
from mewcode.workspace.diffs import PATCH_OPTIONS, FileDiff, parse_diff, with_wide_text
from mewcode.workspace.scan import scan
from mewcode.workspace.shadow import FileShrank, ShadowIndex

_ISOLATED = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1", "GIT_CONFIG_COUNT": "0"}
_SETTINGS = (
    f"core.attributesFile={os.devnull}",
    "core.compression=1",
    "core.fsync=objects,pack-metadata",
    "core.fsyncMethod=batch",
    "core.ignoreCase=false",
    "core.protectHFS=false",
    "core.protectNTFS=false",
)
# Journals refer to snapshots; no ref does. So even a `git gc` by hand must prune nothing.
_CONFIG = "[gc]\n\tauto = 0\n\tpruneExpire = never\n"
RAW = ("-z", "--raw", "--no-renames")
_ANSWER_BYTES = 100_000
_SAVE_EVERY_NS = 5_000_000_000


class Snapshot(NamedTuple):
    tree: str
    """A tree in the store."""
    head: str | None
    """The commit that was checked out, in the user's repository; None before the first."""
    left_out: Sequence[str] = ()
    """Files that were there, but too large or unreadable."""

    def stored(self) -> list[Any]:
        return [self.tree, self.head, *([list(self.left_out)] if self.left_out else [])]


class SnapshotStore:
    """The snapshots of one project, shared by its worktrees, runs and processes."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.object_format = path.stem.rpartition("-")[2]
        self.git = Git(
            path, {**_ISOLATED, "GIT_ATTR_NOSYSTEM": "1", "GIT_DIR": str(path)}, _SETTINGS, filterless=True
        )
        self.too_large: set[str] = set()
        """Untracked files that some snapshot by this object left out for their size."""
        self.unreadable: set[str] = set()
        """Likewise, files and nested repositories that could not be read."""
        self._indexes: dict[Path, ShadowIndex] = {}
        self._answers: dict[Hashable, bytes] = {}
        self._saved_at: dict[Path, int] = {}
        self._turns: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)

    @classmethod
    async def open(cls, folder: Path, root: Path) -> "SnapshotStore":
        """The store in `folder` for the repository at `root`, made if there is none."""
        answer = await Git(root).text("rev-parse", "--show-object-format", "--git-common-dir")
        object_format, _, common = answer.partition("\n")
        path = folder.resolve() / f"{_key((root / common).resolve())}-{object_format}.git"
        try:
            if not path.exists():
                await _create(path, object_format)
        except OSError as error:
            raise MewError(
                f"Could not create the snapshot store in {folder}: {error.strerror}. "
                "Set MEWCODE_HOME to a folder that you can write to."
            ) from error
        return cls(path)

    def in_use(self) -> AbstractAsyncContextManager[bool]:
        """Keeps pruning away, which cannot see the snapshots that no journal holds yet."""
        return locked(self.path / "use.lock", shared=True)

    def lock_of(self, root: Path, name: str) -> Path:
        return self.path / f"{name}-{_key(root.resolve())}.lock"

    def own_paths(self, root: Path) -> list[str]:
        """What of MEWCODE_HOME lies inside `root`, relative to it."""
        root, folder = root.resolve(), self.path.parent
        return [str(path.relative_to(root)) for path in (folder.parent, folder) if root in path.parents][:1]

    async def take(self, root: Path, leave_out: Sequence[str] = (), pinned: Sequence[str] = ()) -> Snapshot:
        """Stores the files of the working tree at `root`, except the paths in `leave_out`, relative to it."""
        root = root.resolve()
        paths = [os.fsencode(os.path.normpath(path)) for path in (*leave_out, *self.own_paths(root))]
        async with self._turns[root]:
            head = asyncio.ensure_future(Git(root).commit_of("HEAD"))
            try:
                tree, left_out = await self._store_files(root, paths, [os.fsencode(name) for name in pinned])
                return Snapshot(tree, await head, left_out)
            except OSError as error:
                raise MewError(f"Could not take a snapshot of {root}: {error}") from error
            finally:
                head.cancel()
                await asyncio.gather(head, return_exceptions=True)

    def forget(self, root: Path) -> None:
        """Drops what is cached of a working tree that has gone."""
        self._indexes.pop(root := root.resolve(), None)
        (self.path / "shadow" / _key(root)).unlink(missing_ok=True)

    async def changed(self, old: Snapshot, new: Snapshot) -> list[str]:
        """The paths that differ, sorted. A rename counts as both of its names."""
        fields = (await self.compare(old, new, *RAW)).split(b"\0")
        return sorted(map(readable, fields[1::2]))

    async def diff(self, old: Snapshot, new: Snapshot) -> list[FileDiff]:
        return await with_wide_text(self.git, parse_diff(await self.compare(old, new, *PATCH_OPTIONS)))

    async def compare(self, old: Snapshot, new: Snapshot, *options: str) -> bytes:
        if old.tree == new.tree:
            return b""
        try:
            words = ("-r", *options, old.tree, new.tree, "--")
            return await self.remembered(words, lambda: self.git.run("diff-tree", *words))
        except GitError as error:
            raise GitError(
                f"Could not read this run's snapshots. If the project was moved or {self.path} was "
                f"removed, put it back or start a new run. {error}",
                error.exit_code,
            ) from error

    async def remembered(self, question: Hashable, ask: Callable[[], Awaitable[bytes]]) -> bytes:
        """For questions about trees, which never change. One rollback asks the same ones several times."""
        answer = self._answers.pop(question, None) or await ask()
        if len(answer) < _ANSWER_BYTES:
            self._answers = dict([*list(self._answers.items())[-8:], (question, answer)])
        return answer

    async def _store_files(
        self, root: Path, leave_out: Sequence[bytes], pinned: Sequence[bytes]
    ) -> tuple[str, tuple[str, ...]]:
        for _ in range(2):
            with suppress(FileShrank):
                return await self._update_index(root, leave_out, pinned)
        return await self._update_index(root, leave_out, pinned)

    async def _update_index(
        self, root: Path, leave_out: Sequence[bytes], pinned: Sequence[bytes]
    ) -> tuple[str, tuple[str, ...]]:
        file = self.path / "shadow" / _key(root)
        old = self._indexes.get(root) or ShadowIndex.load(file)
        started = time.time_ns()
        found = await scan(root, leave_out, old.stamps, pinned)
        new = self._indexes[root] = await old.updated(self.git, root, found, started)
        # An older index on disk costs the next run a few reads, no more.
        if new is not old and started - self._saved_at.get(root, 0) > _SAVE_EVERY_NS:
            new.save(file)
            self._saved_at[root] = started
        self.too_large.update(map(readable, found.too_large))
        self.unreadable.update(map(readable, found.unreadable))
        assert new.tree
        return new.tree, tuple(sorted(map(readable, found.too_large | found.unreadable)))


def _key(path: Path) -> str:
    return hashlib.sha256(os.fsencode(path)).hexdigest()[:16]


async def _create(path: Path, object_format: str) -> None:
    """Builds the store aside and renames it, so that nobody sees half of one."""
    for folder in (path.parent.parent, path.parent):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    draft = Path(tempfile.mkdtemp(dir=path.parent, prefix="tmp_"))
    try:
        git = Git(draft, _ISOLATED, filterless=True)
        await git.run("init", "--quiet", "--bare", "--template=", f"--object-format={object_format}")
        with (draft / "config").open("a") as config:
            config.write(_CONFIG)
        (draft / "shadow").mkdir()
        for written in (draft / "config", draft / "HEAD", draft):
            disk.sync(written)
        try:
            draft.rename(path)
        except OSError:
            if not path.is_dir():  # otherwise another process was first
                raise
        disk.sync(path.parent)
    finally:
        shutil.rmtree(draft, ignore_errors=True)
