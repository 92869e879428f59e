import os
import time

import pytest

from support.cli import finish, wait_until
from support.repos import make_repo

GATED = """
    phases:
      - {id: slow, run: "echo slow >> marker; until [ -e go ]; do sleep 0.05; done"}
      - {id: next, run: "echo next | tee -a marker"}
"""


def started(project, workflow=GATED):
    project.write("a.yaml", workflow)
    process = project.start("flow", "run", "a.yaml", "--run-id", "job", "--json")
    wait_until(lambda: project.lines("marker"))
    return process


@pytest.mark.exhaustive
def test_pause_lets_the_step_in_flight_finish_and_watch_follows(project):
    process = started(project)
    watcher = project.start("flow", "watch")
    assert "will pause" in project.run("flow", "pause", "job").stdout
    assert watcher.stderr.readline() == "[slow] started\n"
    project.write("go", "")
    assert finish(process, 3).json["status"] == "paused"
    assert "mewcode flow resume job" in finish(watcher, 3).stderr
    assert project.lines("marker") == ["slow"]
    project.run("flow", "resume", "job")
    assert project.lines("marker") == ["slow", "next"]


@pytest.mark.exhaustive
def test_cancel_ends_a_live_or_a_parked_run_for_good(project):
    process = started(project)
    assert project.run("flow", "cancel", "job", "--json").json["status"] == "cancelled"
    assert finish(process, 1).json["status"] == "cancelled"
    assert project.run("flow", "resume", "job", "--json", expect=1).json["status"] == "cancelled"
    project.write("b.yaml", "phases: [{id: q, ask: Go on}]")
    parked = project.run("flow", "run", "b.yaml", "--run-id", "asks", expect=3)
    assert "mewcode flow answer asks TEXT" in parked.stderr
    project.run("flow", "cancel", "asks")
    assert "ended as cancelled" in project.run("flow", "answer", "asks", "yes", expect=2).stderr


@pytest.mark.exhaustive
def test_an_answer_reaches_a_run_that_is_still_at_work(project):
    process = started(
        project,
        """
        phases:
          - id: all
            parallel:
              - {id: q, ask: Which}
              - {id: slow, run: "echo slow >> marker; until [ -e go ]; do sleep 0.05; done"}
        outputs: {text: "{{ phases.q.text }}"}
        """,
    )
    answerer = project.start("flow", "answer", "job", "this one")
    wait_until(lambda: answerer.stderr.readline().startswith("Watching"))
    project.write("go", "")
    assert finish(process).json["outputs"] == {"text": "this one"}
    assert finish(answerer).stdout == "this one\n"


@pytest.mark.exhaustive
def test_dry_runs_show_the_plan_and_the_savings_and_change_nothing(project):
    text = """
        budget: {usd: 1}
        phases:
          - {id: think, plan: Think}
          - {id: work, execute: Work, permissions: {allow: ["Bash(pytest *)"]}, budget: {tokens: 90k}}
          - {id: mark, run: echo x >> marker}
    """
    make_repo(project.path, {"a": ""})
    project.write("a.yaml", text)
    project.write("../script.yaml", "price: {input: 3, output: 15}\nreplies: [{turns: [Done.]}]")
    plan = project.run("flow", "run", "a.yaml", "--dry-run")
    for fact in (
        "Budget: $1.00",
        "mode: plan",
        "mode: acceptEdits",
        "Bash(pytest *)",
        "90k tokens",
        "$ echo x",
    ):
        assert fact in plan.stdout
    assert "ANTHROPIC_API_KEY" in plan.stderr and not project.lines("marker")
    project.run("flow", "run", "a.yaml", "--model", "script:../script.yaml")
    edited = project.write("a.yaml", text.replace("Work", "Work harder")).read_text()
    preview = project.run("flow", "resume", "--edited", "--dry-run", "--json").json
    assert [(each["path"], each["action"], each["reason"]) for each in preview["phases"]] == [
        ("think", "reuse", ""),
        ("work", "rerun", "its execute changed"),
        ("mark", "rerun", "it follows work"),
    ]
    assert preview["saved"] == preview["phases"][0]["usage"] and preview["saved"]["usd"] > 0
    project.run("flow", "resume", "--edited")
    assert (project.lines("marker"), project.read("a.yaml")) == (["x"], edited)


@pytest.mark.exhaustive
def test_an_edit_after_a_kill_spares_what_was_written_later(project):
    make_repo(project.path, {".gitignore": "marker\n"})
    process = started(project, "phases: [{id: a, run: 'touch old; echo x > marker; sleep 60'}]")
    process.kill()
    finish(process, None)
    os.utime(project.write("mine", "later"), (time.time() + 60,) * 2)
    project.write("a.yaml", "phases: [{id: a, run: touch new}]")
    project.run("flow", "resume", "--edited")
    assert [(project.path / name).exists() for name in ("old", "new", "mine")] == [False, True, True]
