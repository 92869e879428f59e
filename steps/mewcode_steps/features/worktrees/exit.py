"""Leaves an agent's worktree: merges it, keeps it or discards it."""

import shlex
from collections.abc import Callable
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Literal

from mewcode.base.errors import UsageError
from mewcode.engine.context import Context
from mewcode.engine.records import SAVED_COPY, SavedCopy
from mewcode.engine.replacements import SAVED
from mewcode.engine.stretches import merge
from mewcode.engine.worktree_cleanup import delete_spent_branch
from mewcode.journal.keys import join
from mewcode.process.git_names import readable
from mewcode.workspace.snapshots import Snapshot
from mewcode.workspace.trees import changes_between, with_changes
from mewcode_steps.features.worktrees.places import (
    AgentWorktree,
    current_worktree,
    note_move,
    require_no_children,
)

Action = Literal["merge", "keep", "discard"]
MAX_NAMED = 20
MAX_PATCH_CHARACTERS = 20_000


class MergeConflict(UsageError):
    """Nothing was changed, and the conversation is still in its worktree."""

    def __init__(self, files: list[str], patch: str) -> None:
        super().__init__(f"Nothing was merged: the workspace has conflicting changes in {named(files)}.")
        self.files = files
        self.patch = patch
        """What the workspace has changed in them since the worktree was made."""


def named(files: list[str]) -> str:
    more = len(files) - MAX_NAMED
    return ", ".join(files[:MAX_NAMED]) + (f" and {more} more" if more > 0 else "")


async def exit_worktree(
    context: Context,
    key: str,
    owner: str,
    action: Action,
    *,
    resolved: bool = False,
    may_change: Callable[[Path], bool] = lambda path: True,
) -> str:
    """Says what became of the work. `context` is outside the worktree, where a merge goes.

    With `resolved`, the worktree's versions settle the conflicts that the last merge reported.
    Raises `UsageError`. After a crash, call it again with the same `key`.
    """

    async def look() -> dict[str, Any]:
        if (tree := current_worktree(context, owner)) is None:
            raise UsageError("No worktree is in use, so there is none to leave.")
        require_no_children(context, owner)
        workspace = tree.inside(context).workspace
        files = await workspace.snapshot()
        assert workspace.worktree
        changed = await workspace.changed(tree.key, tree.base, files)
        if action == "merge" and (denied := [n for n in changed if not may_change(workspace.root / n)]):
            raise UsageError(f"Nothing was merged, since a deny rule forbids changing {named(denied)}.")
        ignored = await workspace.worktree.ignored_files()
        return {"tree": asdict(tree), "files": files, "changed": changed, "ignored": ignored}

    async def leave() -> str:
        found = await context.journal.effect(join(key, "@found"), look)
        tree, changed = AgentWorktree(**found["tree"]), found["changed"]
        if action == "keep":
            said = [f"Kept the worktree '{tree.name}' in {tree.path}, with {len(changed)} changed file(s)."]
        else:
            if action == "merge":
                await _merge(context, key, tree, found["files"], resolved)
            said = [f"{'Merged' if action == 'merge' else 'Discarded'} {len(changed)} changed file(s)"]
            said[0] += f": {named(changed)}." if changed else "."
            if action == "discard" and changed:
                said.append(await _save_copy(context, key, tree, found["files"]))
            said += await _remove(context, tree, found["ignored"])
            replace(tree, is_open=False).save(context)
        note_move(context, key, owner, None)
        context.run.notify(context.key, "info", " ".join(said))
        return " ".join(said)

    return str(await context.journal.effect(join(key, "@left"), leave))


async def _merge(context: Context, key: str, tree: AgentWorktree, files: Any, resolved: bool) -> None:
    store, base = context.workspace.require_git("A merge"), Snapshot(*tree.base)
    start = base
    if resolved and tree.conflict:
        # Starting from what the agent was shown, so that a later edit is still merged or reported.
        shown = await changes_between(store, base.tree, tree.conflict["seen"][0])
        settled = [change for change in shown if readable(change.name) in tree.conflict["files"]]
        start = base._replace(tree=await with_changes(store, base.tree, settled))
    if conflicts := await merge(context, join(key, "@merge"), start.stored(), files):
        seen = await context.workspace.snapshot()
        earlier = tree.conflict["files"] if resolved and tree.conflict else []
        conflicts = sorted({*conflicts, *earlier})
        replace(tree, conflict={"files": conflicts, "seen": seen}).save(context)
        diffs = await store.diff(base, Snapshot(*seen))
        patch = "".join(diff.patch for diff in diffs if diff.path in conflicts and not diff.binary)
        cut = "\n[The rest is left out.]" if len(patch) > MAX_PATCH_CHARACTERS else ""
        raise MergeConflict(conflicts, patch[:MAX_PATCH_CHARACTERS] + cut)


async def _save_copy(context: Context, key: str, tree: AgentWorktree, files: Any) -> str:
    async def save() -> int:
        number = len(context.journal.under(SAVED, SAVED_COPY)) + 1
        copy: SavedCopy = {"saved": files, "goal": tree.base, "number": number, "by": key}
        SAVED_COPY.write(context.journal, join(SAVED, number), copy)
        return number

    number = await context.journal.effect(join(key, "@copy"), save)
    return f"To get them back: mewcode flow apply {shlex.quote(context.run.id)} --saved {number}"


async def _remove(context: Context, tree: AgentWorktree, ignored: list[str]) -> list[str]:
    workspace = tree.inside(context).workspace
    assert workspace.worktree
    await workspace.remove()
    if workspace.root.exists():
        return [f"{tree.path} stays, as it has files that are too large or unreadable for a snapshot."]
    said = [f"These ignored files went with the worktree: {named(ignored)}."] if ignored else []
    if not await delete_spent_branch(workspace.worktree):
        said.append(f"Its commits stay on the branch {tree.branch}.")
    return said
