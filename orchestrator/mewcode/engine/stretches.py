"""Which changes to files are the run's own.

A stretch is a pair of snapshots around some work. Only what differs within stretches is ever reported
as `changed` or taken back, so what a person edits while a run is stopped stays theirs. Stretches are
kept apart from the phases, because a retry supersedes a phase's records but not its changes.
"""

import math
import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from mewcode.journal.index import Index, join
from mewcode.workspace.snapshots import Snapshot
from mewcode.workspace.trees import Change, changes_between, with_changes

if TYPE_CHECKING:
    from mewcode.engine.context import Context

STRETCHES = "@changes"


class Stretch(NamedTuple):
    order: int
    key: str
    workspace: str
    before: Any
    after: Any
    """None while it lasts, or if the process was killed in it."""
    closed: int = 0
    """The number of its last record."""


def stretches_under(journal: Index, key: str, since: int = 0) -> list[Stretch]:
    """Oldest first."""
    found = [
        Stretch(key=record.key, closed=record.seq, **record.data)
        for record in journal.under(join(STRETCHES, key), "change")
    ]
    return sorted(each for each in found if each.order >= since)


def note_stretch(context: "Context", key: str, before: Any, after: Any) -> Stretch:
    order = context.journal.next_seq
    stretch = Stretch(order, join(STRETCHES, key, f"@{order}"), context.workspace_key, before, after)
    _store(context, stretch)
    return stretch


def _store(context: "Context", stretch: Stretch) -> None:
    data = {name: value for name, value in stretch._asdict().items() if name not in ("key", "closed")}
    context.journal.record("change", stretch.key, data)


@asynccontextmanager
async def changing(context: "Context", since: int, before: Any = None) -> AsyncIterator[None]:
    """Makes a stretch of the block, however it ends. One that a kill left open is continued."""
    if context.workspace.store is None:
        yield
        return
    unclosed = [each for each in stretches_under(context.journal, context.key, since) if not each.after]
    stretch = (
        unclosed[0]
        if unclosed
        else note_stretch(context, context.key, before or await context.workspace.snapshot(), None)
    )
    try:
        yield
    finally:
        _store(context, stretch._replace(after=await context.workspace.snapshot()))


async def changed_by(context: "Context") -> list[str]:
    """The paths that the current phase has changed so far."""
    workspace, start = context.workspace, context.journal.get("start", context.key)
    if workspace.store is None:
        return await workspace.changed(context.key, None, None)
    paths: set[str] = set()
    for each in stretches_under(context.journal, context.key, start.seq if start else 0):
        # A sub-agent may have worked in a worktree that was never merged.
        if each.workspace == (start.data.get("workspace", "") if start else context.workspace_key):
            after = each.after or await workspace.snapshot()
            paths.update(await workspace.changed(context.key, each.before, after))
    return sorted(paths)


def spans(stretches: Sequence[Stretch]) -> list[list[Any]]:
    """Their snapshots before and after, oldest first. Those that ran at the same time make one pair."""
    found: list[list[Any]] = []
    end = -math.inf
    for each in sorted(stretches):
        closed = each.closed if each.after else math.inf
        if each.order > end:
            found.append([each.before, each.after])
        elif closed > end:
            found[-1][1] = each.after
        end = max(end, closed)
    return found


async def take_back(context: "Context", key: str, changes: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """Undoes what differs in each pair of snapshots. See `Workspace.undo`."""
    pairs = [
        (Snapshot(*before), Snapshot(*(after or await _as_the_kill_left_it(before, context))))
        for before, after in (() if context.journal.get("intent", key) else changes)
    ]
    return await context.workspace.undo(key, pairs)


async def close_killed_stretches(context: "Context") -> None:
    """In the run's own workspace, where a person may have worked since."""
    for stretch in stretches_under(context.journal, ""):
        if not (stretch.after or stretch.workspace):
            _store(context, stretch._replace(after=await _as_the_kill_left_it(stretch.before, context)))


async def _as_the_kill_left_it(before: Any, context: "Context") -> Any:
    workspace = context.workspace
    await workspace.ensure()
    async with workspace.turn:
        store, present = workspace.require_git("Undoing changes"), await workspace.take()
    own, _ = split_at_kill(await changes_between(store, before[0], present.tree), context)
    # Whoever moved HEAD, a commit is never taken for the run's on a guess.
    return present._replace(tree=await with_changes(store, before[0], own), head=before[1]).stored()


def split_at_kill(changes: Sequence[Change], context: "Context") -> tuple[list[Change], list[Change]]:
    """The run's own, and the others. A kill leaves no snapshot, so this goes by the last sign of life."""
    root, sources = context.workspace.root, {path.resolve() for path in context.definition.sources()}
    dead_at, store = context.run.surely_dead_at, context.workspace.require_git("Undoing changes")
    # Nothing writes this file twice, so all has been copied since, as from a backup.
    is_copy = (store.path / "config").stat().st_ctime > dead_at

    def is_late(path: Path) -> bool:
        # `mv` keeps the time of the content, but not that of the last change of status.
        about = path.lstat()
        return about.st_mtime > dead_at or (about.st_ctime > dead_at and not is_copy)

    def is_foreign(change: Change) -> bool:
        path = root / os.fsdecode(change.name)
        present = [each for each in (path, *path.parents) if os.path.lexists(each)]
        # A deleted file leaves its time on its folder, and so does one that came with its folder.
        folders = [each for each in present[1:] if root in each.parents] if not change.old else []
        return path in sources or any(map(is_late, [present[0], *folders]))

    foreign = {each.name for each in changes if is_foreign(each)}
    return [each for each in changes if each.name not in foreign], [
        each for each in changes if each.name in foreign
    ]
