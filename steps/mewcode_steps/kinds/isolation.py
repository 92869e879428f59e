"""`isolate`: each branch works in a worktree of its own, and the successful ones are merged in order."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace
from typing import Any, TypedDict

from mewcode.engine.context import Context
from mewcode.engine.phases import ChildFailed
from mewcode.engine.records import BRANCH, REWIND, SETBACK
from mewcode.engine.rewind import Rewinder
from mewcode.engine.stretches import merge, note_stretch
from mewcode.journal.keys import join, parent_of
from mewcode.journal.records import PHASE, RESULT
from mewcode.journal.store import Kind, Record

BRANCHES = "@branch"
MERGES = "@merge"


class BranchConflict(TypedDict):
    message: str


CONFLICT = Kind[BranchConflict]("conflict")


class Isolation:
    """A branch is named by the step of its key: a phase's id or an item's index."""

    def __init__(self, context: Context, base: Record) -> None:
        self._context = context
        self._base = base

    @classmethod
    async def open(cls, context: Context, *, at_commits: bool = False) -> "Isolation":
        journal, key = context.journal, context.path(MERGES)
        context.workspace.require_git("isolate")
        # As a setback it is forgotten when a failed run is resumed, so that a branch which is
        # tried again starts from the files as the others left them.
        base = journal.get(SETBACK, key) or SETBACK.write(
            journal, key, {"base": None if at_commits else await context.workspace.snapshot()}
        )
        return cls(context, base)

    def _key(self, name: object, *steps: object) -> str:
        return self._context.path(BRANCHES, name, *steps)

    async def run(
        self,
        name: object,
        inner: Context,
        work: Callable[[Context], Awaitable[bool]],
        needs: Sequence[str] = (),
        *,
        commit: str | None = None,
    ) -> bool:
        """`work` returns whether its changes should be merged, and so does this.

        A branch that starts at a `commit` has nothing of the run's, and counts its change from there.
        """
        journal, key = self._context.journal, self._key(name)
        if journal.get(CONFLICT, key) and not journal.get(SETBACK, key):
            self._start_over(name)
        opened = journal.get(BRANCH, key) or BRANCH.write(
            journal, key, {"base": commit or self._base.data["base"]}
        )
        rewind = journal.get(REWIND, key)
        start = rewind.data["changes"][0][0] if rewind else opened.data["base"]
        workspace = await self._context.workspace.isolate(self._key(name, (rewind or opened).seq), start)
        if journal.get(RESULT, self._key(name, "done")):
            # Only replay is left, which needs no files. A kill may have come before they were removed.
            await workspace.remove()
            return await work(replace(inner, workspace_key=key))
        inner = replace(inner, workspace=workspace, workspace_key=key)
        for need in needs:
            if conflicts := await merge(inner, self._key(name, "needs", need), *self._change(need)):
                raise _conflict(
                    self._context.path(name), f"The changes of {need} conflict with another need's", conflicts
                )
        began = await journal.effect(self._key(name, "start"), workspace.snapshot)
        if commit:
            inner = replace(inner, workspace=replace(workspace, own_base=began))
        elif self._base.seq > opened.seq and not await self._catch_up(name, inner):
            self._start_over(name)
            return await self.run(name, inner, work, needs)
        keep = await work(inner)
        files = await journal.effect(self._key(name, "done"), workspace.snapshot)
        # An edit that takes `done` back rebuilds the worktree from here.
        note_stretch(inner, self._key(name, "done"), files, files)
        await journal.flush()
        await workspace.remove()
        return keep

    def _start_over(self, name: object) -> None:
        for stale in (self._key(name), self._context.path(name), self._context.path(MERGES, name)):
            self._context.journal.supersede(stale)

    async def _catch_up(self, name: object, inner: Context) -> bool:
        """Brings what has changed since a branch failed, such as a fix, into its worktree."""
        base, key = self._base.data["base"], self._key(name, "catch_up", self._base.seq)
        if await merge(inner, key, self._change(name)[0], base):
            return False
        RESULT.write(self._context.journal, self._key(name, "start"), {"value": base})
        return True

    def _change(self, name: object) -> list[Any]:
        """The snapshots between which the branch did its own work."""
        records = [self._context.journal.get(RESULT, self._key(name, step)) for step in ("start", "done")]
        return [record.data["value"] for record in records if record]

    async def merge(self, name: object, *, held_back_by: str | None = None) -> ChildFailed | None:
        """Returns the branch's failure if it cannot be merged. Its work is then kept in a worktree."""
        context, key = self._context, self._key(name)
        if conflict := context.journal.get(CONFLICT, key):
            return ChildFailed("conflict", conflict.data["message"], context.path(name))
        start, done = self._change(name)
        conflicts = [] if held_back_by else await merge(context, context.path(MERGES, name), start, done)
        if not (conflicts or held_back_by):
            return None
        kept = await context.workspace.isolate(self._key(name, "kept"), done)
        why = (
            f"It needs {held_back_by}, which was not merged"
            if held_back_by
            else "Its changes conflict with earlier ones"
        )
        failure = _conflict(context.path(name), why, conflicts, f" Its work is kept in {kept.root}")
        CONFLICT.write(context.journal, key, {"message": failure.message})
        SETBACK.write(context.journal, key, {})
        context.run.notify(failure.phase, "warning", failure.message)
        return failure


def _conflict(phase: str, why: str, files: Sequence[str], remedy: str = "") -> ChildFailed:
    return ChildFailed("conflict", f"{why}{' in ' * bool(files)}{', '.join(files)}.{remedy}", phase)


def rewind_branch(rewinder: Rewinder, key: str, name: str) -> None:
    """After part or all of a branch was taken back. What is left of it gets a new worktree."""
    branch = join(key, BRANCHES, name)
    if rewinder.draft.get(CONFLICT, branch):
        rewinder.drop(join(key, name), "it had a conflict")
    rewinder.drop(join(branch, "done") if rewinder.draft.under(join(key, name), PHASE) else branch)
    if not rewinder.draft.has(branch):
        rewinder.drop(join(key, name))


def rewind_merges(rewinder: Rewinder, key: str) -> None:
    """Merges are in order, so all are done again; that costs no model call."""
    rewinder.drop(join(key, MERGES))
    for conflict in rewinder.draft.under(join(key, BRANCHES), CONFLICT):
        if parent_of(conflict.key) == join(key, BRANCHES):
            rewinder.draft.supersede(conflict.key, kinds=[CONFLICT, SETBACK], children=False)
