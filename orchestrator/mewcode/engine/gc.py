"""Removes runs that nobody needs any more, with all that they left on disk."""

import os
import shutil
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import JournalError, MewError
from mewcode.config.worktree import WorktreeSettings
from mewcode.engine.records import SAVED_COPY
from mewcode.engine.replacements import SAVED
from mewcode.engine.workspace import WORKTREE
from mewcode.engine.worktree_cleanup import clean_worktrees, release_run_files
from mewcode.journal.history import History, find_run
from mewcode.journal.store import RunEntry, Store, scope_of_run
from mewcode.journal.stores import local_part
from mewcode.process.commands import Processes
from mewcode.process.git_names import listed
from mewcode.workspace.retention import prune_snapshots
from mewcode.workspace.worktree import worktrees_folder

FINISHED = ("succeeded", "cancelled")
MIN_FREE_BYTES = 200_000


@dataclass(frozen=True)
class Wanted:
    older_than: float
    """Seconds since the run last started or ended."""
    resumable: bool = False
    names: tuple[str, ...] = ()
    """If there are any, these runs alone go, whatever their age and status."""
    still_needed: Callable[[RunEntry], str | None] = field(default=lambda entry: None)
    """Why an old run stays all the same, if it does."""

    def is_old(self, entry: RunEntry) -> bool:
        return bool(self.names) or entry.updated <= time.time() - self.older_than


@dataclass
class Collected:
    removed: list[str] = field(default_factory=list)
    kept: dict[str, str] = field(default_factory=dict)
    """The runs that are old enough to go but stay, each with the reason."""
    worktrees: list[str] = field(default_factory=list)


async def collect(
    home: Path, store: Store, wanted: Wanted, worktrees: WorktreeSettings, *, dry_run: bool = False
) -> Collected:
    if not dry_run:
        _make_room(home)
    named = {entry.id: entry for entry in [await find_run(store, name) for name in wanted.names]}
    done = Collected()
    for entry in filter(wanted.is_old, list(named.values()) or await local_part(store).entries()):
        if reason := await remove_run(home, store, entry.id, wanted, dry_run=dry_run):
            done.kept[entry.id] = reason
        else:
            done.removed.append(entry.id)
    if not named:
        going = {worktrees_folder(home, run_id) for run_id in done.removed}
        stale = await clean_worktrees(home, store, worktrees, dry_run)
        done.worktrees = [folder for folder in stale if Path(folder).parent not in going]
    if not dry_run:
        await store.compact()
        await prune_snapshots(home, store)
    return done


def _make_room(home: Path) -> None:
    """On a full disk, even opening the journal needs some."""
    if home.is_dir() and shutil.disk_usage(home).free < MIN_FREE_BYTES:
        for pattern in ("cache/**/*", "logs/*.log.*", "snapshots/*.git/shadow/*"):
            for file in filter(Path.is_file, list(home.glob(pattern))):
                file.unlink(missing_ok=True)
        for log in home.glob("logs/*.log"):
            os.truncate(log, 0)


async def remove_run(
    home: Path, store: Store, run_id: str, wanted: Wanted, *, dry_run: bool = False
) -> str | None:
    """Returns why the run stays, if it does."""
    if not await store.acquire(run_id):
        return "it is running"
    try:
        return await _remove(home, store, run_id, wanted, dry_run=dry_run)
    except (MewError, OSError) as error:
        return str(error)
    finally:
        await store.release(run_id)


async def _remove(home: Path, store: Store, run_id: str, wanted: Wanted, *, dry_run: bool) -> str | None:
    """Judged anew now that nobody can resume it."""
    entry = await store.entry(run_id)
    if entry is None or not wanted.is_old(entry):
        return "another process has just used it"
    if not wanted.names and (name := (await store.read_state(scope_of_run(run_id))).get("name")):
        return f"it is saved as '{name}'. To remove it, give its id."
    if entry.status not in FINISHED and not (wanted.resumable or wanted.names):
        status = "interrupted" if entry.status == "running" else entry.status
        return f"it can be resumed ({status}). To remove it, name it or add --resumable."
    if reason := wanted.still_needed(entry):
        return reason
    if not wanted.names and (reason := await _holds_anothers_edit(store, run_id)):
        return reason
    # A damaged run without worktrees can still be removed.
    trees = worktrees_folder(home, run_id)
    if trees.is_dir() and not await release_run_files(home, await History.load(store, run_id), dry_run):
        return (
            f"{trees} holds unsaved work. Keep it with `mewcode flow apply {run_id}`, or delete that folder."
        )
    if not dry_run:
        folder = paths.run_folder(home, run_id)
        await Processes(folder / "processes").end_leftovers()
        _delete_folder(paths.scratch_folder(home, run_id))
        await store.delete(run_id)
        _delete_folder(folder)
    return None


async def _holds_anothers_edit(store: Store, run_id: str) -> str | None:
    with suppress(JournalError):
        history = await History.load(store, run_id)
        for copy in history.under(SAVED, SAVED_COPY):
            # An earlier release took back whole files, and did not note whose they were.
            if names := copy.data.get(
                "unsure", [] if history.has(WORKTREE) or "merged" in copy.data else ["files"]
            ):
                command = f"mewcode flow apply {run_id} --saved {copy.data['number']}"
                return (
                    f"it has the only copy of {listed(names)}, which it replaced and which may hold your "
                    f"edit. Get that back with `{command}`. To remove it, name it."
                )
    return None


def _delete_folder(folder: Path) -> None:
    """Also what a build left read-only."""
    for parent, names, _ in os.walk(folder):
        for inner in (Path(parent, name) for name in names):
            if not inner.is_symlink():
                with suppress(OSError):
                    inner.chmod(0o700)
    with suppress(FileNotFoundError):
        shutil.rmtree(folder)
