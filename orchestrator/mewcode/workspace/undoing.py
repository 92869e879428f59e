"""Takes changes back by a reverse three-way merge, so that what others did meanwhile stays."""

from collections.abc import Sequence
from typing import NamedTuple

from mewcode.workspace.merging import merge_entries
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.trees import Change, changes_between, entries_of

Span = tuple[Snapshot, Snapshot]
"""The files before and after some work."""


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
