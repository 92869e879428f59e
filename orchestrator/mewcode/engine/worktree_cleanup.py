"""Removes worktrees that nobody needs any more, and never one with unsaved work."""

import logging
import math
import os
import time
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from mewcode.base.errors import MewError
from mewcode.config.worktree import WorktreeSettings
from mewcode.engine.authorship import OPENED, foreign_steps
from mewcode.engine.records import PUBLISHED
from mewcode.engine.workspace import WORKTREE, files_key_of_run, latest_files
from mewcode.journal.history import History
from mewcode.journal.records import END, INTENT, RESULT, SESSION
from mewcode.journal.store import Store
from mewcode.journal.stores import local_part
from mewcode.process.git import Git
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.worktree import (
    CACHES,
    Worktree,
    layout_file,
    read_layout,
    remove_folder,
    worktrees_folder,
)

log = logging.getLogger("mewcode.workspace")
_OVER = ("succeeded", "cancelled")


async def clean_when_due(home: Path, store: Store, settings: WorktreeSettings) -> None:
    stamp = home / "worktrees" / ".cleaned"
    if not stamp.parent.is_dir():
        return
    try:
        if not stamp.exists() or time.time() - stamp.stat().st_mtime >= settings.stale_cleanup_interval:
            stamp.touch()
            await clean_worktrees(home, store, settings)
    except (MewError, OSError):
        log.warning("Could not clean stale worktrees", exc_info=True)


async def clean_worktrees(
    home: Path, store: Store, settings: WorktreeSettings, dry_run: bool = False
) -> list[str]:
    """The folders that were removed, or with `dry_run` would be."""
    cutoff = time.time() - settings.stale_cutoff_hours * 3600
    removed: list[str] = []
    for entry in await local_part(store).entries():
        stale = entry.status in _OVER and entry.updated <= cutoff
        if not (stale and worktrees_folder(home, entry.id).is_dir() and await store.acquire(entry.id)):
            continue
        try:
            history = await History.load(store, entry.id)
            if history.entry.status in _OVER:
                removed += await _remove_saved(home, history, dry_run=dry_run)
        except MewError:
            log.warning("Kept the worktrees of %s", entry.id, exc_info=True)
        finally:
            await store.release(entry.id)
    return removed


async def release_succeeded(home: Path, store: Store, run_id: str) -> bool:
    """Whether the worktrees of a run that has just succeeded were removed. A failure only keeps them."""
    try:
        if not (worktrees_folder(home, run_id).is_dir() and await store.acquire(run_id)):
            return False
        try:
            history = await History.load(store, run_id)
            return history.entry.status == "succeeded" and await release_run_files(home, history)
        finally:
            await store.release(run_id)
    except (MewError, OSError):
        log.warning("Kept the worktrees of %s", run_id, exc_info=True)
        return False


async def release_run_files(home: Path, history: History, dry_run: bool = False) -> bool:
    """Removes the run's worktrees. False, with none removed, if one holds unsaved work."""
    folder = worktrees_folder(home, history.entry.id)
    if len(await _remove_saved(home, history, dry_run=True)) < len(_worktrees_in(folder)):
        return False
    if dry_run:
        return True
    await _remove_saved(home, history, dry_run=False)
    return not _worktrees_in(folder)


async def discard_worktrees(home: Path, run_id: str) -> None:
    """For a run that was only a trial: with their branches, and whatever they hold."""
    folder = worktrees_folder(home, run_id)
    for path in _worktrees_in(folder):
        if (layout := read_layout(path)) and (origin := Path(layout.origin)).is_dir():
            store = await SnapshotStore.open(home / "snapshots", origin)
            await Worktree(path, store, origin, layout.branch).discard()
            if layout.branch:
                with suppress(MewError):  # it may never have been made
                    await Git(origin).run("branch", "--quiet", "-D", layout.branch)
    if folder.is_dir():
        remove_folder(folder)


def _worktrees_in(folder: Path) -> list[Path]:
    described = {file.with_suffix("") for file in folder.glob("*.json")}
    return sorted(described | {each for each in folder.glob("*") if each.is_dir() and each.suffix != CACHES})


async def _remove_saved(home: Path, history: History, *, dry_run: bool) -> list[str]:
    folder = worktrees_folder(home, history.entry.id)
    removed = []
    for path in _worktrees_in(folder):
        try:
            if await _remove_if_saved(home, path, history, dry_run=dry_run):
                removed.append(str(path))
        except (MewError, OSError):
            log.warning("Kept %s, which could not be examined", path, exc_info=True)
    if not dry_run:
        with suppress(OSError):
            folder.rmdir()
    return removed


async def _remove_if_saved(home: Path, path: Path, history: History, *, dry_run: bool) -> bool:
    if (layout := read_layout(path)) is None:
        return False
    origin = Path(layout.origin)
    if not (origin.is_dir() or path.exists()):
        if not dry_run:
            layout_file(path).unlink()
        return True
    store = await SnapshotStore.open(home / "snapshots", origin)
    worktree = Worktree(path, store, origin, layout.branch)
    async with store.in_use():
        if worktree.is_ready and not await _is_saved(worktree, history):
            return False
    if not dry_run:
        await worktree.discard()
        await delete_spent_branch(worktree)
    return True


async def delete_spent_branch(worktree: Worktree) -> bool:
    """Of a worktree that has been discarded. False if it stays, for the commits that only it has."""
    git, branch = Git(worktree.origin), worktree.branch
    if not (branch and (tip := await git.commit_of(f"refs/heads/{branch}"))):
        return True
    if await _has_own_commits(worktree, tip):
        return False
    with suppress(MewError):  # git refuses if someone has it checked out
        await git.run("branch", "--quiet", "-D", branch)
    return True


async def _is_saved(worktree: Worktree, history: History) -> bool:
    """Judged against where the run began, since a fork or a kept branch starts with work in it."""
    present, opened = await worktree.take(), history.get(RESULT, OPENED)
    if present.left_out or not opened or await _has_private_files(worktree, history):
        return False
    # Neither a publication nor a merge takes a person's edits along.
    is_own = not foreign_steps(history)
    if is_own and any(each.data["snapshot"] == present.tree for each in history.under("", PUBLISHED)):
        return True
    base = Snapshot(*(opened.data["value"]["base"] or worktree.layout.start))
    saved = {base.tree, *_merged_trees(history)} if is_own else set()
    if not worktree.branch:
        own = files_key_of_run(history)
        saved |= {each.data["snapshot"][0] for each in history.records if each.key == own}
        if present.tree in saved:
            return True
    if present.head and present.head != base.head and await _has_own_commits(worktree, present.head):
        return False
    if present.tree in saved:
        return True
    # git's status does not look into a submodule's folder that has no repository.
    return not (worktree.path / ".gitmodules").exists() and not await Git(worktree.path).run(
        "status", "--porcelain", "--untracked-files=normal"
    )


async def _has_private_files(worktree: Worktree, history: History) -> bool:
    """Ignored ones, such as `.env`, that were written while no process owned the run."""
    marks = [each for each in history.records if each.kind in (SESSION, END)]
    pauses = [
        (mark.at, later.at if later else math.inf)
        for mark, later in pairwise([*marks, None])
        if mark and END.holds(mark)
    ]
    files = [worktree.path / name for name in await worktree.ignored_files()]
    times = [each.lstat().st_ctime for each in files if os.path.lexists(each)]
    return any(start < each < end for each in times for start, end in pauses)


async def shelve_worktree(home: Path, history: History) -> bool:
    """Removes the run's worktree if a resume would rebuild it as it is. Its branch stays."""
    made = history.get(INTENT, WORKTREE)
    path = made and worktrees_folder(home, history.entry.id) / made.data["name"]
    if not (path and path.is_dir() and (layout := read_layout(path))) or foreign_steps(history):
        return False
    store = await SnapshotStore.open(home / "snapshots", Path(layout.origin))
    worktree = Worktree(path, store, Path(layout.origin), layout.branch)
    async with store.in_use():
        present = await worktree.take()
        if (
            present.left_out
            or present.stored() != latest_files(history)
            or await _has_private_files(worktree, history)
        ):
            return False
    await worktree.discard()
    return True


def _merged_trees(history: History) -> list[str]:
    values = (record.data.get("value") for record in history.under("", RESULT))
    return [
        each["merged"][0] for each in values if isinstance(each, dict) and {"merged", "goal"} <= set(each)
    ]


async def _has_own_commits(worktree: Worktree, commit: str) -> bool:
    """Whether no other branch or tag, local or remote, leads to the commit."""
    own = [f"--exclude={worktree.branch}"] if worktree.branch else []
    others = (*own, "--branches", "--tags", "--remotes")
    return bool(await Git(worktree.origin).text("rev-list", "--max-count=1", commit, "--not", *others))
