"""The worktrees that agents have made in a run, and which one a conversation is in.

A worktree is recorded apart from the phases, so a retry never forgets one that holds work. A move is
recorded under the call that made it, so it is taken back with the turns that knew of it.
"""

from dataclasses import asdict, dataclass, replace
from itertools import count
from pathlib import Path
from typing import Any, TypedDict

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.engine.context import Context
from mewcode.engine.placement import free_branch
from mewcode.engine.workspace import folder_name
from mewcode.journal.keys import join
from mewcode.journal.records import INTENT
from mewcode.journal.store import Kind, Record
from mewcode.workspace.snapshots import Snapshot
from mewcode.workspace.worktree import worktrees_folder
from mewcode_steps.features.subagents.family import Job
from mewcode_steps.features.subagents.records import BACKGROUND, JOB, JOB_END

WORKTREES = "@worktrees"


class Move(TypedDict):
    owner: str
    to: str | None


MOVED = Kind[Move]("moved")


AGENT_WORKTREE = Kind[dict[str, Any]]("worktree")
"""The fields of an `AgentWorktree`."""


@dataclass(frozen=True)
class AgentWorktree:
    name: str
    owner: str
    made_by: str
    path: str
    branch: str
    base: Any
    """The snapshot that it began with."""
    is_open: bool = True
    conflict: dict[str, Any] | None = None
    """Of the last merge: the `files`, and the workspace as it was `seen`."""

    @property
    def key(self) -> str:
        return join(WORKTREES, Path(self.path).name)

    def inside(self, context: Context) -> Context:
        workspace = replace(context.workspace.moved_to(Path(self.path), self.branch), seed=self.base)
        return replace(context, workspace=workspace, workspace_key=self.key)

    def save(self, context: Context) -> None:
        AGENT_WORKTREE.write(context.journal, self.key, asdict(self))

    async def changed(self, context: Context) -> list[str]:
        return await self.inside(context).workspace.changed_since(self.key, self.base)


def owner_of(conversation: str, child: str = "") -> str:
    """Worktrees belong to a conversation, named as in `Scope`, or to one of its sub-agents."""
    return f"{conversation}#{child}"


def require_no_children(context: Context, owner: str) -> None:
    """They work in their parent's files, which a move would take from under them.

    One in the foreground that has not ended was cancelled, or its parent would still be waiting.
    """
    journal = context.journal
    jobs = (Job.of(record) for record in journal.under("", JOB) if journal.get(BACKGROUND, record.key))
    own = (job for job in jobs if owner_of(job.scope, job.owner) == owner)
    if busy := [job.id for job in own if not context.journal.get(JOB_END, job.key)]:
        raise UsageError(
            f"Sub-agents are still at work here: {', '.join(busy)}. Wait for them, or stop them."
        )


def list_worktrees(context: Context, owner: str | None = None) -> list[AgentWorktree]:
    """Those that have been neither merged nor discarded."""
    found = (_of_this_run(record, context) for record in context.journal.under(WORKTREES, AGENT_WORKTREE))
    return [each for each in found if each.is_open and owner in (None, each.owner)]


def _of_this_run(record: Record, context: Context) -> AgentWorktree:
    """A fork has the records of another run, whose worktree it must not touch. It rebuilds its own."""
    tree, run = AgentWorktree(**record.data), context.run
    path = worktrees_folder(run.host.home, run.id) / Path(tree.path).name
    if str(path) == tree.path:
        return tree
    return replace(tree, path=str(path), branch=f"mewcode-{folder_name(run.id)}-{path.name}")


def last_move(context: Context, owner: str) -> Move | None:
    moves = context.journal.under("", MOVED) if context.journal.has(WORKTREES) else []
    return next((move.data for move in reversed(moves) if move.data["owner"] == owner), None)


def current_worktree(context: Context, owner: str) -> AgentWorktree | None:
    """Even one that is closed, if a retry or an edit took its exit back: its snapshot still has the work."""
    move = last_move(context, owner)
    record = context.journal.get(AGENT_WORKTREE, move["to"]) if move and move["to"] else None
    return replace(_of_this_run(record, context), is_open=True) if record else None


def note_move(context: Context, key: str, owner: str, to: AgentWorktree | None) -> None:
    MOVED.write(context.journal, key, {"owner": owner, "to": to.key if to else None})


async def enter_worktree(context: Context, key: str, owner: str, name: str = "") -> AgentWorktree:
    """Makes a worktree of `context`'s files, or goes back into the owner's of that name.

    Raises `UsageError`. After a crash, call it again with the same `key`.
    """
    if context.workspace.store is None:
        raise UsageError(f"A worktree needs a git repository, and {context.workspace.root} is not in one.")
    if (present := current_worktree(context, owner)) and not context.journal.get(MOVED, key):
        raise UsageError(f"The worktree '{present.name}' is in use. Merge, keep or discard it first.")
    require_no_children(context, owner)
    name = folder_name(name) if name else ""
    own = list_worktrees(context, owner)
    tree = next((each for each in own if each.name == name or (not name and each.made_by == key)), None)
    tree = tree or await _plan(context, key, owner, name)
    workspace = tree.inside(context).workspace
    assert workspace.worktree
    if not context.journal.has(f"@files/{workspace.root.name}") and not workspace.worktree.is_ready:
        try:
            await workspace.build(Snapshot(*tree.base), exact=True)
        except PhaseFailure as failure:
            replace(tree, is_open=False).save(context)
            await workspace.worktree.discard()
            raise UsageError(failure.message) from None
    await workspace.ensure()
    note_move(context, key, owner, tree)
    context.run.notify(context.key, "info", f"Now working in {tree.path}, on branch {tree.branch}.")
    return tree


async def _plan(context: Context, key: str, owner: str, name: str) -> AgentWorktree:
    run = context.run
    taken = {each.name for each in list_worktrees(context, owner)}
    name = name or next(each for number in count(1) if (each := f"work-{number}") not in taken)
    base = await context.workspace.snapshot()
    # The number keeps apart the agents that choose one name at once.
    number = INTENT.write(context.journal, join(key, "@plan"), {}).seq
    folder = f"{name}-{number}"
    branch = await free_branch(context.workspace.root, f"{run.id}-{folder}")
    tree = AgentWorktree(
        name, owner, key, str(worktrees_folder(run.host.home, run.id) / folder), branch, base
    )
    tree.save(context)
    await context.journal.flush()
    return tree
