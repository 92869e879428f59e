import asyncio
import json
import os
import pty
import re
import subprocess

import pytest

from mewcode.base import paths
from mewcode.engine.patches import patch_of
from mewcode.journal.history import History
from support.cli import finish
from support.repos import git, make_repo, write_files

LINES = "".join(f"{number}\n" for number in range(20))
WORKFLOW = r"""
    workspace: worktree
    phases:
      - {id: first, run: "sed s/^1$/one/ text >t; mv t text; rm gone"}
      - id: many
        loop:
          max: 2
          phases:
            - {id: add, run: "printf '\\0\\377' >>binary; printf '\\033]0;x\\007\\r\\n' >>escape"}
"""


async def finished_run(engine):
    make_repo(engine.project.path, {"text": LINES, "gone": "x", "dirty": "1"})
    write_files(engine.project.path, {"dirty": "2"})
    outcome = await engine.run(WORKFLOW, run_id="r1")
    assert outcome.status == "succeeded", outcome.error
    return paths.home() / "worktrees/r1/project"


def names_in(patch):
    return re.findall(r"(?m)^diff --git a/(\S+)", patch.decode())


@pytest.mark.exhaustive
async def test_a_piped_diff_applies_and_a_terminal_is_safe(engine, project, files_in):
    worktree = await finished_run(engine)
    with project.start("flow", "diff", "r1") as piped:
        subprocess.run(["git", "apply"], stdin=piped.stdout, cwd=project.path, check=True)
    assert files_in(project.path) == files_in(worktree)

    reader, terminal = pty.openpty()
    finish(project.start("flow", "diff", "r1", "add", stdout=terminal))
    shown = os.read(reader, 10_000)
    os.close(reader), os.close(terminal)
    assert b"+\\x1b]0;x\\x07" in shown and b"\x1b" not in re.sub(rb"\x1b\[\d+m", b"", shown)

    history = await engine.history()
    assert names_in(await patch_of(paths.home(), history, "first")) == ["gone", "text"]
    assert b"Bin 0 -> 4 bytes" in await patch_of(paths.home(), history, "many", stat=True)


@pytest.mark.exhaustive
async def test_apply_merges_refuses_conflicts_and_can_be_undone(engine, project, files_in):
    await finished_run(engine)
    write_files(project.path, {"text": LINES.replace("\n1\n", "\nmine\n"), "dirty": "3"})
    before, index = files_in(project.path), (project.path / ".git/index").read_bytes()
    assert "\n  text\n" in project.run("flow", "apply", "r1", expect=1).stderr
    assert files_in(project.path) == before

    write_files(project.path, {"text": LINES + "mine\n"})
    before = files_in(project.path)
    applied = project.run("flow", "apply", "r1")
    assert applied.stderr == ""
    undo = applied.stdout.partition(": mewcode ")[2].split()
    assert (project.read("text"), project.read("dirty")) == (
        LINES.replace("\n1\n", "\none\n") + "mine\n",
        "3",
    )
    assert "Nothing to apply" in project.run("flow", "apply", "r1").stdout
    project.run(*undo)
    assert files_in(project.path) == before
    assert (project.path / ".git/index").read_bytes() == index


async def test_a_diff_in_place_leaves_out_later_edits(engine, project):
    make_repo(project.path, {"a": "1\n"})
    await engine.run("phases: [{id: a, run: echo 2 >a}]")
    write_files(project.path, {"a": "3\n", "b": ""})
    assert (await patch_of(paths.home(), await engine.history())).endswith(b"@@ -1 +1 @@\n-1\n+2\n")


async def test_a_diff_outside_git_comes_from_the_edits(sessions, project, tmp_path):
    write_files(project.path, {"a": "1\n"})
    workspace = await sessions.open()
    for key, name, content in (("one/t", "a", b"2\n"), ("two/t", "a", b"3\n"), ("two/u", "b", b"\0")):
        file = project.path / name
        workspace.note_edit(key, file, file.read_bytes() if file.exists() else None)
        file.write_bytes(content)
    await sessions.end()
    history = await History.load(sessions.store, "r1")

    assert (await patch_of(paths.home(), history, "one")).endswith(b"-1\n+2\n")
    (tmp_path / "patch").write_bytes(await patch_of(paths.home(), history))
    git(project.path, "apply", "--reverse", tmp_path / "patch")
    assert (project.read("a"), (project.path / "b").exists()) == ("1\n", False)


@pytest.mark.exhaustive
async def test_a_group_shows_what_it_merged_and_a_rollback_can_be_taken_back(engine, project):
    make_repo(project.path, {"a": "0\n"})
    await engine.run(
        """
        phases:
          - id: group
            allow_failure: true
            parallel:
              isolate: true
              phases: [{id: one, run: echo 1 >a}, {id: two, run: echo 2 >a; touch b}]
          - id: trial
            loop: {max: 1, keep_if: "false", phases: [{id: try, run: echo 3 >a}]}
        """,
        run_id="r1",
    )
    history = await engine.history()
    group, two, trial = [
        await patch_of(paths.home(), history, key) for key in ("group", "group/two", "trial")
    ]
    assert (names_in(group), names_in(two), trial) == (["a"], ["a", "b"], b"")
    assert group.endswith(b"-0\n+1\n")

    write_files(project.path, {"a": "edited since\n"})
    notice = next(
        each.data["message"]
        for each in history.records
        if "Took back the changes to 1 file(s)" in str(each.data)
    )
    project.run(*notice.partition(": mewcode ")[2].split())
    assert project.read("a") == "3\n"


async def test_an_isolated_branch_shows_its_files_before_it_is_merged(engine, project, tmp_path):
    make_repo(project.path, {"a": ""})
    write = {"id": "write", "run": f"echo x > new; touch {tmp_path}/held; sleep 60"}
    each = {"id": "each", "for_each": {"items": [1], "isolate": True, "phases": [write]}}
    session = asyncio.create_task(engine.run(json.dumps({"phases": [each]}), run_id="one"))
    async with asyncio.timeout(30):
        while not (tmp_path / "held").exists():
            await asyncio.sleep(0.01)
    engine.run_id = "one"
    history = await engine.history()
    patches = [await patch_of(paths.home(), history, key) for key in ("", "each", "each/0/write")]
    engine.interrupt.set()
    await session
    assert list(map(names_in, patches)) == [["new"]] * 3
