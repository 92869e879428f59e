import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from support.cli import finish, wait_until
from support.repos import make_repo
from support.terminal import Terminal

SLEEPERS = """
    phases:
      - {id: first, run: "echo first >> marker"}
      - id: nap
        run: |
          [ ! -e go ] || exit 0
          sleep 300 & echo $! >> pids
          (trap '' TERM; exec sleep 300) & echo $! >> pids
          wait
"""


def alive(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def napping(project):
    project.write("nap.yaml", SLEEPERS)
    process = project.start("flow", "run", "nap.yaml", "--run-id", "nap", "--json")
    wait_until(lambda: len(project.lines("pids")) == 2)
    return process


@pytest.mark.exhaustive
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_leaves_a_resumable_run_and_no_child(project, number):
    process = napping(project)
    process.send_signal(number)
    ended = finish(process, 130)
    assert ended.json["status"] == "interrupted" and "mewcode flow resume nap" in ended.stderr
    assert not any(map(alive, project.lines("pids")))
    project.write("go", "")
    project.run("flow", "resume")
    assert project.lines("marker") == ["first"]


@pytest.mark.exhaustive
def test_a_killed_run_shows_as_interrupted_and_resume_ends_its_leftovers(project):
    process = napping(project)
    assert "running in another process" in project.run("flow", "resume", "nap", expect=2).stderr
    assert project.run("flow", "runs", "--json").json[0]["status"] == "running"
    process.kill()
    finish(process, -signal.SIGKILL)
    assert all(map(alive, project.lines("pids")))
    shown = project.run("flow", "show", "nap", "--json").json
    assert [shown["status"], *(each["status"] for each in shown["phases"])] == [
        "interrupted",
        "succeeded",
        "interrupted",
    ]
    project.write("go", "")
    assert "running it again" in project.run("flow", "resume", "nap", cwd=project.path.parent).stderr
    assert not any(map(alive, project.lines("pids")))


@pytest.mark.exhaustive
def test_results_go_to_stdout_and_progress_to_stderr(project, monkeypatch):
    project.write(
        "a.yaml", 'phases: [{id: a, run: echo hi}]\noutputs: {a: 1}\nprint: "<{{ phases.a.text }}>"'
    )
    plain = project.run("flow", "run", "a.yaml")
    assert plain.stdout == "<hi>" and "[a] succeeded" in plain.stderr and "\x1b" not in plain.stderr
    log = Path(os.environ["MEWCODE_HOME"], "logs", "mewcode.log")
    logged = log.read_text()
    monkeypatch.setenv("MEWCODE_LOG_LEVEL", "error")
    result = project.run("flow", "run", "a.yaml", "--json").json
    assert "PhaseEnded" in logged and log.read_text() == logged
    zero = dict.fromkeys(
        ["input_tokens", "output_tokens", "cache_read_tokens", "cache_write_tokens", "usd"], 0
    )
    assert result | {"run_id": ""} == {
        "run_id": "",
        "status": "succeeded",
        "outputs": {"a": 1},
        "error": None,
        "usage": zero,
    }
    assert project.run("flow", "show", result["run_id"][:-2], "a").json["stdout"] == "hi\n"
    assert len(project.run("flow", "runs").stdout.splitlines()) == 3


@pytest.mark.exhaustive
def test_without_a_key_nothing_runs_and_the_message_says_what_to_set(project):
    project.write("a.yaml", "phases: [{id: a, run: touch ran}, {id: b, agent: Hi}]")
    refused = project.run("flow", "run", "a.yaml", "--json", expect=2)
    assert "export ANTHROPIC_API_KEY" in refused.stderr and refused.json["status"] == "invalid"
    assert not (project.path / "ran").exists()


@pytest.mark.exhaustive
def test_a_run_without_an_agent_imports_no_sdk(project):
    project.write("a.yaml", "phases: [{id: a, run: 'true'}]")
    command = [sys.executable, "-X", "importtime", "-m", "mewcode_cli", "flow", "run", "a.yaml"]
    imported = subprocess.run(command, cwd=project.path, capture_output=True, text=True, check=True).stderr
    unused = r"\| +(anthropic|openai|mcp|genai_prices|jinja2)\n"
    assert "pydantic" in imported and not re.search(unused, imported)


@pytest.mark.exhaustive
def test_a_terminal_shows_a_live_tree_and_asks_for_approval(project):
    make_repo(project.path, {"a": ""})
    project.write(
        "script.yaml",
        r"""
        - calls: [{Bash: {command: "until [ -e go ]; do sleep 0.05; done; touch yes"}}]
        - calls: [{Bash: {command: touch no}}]
        - "Done.\e]0;title\a"
        """,
    )
    project.write(
        "a.yaml",
        "phases: [{id: outer, loop: {max: 1, phases: [{id: inner, agent: Go}]}}]\n"
        "outputs: {text: '{{ phases.inner.text }}'}",
    )
    with Terminal(project, "flow", "run", "a.yaml", "--model", "script:script.yaml") as terminal:
        terminal.answer(r"Allow Bash\(until.*> ", "y")
        terminal.expect(r"outer .*\n.*#1.*\n +\S inner +[\d.]+s, [\d.k]+ tokens, \$0.00 +Bash until")
        project.write("go", "")
        terminal.answer(r"Allow Bash\(touch no.*> ", "no")
        terminal.expect(r"✓ inner.*Done\.\\x1b.*succeeded")
        assert terminal.wait() == 0
    assert (project.path / "yes").exists() and not (project.path / "no").exists()
