import pytest

from support.cli import configure
from support.terminal import Terminal

ASKS = "phases: [{id: a, agent: Go}]"
PARKS = "phases: [{id: a, agent: Go, permissions: {on_ask: park}}]"


@pytest.mark.exhaustive
@pytest.mark.parametrize(("answer", "ran", "next_run"), [("y", 1, 0), ("no", 0, 0), ("always", 1, 1)])
async def test_a_person_at_a_terminal_decides(project, engine, counting, answer, ran, next_run):
    file, model = project.write("../asks.yaml", ASKS), counting("a")
    with Terminal(project, "flow", "run", str(file), "--model", model) as terminal:
        terminal.answer(r"Allow Bash\(sh count.sh a\)\?.*yes / no / always.*> ", answer)
        terminal.expect("succeeded" if ran else "Blocked")
        assert terminal.wait() == 1 - ran
    assert len(project.lines("count")) == ran
    await engine.run(ASKS, model=counting("a", "b"))
    assert project.lines("count") == ["a"] * (ran + next_run)


@pytest.mark.exhaustive
def test_a_parked_run_is_answered_from_the_command_line(project, counting):
    configure(sandbox="off", permissions={"on_ask": "park"})
    file = project.write("../asks.yaml", ASKS)
    parked = project.run("flow", "run", file, "--model", counting("a"), "--run-id", "r", expect=3)
    assert "mewcode flow answer r" in parked.stderr
    project.run("flow", "answer", "r", "always", "--note", "Fine")
    assert project.lines("count") == ["a"]
    explained = project.run("permissions", "explain", "Bash(sh count.sh a)", "--json").json
    assert (explained["decision"], "config.local.yaml" in explained["reason"]) == ("allow", True)
    other = project.run("permissions", "explain", "Bash(sh count.sh b)", "--json").json
    assert (other["decision"], other["rules"]) == ("ask", ["Bash(sh count.sh b)"])


async def test_each_parked_call_is_answered_and_no_model_call_is_repeated(project, engine, counting):
    assert (await engine.run(PARKS, model=counting("a", "b", "c"))).exit_code == 3
    assert (await engine.resume()).exit_code == 3
    assert (await engine.answer("yes")).exit_code == 3
    assert (await engine.answer("no", note="Not b")).exit_code == 3
    assert (await engine.answer("yes")).status == "succeeded"
    assert project.lines("count") == ["a", "c"]
    history = await engine.history()
    assert sum(record.kind == "reserve" for record in history.records) == 2
    assert "Not b" in str(history.under("a", "result"))


async def test_parallel_branches_park_together(project, engine, counting):
    branches = ", ".join(f"{{id: {name}, agent: Go, permissions: {{on_ask: park}}}}" for name in "xy")
    outcome = await engine.run(f"phases: [{{id: p, parallel: [{branches}]}}]", model=counting("a"))
    assert [wait["phase"] for wait in outcome.waiting] == ["p/x", "p/y"]
    assert (await engine.answer("yes", phase="y")).exit_code == 3
    assert (await engine.answer("yes")).status == "succeeded"
    assert project.lines("count") == ["a", "a"]


@pytest.mark.parametrize("in_git", [True, False])
@pytest.mark.parametrize("edits", [True, False])
async def test_denials_without_a_change_block_the_phase(project, engine, in_git, edits):
    project.write("../plain/a.txt", "")
    calls = [{"Bash": {"command": "make"}}, *[{"WriteFile": {"file_path": "new", "content": "x"}}] * edits]
    model = engine.script([{"calls": calls}, "All done."])
    outcome = await engine.run(
        ASKS.replace("agent", "execute"), model=model, directory="." if in_git else "../plain"
    )
    assert (outcome.error and outcome.error["kind"]) == (None if edits else "blocked")
