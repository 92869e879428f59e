import pytest

from mewcode.config.trust import Trust
from support.cli import configure
from support.repos import make_repo

PARENT = "phases: [{id: work, agent: Do it.}]"
GREET = """
description: Greets someone.
inputs:
  who: {type: string, description: The name.}
phases:
  - {id: mark, run: echo ran >> marks}
outputs:
  greeting: "Hello, {{ inputs.who }}"
"""


def call(name="greet", **inputs):
    return {"calls": [{"Workflow": {"name": name, "inputs": inputs}}]}


def script(turns, **children):
    inner = [{"phase": f"~workflow/{phase}", "turns": each} for phase, each in children.items()]
    return {"replies": [*inner, {"phase": "work", "turns": turns}]}


@pytest.fixture
def install(home):
    def write(name, text):
        (home / "workflows").mkdir(exist_ok=True)
        (home / "workflows" / f"{name}.yaml").write_text(text)

    write("greet", GREET)
    configure(permissions={"allow": ["Workflow"]})
    return write


async def test_runs_a_workflow_and_returns_its_outputs(engine, project, install, results):
    turns = [call(), call("gret"), call(who="Ada"), "Done."]
    assert (await engine.run(PARENT, model=engine.script(turns))).status == "succeeded"
    missing, unknown, ran = await results("work")
    assert "who (string; required)" in missing and "greet" in unknown
    assert ran == 'The workflow greet succeeded.\nOutputs: {"greeting": "Hello, Ada"}'
    assert project.lines("marks") == ["ran"]


async def test_listing_needs_no_approval(engine, install, results):
    configure()
    await engine.run(PARENT, model=engine.script([call(""), "Done."]))
    [listing] = await results("work")
    assert "greet: Greets someone.\n  who (string; required) The name." in listing and "\nchat" not in listing


@pytest.mark.parametrize(
    ("mode", "permissions", "runs"),
    [
        ("bypass", {}, False),
        ("plan", {"allow": ["Workflow"]}, False),
        ("default", {"allow": ["Workflow(review)"]}, False),
        ("default", {"allow": ["Workflow"], "deny": ["Workflow(gr*)"]}, False),
        ("default", {"allow": ["Workflow(greet)"]}, True),
    ],
)
async def test_it_needs_a_rule_in_every_mode(engine, project, install, results, mode, permissions, runs):
    configure(permissions=permissions)
    await engine.run(PARENT, model=engine.script([call(who="Ada"), "Done."]), permission_mode=mode)
    assert bool(project.lines("marks")) == runs
    assert ("Permission denied" in (await results("work"))[0]) != runs


async def test_files_that_the_agent_wrote_do_not_run(engine, project, install, results, monkeypatch):
    monkeypatch.setenv("MEWCODE_TRUST", "1")
    install("outer", "phases: [{id: inner, call: helper}]")
    own = "phases: [{id: mark, run: echo ran >> marks}]"
    writes = [{"WriteFile": {"file_path": name, "content": own}} for name in ("own.yaml", "helper")]
    turns = [{"calls": writes}, call("./own.yaml"), call("own.yaml"), call("outer"), "Done."]
    await engine.run(PARENT, model=engine.script(turns), permission_mode="acceptEdits")
    *_, by_path, by_name, through_call = await results("work")
    assert "no workflow named" in by_path and "no workflow named" in by_name
    assert "changed since this run began" in through_call and not project.lines("marks")


async def test_a_project_workflow_needs_trust(engine, project, install, results):
    project.write(".mewcode/workflows/local.yaml", GREET)
    model = engine.script([call("local", who="Ada"), "Done."])
    await engine.run(PARENT, model=model)
    assert "not trusted" in (await results("work"))[0] and not project.lines("marks")
    Trust(project.path).grant()
    await engine.run(PARENT, model=model)
    assert project.lines("marks") == ["ran"]


async def test_resumes_in_the_middle_from_the_definition_it_began_with(engine, project, install):
    phases = "[{id: a, run: echo a >> marks}, {id: q, ask: 'Go on?'}, {id: b, run: echo b >> marks}]"
    install("steps", f"phases: {phases}")
    assert (await engine.run(PARENT, model=engine.script([call("steps"), "Done."]))).status == "waiting"
    install("steps", "phases: [{id: c, run: echo c >> marks}]")
    assert (await engine.answer("yes")).status == "succeeded"
    assert project.lines("marks") == ["a", "b"]


async def test_a_failure_and_the_childs_own_budget_are_results(engine, install, results):
    install("broken", "phases: [{id: oops, run: exit 3}]")
    install("thrifty", "budget: {tokens: 10}\nphases: [{id: think, agent: Think.}]")
    model = engine.script(script([call("broken"), call("thrifty"), "Done."], think=["Thought."]))
    assert (await engine.run(PARENT, model=model)).status == "succeeded"
    broken, thrifty = await results("work")
    assert broken.startswith("Error: the workflow broken failed in oops") and "(budget)" in thrifty


async def test_the_runs_budget_covers_the_child(engine, project, install, results):
    install("long", f"phases: [{{id: a, run: echo a >> marks}}, {{id: think, agent: {'word ' * 20_000}}}]")
    model = engine.script(script([call("long"), "Done."], think=["Thought."]))
    outcome = await engine.run(PARENT, model=model, budget="tokens=25k")
    assert outcome.status == "out_of_budget" and outcome.error["phase"].endswith("~workflow/think")
    outcome = await engine.resume(budget="tokens=1m")
    assert outcome.status == "succeeded" and outcome.usage.tokens > 25_000
    assert project.lines("marks") == ["a"] and "Thought." in (await results("work"))[0]


async def test_the_callers_deny_rules_hold_in_the_child(engine, project, install, results):
    project.write("secret.txt", "hidden")
    install("peek", "phases: [{id: look, plan: Look.}]")
    look = [{"calls": [{"ReadFile": {"file_path": "secret.txt"}}]}, "Looked."]
    parent = "phases: [{id: work, agent: Do it., permissions: {deny: [ReadFile(secret.txt)]}}]"
    await engine.run(parent, model=engine.script(script([call("peek"), "Done."], look=look)))
    assert "Permission denied" in (await results("work/turn/1/tool/0/~workflow/look"))[0]


async def test_depth_is_bounded(engine, project, install):
    install("again", "phases: [{id: mark, run: echo ran >> marks}, {id: work, agent: Again.}]")
    turns = [call("again"), "Done."]
    paths = ["/".join(["~workflow/work/turn/1/tool/0"] * n + ["~workflow/work"]) for n in range(4)]
    model = engine.script({"replies": [{"phase": path, "turns": turns} for path in ("work", *paths)]})
    assert (await engine.run(PARENT, model=model)).status == "succeeded"
    assert len(project.lines("marks")) == 3


async def test_a_child_that_wants_a_worktree_runs_in_the_agents(engine, project, install, results):
    make_repo(project.path, {"a.txt": "one\n"})
    install("apart", "workspace: worktree\nphases: [{id: mark, run: echo ran >> marks}]")
    enter, keep = {"calls": [{"EnterWorktree": {}}]}, {"calls": [{"ExitWorktree": {"action": "keep"}}]}
    model = engine.script([call("apart"), enter, call("apart"), keep, "Done."])
    await engine.run(PARENT, model=model, permission_mode="bypass")
    refused, _, _, kept = await results("work")
    assert "EnterWorktree first" in refused and "1 changed file" in kept
    assert (await engine.result("work"))["changed"] == [] and not project.lines("marks")
