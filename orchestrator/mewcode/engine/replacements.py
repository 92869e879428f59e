"""Restores and merges as journaled effects: plan, record the intent, write, record the result."""

import shlex
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from typing import TYPE_CHECKING, Any, cast

from mewcode.base.locks import uninterrupted
from mewcode.engine.authorship import foreign_steps
from mewcode.engine.records import SAVED_COPY, SavedCopy
from mewcode.journal.records import INTENT, RESULT
from mewcode.process.git_names import listed, readable
from mewcode.workspace.acts import Act
from mewcode.workspace.merges import Span, plan_merge, plan_undo
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.trees import Change, changes_between, true_changes, with_changes
from mewcode.workspace.worktree import UNDONE
from mewcode.workspace.writer import write_changes

if TYPE_CHECKING:
    from mewcode.engine.workspace import Workspace

SAVED = "@saved"
Plan = Callable[[Snapshot], Awaitable[tuple[list[Change], dict[str, Any]]]]
"""Given the present files: the changes to make, and what else the result holds."""


async def undo(
    workspace: "Workspace", store: SnapshotStore, key: str, spans: Sequence[Span]
) -> dict[str, Any]:
    """Returns the files as they were (`saved`), as they are (`goal`), and those in conflict (`kept`)."""

    async def plan(present: Snapshot) -> tuple[list[Change], dict[str, Any]]:
        undoing = await plan_undo(store, spans, present)
        tree = await with_changes(store, present.tree, undoing.changes)
        changes = await true_changes(
            store, workspace.root, present, Snapshot(tree, undoing.head, undoing.left_out)
        )
        # Where a person has worked, the index and the branch may be theirs.
        is_alone = not (workspace.authorship and foreign_steps(workspace.run.journal))
        moves = workspace.worktree and ((changes and is_alone) or present.head != undoing.head)
        kept = {"kept": [readable(each.name) for each in undoing.conflicts]}
        return changes, kept | ({"head": undoing.head} if moves else {})

    return {"kept": []} | await replace_files(workspace, store, key, "Took back the changes to", plan)


async def merge(
    workspace: "Workspace", store: SnapshotStore, key: str, base: Snapshot, theirs: Snapshot
) -> dict[str, Any]:
    async def plan(present: Snapshot) -> tuple[list[Change], dict[str, Any]]:
        changes, conflicts = await plan_merge(store, workspace.root, base, present, theirs)
        return ([], {"conflicts": conflicts}) if conflicts else (changes, {"merged": theirs.stored()})

    return {"conflicts": []} | await replace_files(workspace, store, key, "Merged", plan)


async def replace_files(
    workspace: "Workspace", store: SnapshotStore, key: str, verb: str, plan: Plan
) -> dict[str, Any]:
    journal = workspace.run.journal
    if not journal.get(RESULT, key):
        await workspace.ensure()
        async with workspace.access(), workspace.turn:
            present = await workspace.look()
            workspace.run.stop_at_obstacle()
            if not journal.get(INTENT, key):
                await _intend(workspace, store, key, present, plan)
            await uninterrupted(_carry_out(workspace, store, key, verb))
    result = journal.get(RESULT, key)
    assert result
    return dict(result.data["value"])


async def _intend(
    workspace: "Workspace", store: SnapshotStore, key: str, present: Snapshot, plan: Plan
) -> None:
    journal = workspace.run.journal
    changes, more = await plan(present)
    goal = Snapshot(await with_changes(store, present.tree, changes), present.head)
    intent = {"saved": present.stored(), "goal": goal.stored(), **more}
    if changes:
        # Kept apart from `key`, so that the number outlives a retry or a rewind.
        intent["number"] = len(journal.under(SAVED, SAVED_COPY)) + 1
        unsure = [] if "merged" in more else _unsure(workspace, changes)
        SAVED_COPY.write(
            journal, f"{SAVED}/{intent['number']}", cast(SavedCopy, intent | {"by": key, "unsure": unsure})
        )
    INTENT.write(journal, key, intent)


def _unsure(workspace: "Workspace", changes: Sequence[Change]) -> list[str]:
    """The files that are about to lose what may be a person's edit."""
    names = {readable(each.name) for each in changes if each.old}
    if not workspace.is_the_runs:
        return sorted(names)
    authorship = workspace.authorship
    is_unvisited = workspace.worktree and "schedule" in workspace.run.options
    if not authorship or (is_unvisited and not foreign_steps(workspace.run.journal)):
        return []
    return sorted(names & {*authorship.commanded, *authorship.mixed})


async def _carry_out(workspace: "Workspace", store: SnapshotStore, key: str, verb: str) -> None:
    run, record = workspace.run, workspace.run.journal.get(INTENT, key)
    assert record
    intent = record.data
    saved = Snapshot(*intent["saved"])
    changes = await changes_between(store, saved.tree, Snapshot(*intent["goal"]).tree)
    blocked: list[str] = []
    if changes or "head" in intent:
        act = Act({readable(each.name) for each in changes}, "head" in intent)
        if authorship := workspace.authorship:
            await authorship.prepare(act)
        with authorship.doing(act) if authorship else nullcontext():
            await run.journal.flush()
            try:
                blocked = await write_changes(store, workspace.root, changes, workspace.directory)
                act.paths = {*(act.paths or ())} - {*blocked}
                if workspace.worktree and "head" in intent:
                    await workspace.worktree.reset(intent["head"])
            finally:
                await workspace.look()
    path = key.partition("@")[0].rstrip("/")
    if verb and (done := [name for each in changes if (name := readable(each.name)) not in blocked]):
        command = f"mewcode flow apply {shlex.quote(run.id)} --saved {intent['number']}"
        run.notify(
            path,
            "info",
            f"{verb} {len(done)} file(s): {listed(done)}. To get back what was replaced: {command}",
        )
    if saved.head and intent.get("head", saved.head) != saved.head:
        run.notify(
            path, "info", f"Moved the worktree's HEAD back. What it was is kept as {UNDONE}/{saved.head[:12]}"
        )
    if blocked:
        message = f"Left as they are, since no snapshot holds what is there: {listed(blocked)}"
        run.notify(path, "warning", message)
    if kept := intent.get("kept"):
        if workspace.authorship:
            workspace.authorship.keep(
                "unwanted", sorted({*kept, *workspace.authorship.recall("unwanted", ())})
            )
        message = f"Not taken back, since someone else has changed the same lines: {listed(kept)}"
        run.notify(path, "warning", message)
    RESULT.write(run.journal, key, {"value": intent | {"skipped": blocked}})
