"""Drops the snapshots that no journal refers to any more."""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from mewcode.journal.combined import local_part
from mewcode.journal.store import Store
from mewcode.workspace.locks import locked
from mewcode.workspace.snapshots import SnapshotStore
from mewcode.workspace.worktree import read_layout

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
    asked = "".join(f"{each}\n" for each in wanted).encode()
    found = await snapshots.git.run("cat-file", "--batch-check=%(objectname) %(objecttype)", stdin=asked)
    trees = b"".join(line[:-5] + b"\n" for line in found.splitlines() if line.endswith(b" tree"))
    objects = snapshots.path / "objects"
    kept = None
    if trees:
        name = await snapshots.git.run(
            "pack-objects", "--quiet", "--revs", f"{objects}/pack/pack", stdin=trees
        )
        kept = f"pack-{name.decode().strip()}"
    # Indexes before their packs, so that a kill leaves no index without one.
    for file in sorted((objects / "pack").glob("*"), key=lambda file: file.suffix != ".idx"):
        if file.stem != kept:
            file.unlink()
    for loose in (*objects.glob("??"), *objects.glob("tmp_*")):
        if loose.is_dir():
            shutil.rmtree(loose)
        else:
            loose.unlink()
