"""Real schedulers and runs. A slot is made due by moving the schedule's past back."""

import os
import signal
from dataclasses import replace
from datetime import UTC, datetime

import psutil
import pytest

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.config.trust import Trust
from mewcode.scheduler.environment import keys_file, read_keys
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.schedule_file import schedule_from
from mewcode.scheduler.schedules import add_schedule
from mewcode.scheduler.workers import log_of
from mewcode.scheduler.workflows import accepted_definition
from support.cli import Project, configure, finish, wait_until

MARK = "phases: [{id: a, run: echo ran >> marks}]"
KEY = "a-value-that-is-secret"


def add(project, text=MARK, name="job", **keys):
    project.write(f"{name}.yaml", text)
    written = {"name": name, "workflow": f"{name}.yaml", "cron": "@yearly", "timezone": "UTC"} | keys
    with Registry() as registry:
        added = add_schedule(registry, schedule_from(written), project.path)
        new_year = datetime(datetime.now(UTC).year, 1, 1, tzinfo=UTC)
        registry.save(replace(added, served_until=new_year.timestamp() - 1))
    return f"{name}-{new_year:%Y}0101T0000Z"


def slots(name="job"):
    with Registry() as registry:
        return registry.slots(name)


def write_keys(text, mode=0o600):
    keys_file().write_text(text)
    keys_file().chmod(mode)


@pytest.mark.exhaustive
def test_four_schedulers_start_one_run_and_gc_does_not_free_the_slot(project):
    run_id = add(project)
    with Registry() as registry, registry.turn():
        racers = [project.start("schedule", "tick") for _ in range(4)]
        for racer in racers:
            files = psutil.Process(racer.pid).open_files
            wait_until(lambda files=files: any(file.path.endswith("schedules.lock") for file in files()))
    assert sum(finish(racer).stderr.count("Starting") for racer in racers) == 1
    assert [(slot.status, slot.run_id) for slot in slots()] == [("succeeded", run_id)]
    project.run("gc", run_id)
    with Registry() as registry:
        registry.save(replace(registry.get("job"), served_until=slots()[0].at - 1))
    project.run("schedule", "tick")
    assert (
        "has had its run" in project.run("schedule", "run", "job", "--slot", slots()[0].time, expect=2).stderr
    )
    assert project.lines("marks") == ["ran"]


@pytest.mark.exhaustive
def test_a_bare_environment_with_keys_beside_broken_schedules(project, tmp_path, monkeypatch):
    for name in ("greet", "gone"):
        project.write(f"bin/{name}", '#!/bin/sh\necho "hello $MY_KEY" > marks; cat leaked').chmod(0o755)
    project.write("leaked", KEY)
    monkeypatch.setenv("PATH", f"{project.path / 'bin'}:{os.environ['PATH']}")
    write_keys(f"# mine\nexport MY_KEY='{KEY}'\r\n")
    run_id = add(project, "phases: [{id: a, run: greet}]\nprint: '{{ phases.a.text }}'")
    add(project, "phases: [{id: a, run: gone}]", "tool")
    add(project, name="edited", pause_after_failures=1)
    (project.path / "bin/gone").unlink()
    project.write("edited.yaml", "phases: [{id: a, run: touch unwanted}]")
    done = project.run("schedule", "tick", expect=1, cwd=tmp_path, env={"MEWCODE_HOME": str(paths.home())})
    assert project.lines("marks") == ["hello "]
    assert "[REDACTED:MY_KEY]" in log_of(run_id).read_text()
    assert not any(
        KEY.encode() in file.read_bytes()
        for file in paths.home().rglob("*")
        if file.is_file() and file != keys_file()
    )
    assert "no longer has: gone" in slots("tool")[0].reason
    assert "has changed since the schedule was added" in slots("edited")[0].reason
    assert "edited: Paused itself" in done.stderr
    assert not (project.path / "unwanted").exists()


@pytest.mark.exhaustive
def test_a_nested_run_survives_sigterm_to_the_daemon_and_a_kill(project):
    project.write(
        "child.yaml",
        "phases:\n- {id: a, run: echo ran >> marks}\n- {id: b, run: 'echo $$ >> pids; test -e go || exec sleep 60'}",
    )
    run_id = add(project, "phases: [{id: c, call: child.yaml}]")
    daemon = project.start("schedule", "daemon")
    try:
        wait_until(lambda: project.lines("pids"))
        family = psutil.Process(daemon.pid).children(recursive=True)
    finally:
        daemon.send_signal(signal.SIGTERM)
    finish(daemon)
    assert not [each for each in family if each.is_running() and each.status() != "zombie"]
    assert slots()[0].status == "interrupted"

    tick = project.start("schedule", "tick")
    wait_until(lambda: len(project.lines("pids")) == 2)
    (worker,) = psutil.Process(tick.pid).children()
    tick.kill()
    worker.kill()
    finish(tick, None)
    before = slots()
    (listed,) = project.run("schedule", "list", "--json").json
    assert (listed["slots"][0]["status"], listed["slots"][0]["run_id"]) == ("interrupted", run_id)
    assert slots() == before

    project.write("go", "")
    racers = [project.start("schedule", "tick") for _ in range(2)]
    assert sum(finish(racer).stderr.count("Resuming") for racer in racers) == 1
    assert (project.lines("marks"), len(project.lines("pids"))) == (["ran"], 3)
    assert slots()[0].status == "succeeded"


@pytest.mark.exhaustive
def test_a_run_without_a_schedule_is_woken(project):
    project.write(
        "w.yaml", "phases: [{id: q, ask: Go, default: fine, timeout: 1s}, {id: a, run: echo ran >> marks}]"
    )
    (wait,) = project.run("flow", "run", "w.yaml", "--json", expect=3).json["waiting"]
    wait_until(lambda: datetime.now(UTC).timestamp() > wait["due"])
    project.run("schedule", "tick")
    assert project.lines("marks") == ["ran"]


@pytest.mark.exhaustive
def test_a_run_by_hand_gets_what_the_cap_leaves(project):
    text = "budget: {tokens: 9k}\nphases: [{id: a, run: echo ran >> marks}]\noutputs: {left: '{{ budget.left.tokens }}'}"
    add(project, text, daily_budget={"tokens": "2k"})
    for _ in range(2):
        result = project.run("schedule", "run", "job", "--slot", "2020-01-01", "--json").json
        assert (result["run_id"], result["outputs"]) == ("job-20200101T0000Z", {"left": 2000})
    assert project.lines("marks") == ["ran"]


@pytest.mark.exhaustive
def test_two_projects_add_a_built_in_and_hear_what_it_needs(project, tmp_path, monkeypatch):
    configure(
        providers=[
            {
                "name": "p",
                "protocol": "openai",
                "model": "m",
                "base_url": "http://127.0.0.1:1",
                "api_key": "${MY_KEY}",
            }
        ]
    )
    monkeypatch.setenv("MY_KEY", KEY)
    options = (
        "schedule",
        "add",
        "fix-tests",
        "-i",
        "test_command=no-such-tool -q",
        "--cron",
        "@daily",
        "--json",
    )
    first, second = (each.run(*options).json for each in (project, Project(tmp_path / "other")))
    assert (first["name"], second["name"], first["cron"]) == ("fix-tests", "fix-tests-other", "@daily")
    needs = "\n".join(first["needs"])
    for said in (
        f"Put this line in {keys_file()}: MY_KEY=...",
        "`no-such-tool`",
        "git init",
        "schedule install",
    ):
        assert said in needs


def test_a_file_that_appears_cannot_take_over_a_call(project):
    (paths.home() / "workflows").mkdir()
    (paths.home() / "workflows/child.yaml").write_text(MARK)
    add(project, "phases: [{id: c, call: child}]")
    with Registry() as registry:
        job = registry.get("job")
    (paths.home() / "workflows/child.yaml").write_text(MARK.replace("ran", "edited"))
    accepted_definition(job)
    project.write("child.yaml", MARK)
    with pytest.raises(UsageError, match=r"child\.yaml has changed"):
        accepted_definition(job)


@pytest.mark.parametrize(
    ("text", "mode", "said"), [(f"A={KEY}", 0o640, "chmod 600"), (f"\n{KEY}", 0o600, ":2: write NAME=value")]
)
def test_a_bad_keys_file_is_refused_and_not_quoted(text, mode, said):
    write_keys(text, mode)
    with pytest.raises(UsageError, match=said) as raised:
        read_keys()
    assert KEY not in str(raised.value)


def test_a_projects_workflow_needs_its_trust_every_night(project):
    project.write(".mewcode/workflows/own.yaml", MARK)
    Trust(project.path).grant()
    add(project, workflow="own")
    with Registry() as registry:
        job = registry.get("job")
    project.write(".mewcode/workflows/helper.sh", "echo new")
    with pytest.raises(UsageError, match="mewcode trust"):
        accepted_definition(job)
    project.write(".mewcode/workflows/own.yaml", MARK.replace("ran", "edited"))
    Trust(project.path).grant()
    assert "edited" in accepted_definition(job).text
