"""Each remedy that a rehearsal names is applied as it is written, and must then work."""

import os
import socket
from pathlib import Path

import pytest

from mewcode.base import paths
from mewcode.sandbox.bubblewrap import throwaway_view
from support.cli import configure
from support.repos import commit, git, make_repo, write_files

pytestmark = pytest.mark.exhaustive


@pytest.fixture
def add(project, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write_files(tmp_path, {"home/data/set.txt": ""})
    make_repo(project.path, {".gitignore": "*.local\n", "a.txt": "good\n"})
    write_files(project.path, {"needed.local": "", "other.local": "", "more.local": ""})

    def run(test, *flags):
        commit(project.path, {"Makefile": f"test:\n\t@{test}\n"})
        rehearsal = project.run("schedule", "add", "fix-tests", "--json", *flags).json["rehearsal"]
        assert (
            len(git(project.path, "worktree", "list").splitlines())
            == len(git(project.path, "branch").splitlines())
            == 1
        )
        assert not any((paths.home() / "tmp").glob("*"))
        return rehearsal

    return run


@pytest.mark.parametrize(
    ("test", "setting"),
    [
        ("test -e needed.local", 'worktree: {copy_files: ["needed.local"]}'),
        ('test "$$FLAVOUR" = mint', 'project: {env: {"FLAVOUR": "mint"}}'),
        ("cat ~/data/set.txt", "sandbox_paths: {read: "),
        ("test -e ~/data/set.txt", "sandbox: off"),
    ],
)
def test_it_names_the_setting_that_mends_the_night(bubblewrap, add, project, monkeypatch, test, setting):
    monkeypatch.setenv("FLAVOUR", "mint")
    found = add(test)
    remedy = found["detail"].splitlines()[-1].strip()
    assert found["status"] == "broken" and remedy.startswith(setting), found
    assert (
        "fail  checks of fix-tests: It passes in your checkout"
        in project.run("doctor", "--checks", expect=1).stdout
    )
    (Path(os.environ["MEWCODE_HOME"]) / "config.yaml").write_text(remedy)
    assert add(test)["status"] == "passed"


def test_it_tells_when_the_tests_need_a_server(bubblewrap, add):
    with socket.create_server(("127.0.0.1", 0)) as server:
        test = f"bash -c 'echo >/dev/tcp/127.0.0.1/{server.getsockname()[1]}'"
        assert add(test)["detail"].endswith("Give the job `-i network=true`.")
        assert add(test, "-i", "network=true")["status"] == "passed"


def test_tests_that_fail_everywhere_are_the_nights_work_unless_more_fail_there(add):
    assert add("echo 1 failed; false")["status"] == "failing"
    assert "needed.local" in add("test -e needed.local || echo 5 failed; echo 1 failed; false")["detail"]


def test_a_check_that_cannot_run_is_named_and_the_schedule_is_added(add, project):
    assert "could not run" in add("no-such-tool")["detail"]
    assert add("no-such-tool", "--no-rehearse") is None
    assert [each["name"] for each in project.run("schedule", "list", "--json").json] == ["fix-tests"]
    assert project.run("flow", "runs", "--json").json == []


@pytest.mark.parametrize("has_overlays", [True, False])
def test_uncommitted_work_outlives_a_check_that_rewrites_it(
    add, project, tmp_path, monkeypatch, has_overlays
):
    if not (has_overlays and throwaway_view(project.path, project.path)):
        has_overlays = False
        write_files(tmp_path, {"bin/bwrap": "#!/bin/sh\nexit 1"})
        (tmp_path / "bin/bwrap").chmod(0o755)
        monkeypatch.setenv("PATH", f"{tmp_path}/bin:{os.environ['PATH']}")
    commit(project.path, {"Makefile": "test:\n\techo formatted >a.txt; false\n"})
    project.write("a.txt", "mine\n")
    assert project.run("schedule", "add", "fix-tests", "--json").json["rehearsal"]["status"] == "failing"
    kept = project.path / "a.txt" if has_overlays else next(paths.home().glob("rewritten/*/a.txt"))
    assert kept.read_text() == "mine\n"


@pytest.mark.parametrize("test", ["true", "test ! -e built"])
def test_it_names_the_variable_that_only_the_set_up_needs(add, monkeypatch, test):
    monkeypatch.setenv("CA_FILE", "ours.pem")
    configure(project={"setup": 'test -n "$CA_FILE"; touch built'})
    found = add(test)
    assert found["status"] == "broken" and found["detail"].endswith('{env: {"CA_FILE": "ours.pem"}}')


def test_it_runs_nothing_of_a_workflow_but_its_check(project):
    make_repo(
        project.path, {"w.yaml": "phases: [{id: deploy, run: touch deployed}, {id: it, check: 'true'}]"}
    )
    project.write("s.yaml", "{workflow: w.yaml, cron: '@daily'}")
    assert "Rehearsal: `true` passes" in project.run("schedule", "add", "s.yaml").stdout
    assert not (project.path / "deployed").exists()
