"""Drops the snapshots that no journal refers to any more."""

import logging
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from mewcode.base.locks import locked
from mewcode.journal.store import Store
from mewcode.journal.stores import local_part
from mewcode.process.git import GitError
from mewcode.workspace.snapshots import SnapshotStore
from mewcode.workspace.worktree import read_layout

log = logging.getLogger("mewcode.workspace")
_OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
_ABANDONED_AFTER_SECONDS = 3600


async def prune_snapshots(home: Path, store: Store) -> None:
    """Skips the projects that have a run under way. A run that starts meanwhile waits."""
    folder = home.resolve() / "snapshots"
    for draft in folder.glob("tmp_*"):
        if time.time() - draft.stat().st_mtime > _ABANDONED_AFTER_SECONDS:
            shutil.rmtree(draft, ignore_errors=True)
    async with AsyncExitStack() as locks:
        idle = [
            SnapshotStore(path)
            for path in sorted(folder.glob("*.git"))
            if await locks.enter_async_context(locked(path / "use.lock", wait=False))
        ]
        if not idle:
            return
        # Read only now: with the locks held, no journal can come to need another of these snapshots.
        wanted: set[str] = set()
        for entry in await local_part(store).entries():
            wanted.update(tree for record in await store.read(entry.id) for tree in _trees_in(record.data))
        for file in home.glob("worktrees/*/*.json"):
            if layout := read_layout(file.with_suffix("")):
                wanted.update(_trees_in(layout.start))
        for snapshots in idle:
            await _keep_only(snapshots, wanted)


def _trees_in(value: Any) -> Iterator[str]:
    """Any kind of phase may journal a snapshot anywhere, so whatever looks like one counts."""
    if isinstance(value, str):
        if _OBJECT_ID.fullmatch(value):
            yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _trees_in(item)


async def _keep_only(snapshots: SnapshotStore, wanted: set[str]) -> None:
    # The shadow indexes go first, since each builds on a tree that may be dropped.
    for index in (snapshots.path / "shadow").glob("*"):
        index.unlink()
    git, objects = snapshots.git, snapshots.path / "objects"
    asked = "".join(f"{each}\n" for each in wanted).encode()
    found = await git.run("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=asked)
    trees = b"".join(line[:-5] + b"\n" for line in found.splitlines() if line.endswith(b" tree"))
    needed = set(
        (await git.run("rev-list", "--objects", "--no-object-names", "--stdin", stdin=trees)).split()
    )
    # What needs no room comes first.
    for loose in objects.glob("??/*"):
        if f"{loose.parent.name}{loose.name}".encode() not in needed:
            loose.unlink()
    for index in objects.glob("pack/*.idx"):
        if needed.isdisjoint((await git.run("show-index", stdin=index.read_bytes())).split()[1::3]):
            _remove([index, *index.parent.glob(f"{index.stem}.*")])
    try:
        name = trees and await git.run(
            "pack-objects", "--quiet", "--revs", f"{objects}/pack/pack", stdin=trees
        )
    except GitError:
        log.warning("Could not repack %s, as on a full disk", snapshots.path, exc_info=True)
    else:
        # Indexes before their packs, so that a kill leaves no index without one.
        files = sorted(objects.glob("pack/*"), key=lambda file: file.suffix != ".idx")
        _remove(
            [*(each for each in files if each.stem != f"pack-{name.decode().strip()}"), *objects.glob("??")]
        )
    _remove([*objects.glob("tmp_*"), *objects.glob("pack/tmp_*")])


def _remove(paths: list[Path]) -> None:
    for path in paths:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
