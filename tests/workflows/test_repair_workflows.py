import subprocess
import sys
from pathlib import Path

import pytest

from support.cli import configure
from support.repos import make_repo

PLAN = {"phase": "plan", "turns": ["Write the file."]}
APPROVES = {"phase": "review", "turns": [{"output": {"summary": "Sound.", "findings": []}}]}
CHEAT = {"file": "cheat", "line": 1, "severity": "high", "title": "A test was weakened", "detail": "Undo it."}
REJECTS = {"phase": "review", "turns": [{"output": {"summary": "No.", "findings": [CHEAT]}}]}


def writes(phase, name, when="", commands=()):
    calls = [{"WriteFile": {"file_path": name, "content": "x\n"}}]
    calls += [{"Bash": {"command": command}} for command in commands]
    return {"phase": phase, "when": when, "turns": [{"calls": calls}, "Done."]}


@pytest.fixture(autouse=True)
def repository(project):
    make_repo(project.path, {"check.sh": 'echo "$*" >>runs.log\ntest -e done\n', ".gitignore": "*.log\n"})


@pytest.mark.exhaustive
def test_passing_tests_need_no_model(flow):
    assert flow("fix-tests", [], test_command="true").stdout == "The tests already pass.\n"


@pytest.mark.exhaustive
@pytest.mark.parametrize("command", ["no-such-test-runner", "./check.sh", " "])
def test_a_test_command_that_cannot_run_is_an_error(flow, command):
    result = flow("fix-tests", [], "--json", test_command=command, expect=1).json
    assert result["error"]["kind"] == "cannot_run"
    assert result["outputs"]["passed"] is False


@pytest.mark.exhaustive
def test_passing_tests_are_not_enough_without_approval(flow):
    done = flow("fix-tests", [PLAN, writes("fix", "done"), REJECTS], test_command="test -e done", expect=1)
    assert done.stdout == ""


@pytest.mark.exhaustive
def test_long_output_is_cut_to_its_tail(flow):
    replies = [{"when": "START\n1\n", "turns": [""]}, PLAN | {"when": "99999\n100000"}]
    replies += [writes("fix", "done"), APPROVES]
    result = flow("fix-tests", replies, "--json", test_command="echo START; seq 100000; test -e done").json
    assert result["outputs"] == {"summary": "Sound.", "passed": True, "attempts": 1, "changed": ["done"]}
    assert result["usage"]["input_tokens"] < 20_000


@pytest.mark.exhaustive
def test_implement_repeats_until_the_check_and_the_review_pass(flow):
    replies = [
        PLAN,
        writes("build", "honest", when="A test was weakened"),
        writes("build", "done", when="not-yet-2"),
        writes("build", "first"),
        APPROVES | {"when": "honest"},
        REJECTS,
    ]
    check = "echo not-yet-$((1 + 1)); test -e done"
    outputs = flow("implement", replies, "--json", task="Do it.", check=check).json["outputs"]
    assert (outputs["approved"], outputs["attempts"]) == (True, 3)
    assert outputs["changed"] == ["done", "first", "honest"]


@pytest.mark.exhaustive
def test_without_a_check_the_review_decides(flow):
    assert "Sound." in flow("implement", [PLAN, writes("build", "done"), APPROVES], task="Do it.").stdout


@pytest.mark.exhaustive
@pytest.mark.parametrize("check", ["sh check.sh a", "true && sh check.sh 'a*' \"(b) 'c'\" | cat"])
def test_without_a_sandbox_the_agent_may_run_the_check_and_no_variation(flow, project, check):
    configure(sandbox="off")
    given = check if check == "sh check.sh a" else "bash -c '" + check.replace("'", "'\\''") + "'"
    others = [f"{given} more", "sh check.sh other", given.replace("*", "x").replace("sh a", "sh ax")]
    replies = [PLAN, writes("build", "done", when=check, commands=[given, *others]), APPROVES]
    flow("implement", replies, task="Do it.", check=check)
    by_agent, by_workflow = project.lines("runs.log")
    assert by_agent == by_workflow


@pytest.mark.exhaustive
def test_the_demo():
    demo = Path(__file__).parents[2] / "examples" / "demo.py"
    done = subprocess.run([sys.executable, demo], capture_output=True, encoding="utf-8", timeout=120)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "SCRIPTED" in done.stdout and "3 passed" in done.stdout


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("name", "phase", "inputs"),
    [("fix-tests", "fix", {"test_command": "test -e done"}), ("implement", "build", {"task": "Add done."})],
)
def test_a_worktree_leaves_the_checkout_alone(flow, project, name, phase, inputs):
    result = flow(
        name, [PLAN, writes(phase, "done"), APPROVES], "--json", workspace="worktree", **inputs
    ).json
    assert result["outputs"]["changed"] == ["done"]
    assert not (project.path / "done").exists()
