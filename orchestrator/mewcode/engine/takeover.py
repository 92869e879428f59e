"""What a resumed run does first: it sets aside what people did to its files while no process owned it."""

import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from mewcode.engine.authorship import Authorship, covered_by
from mewcode.engine.records import REWIND, REWOUND, Stored
from mewcode.engine.run import HEARTBEAT_SECONDS
from mewcode.engine.stretches import close_stretches, stretches_under
from mewcode.process.git import Git, current_branch
from mewcode.process.git_names import listed, readable
from mewcode.workspace.snapshots import Snapshot
from mewcode.workspace.trees import Change, changes_between

if TYPE_CHECKING:
    from mewcode.engine.context import Context

# `mv` keeps a file's time of modification, but nothing keeps that of its last change of status.
TIMES = ("st_mtime", "st_ctime")


async def take_over(context: "Context") -> None:
    workspace, journal = context.workspace, context.journal
    is_cut = any(not each.after and not each.workspace for each in stretches_under(journal, ""))
    plan = None if journal.get(REWOUND, "") else journal.get(REWIND, "")
    if authorship := workspace.authorship:
        own = await _set_aside(context, authorship, is_cut=is_cut, rewinds=bool(plan))
    else:
        own = await workspace.snapshot() if is_cut or plan else None
    close_stretches(context, workspace.latest)
    if plan and not all(after for _, after in plan.data["changes"]):
        REWIND.write(journal, "", {"changes": [[old, new or own] for old, new in plan.data["changes"]]})


async def _set_aside(context: "Context", authorship: Authorship, *, is_cut: bool, rewinds: bool) -> Stored:
    """Returns the files as the run had left them."""
    workspace, run = context.workspace, context.run
    last, reach = Snapshot(*workspace.latest), authorship.recall("reach", None if is_cut else [])
    by_run, invited = (
        await _before_the_kill(context, authorship, reach, last),
        covered_by(authorship.recall("invited", ())),
    )
    async with workspace.turn:
        present, branch = await workspace.take(), await current_branch(workspace.root)
        own = await authorship.attribute(last, present, branch, lambda each: invited(each) or by_run(each))
        workspace.note_files(present)
    authorship.keep("invited", [], [])
    if reach is None:
        changes = await changes_between(workspace.require_git("Snapshots"), last.tree, own.tree)
        authorship.doubt(readable(each.name) for each in changes)
    if late := sorted(each for each in authorship.unreported if reach is None or each in reach):
        message = (
            "The run was killed while it changed files. These changed later, so they stay and are no part "
            f"of its change, though they may also hold unverified work of its own: {listed(late)}"
        )
        run.notify("", "warning", message)
        authorship.unreported.difference_update(late)
    authorship.report("while the run was stopped")
    if rewinds or workspace.is_open_ended or run.obstacle in (None, authorship.recall("told")):
        await authorship.accept(present, branch)
        authorship.keep("reach", [])
    authorship.keep("told", None, None)
    return own.stored()


async def _before_the_kill(
    context: "Context", authorship: Authorship, reach: list[str] | None, last: Snapshot
) -> Callable[[Change], bool]:
    workspace, sources = context.workspace, {path.resolve() for path in context.definition.sources()}
    times: Sequence[str] = TIMES
    alive = last_alive(context.run.folder)
    if authorship.recall("reach", False) is False:
        # An earlier release left only its last record to go by.
        times, alive = TIMES[:1], context.run.last_written + HEARTBEAT_SECONDS + 1
    is_own = await made_in_flight(
        workspace.require_git("Snapshots").git, workspace.root, last, reach, alive, times
    )
    return lambda change: workspace.root / os.fsdecode(change.name) not in sources and is_own(change)


def last_alive(run_folder: Path) -> float:
    return max((each.stat().st_mtime for each in run_folder.glob("alive-*")), default=0)


async def made_in_flight(
    git: Git, root: Path, last: Snapshot, reach: list[str] | None, alive: float, times: Sequence[str] = TIMES
) -> Callable[[Change], bool]:
    """Whether an act that was under way made the change. With no sign that it did, it is a person's."""
    covers = covered_by(reach)
    old_folders = (
        await git.run("ls-tree", "-r", "-d", "-z", "--name-only", last.tree) if reach is None else b""
    )
    known = {root / os.fsdecode(name) for name in old_folders.split(b"\0")}

    def is_early(path: Path) -> bool:
        return all(getattr(path.lstat(), each) < alive for each in times)

    def is_own(change: Change) -> bool:
        path = root / os.fsdecode(change.name)
        if not covers(change):
            return False
        if reach is not None:
            return not os.path.lexists(path) or is_early(path)
        # A deleted file leaves its time on its folder, and so does one that came with a new folder.
        found, *above = (each for each in (path, *path.parents) if os.path.lexists(each))
        folders = [] if change.old else [each for each in above if root in each.parents and each not in known]
        return all(map(is_early, [found, *folders]))

    return is_own
