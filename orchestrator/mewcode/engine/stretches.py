"""Which changes to files are the run's own.

A stretch is a pair of snapshots around some work. Only what differs within stretches is ever reported
as `changed` or taken back, so what a person edits while a run is stopped stays theirs. Stretches are
kept apart from the phases, because a retry supersedes a phase's records but not its changes.
"""

import os
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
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


def stretches_under(journal: Index, key: str, since: int = 0) -> list[Stretch]:
    """Oldest first."""
    found = [
        Stretch(key=record.key, **record.data) for record in journal.under(join(STRETCHES, key), "change")
    ]
    return sorted(each for each in found if each.order >= since)


def note_stretch(context: "Context", key: str, before: Any, after: Any) -> Stretch:
    order = context.journal.next_seq
    stretch = Stretch(order, join(STRETCHES, key, f"@{order}"), context.workspace_key, before, after)
    _store(context, stretch)
    return stretch


def _store(context: "Context", stretch: Stretch) -> None:
    data = {name: value for name, value in stretch._asdict().items() if name != "key"}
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


async def without(changes: Sequence[Sequence[Any]], context: "Context") -> Any:
    """The present files, with each path that differs in a pair of snapshots as it was before the first."""
    workspace = context.workspace
    store, present = workspace.require_git("Undoing changes"), Snapshot(*await workspace.snapshot())
    undone: dict[bytes, Change] = {}
    left_out = set(present.left_out)
    for before, after in changes:
        left_out.update(Snapshot(*before).left_out)
        after = after or await _as_the_kill_left_it(before, context)
        for name, old, new in await changes_between(store, before[0], after[0]):
            undone.setdefault(name, Change(name, new, old))
    tree = await with_changes(store, present.tree, list(undone.values()))
    return Snapshot(tree, changes[0][0][1] if changes else present.head, sorted(left_out)).stored()


async def close_killed_stretches(context: "Context") -> None:
    """In the run's own workspace, where a person may have worked since."""
    for stretch in stretches_under(context.journal, ""):
        if not (stretch.after or stretch.workspace):
            _store(context, stretch._replace(after=await _as_the_kill_left_it(stretch.before, context)))


async def _as_the_kill_left_it(before: Any, context: "Context") -> Any:
    """A kill leaves no snapshot. Files written well after the last sign of life are not the run's."""
    workspace = context.workspace
    store, present = workspace.require_git("Undoing changes"), Snapshot(*await workspace.snapshot())
    sources = {path.resolve() for path in context.definition.sources()}

    def is_foreign(name: bytes) -> bool:
        path = workspace.root / os.fsdecode(name)
        return path in sources or (
            os.path.lexists(path) and path.lstat().st_mtime > context.run.surely_dead_at
        )

    own = [
        each for each in await changes_between(store, before[0], present.tree) if not is_foreign(each.name)
    ]
    return present._replace(tree=await with_changes(store, before[0], own)).stored()
