"""A person works in the same files while a run is parked or dead."""

import json
import os
import random
import subprocess
import time
from pathlib import Path

import pytest

from mewcode import paths
from mewcode.engine.forking import fork_run
from mewcode.engine.resuming import Resume
from mewcode.engine.run import HEARTBEAT_SECONDS
from mewcode.workspace.changes import patch_of
from support.cli import configure
from support.repos import commit, git, make_repo, write_files

LINES = "".join(f"{number}\n" for number in range(1, 10))
FIX = {"id": "fix", "run": "{ echo fixed; tail -n +2 a.txt; } >new; mv new a.txt"}
FIXED = LINES.replace("1", "fixed")
ASK = {"id": "wait", "ask": "Go on?"}
PUBLISH = {"id": "out", "publish": {"branch": {"name": "mewcode/fix", "message": "Fix"}}}
TRIAL = {"id": "try", "loop": {"max": 1, "keep_if": "false", "phases": [FIX, ASK]}}


@pytest.fixture(autouse=True)
def repo(project):
    return make_repo(project.path, {"a.txt": LINES, "b.txt": "b\n", ".gitignore": ".env\n"})


@pytest.fixture(params=["in_place", "worktree"])
def park(request, engine, repo):
    """Runs the phases up to their question, and returns the folder that they work in."""

    async def run(*phases):
        done = await engine.run(json.dumps({"workspace": request.param, "phases": phases}))
        assert done.status == "waiting", done.error
        return Path(done.worktree or repo)

    return run


async def published(engine, repo):
    branch = (await engine.result("out"))["output"]["branch"]
    names = git(repo, "diff", "--name-only", git(repo, "rev-list", "--max-parents=0", "HEAD"), branch)
    return {name: git(repo, "show", f"{branch}:{name}") + "\n" for name in names.split()}


async def test_only_the_runs_own_lines_are_shown_and_published(park, engine, repo):
    folder = await park(FIX, ASK, PUBLISH)
    write_files(folder, {"private.txt": "mine\n"})
    git(folder, "add", "private.txt")
    git(folder, "commit", "--quiet", "--message", "Mine")
    write_files(folder, {"scratch.txt": "mine\n", "a.txt": FIXED + "mine\n"})
    assert (await engine.answer("yes")).status == "succeeded"
    assert await published(engine, repo) == {"a.txt": FIXED}
    patch = (await patch_of(paths.home(), await engine.history())).decode()
    assert "+fixed" in patch and "+mine" not in patch
    assert (folder / "a.txt").read_text() == FIXED + "mine\n"


async def test_lines_of_both_are_not_published_until_the_person_takes_theirs_back(park, engine, repo):
    folder = await park(FIX, ASK, PUBLISH)
    write_files(folder, {"a.txt": FIXED.replace("fixed", "fixed, and mine")})
    assert "the run's own lines in: a.txt" in (await engine.answer("yes")).error["message"]
    write_files(folder, {"a.txt": FIXED})
    assert (await engine.resume()).status == "succeeded"
    assert await published(engine, repo) == {"a.txt": FIXED}


@pytest.mark.parametrize("exposes", ["echo >.gitignore", "git add --force .env"])
async def test_what_was_ignored_stays_private(engine, repo, exposes):
    write_files(repo, {".env": "private\n"})
    done = await engine.run(json.dumps({"phases": [FIX, {"id": "oops", "run": exposes}, PUBLISH]}))
    assert (await published(engine, repo)).keys() - {".gitignore"} == {"a.txt"}
    assert any(each.message.endswith("when the run began: .env") for each in done.notices)


async def test_what_a_hook_writes_before_a_park_is_the_runs(engine, repo):
    configure(hooks=[{"id": "tidy", "event": "phase_end", "command": "echo tidy >b.txt"}])
    await engine.run(json.dumps({"phases": [FIX, ASK, PUBLISH]}))
    await engine.answer("yes")
    assert await published(engine, repo) == {"a.txt": FIXED, "b.txt": "tidy\n"}


async def test_a_rollback_keeps_the_persons_line_and_commit(park, engine):
    folder = await park(TRIAL)
    write_files(folder, {"a.txt": FIXED + "mine\n"})
    mine = commit(folder, {"b.txt": "mine\n"})
    assert (await engine.answer("yes")).status == "succeeded"
    assert [(folder / name).read_text() for name in ("a.txt", "b.txt")] == [LINES + "mine\n", "mine\n"]
    assert git(folder, "rev-parse", "HEAD") == mine


async def test_going_back_to_a_phase_keeps_the_persons_line(park, engine):
    folder = await park({"id": "fix", "run": f"test ! -e .env || exit 0; {FIX['run']}; touch .env"}, ASK)
    write_files(folder, {"a.txt": FIXED + "mine\n"})
    await engine.resume(start_at="fix")
    assert (folder / "a.txt").read_text() == LINES + "mine\n"


async def test_a_rollback_that_would_take_the_persons_edit_stops_and_names_the_file(park, engine):
    folder = await park(TRIAL)
    write_files(folder, {"a.txt": FIXED.replace("fixed", "mine")})
    error = (await engine.answer("yes")).error
    assert error["kind"] == "conflict" and "still in a.txt" in error["message"]
    assert (folder / "a.txt").read_text().startswith("mine")
    write_files(folder, {"a.txt": LINES + "mine\n"})
    assert (await engine.resume()).status == "succeeded"


@pytest.mark.parametrize("pops", [True, False])
async def test_a_run_whose_work_was_stashed_stops_once(park, engine, repo, pops):
    folder = await park(FIX, ASK, PUBLISH)
    git(folder, "stash", "--quiet")
    assert "no longer in" in (await engine.answer("yes")).error["message"]
    if pops:
        git(folder, "stash", "pop", "--quiet")
    assert (await engine.resume()).status == "succeeded"
    assert not pops or await published(engine, repo) == {"a.txt": FIXED}


@pytest.mark.exhaustive
def test_what_is_moved_in_or_removed_after_a_kill_outlives_the_rollback(project, repo, tmp_path):
    dies = {"id": "dies", "run": 'test -e .env || { touch .env; kill -9 "$(cat ../pid)"; }'}
    loop = {
        "max": 1,
        "keep_if": "false",
        "phases": [FIX, {"id": "nap", "run": "until [ -s ../pid ]; do sleep 0.05; done"}, dies],
    }
    write_files(tmp_path, {"w.yaml": json.dumps({"phases": [{"id": "try", "loop": loop}]})})
    write_files(tmp_path, {"old.txt": "mine\n", "folder/old.txt": "mine\n"})
    process = project.start("flow", "run", tmp_path / "w.yaml", "--run-id", "it")
    write_files(tmp_path, {"pid": str(process.pid)})
    process.communicate()
    time.sleep(HEARTBEAT_SECONDS + 1.5)
    for name in ("old.txt", "folder"):
        os.rename(tmp_path / name, repo / name)
    git(repo, "rm", "--quiet", "b.txt")
    project.run("flow", "resume", "it")
    assert git(repo, "status", "--porcelain").split() == ["D", "b.txt", "??", "folder/", "??", "old.txt"]


async def test_a_fork_from_before_the_persons_edit_does_not_take_it_back(park, engine):
    folder = await park(FIX, ASK, {"id": "more", "run": "echo more >c.txt"})
    write_files(folder, {"b.txt": "mine\n"})
    await engine.answer("yes")
    parent = engine.run_id
    await engine.session(
        lambda host: fork_run(parent, Resume(start_at="fix", moves=True), host, engine.interrupt)
    )
    patch = (await patch_of(paths.home(), await engine.history())).decode()
    assert "+fixed" in patch and "b.txt" not in patch


def marking(file, line, text):
    return f"sed -i.old '{line}s/.*/{text}/' {file}; rm {file}.old"


@pytest.mark.parametrize(
    "seed", [*range(2), *(pytest.param(each, marks=pytest.mark.exhaustive) for each in range(2, 10))]
)
async def test_any_work_at_any_park_stays_the_persons(park, engine, repo, seed):
    chance, phases, kept = random.Random(seed), [], set()
    write_files(repo, {"a.txt": "".join(f"{number}\n" for number in range(40))})
    git(repo, "commit", "--quiet", "--all", "--amend", "--no-edit")
    lines = chance.sample(range(1, 40, 3), 12)
    for number in range(3):
        keep = number == 0 or chance.random() < 0.5
        edits = [marking("a.txt", lines.pop(), f"run-{number}-{part}") for part in "ab"]
        body = [
            {"id": f"a{number}", "run": edits[0]},
            ASK | {"id": f"ask{number}"},
            {"id": f"b{number}", "run": edits[1]},
        ]
        phases.append(
            {"id": f"try{number}", "loop": {"max": 1, "keep_if": str(keep).lower(), "phases": body}}
        )
        kept |= {f"run-{number}-{part}" for part in "ab" if keep}
    folder, written = await park(*phases, PUBLISH), set()
    for number in range(3):
        steps = [marking("a.txt", lines.pop(), f"mine-{number}"), f"echo mine-file-{number} >new{number}.txt"]
        steps += chance.sample(
            [
                "git mv -k b.txt moved.txt",
                "git add --all",
                "git commit -qam Mine",
                f"git switch -qc mine{number}",
            ],
            2,
        )
        subprocess.run(["bash", "-ec", "\n".join(steps)], cwd=folder, check=True)
        written |= {f"mine-{number}", f"mine-file-{number}"}
        head, done = git(folder, "rev-parse", "HEAD"), await engine.answer("yes")
        assert git(folder, "rev-parse", "HEAD") == head
    assert done.status == "succeeded", done.error
    words = {word for file in folder.glob("*.txt") for word in file.read_text().split() if "-" in word}
    assert words == written | kept
    assert {
        word for text in (await published(engine, repo)).values() for word in text.split() if "-" in word
    } == kept
