"""What the commit holds, with no remote."""

import json
import os

import pytest

from mewcode.base import paths
from mewcode.engine.worktree_cleanup import release_run_files
from support.cli import configure
from support.github import TOKEN
from support.github_project import BRANCH, FILES, night
from support.repos import commit, git, write_files


def changed(repo):
    return git(repo, "diff", "--name-status", "main", BRANCH).replace("\t", " ").splitlines()


@pytest.mark.exhaustive
async def test_with_no_remote_each_night_replaces_one_local_branch(local, publish, github):
    first = await publish("echo x > 'new file'; chmod +x 'new file'; rm b.txt; ln -s a.txt link")
    assert (first["action"], first["branch"], first["url"]) == ("created", BRANCH, None)
    assert changed(local) == ["D b.txt", "A link", "A new file"]
    assert [line[:6] for line in git(local, "ls-tree", BRANCH).splitlines()] == ["100644", "120000", "100755"]
    assert (await publish("rm b.txt; mkdir b.txt; echo x > b.txt/c"))["action"] == "updated"
    assert changed(local) == ["D b.txt", "A b.txt/c"]
    assert (await publish("rm b.txt; mkdir b.txt; echo x > b.txt/c"))["action"] == "unchanged"
    assert git(local, "rev-list", "--count", BRANCH) == "2"
    assert not github.requests


async def test_no_changes_is_skipped(local, publish):
    result = await publish("true")
    assert (result["action"], result["branch"], result["url"]) == ("skipped", None, None)
    assert not git(local, "branch", "--list", BRANCH)


@pytest.mark.parametrize("workspace", ["worktree", "in_place"])
async def test_the_users_own_work_index_and_hooks_are_left_alone(local, publish, workspace):
    write_files(local, {"a.txt": "mine\n" + FILES["a.txt"], "b.txt": "staged\n", "notes": "private\n"})
    git(local, "add", "b.txt")
    for hook in ("pre-commit", "reference-transaction", "post-index-change"):
        write_files(local, {f".git/hooks/{hook}": f"#!/bin/sh\ntouch {local}/hook-ran\n"})
        (local / ".git/hooks" / hook).chmod(0o755)
    index = (local / ".git/index").read_bytes()
    await publish(workspace=workspace)
    assert (local / ".git/index").read_bytes() == index and not (local / "hook-ran").exists()
    assert changed(local) == ["M a.txt"]
    assert git(local, "show", f"{BRANCH}:a.txt") == FILES["a.txt"] + "fixed"
    assert git(local, "rev-list", "--count", "HEAD") == "1"


async def test_a_change_to_uncommitted_work_is_refused(local, refused):
    write_files(local, {"notes": "private\n"})
    assert "conflict: The run's changes to notes" in await refused("echo more >> notes")


async def test_line_endings_are_stored_as_git_would(local, publish):
    commit(local, {"dos.txt": "kept\r\n"})
    git(local, "config", "core.autocrlf", "true")
    write_files(local, {"b.txt": "b\r\n"})
    await publish(r"printf 'new\r\n' | tee -a b.txt dos.txt > c.txt")
    sizes = [git(local, "cat-file", "-s", f"{BRANCH}:{name}") for name in ("b.txt", "c.txt", "dos.txt")]
    assert sizes == [str(len(text)) for text in ("b\nnew\n", "new\n", "kept\r\nnew\r\n")]


async def test_without_an_identity_or_a_first_commit(project, publish, monkeypatch):
    git(project.path, "init", "--quiet")
    for name in [name for name in os.environ if name.startswith(("GIT_AUTHOR", "GIT_COMMITTER"))]:
        monkeypatch.delenv(name)
    await publish(workspace="in_place", branch={"name": "first", "message": "Start"})
    assert git(project.path, "log", "--format=%an %s", "first") == "MewCode Start"


@pytest.mark.parametrize(
    ("script", "why"),
    [
        ("mkdir -p .github/workflows; echo x > .github/workflows/ci.yml", "blocked: "),
        ("mkdir -p sub/.MewCode; echo x > sub/.MewCode/config.yaml", "blocked: "),
        (f"printf '%s%s' {TOKEN[:9]} {TOKEN[9:]} > key", "secret: "),
        ("echo x > big.bin", "git filter"),
    ],
)
async def test_what_must_not_be_published_is_refused(local, refused, script, why):
    commit(local, {".gitattributes": "*.bin filter=vault\n"})
    git(local, "config", "filter.vault.clean", "cat")
    assert why in await refused(script, "in_place")
    assert not git(local, "branch", "--list", BRANCH)


async def test_a_refused_run_is_resumed_with_its_files_as_they_are_then(local, refused, engine):
    configure(github={"protected_paths": ["*.key"]})
    assert "protected paths: my.key" in await refused("echo x | tee my.key > b.txt", "in_place")
    (local / "my.key").unlink()
    assert (await engine.resume()).status == "succeeded"
    assert changed(local) == ["M b.txt"]


@pytest.mark.parametrize(
    ("name", "why"), [("main", "default"), ("mine", "checked out"), ("a..b", "does not take")]
)
async def test_some_branches_are_never_moved(local, refused, name, why):
    git(local, "switch", "--quiet", "--create", "mine")
    assert why in await refused(workspace="in_place", branch={"name": name})
    assert git(local, "rev-list", "--count", "--branches") == "1"


@pytest.mark.exhaustive
async def test_a_published_worktree_holds_no_unsaved_work(local, publish, engine):
    await publish(file={"path": "report.md", "content": "x"})
    assert not await release_run_files(paths.home(), await engine.history())
    await publish()
    assert await release_run_files(paths.home(), await engine.history())
    assert changed(local) == ["M a.txt"]


@pytest.mark.exhaustive
def test_a_fork_publishes_nothing(local, project):
    project.run("flow", "run", project.write("../w.yaml", night()), "--run-id", "one")
    git(local, "branch", "-D", BRANCH)
    fork = project.run("flow", "fork", "one", "--from", "out", "--json")
    assert fork.json["outputs"]["it"]["action"] == "skipped" and "A fork publishes nothing" in fork.stderr
    assert not git(local, "branch", "--list", BRANCH)


@pytest.mark.exhaustive
def test_a_case_sends_nothing_and_a_run_is_recorded_as_a_stub(hosted, project, github, tmp_path):
    outside = tmp_path / "outside.md"
    targets = {
        "pull_request": None,
        "issue": {"title": "x"},
        "webhook": {"url": f"{github.url}/hook", "body": "x"},
        "file": {"path": str(outside), "content": "x"},
    }
    phases = [{"id": "edit", "run": f"echo x > x; git remote add other {hosted.bare}"}]
    phases += [{"id": kind, "publish": {kind: fields}} for kind, fields in targets.items()]
    outputs = {kind: f"{{{{ phases.{kind}.output.action }}}}" for kind in targets}
    workflow = project.write("../night.yaml", json.dumps({"phases": phases, "outputs": outputs}))
    expected = dict.fromkeys(targets, "skipped") | {"pull_request": "created"}
    cases = [
        {"name": "plain", "expect": {"outputs": expected}},
        {"name": "stubbed", "stubs": [{"phase": "issue"}], "expect": {"outputs": {"issue": "created"}}},
    ]
    project.run(
        "flow", "test", project.write("../case.yaml", json.dumps({"workflow": "night.yaml", "cases": cases}))
    )
    assert not (github.requests or outside.exists() or hosted.tip(BRANCH))
    project.run("flow", "run", workflow, "--run-id", "real")
    github.requests.clear()
    project.run("flow", "test", "--record", "real", "-o", tmp_path / "recorded.yaml")
    project.run("flow", "test", tmp_path / "recorded.yaml")
    assert hosted.pulls[0]["html_url"] in (tmp_path / "recorded.yaml").read_text() and not github.requests


@pytest.mark.exhaustive
@pytest.mark.parametrize("pushed_since", [False, True])
async def test_a_run_that_built_on_the_branch_conflicts_only_with_what_it_never_held(
    local, engine, publish, pushed_since
):
    await publish("echo one > new")
    git(local, "switch", "--quiet", BRANCH)
    commit(local, {"notes": "theirs\n"} | ({"new": "one\ntheirs\n"} if pushed_since else {}))
    git(local, "switch", "--quiet", "main")
    tip = git(local, "rev-parse", BRANCH)
    outcome = await engine.run(
        """
        name: night
        workspace: worktree
        phases:
          - {id: carry, run: echo one > new}
          - {id: edit, run: echo two >> new}
          - {id: send, publish: {branch: {name: BRANCH}}}
        """.replace("BRANCH", BRANCH).replace("\n        ", "\n")
    )
    if pushed_since:
        assert outcome.error["kind"] == "conflict" and git(local, "rev-parse", BRANCH) == tip
    else:
        assert outcome.status == "succeeded" and git(local, "rev-parse", f"{BRANCH}^") == tip
        assert [git(local, "show", f"{BRANCH}:{name}") for name in ("new", "notes")] == ["one\ntwo", "theirs"]
