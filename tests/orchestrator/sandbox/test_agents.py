import os
import select
import shutil

import pytest

from mewcode.base.errors import InvalidFile
from mewcode.spec.lookup import find_workflow
from support.cli import configure


def was_reached(listener):
    return bool(select.select([listener], [], [], 0)[0])


def connect(listener):
    return f"bash -c 'echo hello > /dev/tcp/127.0.0.1/{listener.getsockname()[1]}'"


@pytest.mark.parametrize("sandbox", ["auto", "off"])
async def test_a_model_can_write_outside_read_a_key_and_connect_only_without_the_sandbox(
    act, project, home, listener, sandbox
):
    configure(sandbox=sandbox)
    # In a script, so that the sandbox is what stops them, and not a rule.
    project.write("write.sh", f"echo x > {home}/outside; echo x > {project.path.parent}/outside")
    project.write("read.sh", "cat ~/.ssh/id_test")
    project.write("connect.sh", connect(listener))
    wrote, read, connected = await act(
        "bash write.sh", "bash read.sh", "bash connect.sh", permissions={"mode": "bypass"}
    )
    happened = [
        (project.path.parent / "outside").exists(),
        (home / "outside").exists(),
        "planted-key" in read,
        was_reached(listener),
    ]
    assert happened == [sandbox == "off"] * 4
    assert ["Exit code 1" in each for each in (wrote, read, connected)] == [sandbox == "auto"] * 3
    assert ["write only in" in wrote, "has no network" in connected] == [sandbox == "auto"] * 2


async def test_execute_runs_commands_without_asking_and_may_be_given_the_network(act, project, listener):
    project.write("connect.sh", connect(listener))
    await act("mkdir made && bash connect.sh", network=True)
    assert was_reached(listener)
    assert sorted(os.listdir(project.path)) == ["connect.sh", "made"]


@pytest.mark.parametrize("inputs", [{}, {"network": True}])
async def test_a_built_in_check_has_the_network_only_if_allowed(
    bubblewrap, engine, project, listener, inputs
):
    workflow = find_workflow("fix-tests", project.path).read_text()
    model = engine.script({"replies": [{"phase": "no_such_phase", "turns": ["unused"]}]})
    await engine.run(workflow, {"test_command": connect(listener), **inputs}, model=model)
    assert (await engine.result("baseline"))["ok"] == was_reached(listener) == bool(inputs)


@pytest.mark.parametrize("network", [False, True])
async def test_plan_runs_any_command_and_writes_nothing_for_real(act, project, network):
    project.write("try.sh", "echo $((6 * 7))x > made")
    told = await act("bash try.sh > log; rm try.sh", "cat made", kind="plan", network=network)
    assert ("42x" in told[1], "Plan mode" in told[0]) == (not network, network)
    assert os.listdir(project.path) == ["try.sh"]


async def test_a_denied_file_cannot_be_read_or_moved_from_under_its_rule(act, project):
    project.write("conf/live.txt", "planted-value")
    project.write("try.sh", "cat conf/live.txt; mv conf other; ln conf/live.txt copy; cat other/* copy")
    told = await act("bash try.sh", "bash try.sh", permissions={"deny": "ReadFile(conf/live.txt)"})
    assert "Permission denied" in told[0] and "planted-value" not in "".join(told)
    assert project.read("conf/live.txt") == "planted-value"


@pytest.fixture(params=["missing", "broken"])
def no_bubblewrap(request, tmp_path, monkeypatch):
    (folder := tmp_path / "programs").mkdir()
    for name in ("bash", "git", "mkdir"):
        (folder / name).symlink_to(shutil.which(name))
    if request.param == "broken":
        (folder / "bwrap").write_text("#!/bin/sh\necho 'No permissions to create a namespace' >&2; exit 1")
        (folder / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(folder))


async def test_auto_falls_back_to_rules_and_says_so_once(no_bubblewrap, engine, project):
    model = engine.script([{"calls": [{"Bash": {"command": "mkdir made"}}]}, "Done."])
    outcome = await engine.run(
        "phases: [{id: a, run: mkdir ran, sandbox: true}, {id: b, execute: Go.}]", model=model
    )
    assert (outcome.status, os.listdir(project.path)) == ("failed", ["ran"])
    assert sum("There is no sandbox" in getattr(event, "message", "") for event in engine.events) == 1


def test_required_refuses_to_start(no_bubblewrap, project):
    configure(sandbox="required")
    project.write("w.yaml", "phases: [{id: a, run: mkdir ran}, {id: b, run: mkdir too, sandbox: auto}]")
    assert "The sandbox is required" in project.run("flow", "run", "w.yaml", expect=2).stderr
    assert os.listdir(project.path) == ["w.yaml"]


async def test_a_phase_cannot_weaken_required_even_by_a_late_template(bubblewrap, engine):
    configure(sandbox="required")
    workflow = """
        defaults: {sandbox: "{{ phases.a.text }}"}
        phases: [{id: a, run: echo off}, {id: b, execute: Go.}]
    """
    outcome = await engine.run(workflow, model=engine.script(["Done."]))
    assert outcome.status == "failed" and "sandbox: required" in str(outcome)


@pytest.mark.parametrize(
    "phase",
    ["run: ls, network: false", "execute: Go., sandbox: off, network: false", "run: ls, sandbox: maybe"],
)
async def test_an_option_that_could_not_work_is_an_error(engine, phase):
    with pytest.raises(InvalidFile, match="sandbox"):
        await engine.run(f"phases: [{{id: a, {phase}}}]")


@pytest.mark.exhaustive
def test_explain_takes_the_sandbox_into_account(bubblewrap, project):
    decisions = []
    for mode in ("auto", "off"):
        configure(sandbox=mode)
        decisions.append(
            project.run("permissions", "explain", "Bash(make)", "--kind", "execute", "--json").json[
                "decision"
            ]
        )
    assert decisions == ["allow", "ask"]
