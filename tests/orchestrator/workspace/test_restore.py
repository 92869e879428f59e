import asyncio
import os
import random
import shutil

import pytest

from mewcode.base.errors import PhaseFailure
from mewcode.workspace import scan
from mewcode.workspace import writer as writing
from mewcode.workspace.acts import Act
from support.repos import commit, git, make_repo, restore, write_files

ODD = os.fsdecode(b'odd "na\nme\xff*')
LINES = "".join(f"line {number}\n" for number in range(20))


def make_varied(root):
    make_repo(
        root,
        {"edit": "1\r\n", "gone": "2", "file": "3", "folder/a": "4", "tool": "5", ODD: "6", "via/x": "7"},
    )
    make_repo(root / "module", {"inner": "8"})
    (root / "link").symlink_to("edit")
    (root / "edit").chmod(0o600)


def disturb(root, outside):
    for name in ("gone", "file", "link"):
        (root / name).unlink()
    shutil.rmtree(root / "folder")
    shutil.rmtree(root / "via")
    write_files(outside, {"x": "not ours"})
    (root / "via").symlink_to(outside)
    (root / "tool").chmod(0o755)
    write_files(
        root, dict.fromkeys(["edit", "file/b", "folder", "link", "new/deep/c", ODD, "module/inner"], "new")
    )


async def merge(workspace, *args):
    return (await workspace.merge(*args))["conflicts"]


async def test_every_kind_of_change_is_undone_and_redone(sessions, project, files_in, tmp_path):
    make_varied(project.path)
    workspace, original = await sessions.open(), files_in(project.path)
    disturb(project.path, tmp_path / "outside")
    head = commit(project.path, {})
    disturbed, index = files_in(project.path), (project.path / ".git/index").read_bytes()

    saved = await restore(workspace, "undo", workspace.base)

    assert files_in(project.path) == original
    assert (tmp_path / "outside/x").read_text() == "not ours"
    assert (git(project.path, "rev-parse", "HEAD"), (project.path / ".git/index").read_bytes()) == (
        head,
        index,
    )
    assert "mewcode flow apply r1 --saved 1" in sessions.notices
    await restore(workspace, "redo", saved)
    assert files_in(project.path) == disturbed
    assert await restore(await sessions.open(), "undo", workspace.base) == saved
    assert files_in(project.path) == disturbed


@pytest.mark.parametrize("writes", [0, 3, 7])
async def test_a_restore_that_dies_ends_the_same(sessions, project, files_in, tmp_path, monkeypatch, writes):
    make_varied(project.path)
    workspace, original = await sessions.open(), files_in(project.path)
    async with workspace.acting(Act()):
        disturb(project.path, tmp_path / "outside")
    disturbed, write, left = await workspace.snapshot(), writing._write_new, iter(range(writes))

    def dying(*args, **options):
        write(*args, **options)
        if next(left, None) is None:
            raise RuntimeError("died")

    with monkeypatch.context() as patch, pytest.raises(RuntimeError):
        patch.setattr(writing, "_write_new", dying)
        await restore(workspace, "undo", workspace.base)

    assert await restore(await sessions.open(), "undo", workspace.base) == disturbed
    assert files_in(project.path) == original


async def test_files_that_a_snapshot_left_out_are_never_touched(sessions, project, monkeypatch):
    monkeypatch.setattr(scan, "MAX_UNTRACKED_BYTES", 100)
    make_repo(project.path, {".gitignore": ".env\ncache/\n"})
    write_files(
        project.path, {".env": "key", "cache/a": "a", "notes": "old", "grows": "old", "shrinks": "x" * 200}
    )
    workspace = await sessions.open()
    newer = {"notes": "newer", "grows": "y" * 200, "shrinks": "small", "out/made": "ignored"}
    write_files(project.path, {".gitignore": "notes\nout/\n", "junk": "", **newer})

    await restore(workspace, "undo", workspace.base)

    kept = {".gitignore": ".env\ncache/\n", ".env": "key", "cache/a": "a", **newer}
    assert {name: project.read(name) for name in kept} == kept
    assert not (project.path / "junk").exists()
    assert "no snapshot holds what is there: grows, notes" in sessions.notices


async def test_a_restore_that_changes_nothing_is_silent(sessions, project):
    make_repo(project.path, {"a": "1"})
    workspace = await sessions.open()
    assert await restore(workspace, "undo", workspace.base) == workspace.base
    assert sessions.notices == ""


async def test_outside_git_the_feature_is_named(sessions):
    with pytest.raises(PhaseFailure, match="keep_if needs a git repository"):
        (await sessions.open()).require_git("keep_if")


async def test_branches_merge_by_line_and_a_conflict_changes_nothing(sessions, project, files_in):
    make_repo(project.path, {"src/text": LINES, "src/gone": "", ".gitignore": "*.log\n"})
    workspace = await sessions.open(directory="src")
    base = await workspace.snapshot()
    one, two, three = await asyncio.gather(*(workspace.isolate(f"{name}/@isolate", base) for name in "abc"))
    write_files(one.directory, {"text": LINES.replace("line 1\n", "one\n"), "new": "1"})
    write_files(two.directory, {"text": LINES.replace("line 18\n", "two\n"), "new": "1"})
    (two.directory / "gone").unlink()
    write_files(
        three.directory, {"text": LINES.replace("line 1\n", "three\n"), "new/x": "", "gone": "3", "z": ""}
    )
    ends = [await branch.snapshot() for branch in (one, two, three)]

    assert await asyncio.gather(*(merge(workspace, f"m{n}", base, ends[n]) for n in (0, 1))) == [[], []]
    merged = files_in(project.path)
    assert await merge(workspace, "m2", base, ends[2]) == ["src/gone", "src/new/x", "src/text"]

    assert files_in(project.path) == merged
    assert project.read("src/text") == LINES.replace("line 1\n", "one\n").replace("line 18\n", "two\n")
    assert "src/gone" not in merged


async def test_a_merge_spares_ignored_files(sessions, project):
    make_repo(project.path, {".gitignore": "local\n"})
    write_files(project.path, {"local": "mine", "notes": "mine"})
    workspace = await sessions.open()
    one, two = [await workspace.isolate(name, workspace.base) for name in "ab"]
    write_files(one.root, {".gitignore": "", "local": "theirs"})
    write_files(two.root, {".gitignore": "local\nnotes\n"})

    assert await merge(workspace, "m1", workspace.base, await one.snapshot()) == ["local"]
    assert await merge(workspace, "m2", workspace.base, await two.snapshot()) == []
    assert (project.read("local"), project.read("notes")) == ("mine", "mine")


async def test_isolation_nests_and_replays_without_its_folder(sessions, project):
    git(project.path, "init", "--quiet")
    write_files(project.path, {"a": "1"})
    workspace = await sessions.open()
    outer = await workspace.isolate("outer", workspace.base)
    write_files(outer.root, {"a": "2"})
    base = await outer.snapshot()
    inner = await outer.isolate("inner", base)
    write_files(inner.root, {"b": (inner.root / "a").read_text()})
    theirs = await inner.snapshot()
    assert await merge(outer, "merge", base, theirs) == []
    for branch in (inner, inner, outer):
        await branch.remove()
    assert len(git(project.path, "worktree", "list").splitlines()) == 1

    outer = await (await sessions.open()).isolate("outer", workspace.base)
    inner = await outer.isolate("inner", base)
    assert await merge(outer, "merge", base, theirs) == []
    assert not outer.root.exists() and not inner.root.exists()
    await outer.ensure()
    assert (outer.root / "b").read_text() == "2"


@pytest.mark.exhaustive
async def test_any_state_can_follow_any_other(sessions, project, files_in):
    git(project.path, "init", "--quiet")
    workspace, chance, states = await sessions.open(), random.Random(1), []

    def grow(folder, depth):
        for path in (folder / name for name in ("a", "b c", "-d")):
            kind = chance.choice(["none", "file", "link", *["folder"] * depth])
            if kind == "folder":
                write_files(path, {"x": ""})
                grow(path, depth - 1)
            elif kind == "link":
                path.symlink_to(chance.choice(["a", "..", "b c"]))
            elif kind == "file":
                path.write_text(chance.choice("12"))
                path.chmod(chance.choice([0o644, 0o755]))

    for number in range(8):
        await restore(workspace, f"empty/{number}", workspace.base)
        async with workspace.acting(Act()):
            grow(project.path, 2)
        states.append((await workspace.snapshot(), files_in(project.path)))
    for number, (snapshot, files) in enumerate(chance.choices(states, k=15)):
        await restore(workspace, f"step/{number}", snapshot)
        assert files_in(project.path) == files


async def test_a_cancelled_restore_is_completed_first(sessions, project):
    make_repo(project.path, {"a": "1"})
    workspace = await sessions.open()
    write_files(project.path, {"a": "2"})
    task = asyncio.create_task(restore(workspace, "undo", workspace.base))
    while not sessions.run.journal.get("intent", "undo"):
        await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert project.read("a") == "1"
