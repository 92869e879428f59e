import os
import re
import sys

import pytest

from mewcode_cli.common.display.text import table
from support.repos import make_repo
from support.screen import ChatScreen

ASK = "phases: [{id: q, ask: 'Go on?'}, {id: r, run: 'cat', stdin: '{{ phases.q.text }}'}]"
TIME = r"\w{3} \d{4}-\d\d-\d\d \d\d:\d\d IST"


@pytest.mark.exhaustive
def test_a_workflow_is_scheduled_without_a_second_file(project, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Kolkata")
    project.write("tidy.yaml", "phases: [{id: a, run: 'true'}]")
    assert "--cron" in project.run("schedule", "add", "tidy.yaml", expect=2).stderr
    assert "Try it now" in project.run("schedule", "add", "tidy.yaml", "--cron", "@daily").stdout
    project.run("schedule", "add", "implement", "--cron", "@daily", "-i", "task=a", "--no-rehearse")
    project.run("schedule", "run", "tidy")
    assert "Try it now" not in project.run("schedule", "add", "tidy.yaml", "--cron", "@hourly").stdout
    for command in (("schedule", "list"), ("schedule", "digest"), ("flow", "runs"), ("flow", "show")):
        assert re.search(TIME, project.run(*command).stdout), command


@pytest.mark.exhaustive
def test_uninstall_undoes_install_and_neither_repeats_its_advice(project, monkeypatch):
    project.write("bin/crontab", '#!/bin/sh\nif [ "$1" = -l ]; then cat table; else cat > table; fi').chmod(
        0o755
    )
    monkeypatch.setenv("PATH", f"{project.path}/bin:/usr/bin:/bin")
    project.write("table", "0 0 * * * mine\n")
    project.write("tidy.yaml", "phases: [{id: a, run: 'true'}]")
    project.run("schedule", "add", "tidy.yaml", "--cron", "@daily")
    project.run("schedule", "install", "--system", "cron")
    assert "schedule install" not in project.run("schedule", "list").stderr
    project.run("schedule", "uninstall")
    assert (
        project.read("table") == "0 0 * * * mine\n"
        and "schedule install" in project.run("schedule", "list").stderr
    )
    assert "No scheduler was installed" in project.run("schedule", "uninstall").stdout


def test_help_and_completion_know_the_workflows(project):
    said = project.run("flow", "run", "--model", "x", "implement", "--help").stdout
    assert re.search(r"-i task=STRING .*Required", said) and "--budget" in said
    assert "Inputs:" not in project.run("flow", "run", "--help").stdout
    words = {"_MEWCODE_COMPLETE": "complete_bash", "COMP_WORDS": "mewcode flow run fix", "COMP_CWORD": "3"}
    assert "fix-tests" in project.run(env=os.environ | words).stdout.split()


@pytest.mark.exhaustive
def test_answer_and_apply_take_the_latest_run(project):
    make_repo(
        project.path, {"ask.yaml": ASK, "w.yaml": "{workspace: worktree, phases: [{id: a, run: echo a > b}]}"}
    )
    project.run("flow", "run", "ask.yaml", "--run-id", "asks-1", expect=3)
    project.run("flow", "run", "w.yaml")
    assert "flow apply" in project.run("flow", "show").stdout
    with ChatScreen(project, "flow", "diff") as terminal:
        assert terminal.wait() == 0 and b"\x1b[32m" in terminal.written
    project.run("flow", "apply")
    assert project.read("b") == "a\n" and "flow apply" not in project.run("flow", "show").stdout
    assert "answer is missing" in project.run("flow", "answer", "asks", expect=2).stderr
    assert project.run("flow", "answer", "gladly").stdout == "gladly\n"
    assert "No run of this project waits" in project.run("flow", "answer", "again", expect=2).stderr


def test_a_failure_names_its_command_and_item_and_one_cause_is_told_once(project):
    each = "{items: [apple, pear, plum], concurrency: 3, phases: [{id: a, run: 'echo no-$((1+1)); exit 4'}]}"
    project.write("w.yaml", f"phases: [{{id: each, for_each: {each}}}]")
    progress = project.run("flow", "run", "w.yaml", expect=1).stderr.partition("\nRun ")[0]
    assert progress.count("no-2") == 1 and progress.count("] failed") == 4
    assert "command failed: echo no-$((1+1)); exit 4" in progress and "item failed: pear" in progress


def test_tables_fit_a_narrow_terminal_and_lose_nothing(monkeypatch):
    monkeypatch.setenv("COLUMNS", "50")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    for first in ("short", "a-rather-long-name-of-a-run-0101-abcdef"):
        rows = [("NAME", "STATE", "ABOUT"), (first, "ok", "many words " * 12), ("猫", "", "宽" * 40)]
        shown = table(rows)
        assert max(len(line) + line.count("宽") + line.count("猫") for line in shown.splitlines()) <= 50
        assert first in shown and shown.count("words") == 12 and shown.count("宽") == 40
