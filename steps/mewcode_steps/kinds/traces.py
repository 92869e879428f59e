"""Keeps what a check writes out of the run's change, and never takes a person's edit with it.

A worktree is the run's own, so its files are put back. In the checkout, somebody may be editing: there the
sandbox takes the check's writes aside. Where it cannot, they stay, and only the run disowns them.
"""

import asyncio
import filecmp
import os
import shutil
import stat
from collections.abc import Awaitable, Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from mewcode.base.locks import uninterrupted
from mewcode.engine.context import Context
from mewcode.engine.records import FileNames
from mewcode.engine.replacements import Plan, replace_files
from mewcode.engine.stretches import Stretch, changing, note_stretch, spans, stretches_under
from mewcode.journal.records import INTENT, RESULT
from mewcode.journal.store import Kind
from mewcode.process.git import Git, GitError
from mewcode.process.git_names import listed, readable
from mewcode.workspace.acts import Act
from mewcode.workspace.merges import plan_undo
from mewcode.workspace.snapshots import Snapshot
from mewcode.workspace.trees import Change, changes_between, true_changes, with_changes
from mewcode.workspace.worktree import remove_folder
from mewcode_steps.tools.files import digest

Command = Callable[[Path | None], Awaitable[dict[str, Any]]]
"""Given a folder that may take its writes."""
LITTER = "@litter"


LITTER_MADE = Kind[FileNames]("litter")


async def without_trace(context: Context, command: Command, keep: set[str]) -> dict[str, Any]:
    """The command's result, with the files that it `touched` and the litter `removed` first.

    Its writes to those in `keep` stay.
    """
    workspace = context.workspace
    if workspace.store is None:
        return await command(None) | {"touched": [], "removed": []}
    removed = await _remove_litter(context)
    in_place = _in_worktree if workspace.worktree else _in_checkout
    return await in_place(context, command, keep) | {"removed": removed}


async def _in_worktree(context: Context, command: Command, keep: set[str]) -> dict[str, Any]:
    workspace, run = context.workspace, context.run
    # Checks that run together are undone together, by the last to end.
    company = run.shared(("checks", workspace.root), list[Stretch])
    keeping = run.shared(("kept by checks", workspace.root), set[str])
    turn, key = run.shared(("checks' turn", workspace.root), asyncio.Lock), context.path("before")

    async def found() -> Any:
        return company[0].before if company else await workspace.snapshot()

    async with turn:
        before, record = await context.journal.effect(key, found), context.journal.get(RESULT, key)
        assert record
        order = company[0].order if company else record.seq
        company.append(own := Stretch(order, key, context.workspace_key, before, None))
        keeping |= keep
    touched: list[Change] = []

    async def undo(present: Snapshot) -> tuple[list[Change], dict[str, Any]]:
        store = workspace.require_git("A check")
        pairs = [(Snapshot(*old), Snapshot(*(new or present))) for old, new in spans(context.journal, [own])]
        undoing = await plan_undo(store, pairs, present)
        goal = Snapshot(await with_changes(store, present.tree, undoing.changes), before[1], undoing.left_out)
        touched.extend(await true_changes(store, workspace.root, present, goal))
        return [each for each in touched if not company and readable(each.name) not in keeping], {}

    async def put_back() -> None:
        async with turn:
            company.remove(own)
            done = await _replace(context, "undo", undo)
            if kept := [each for each in touched if readable(each.name) in keep]:
                store, goal = workspace.require_git("A check"), done["goal"]
                unfixed = await with_changes(store, goal[0], kept)
                note_stretch(context, context.key, [unfixed, goal[1]], goal)
            if not company:
                keeping.clear()

    try:
        async with workspace.own_act(Act.command()):
            result = await command(None)
    finally:
        await uninterrupted(put_back())
    _note_litter(context, [readable(each.name) for each in touched if not each.new])
    return result | {"touched": [readable(each.name) for each in touched]}


async def _in_checkout(context: Context, command: Command, keep: set[str]) -> dict[str, Any]:
    workspace, layer = context.workspace, context.run.folder / f"check-{os.urandom(6).hex()}"
    assert workspace.store
    try:
        async with changing(context, Act.on(keep)) if keep else workspace.acting(Act.on(())):
            before = workspace.latest
            result = await command(layer)
            is_layered = (layer / "files").is_dir()
            reached = await _take_ignored(layer / "files", workspace.root, keep)
            written = [
                name for name in reached if not _is_unchanged(layer / "files" / name, workspace.root / name)
            ]
    finally:
        with suppress(FileNotFoundError):
            await uninterrupted(asyncio.to_thread(remove_folder, layer))
    # It may have judged files without the run's change.
    context.run.stop_at_obstacle(context.key)
    _note_litter(context, [name for name in written if not os.path.lexists(workspace.root / name)])
    changed = await workspace.changed(context.key, before, workspace.latest)
    if authorship := workspace.authorship:
        # For when an agent runs the same command. With no layer, a person's edits cannot be told from these.
        known, command_line = authorship.recall("checks", {}), context.fields["command"]
        writes = {*known.get(command_line, ()), *(reached if is_layered else changed)}
        authorship.keep("checks", known | {command_line: sorted(writes)})
    return result | {"touched": sorted({*written, *changed})}


async def _take_ignored(written: Path, root: Path, keep: set[str]) -> list[str]:
    """Brings over what git ignores, such as a build, which later commands may need. Returns the rest."""
    files, replaced = await asyncio.to_thread(_list_layer, written)
    ignored: set[str] = set()
    with suppress(GitError):  # raised if none is ignored
        asked = b"".join(b"./%b\0" % os.fsencode(name) for name in (*replaced, *files))
        git = Git(root, {"GIT_LITERAL_PATHSPECS": "0"}, filterless=True)
        answer = await git.run("check-ignore", "-z", "--stdin", stdin=asked) if asked else b""
        ignored = {name.removeprefix("./") for name in os.fsdecode(answer).split("\0")}

    def take() -> None:
        for name in (name for name in (*replaced, *files) if name in ignored or name in keep):
            source, target = written / name, root / name
            if target.parent.resolve() != target.parent or {".git", ".mewcode"} & {*Path(name).parts}:
                continue
            if target.is_dir() and not target.is_symlink():
                remove_folder(target)
            # An overlay marks a deleted file with a device.
            if name in replaced or not (source.is_symlink() or source.is_file()):
                target.unlink(missing_ok=True)
            else:
                target.parent.mkdir(parents=True, exist_ok=True)
                target.unlink(missing_ok=True)
                shutil.move(source, target)

    await uninterrupted(asyncio.to_thread(take))
    return [name for name in files if name not in ignored]


def _list_layer(written: Path) -> tuple[list[str], list[str]]:
    """Its files, and the folders that were removed and made anew."""
    files, replaced = [], []
    for folder, inner, names in os.walk(written):
        links = [name for name in inner if os.path.islink(os.path.join(folder, name))]
        files += [os.path.relpath(os.path.join(folder, name), written) for name in (*names, *links)]
        with suppress(OSError):
            if os.getxattr(folder, "user.overlay.opaque") == b"y":
                replaced.append(os.path.relpath(folder, written))
    return files, replaced


def _is_unchanged(copy: Path, original: Path) -> bool:
    with suppress(OSError):
        return stat.S_ISREG(copy.lstat().st_mode) and filecmp.cmp(copy, original, shallow=False)
    return False


def _note_litter(context: Context, names: list[str]) -> None:
    if names:
        LITTER_MADE.write(context.journal, f"{LITTER}/{context.journal.next_seq}", {"names": names})


async def _remove_litter(context: Context) -> list[str]:
    """What a check has made is made again when an agent runs the same command, and is no more its work."""
    workspace, journal = context.workspace, context.journal
    names = {name for record in journal.under(LITTER, LITTER_MADE) for name in record.data["names"]}
    if not (
        workspace.store and workspace.base and any(os.path.lexists(workspace.root / name) for name in names)
    ):
        return []
    # Neither a person's file of that name, nor one that an agent has written on purpose.
    made = {
        change.name: change.new
        for each in stretches_under(journal, "")
        if each.after and each.workspace == context.workspace_key
        for change in await changes_between(workspace.store, each.before[0], each.after[0])
    }
    written = {record.data.get("after") for record in journal.under("", INTENT)} - {None}

    async def plan(present: Snapshot) -> tuple[list[Change], dict[str, Any]]:
        assert workspace.store
        changes = await changes_between(workspace.store, present.tree, workspace.base[0])
        new = [each for each in changes if not each.new and readable(each.name) in names]
        files = (
            (each, workspace.root / os.fsdecode(each.name)) for each in new if made.get(each.name) == each.old
        )
        return [
            each for each, file in files if file.is_symlink() or digest(file.read_bytes()) not in written
        ], {}

    return list((await _replace(context, "litter", plan))["names"])


async def _replace(context: Context, step: str, plan: Plan) -> dict[str, Any]:
    """Under a new key each time, since a check that was cut off runs again."""
    workspace, key = context.workspace, context.path(f"@{step}", context.journal.next_seq)
    done = await replace_files(workspace, workspace.require_git("A check"), key, "", plan)
    names = await workspace.changed(key, done["saved"], done["goal"])
    if number := done.get("number"):
        again = f"mewcode flow apply {context.run.id} --saved {number}"
        context.run.notify(
            context.key, "info", f"Undid what the check wrote: {listed(names)}. To get that back: {again}"
        )
    return done | {"names": names}
