import json

import pytest

from mewcode_steps.reports.audit import as_audit
from support.cli import configure, wait_until


async def audit(engine, *fields):
    lines = map(json.loads, as_audit(await engine.history()))
    return [tuple(line.get(field) for field in fields) for line in lines]


async def test_every_call_has_its_decision_and_outcome(engine):
    calls = [
        {"ReadFile": {"file_path": "count.sh"}},
        {"ReadFile": {"file_path": "missing"}},
        {"Invented": {}},
        {"Bash": {"command": "make"}},
        {"Bash": {"command": "sh count.sh a"}},
        {"ListDir": {"path": "."}},
    ]
    workflow = "phases: [{id: a, agent: Go, permissions: {on_ask: park, deny: Bash(make)}}]"
    await engine.run(workflow, model=engine.script([{"calls": calls}, "Done."]))
    assert await audit(engine, "tool", "decision", "outcome") == [
        ("ReadFile", "allow", "ok"),
        ("ReadFile", "allow", "error"),
        ("Invented", None, "error"),
        ("Bash", "deny", "denied"),
        ("Bash", "ask", "waiting"),
        ("ListDir", None, "not_run"),
    ]
    await engine.answer("yes", note="Fine")
    lines = await audit(engine, "phase", "arguments", "decision", "layer", "note", "outcome")
    assert lines[4] == ("a", {"command": "sh count.sh a"}, "allow", "person", "Fine", "ok")
    assert [bool(approver) for (approver,) in await audit(engine, "approver")] == [0, 0, 0, 0, 1, 0]
    assert "Bash(make)" in (await audit(engine, "reason"))[3][0]


async def test_superseded_attempts_and_commands_of_children_are_listed(project, engine, counting):
    project.write("../child.yaml", "phases: [{id: a, run: test $(wc -l < count) = 2}]")
    body = "[{id: a, agent: Go, permissions: {allow: Bash}}, {id: c, call: child}]"
    await engine.run(f"phases: [{{id: l, retry: 1, loop: {{max: 1, phases: {body}}}}}]", model=counting("a"))
    assert await audit(engine, "type", "phase", "outcome", "superseded") == [
        ("tool", "l/1/a", "ok", True),
        ("run", "l/1/c/a", "error", True),
        ("tool", "l/1/a", "ok", False),
        ("run", "l/1/c/a", "ok", False),
    ]
    assert (await audit(engine, "arguments"))[1] == ({"command": "test $(wc -l < count) = 2"},)


@pytest.mark.exhaustive
async def test_a_call_cut_by_a_crash_stays_interrupted(project, engine):
    model = engine.script([{"calls": [{"Bash": {"command": "sh count.sh a; sleep 60"}}]}, "Done."])
    file = project.write("../w.yaml", "phases: [{id: a, agent: Go, permissions: {allow: Bash}}]")
    with project.start("flow", "run", file, "--model", model, "--run-id", "r") as process:
        wait_until(lambda: project.lines("count"))
        process.kill()
    engine.run_id = "r"
    assert await audit(engine, "decision", "outcome") == [("allow", "interrupted")]
    await engine.resume()
    assert await audit(engine, "decision", "outcome") == [("allow", "interrupted")]


async def test_hooks_are_listed_with_the_call_that_they_block(engine, counting):
    configure(sandbox="off", hooks=[{"id": "guard", "event": "pre_tool_use", "command": "exit 2"}])
    await engine.run("phases: [{id: a, agent: Go, permissions: {allow: Bash}}]", model=counting("a"))
    assert await audit(engine, "type", "phase", "tool", "layer", "outcome") == [
        ("tool", "a", "Bash", "hook", "denied"),
        ("hook", "a", "guard", "configuration", "error"),
    ]
