"""Three-way merges of snapshots, forward and in reverse, file by file and then line by line."""

import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mewcode.process.git import GitError
from mewcode.process.git_names import readable
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.trees import (
    LINK,
    Change,
    TreeEntry,
    changes_between,
    entries_of,
    read_blobs,
    true_changes,
)
from mewcode.workspace.writer import find_obstacles

Span = tuple[Snapshot, Snapshot]
"""The files before and after some work."""


async def plan_merge(
    store: SnapshotStore, root: Path, base: Snapshot, ours: Snapshot, theirs: Snapshot
) -> tuple[list[Change], list[str]]:
    """The changes to make to `ours`, which is what `root` holds, and the paths that conflict."""
    our_entries = {each.name: each.new for each in await changes_between(store, base.tree, ours.tree)}
    changes, conflicts = [], []
    for name, original, their in await true_changes(store, root, base, theirs):
        our = our_entries.get(name, original)
        is_clean, merged = await merge_entries(store, original, our, their)
        if not is_clean:
            conflicts.append(readable(name))
        elif merged != our:
            changes.append(Change(name, our, merged))
    return changes, sorted([*conflicts, *await find_obstacles(store, root, changes)])


async def merge_entries(
    store: SnapshotStore, base: TreeEntry | None, ours: TreeEntry | None, theirs: TreeEntry | None
) -> tuple[bool, TreeEntry | None]:
    """Whether they merge, and the result, or else ours."""
    if ours in (base, theirs):
        return True, theirs
    merged = await _merge_file(store, base, ours, theirs) if base and ours and theirs else None
    return bool(merged), merged or ours


async def _merge_file(
    store: SnapshotStore, base: TreeEntry, ours: TreeEntry, theirs: TreeEntry
) -> TreeEntry | None:
    if LINK in (base.mode, ours.mode, theirs.mode):
        return None
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    if ours.blob in (base.blob, theirs.blob):
        return TreeEntry(mode, theirs.blob)
    if theirs.blob == base.blob:
        return TreeEntry(mode, ours.blob)
    blobs = (ours.blob, base.blob, theirs.blob)
    with tempfile.TemporaryDirectory(prefix="mewcode-") as scratch:
        async for contents in read_blobs(store, blobs):
            for blob, content in contents.items():
                Path(scratch, blob).write_bytes(content)
        try:
            merged = await store.git.run("merge-file", "--stdout", *(f"{scratch}/{blob}" for blob in blobs))
        except GitError as error:
            # The exit code counts the conflicts, up to 127; binary files get 255.
            if error.exit_code in (*range(1, 128), 255):
                return None
            raise
    stored = await store.git.run("hash-object", "-w", "--no-filters", "--stdin", stdin=merged)
    return TreeEntry(mode, stored.decode().strip())


class Undo(NamedTuple):
    changes: list[Change]
    conflicts: list[Change]
    """Each leads to its file as it was at first, and would take another's edit along."""
    head: str | None
    """Before the work's own commits, unless another's lies on top."""
    left_out: list[str]


async def plan_undo(store: SnapshotStore, spans: Sequence[Span], present: Snapshot) -> Undo:
    """`spans` are oldest first."""
    steps = [each for old, new in spans for each in await changes_between(store, old.tree, new.tree)]
    now = await entries_of(store, present.tree, [each.name for each in steps])
    goal, first, conflicting = dict(now), {}, set()
    for name, old, new in reversed(steps):
        first[name] = old
        is_clean, goal[name] = await merge_entries(store, new, goal[name], old)
        if not is_clean:
            conflicting.add(name)
    head = present.head
    for before, after in reversed(spans):
        if after.head != head:
            break
        head = before.head
    goal |= {name: first[name] for name in conflicting}
    changes = [Change(name, now[name], goal[name]) for name in sorted(now) if now[name] != goal[name]]
    return Undo(
        [each for each in changes if each.name not in conflicting],
        [each for each in changes if each.name in conflicting],
        head,
        sorted({*present.left_out, *(name for before, _ in spans for name in before.left_out)}),
    )
