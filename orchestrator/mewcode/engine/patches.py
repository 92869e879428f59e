"""What a run changed, read from its journal: as a patch, or brought into the user's checkout."""

import math
import tempfile
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from types import MappingProxyType
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import MewError, UsageError
from mewcode.config.loader import load_config
from mewcode.engine.authorship import AUTHORS, OPENED, without_others
from mewcode.engine.records import AUTHORSHIP, BRANCH, EDIT, SAVED_COPY
from mewcode.engine.replacements import SAVED, replace_files
from mewcode.engine.run import Host, Run, remote
from mewcode.engine.stretches import spans, stretches_under
from mewcode.engine.takeover import last_alive, made_in_flight
from mewcode.engine.workspace import WORKTREE, Workspace, latest_files
from mewcode.journal.history import History
from mewcode.journal.keys import is_within
from mewcode.journal.records import INTENT, RESULT, SESSION, START
from mewcode.process.git import Git, find_root
from mewcode.workspace.merges import plan_undo
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.trees import Change, changes_between, true_changes, with_changes
from mewcode.workspace.worktree import Worktree, worktrees_folder

APPLY = "@apply"


def was_applied(history: History) -> bool:
    """Whether `flow apply` has merged the run's changes since it last worked."""
    since = history.need(SESSION).seq
    results = (each.data["value"] for each in history.under(APPLY, RESULT) if each.seq > since)
    return any("merged" in each and not each["skipped"] for each in results)


async def _open_store(home: Path, history: History) -> tuple[Path, SnapshotStore]:
    directory = Path(history.header["directory"])
    root = await find_root(next(each for each in (directory, *directory.parents) if each.is_dir()))
    if root is None:
        raise UsageError(f"The run's repository at {directory} is gone. Put it back to use its snapshots.")
    return root, await open_snapshots(home, history, root)


async def open_snapshots(home: Path, history: History, root: Path) -> SnapshotStore:
    """With all of the run's, wherever they were taken."""
    store = await SnapshotStore.open(home / "snapshots", root)
    if "cluster" in history.header:
        await remote().fetch_snapshots(history, root, store)
    return store


async def _ends_of_run(home: Path, history: History, root: Path, store: SnapshotStore) -> tuple[Any, Any]:
    """A worktree that is still there counts as it is now, with what a person has added."""
    opened, made = history.get(RESULT, OPENED), history.get(INTENT, WORKTREE)
    base = opened and opened.data["value"]["base"]
    if base and made:
        worktree = Worktree(worktrees_folder(home, history.entry.id) / made.data["name"], store, root, None)
        if worktree.is_ready and not worktree.is_orphan:
            return base, await without_others(store, history, (await worktree.take()).stored())
    return base, await without_others(store, history, await _latest(home, history, root, store))


async def _latest(home: Path, history: History, root: Path, store: SnapshotStore) -> Any:
    """With what a command has written in the checkout that still runs or was killed. No snapshot has it."""
    latest, record = latest_files(history), history.get(AUTHORSHIP, f"{AUTHORS}/reach")
    status, reach = history.entry.status, record.data["value"] if record else []
    if not latest or reach == [] or status not in ("running", "interrupted") or history.get(INTENT, WORKTREE):
        return latest
    last, present = Snapshot(*latest), await store.take(root)
    alive = math.inf if status == "running" else last_alive(paths.run_folder(home, history.entry.id))
    is_own = await made_in_flight(store.git, root, last, reach, alive)
    own = [*filter(is_own, await true_changes(store, root, last, present))]
    return last._replace(tree=await with_changes(store, last.tree, own)).stored()


async def _ends_of_branches(
    home: Path, history: History, root: Path, store: SnapshotStore
) -> dict[str, tuple[Any, Any]]:
    """By workspace, of the isolated branches that are at work, or were when the run was killed."""
    found = {}
    for branch in history.under("", BRANCH) if history.entry.status in ("running", "interrupted") else ():
        made = (each for each in history.under(branch.key, INTENT) if "source" in each.data)
        for name in [each.data["name"] for each in made][-1:]:
            worktree = Worktree(worktrees_folder(home, history.entry.id) / name, store, root, None)
            with suppress(MewError):  # It is removed as soon as its work is done.
                if worktree.is_ready:
                    found[branch.key] = worktree.layout.start, (await worktree.take()).stored()
    return found


async def ends_of_phase(
    store: SnapshotStore, history: History, key: str, latest: Mapping[str, Any] = MappingProxyType({})
) -> tuple[Any, Any]:
    """Spans the phase's children, and the merges and rollbacks in it, but no other workspace.

    `latest` has the present files by workspace, for a phase that has not ended.
    """
    start = history.get(START, key)
    own = start.data.get("workspace", "") if start else ""
    steps = [
        each for each in stretches_under(history, key, start.seq if start else 0) if each.workspace == own
    ]
    pairs = [
        (
            Snapshot(*before),
            Snapshot(*(after or latest.get(own) or (before if own else latest_files(history)))),
        )
        for before, after in spans(history, steps)
    ]
    if not pairs:
        return None, None
    first, last = pairs[0][0], pairs[-1][1]
    if any(earlier[1].tree != later[0].tree for earlier, later in pairwise(pairs)):
        undo = await plan_undo(store, pairs, last)
        first = first._replace(tree=await with_changes(store, last.tree, [*undo.changes, *undo.conflicts]))
    return first.stored(), last.stored()


async def patch_of(home: Path, history: History, key: str = "", *, stat: bool = False) -> bytes:
    """Of the run, or of the phase at `key`. Paths start at the top of the repository."""
    options = ("--stat", "--find-renames") if stat else ("--binary", "--find-renames")
    if not history.get(RESULT, OPENED) and not history.get(INTENT, WORKTREE):
        return await _patch_of_edits(history, key, options)
    root, store = await _open_store(home, history)
    async with store.in_use():
        branches = await _ends_of_branches(home, history, root, store)
        if key:
            latest = {name: after for name, (_, after) in branches.items()}
            own = await ends_of_phase(
                store, history, key, latest | {"": await _latest(home, history, root, store)}
            )
        else:
            own = await _ends_of_run(home, history, root, store)
        patch = b""
        for before, after in (own, *(ends for name, ends in branches.items() if is_within(name, key))):
            if before:
                old = Snapshot(*before)
                tree = await with_changes(
                    store, old.tree, await true_changes(store, root, old, Snapshot(*after))
                )
                patch += await store.compare(old, Snapshot(tree, None), *options)
        return patch


async def _patch_of_edits(history: History, key: str, options: tuple[str, ...]) -> bytes:
    """Outside git. A file ends as the next edit found it, or else as it is now."""
    before: dict[str, str | None] = {}
    after: dict[str, str | None] = {}
    for edit in (record.data for record in history.under("@edits", EDIT)):
        if is_within(edit["by"], key):
            before.setdefault(edit["path"], edit["before"])
            after.pop(edit["path"], None)
        elif edit["path"] in before:
            after.setdefault(edit["path"], edit["before"])
    if not before:
        return b""
    directory = Path(history.header["directory"])
    secrets = load_config(directory).secrets()
    for name in before.keys() - after.keys():
        file = directory / name
        after[name] = (
            secrets.redact(file.read_bytes().decode(errors="surrogateescape")) if file.is_file() else None
        )
    with tempfile.TemporaryDirectory(prefix="mewcode-") as scratch:
        files = Path(scratch, "files")
        files.mkdir()
        await Git(files, filterless=True).run("init", "--quiet", "--template=")
        store = await SnapshotStore.open(Path(scratch, "snapshots"), files)
        versions = []
        for texts in (before, after):
            for name, text in texts.items():
                (files / name).parent.mkdir(parents=True, exist_ok=True)
                (files / name).unlink(missing_ok=True)
                if text is not None:
                    (files / name).write_bytes(text.encode(errors="surrogateescape"))
            versions.append(await store.take(files, pinned=list(texts)))
        return await store.compare(versions[0], versions[1], *options)


@dataclass(frozen=True)
class Applied:
    root: Path
    changed: int
    conflicts: list[str]
    skipped: list[str]


async def apply_run(host: Host, run_id: str, saved: int | None = None) -> Applied:
    """Merges the run's changes into its checkout; or puts back the files of one saved copy."""
    # A cluster's run can be acquired while it awaits a worker.
    if await host.store.is_owned(run_id) or not await host.store.acquire(run_id):
        raise UsageError(f"Run {run_id} is still running. Wait for it, or see: mewcode flow diff {run_id}")
    try:
        history = await History.load(host.store, run_id)
        if not history.get(RESULT, OPENED):
            raise UsageError(
                f"Run {run_id} has no snapshots to apply. Outside git, a run changes the files in place."
            )
        root, store = await _open_store(host.home, history)
        run = Run(run_id, host, load_config(root), history.records)
        here = Path(history.header["directory"]).resolve()
        checkout = Workspace(run, here, root, store, is_the_runs=False)
        key = f"{APPLY}/{run.journal.next_seq}"
        async with store.in_use():
            if saved is not None:
                await _put_back(checkout, store, key, saved)
            elif (ends := await _ends_of_run(host.home, history, root, store))[0]:
                await checkout.merge(key, *ends)
            await run.journal.flush()
            if not (result := run.journal.get(RESULT, key)):
                return Applied(root, 0, [], [])
            done = result.data["value"]
            changed = await store.changed(Snapshot(*done["saved"]), Snapshot(*done["goal"]))
        return Applied(root, len(changed), done.get("conflicts", []), done["skipped"])
    finally:
        await host.store.release(run_id)


async def _put_back(checkout: Workspace, store: SnapshotStore, key: str, number: int) -> None:
    journal = checkout.run.journal
    if not (copy := journal.get(SAVED_COPY, f"{SAVED}/{number}")):
        count = len(journal.under(SAVED, SAVED_COPY))
        choice = f"Choose from 1 to {count}." if count else "It has replaced no files."
        raise UsageError(f"Run {checkout.run.id} has no saved copy {number}. {choice}")
    saved, goal = Snapshot(*copy.data["saved"]), Snapshot(*copy.data["goal"])
    replaced = set(await _names(store, goal, saved))

    async def plan(present: Snapshot) -> tuple[list[Change], dict[str, Any]]:
        changes = await changes_between(store, present.tree, saved.tree)
        return [change for change in changes if change.name in replaced], {}

    if is_within(copy.data["by"], APPLY):
        journal.supersede(APPLY)  # so the worktree's work counts as unsaved again
    await replace_files(checkout, store, key, "Put back", plan)


async def _names(store: SnapshotStore, old: Snapshot, new: Snapshot) -> list[bytes]:
    return [change.name for change in await changes_between(store, old.tree, new.tree)]
