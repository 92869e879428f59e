"""Which changes to files are the run's own.

A stretch is a pair of snapshots around some work. Only what differs within stretches, less the foreign
steps in them, is ever reported as `changed` or taken back. Stretches are
kept apart from the phases, because a retry supersedes a phase's records but not its changes.
"""

import sys
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager
from typing import Any, NamedTuple

from mewcode.engine.authorship import foreign_steps
from mewcode.engine.context import Context
from mewcode.engine.records import CHANGE
from mewcode.journal.index import Index
from mewcode.journal.keys import join
from mewcode.journal.records import INTENT, START
from mewcode.workspace.acts import Act
from mewcode.workspace.snapshots import Snapshot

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
        for record in journal.under(join(STRETCHES, key), CHANGE)
    ]
    return sorted(each for each in found if each.order >= since)


def note_stretch(context: "Context", key: str, before: Any, after: Any) -> Stretch:
    order = context.journal.next_seq
    stretch = Stretch(order, join(STRETCHES, key, f"@{order}"), context.workspace_key, before, after)
    _store(context, stretch)
    return stretch


def _store(context: "Context", stretch: Stretch) -> None:
    order, key, workspace, before, after, _ = stretch
    CHANGE.write(
        context.journal, key, {"order": order, "workspace": workspace, "before": before, "after": after}
    )


@asynccontextmanager
async def changing(context: "Context", act: Act) -> AsyncIterator[None]:
    """Makes a stretch of the block, however it ends."""
    workspace, stretch = context.workspace, None
    try:
        async with workspace.acting(act):
            if workspace.store:
                close_stretches(context, workspace.latest)
                stretch = note_stretch(context, context.key, workspace.latest, None)
            yield
    finally:
        if stretch:
            _store(context, stretch._replace(after=workspace.latest))


def close_stretches(context: "Context", after: Any) -> None:
    """Those that a kill has left open, at and below the context."""
    for each in stretches_under(context.journal, context.key):
        if not each.after and each.workspace == context.workspace_key:
            _store(context, each._replace(after=after))


async def changed_by(context: "Context") -> list[str]:
    """The paths that the current phase has changed so far."""
    workspace, start = context.workspace, context.journal.get(START, context.key)
    if workspace.store is None:
        return await workspace.changed(context.key, None, None)
    # A sub-agent may have worked in a worktree that was never merged.
    place = start.data.get("workspace", "") if start else context.workspace_key
    own = [
        each
        for each in stretches_under(context.journal, context.key, start.seq if start else 0)
        if each.workspace == place
    ]
    present = None if all(each.after for each in own) else await workspace.snapshot()
    paths: set[str] = set()
    for before, after in spans(context.journal, own):
        paths.update(await workspace.changed(context.key, before, after or present))
    return sorted(paths)


def spans(journal: Index, stretches: Sequence[Stretch]) -> list[list[Any]]:
    """The snapshots around their work in one workspace, oldest first, without what others did meanwhile."""
    joined: list[Stretch] = []
    for each in sorted(each if each.after else each._replace(closed=sys.maxsize) for each in stretches):
        if not joined or each.order > joined[-1].closed:
            joined.append(each)
        elif each.closed > joined[-1].closed:
            joined[-1] = joined[-1]._replace(after=each.after, closed=each.closed)
    steps, found = foreign_steps(journal), []
    for each in joined:
        ends = [each.before]
        for number, before, after in () if each.workspace else steps:
            if each.order < number < each.closed:
                ends += [before, after]
        ends.append(each.after)
        found += [ends[at : at + 2] for at in range(0, len(ends), 2)]
    return found


async def take_back(context: "Context", key: str, changes: Sequence[Sequence[Any]]) -> dict[str, Any]:
    """Undoes what differs in each pair of snapshots. See `Workspace.undo`."""
    pairs = [
        (Snapshot(*before), Snapshot(*(after or await context.workspace.snapshot())))
        for before, after in (() if context.journal.get(INTENT, key) else changes)
    ]
    return await context.workspace.undo(key, pairs)


async def merge(context: Context, key: str, base: Any, theirs: Any) -> list[str]:
    """Returns the files in conflict, with nothing changed if there are any."""
    done = await context.workspace.merge(f"{key}/merge", base, theirs)
    if not done["conflicts"] and not is_noted(context, key):
        note_stretch(context, key, done["saved"], done["goal"])
    return list(done["conflicts"])


def is_noted(context: Context, key: str) -> bool:
    return bool(stretches_under(context.journal, key, since=context.journal.under(key)[0].seq))
