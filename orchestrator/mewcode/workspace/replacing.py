"""Restores and merges as journaled effects: plan, record the intent, write, record the result."""

import shlex
from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, Any

from mewcode.workspace.locks import uninterrupted
from mewcode.workspace.merging import plan_merge
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.trees import Change, changes_between, true_changes, with_changes
from mewcode.workspace.writing import write_changes

if TYPE_CHECKING:
    from mewcode.workspace.workspace import Workspace

SAVED = "@saved"
Plan = Callable[[Snapshot], Awaitable[tuple[list[Change], dict[str, Any]]]]
"""Given the present files: the changes to make, and what else the result holds."""


async def restore(
    workspace: "Workspace", store: SnapshotStore, key: str, target: Snapshot, verb: str = "Restored"
) -> Any:
    """With no `verb`, the caller tells the user."""

    async def plan(present: Snapshot) -> tuple[list[Change], dict[str, Any]]:
        changes = await true_changes(store, workspace.root, present, target)
        moves = workspace.worktree and (changes or present.head != target.head)
        return changes, {"head": target.head} if moves else {}

    return (await replace_files(workspace, store, key, verb, plan))["saved"]


async def merge(
    workspace: "Workspace", store: SnapshotStore, key: str, base: Snapshot, theirs: Snapshot
) -> list[str]:
    async def plan(present: Snapshot) -> tuple[list[Change], dict[str, Any]]:
        changes, conflicts = await plan_merge(store, workspace.root, base, present, theirs)
        return ([], {"conflicts": conflicts}) if conflicts else (changes, {"merged": theirs.stored()})

    return list((await replace_files(workspace, store, key, "Merged", plan)).get("conflicts", ()))


async def replace_files(
    workspace: "Workspace", store: SnapshotStore, key: str, verb: str, plan: Plan
) -> dict[str, Any]:
    journal = workspace.run.journal
    if not journal.get("result", key):
        await workspace.ensure()
        async with workspace.turn:
            if not journal.get("intent", key):
                await _intend(workspace, store, key, plan)
            await uninterrupted(_carry_out(workspace, store, key, verb))
    result = journal.get("result", key)
    assert result
    return dict(result.data["value"])


async def _intend(workspace: "Workspace", store: SnapshotStore, key: str, plan: Plan) -> None:
    journal = workspace.run.journal
    present = await workspace.take()
    changes, more = await plan(present)
    goal = Snapshot(await with_changes(store, present.tree, changes), present.head)
    intent = {"saved": present.stored(), "goal": goal.stored(), **more}
    if changes:
        # Kept apart from `key`, so that the number outlives a retry or a rewind.
        intent["number"] = len(journal.under(SAVED, "saved")) + 1
        journal.record("saved", f"{SAVED}/{intent['number']}", intent | {"by": key})
    journal.record("intent", key, intent)


async def _carry_out(workspace: "Workspace", store: SnapshotStore, key: str, verb: str) -> None:
    run, record = workspace.run, workspace.run.journal.get("intent", key)
    assert record
    intent = record.data
    saved = Snapshot(*intent["saved"])
    changes = await changes_between(store, saved.tree, Snapshot(*intent["goal"]).tree)
    blocked: list[str] = []
    if changes or "head" in intent:
        await run.journal.flush()
        blocked = await write_changes(store, workspace.root, changes, workspace.directory)
        if workspace.worktree and "head" in intent:
            await workspace.worktree.reset(intent["head"])
        workspace.note_files(await workspace.take())
    path = key.partition("@")[0].rstrip("/")
    if verb and (count := len(changes) - len(blocked)):
        command = f"mewcode flow apply {shlex.quote(run.id)} --saved {intent['number']}"
        run.notify(path, "info", f"{verb} {count} file(s). To get back what was replaced: {command}")
    if saved.head and intent.get("head", saved.head) != saved.head:
        run.notify(path, "info", f"Moved the worktree's HEAD back from commit {saved.head[:12]}.")
    if blocked:
        names = ", ".join(blocked[:10]) + (", ..." if len(blocked) > 10 else "")
        run.notify(path, "warning", f"Left as they are, since no snapshot holds what is there: {names}")
    run.journal.record("result", key, {"value": intent | {"skipped": blocked}})
