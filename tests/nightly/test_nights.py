"""Several nights in a row, with real state, git and commands."""

import json
import os
import shutil
from pathlib import Path

import pytest

import mewcode_steps
from support.repos import commit, git, make_repo

BRANCH = "mewcode/sync-docs"
CHECK = {"check": "! grep -q wrong a.md"}


@pytest.fixture
def repo(project):
    return make_repo(project.path, {"app.py": "a = 1\n", "a.md": "a is 0\n", "b.md": "no b\n"})


@pytest.mark.exhaustive
def test_a_later_night_keeps_unmerged_work_until_its_branch_is_deleted(repo, night):
    assert BRANCH in night("sync-docs", {"a.md": "a is 1\n"}, **CHECK).stdout
    assert night("sync-docs", **CHECK).stdout.startswith("Nothing to do")

    commit(repo, {"app.py": "a = 1\nb = 2\n"})
    night("sync-docs", {"b.md": "b is 2\n"}, **CHECK)
    assert git(repo, "diff", "--name-only", "main", BRANCH).split() == ["a.md", "b.md"]

    git(repo, "branch", "-D", BRANCH)
    commit(repo, {"app.py": "a = 1\nb = 3\n"})
    night("sync-docs", {"b.md": "b is 3\n"}, **CHECK)
    assert git(repo, "diff", "--name-only", "main", BRANCH).split() == ["b.md"]
    assert git(repo, "status", "--porcelain") == ""


@pytest.mark.exhaustive
def test_the_state_travels_with_the_journal_alone(repo, night, tmp_path, monkeypatch):
    night("sync-docs", replies=[{"phase": "edit", "turns": ["The docs are right."]}], **CHECK)
    (tmp_path / "restored").mkdir()
    for file in Path(os.environ["MEWCODE_HOME"]).glob("journal.db*"):
        shutil.copy(file, tmp_path / "restored")
    monkeypatch.setenv("MEWCODE_HOME", str(tmp_path / "restored"))
    assert night("sync-docs", **CHECK).stdout.startswith("Nothing to do")


@pytest.mark.exhaustive
def test_work_on_the_remote_that_conflicts_is_left_alone(repo, night, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", repo, "remote.git")
    git(tmp_path, "clone", "--quiet", "remote.git", "other")
    commit(tmp_path / "other", {"a.md": "a is 1\n"})
    git(tmp_path / "other", "push", "--quiet", "origin", f"HEAD:refs/heads/{BRANCH}")
    git(repo, "remote", "add", "origin", tmp_path / "remote.git")
    commit(repo, {"a.md": "a is one\n"})
    git(repo, "push", "--quiet", "origin", "main")
    assert "conflicts with newer commits" in night("sync-docs", expect=1, **CHECK).stderr


@pytest.mark.exhaustive
def test_a_failed_night_is_tried_once_more_and_then_left(repo, night):
    for _ in range(2):
        failure = night("sync-docs", {"a.md": "wrong\n"}, expect=1, **CHECK).stderr
        assert "Three attempts did not pass. The last failed the check." in failure
    said = night("sync-docs", **CHECK).stdout
    assert said.startswith("Left to you: app.py") and "after two failed nights" in said
    assert git(repo, "branch", "--list", BRANCH) == ""


@pytest.mark.exhaustive
def test_a_night_starts_from_the_remote_unless_told_to_start_at_unpushed_commits(repo, night, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", repo, "remote.git")
    git(repo, "remote", "add", "origin", tmp_path / "remote.git")
    commit(repo, {"app.py": "a = 2\n"})
    assert "HEAD has commits that" in night("sync-docs", expect=1, **CHECK, **{"from": "HEAD"}).stderr
    night("sync-docs", {"a.md": "a is 1\n"}, **CHECK)
    assert git(tmp_path / "remote.git", "diff", "--name-only", "main", BRANCH) == "a.md"


@pytest.mark.exhaustive
@pytest.mark.parametrize("inputs", [{}, {"from": "origin/main"}, {"base": "main"}])
def test_a_night_fetches_what_a_colleague_broke_and_moves_no_ref(repo, night, tmp_path, inputs):
    git(tmp_path, "clone", "--quiet", "--bare", repo, "remote.git")
    git(tmp_path, "clone", "--quiet", "remote.git", "other")
    git(repo, "remote", "add", "--fetch", "origin", tmp_path / "remote.git")
    commit(tmp_path / "other", {"a.md": "wrong\n"})
    git(tmp_path / "other", "push", "--quiet")
    night("fix-tests", {"a.md": "right\n"}, publish=True, test_command=CHECK["check"], **inputs)
    assert git(tmp_path / "remote.git", "diff", "--name-only", "main", "mewcode/fix-tests") == "a.md"
    assert git(repo, "rev-parse", "origin/main") == git(repo, "rev-parse", "main")


async def test_a_fetch_that_fails_fails_the_run(repo, engine, tmp_path):
    git(repo, "remote", "add", "origin", tmp_path / "missing.git")
    done = await engine.run("{workspace: {fetch: true}, phases: [{id: idle, stop: Nothing to do.}]}")
    assert done.status == "failed" and "Could not fetch from 'origin'" in done.error["message"]


@pytest.mark.exhaustive
def test_a_night_has_the_checkouts_submodules(repo, night, tmp_path):
    git(
        repo,
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        make_repo(tmp_path / "data", {"case": "x"}),
        "data",
    )
    commit(repo, {})
    assert night("fix-tests", publish=True, test_command="cat data/case").stdout.startswith("Nothing to do")


@pytest.mark.exhaustive
def test_the_digest_shows_why_an_agent_gave_up(repo, project):
    script = project.write("../script.yaml", "- calls: [{GiveUp: {reason: The database is down.}}]")
    project.run(
        "schedule",
        "add",
        "fix-tests",
        "-i",
        "test_command=false",
        "--model",
        f"script:{script}",
        "--no-rehearse",
    )
    project.run("schedule", "run", "fix-tests", expect=1)
    [item] = project.run("schedule", "digest", "--json").json[0]["items"]
    assert (item["result"], item["detail"]) == ("blocked", "The database is down.")


@pytest.mark.exhaustive
def test_a_night_of_the_first_release_resumes_and_its_state_holds(repo, night, project, tmp_path):
    """`released` has that release's workflows, which its journals hold. An upgrade takes its scripts away."""
    old = shutil.copytree(Path(__file__).with_name("released"), tmp_path / "workflows")
    shutil.copytree(
        Path(mewcode_steps.__file__).with_name("kinds") / "retired", old / "nightly", dirs_exist_ok=True
    )
    night(old / "sync-docs.yaml", expect=1, **CHECK)
    shutil.rmtree(old)
    edit = {
        "phase": "edit",
        "turns": [{"calls": [{"WriteFile": {"file_path": "c.md", "content": "c"}}]}, "Edited."],
    }
    approved = {"phase": "review", "turns": [{"output": {"summary": "Sound.", "findings": []}}]}
    (tmp_path / "script.json").write_text(json.dumps({"replies": [edit, approved]}))
    project.run("flow", "resume")
    assert git(repo, "diff", "--name-only", "main", BRANCH) == "c.md"
    assert night("sync-docs", **CHECK).stdout.startswith("Nothing to do")


@pytest.mark.exhaustive
def test_commits_of_another_branch_are_not_carried_as_the_jobs_work(repo, night):
    git(repo, "switch", "--quiet", "--create", "feature")
    commit(repo, {"feature.py": "f = 1\n"})
    night("sync-docs", {"a.md": "a is 1\n"}, **CHECK)
    git(repo, "switch", "--quiet", "main")
    commit(repo, {"app.py": "a = 1\nb = 2\n"})
    night("sync-docs", {"b.md": "b is 2\n"}, **CHECK)
    assert git(repo, "diff", "--name-only", "main", BRANCH).split() == ["a.md", "b.md"]


@pytest.mark.exhaustive
def test_what_the_check_writes_is_not_published(repo, night):
    check = "echo 1 >>report.xml; echo 1 >'run '$$.log; echo 1 >>app.py"
    night("sync-docs", {"a.md": "a is 1\n", "new.md": "new\n"}, check=check)
    assert git(repo, "diff", "--name-only", "main", BRANCH).split() == ["a.md", "new.md"]


@pytest.mark.exhaustive
def test_todos_that_only_moved_are_not_triaged_again(repo, night):
    commit(repo, {"app.py": "a = 1  # TODO: read it from the settings\n"})
    todo = {"file": "app.py", "line": 1, "priority": "medium", "next_step": "Add a setting."}
    replies = [{"phase": "triage", "turns": [{"output": {"todos": [todo]}}]}]
    assert "`app.py:1` Add a setting." in night("triage-todos", replies=replies).stdout
    commit(repo, {"app.py": "\na = 1  # TODO: read it from the settings\n"})
    assert night("triage-todos").stdout.startswith("Nothing to do")


@pytest.mark.exhaustive
def test_fix_tests_by_hand_needs_no_remote_that_works(repo, night, tmp_path):
    git(repo, "remote", "add", "origin", tmp_path / "missing.git")
    assert night("fix-tests", test_command="true").stdout == "The tests already pass.\n"
