"""A person works in the same files as a run."""

import asyncio
import json
import os
import shutil
from pathlib import Path

import pytest

from mewcode.base import paths
from mewcode.engine.fork import fork_run
from mewcode.engine.patches import patch_of
from mewcode.engine.resume import Resume
from support.cli import configure, finish, wait_until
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
    wait_until(lambda: list(paths.home().glob("runs/*/alive-until")))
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


@pytest.mark.parametrize("returns", [True, False])
async def test_a_run_stops_once_on_another_branch(park, engine, returns):
    folder = await park(FIX, ASK, {"id": "more", "run": "echo more >c.txt"})
    git(folder, "switch", "--quiet", "--create", "mine")
    assert "is now on the branch mine" in (await engine.answer("yes")).error["message"]
    assert not (folder / "c.txt").exists()
    if returns:
        git(folder, "switch", "--quiet", "-")
    assert (await engine.resume()).status == "succeeded"


async def test_a_run_may_switch_branches_and_commit_by_itself(park, engine, repo):
    write_files(repo.parent, {"own.sh": f"git switch -c own; {FIX['run']}; git commit -am Fix"})
    await park({"id": "own", "run": f"sh {repo.parent / 'own.sh'}"}, ASK, PUBLISH)
    assert (await engine.answer("yes")).status == "succeeded"
    assert await published(engine, repo) == {"a.txt": FIXED}


@pytest.mark.parametrize("is_repository", [True, False])
async def test_a_run_stops_in_a_folder_that_was_replaced(engine, repo, is_repository):
    await engine.run(json.dumps({"phases": [FIX, ASK, {"id": "more", "run": "echo more >c.txt"}]}))
    shutil.rmtree(repo / ".git")
    if is_repository:
        make_repo(repo, {"other.txt": ""})
    for outcome in (await engine.answer("yes"), await engine.resume()):
        assert "no longer in the repository that the run began in" in outcome.error["message"]
    assert not (repo / "c.txt").exists()


async def test_a_new_clone_under_a_worktree_run_is_named_and_its_work_is_kept(engine, repo, tmp_path):
    done = await engine.run(json.dumps({"workspace": "worktree", "phases": [FIX, ASK, PUBLISH]}))
    repo.rename(tmp_path / "old")
    git(tmp_path, "clone", "--quiet", "old", str(repo))
    git(repo, "remote", "remove", "origin")
    assert "has been replaced" in (await engine.answer("yes")).error["message"]
    assert b"+fixed" in await patch_of(paths.home(), await engine.history())
    Path(done.worktree).rename(tmp_path / "aside")
    assert (await engine.resume()).status == "succeeded"
    assert await published(engine, repo) == {"a.txt": FIXED}


WAITS = "touch ../began; until [ -e ../go ]; do sleep 0.02; done"


async def beside(session, tmp_path, work):
    """Does `work` while the session is in the command `WAITS`."""
    task = asyncio.create_task(session)
    while not ((tmp_path / "began").exists() or task.done()):
        await asyncio.sleep(0.01)
    await asyncio.to_thread(work)
    (tmp_path / "go").touch()
    return await task


async def test_a_commit_during_a_command_is_the_persons(engine, repo, tmp_path):
    session = engine.run(
        json.dumps({"phases": [{"id": "slow", "run": f"git status; {WAITS}; {FIX['run']}"}, PUBLISH]})
    )
    await beside(session, tmp_path, lambda: commit(repo, {"b.txt": "mine\n"}))
    assert await published(engine, repo) == {"a.txt": FIXED}
    assert b"mine" not in await patch_of(paths.home(), await engine.history(), "slow")


@pytest.mark.parametrize("form", ["{} -k fixtures 2>&1 | tail -5", "cd . && CI=1 timeout 60 {}; echo done"])
async def test_an_edit_while_the_agent_runs_the_check_is_the_persons(engine, repo, tmp_path, form):
    if not shutil.which("timeout"):
        form = form.replace("timeout 60 ", "")
    write_files(tmp_path, {"tests.sh": f"echo $$ >made.txt; grep -q fixed a.txt || exit 0; {WAITS}"})
    calls = [{"Bash": {"command": each}} for each in (FIX["run"], form.format("sh ../tests.sh"))]
    agent = {"id": "fix", "execute": "Go.", "sandbox": "off", "permissions": {"mode": "bypass"}}
    phases = [
        {"id": "first", "check": "sh ../tests.sh", "sandbox": "off"},
        {"id": "try", "loop": {"max": 1, "keep_if": "false", "phases": [agent]}},
    ]
    session = engine.run(json.dumps({"phases": phases}), model=engine.script([{"calls": calls}, "Done."]))
    await beside(session, tmp_path, lambda: write_files(repo, {"b.txt": "mine\n"}))
    assert (await engine.result("try/1/fix"))["changed"] == ["a.txt", "made.txt"]
    assert [(repo / name).read_text() for name in ("a.txt", "b.txt")] == [LINES, "mine\n"]


async def test_a_stash_during_a_command_stops_the_run(engine, repo, tmp_path):
    session = engine.run(json.dumps({"phases": [FIX, {"id": "slow", "run": WAITS}, PUBLISH]}))
    done = await beside(session, tmp_path, lambda: git(repo, "stash", "--quiet"))
    assert "no longer in" in done.error["message"]
    git(repo, "stash", "pop", "--quiet")
    assert (await engine.resume()).status == "succeeded"
    assert await published(engine, repo) == {"a.txt": FIXED}


async def test_work_on_what_the_person_pulled_is_published_on_top_of_it(engine, repo, tmp_path):
    git(tmp_path, "clone", "--quiet", str(repo), "upstream")
    git(repo, "remote", "add", "origin", str(upstream := tmp_path / "upstream"))
    push = {"id": "out", "publish": {"pull_request": {"key": "fix", "title": "Fix"}}}
    await engine.run(json.dumps({"phases": [ASK, {"id": "more", "run": "echo newest >b.txt"}, push]}))
    commit(upstream, {"b.txt": "newer\n"})
    git(repo, "pull", "--quiet", "origin", "main")
    commit(repo, {"private.txt": "mine\n"})
    assert (await engine.answer("yes")).error is None
    assert git(upstream, "diff", "--name-only", "main", "mewcode/fix") == "b.txt"


async def test_a_file_with_the_lines_of_both_shows_only_the_runs(park, engine):
    write_files(await park(FIX, ASK), {"a.txt": FIXED.replace("2", "mine")})
    await engine.answer("yes")
    patch = await patch_of(paths.home(), await engine.history())
    assert b"+fixed" in patch and b"mine" not in patch


async def test_what_an_agent_makes_and_then_ignores_is_not_missed(engine):
    calls = [{"WriteFile": {"file_path": name, "content": "out\n"}} for name in ("d/out", "d/.gitignore")]
    model = engine.script([{"calls": calls}, "Done."])
    assert (await engine.run("phases: [{id: it, execute: Go.}]", model=model)).status == "succeeded"


async def test_what_a_hook_writes_in_a_trial_is_rolled_back_with_it(engine, repo):
    hook = {"id": "tidy", "event": "phase_end", "command": "sed -i.env s/fixed/Fixed/ a.txt; rm a.txt.env"}
    configure(hooks=[hook])
    await engine.run(json.dumps({"phases": [TRIAL]}))
    assert (await engine.answer("yes")).status == "succeeded"
    assert (repo / "a.txt").read_text() == LINES


@pytest.mark.exhaustive
@pytest.mark.parametrize("rolls_back", [False, True])
def test_a_second_run_waits_for_a_trials_command_and_keeps_its_fix(project, repo, tmp_path, rolls_back):
    slow = {"max": 1, "keep_if": "false", "phases": [{"id": "slow", "run": f"{FIX['run']}; {WAITS}"}]}
    other = {"id": "other", "run": "echo other >b.txt"}
    if rolls_back:
        other = {"id": "try", "loop": {"max": 1, "keep_if": "true", "phases": [other]}}
    for name, phase in (("a.yaml", {"id": "try", "loop": slow}), ("b.yaml", other)):
        write_files(tmp_path, {name: json.dumps({"phases": [phase]})})
    first = project.start("flow", "run", "../a.yaml")
    wait_until((tmp_path / "began").exists)
    second = project.start("flow", "run", "../b.yaml")
    waited = any("Waiting for another run" in line for line in second.stderr)
    (tmp_path / "go").touch()
    finish(first), finish(second)
    assert waited and [(repo / name).read_text() for name in ("a.txt", "b.txt")] == [LINES, "other\n"]
