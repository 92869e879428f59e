"""What a resumed run does first: it sets aside what people did to its files while no process owned it."""

from typing import TYPE_CHECKING

from mewcode.engine.stretches import close_killed_stretches, split_at_kill
from mewcode.errors import MewError
from mewcode.spec.phase import walk_deep
from mewcode.workspace.git_names import listed, readable
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.trees import Change, entries_of, true_changes, with_changes
from mewcode.workspace.workspace import INVITED, latest_files

if TYPE_CHECKING:
    from mewcode.engine.context import Context

_MISSED = "@missed"


async def take_over(context: "Context") -> None:
    workspace, run, journal = context.workspace, context.run, context.journal
    store, tree = workspace.store, workspace.worktree
    # Nobody works beside a worker, and a worktree that has gone is rebuilt when it is needed.
    if not (store and workspace.base) or run.host.may_lose_files or (tree and not tree.is_ready):
        await close_killed_stretches(context)
        return
    async with workspace.turn:
        present, last = await workspace.take(), Snapshot(*latest_files(journal))
    foreign = await true_changes(store, workspace.root, last, present)
    if run.was_killed:
        own, foreign = split_at_kill(foreign, context)
        workspace.note_files(last._replace(tree=await with_changes(store, last.tree, own)))
    await close_killed_stretches(context)
    if invited := journal.get("result", INVITED):
        foreign = [each for each in foreign if readable(each.name) not in invited.data["value"]]
    await _miss_own_work(context, store, foreign)
    await workspace.disown(foreign)
    workspace.note_files(present)
    if invited:
        journal.supersede(INVITED)
    if foreign and not _is_open_ended(context):
        names = listed([readable(each.name) for each in foreign])
        doubt = ". As it was killed, they may also hold unverified work of its own." * run.was_killed
        message = f"Changed while the run was stopped, and no part of its change: {names}{doubt}"
        run.notify("", "warning" if doubt else "info", message)


def _is_open_ended(context: "Context") -> bool:
    return any(phase.is_open_ended() for phase in walk_deep(context.definition.top_phases))


async def _miss_own_work(context: "Context", store: SnapshotStore, foreign: list[Change]) -> None:
    """Stops once if finished work is no longer in the files, as after `git stash`."""
    journal = context.journal
    if _is_open_ended(context) or (journal.get("rewind", "") and not journal.get("rewound", "")):
        return
    original = await entries_of(store, context.workspace.base[0], [each.name for each in foreign])
    gone = [readable(each.name) for each in foreign if each.new == original[each.name]]
    told = journal.get("result", _MISSED)
    if gone and not (told and told.data["value"] == gone):
        journal.record("result", _MISSED, {"value": gone})
        raise MewError(
            f"The run's changes to these files are no longer in {context.workspace.root}: {listed(gone)}. "
            "Bring them back, as with `git stash pop` or `git switch`, and resume. "
            "To go on without them, resume again."
        )
