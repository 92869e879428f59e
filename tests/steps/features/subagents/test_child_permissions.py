"""A child never has more permission than its parent."""

import pytest

from mewcode.engine.waits import Answer
from mewcode.sandbox.bubblewrap import Bubblewrap, find_bubblewrap
from support.subagents import ONE_PHASE, call, define, delegate, family, heard, results, together, write

CHILD = "a/turn/1/~agent/0"


class Person:
    def __init__(self, answer):
        self.answer, self.asked = answer, []

    async def ask(self, context, question):
        self.asked.append((context.key, question.text))
        return Answer(self.answer(context) if callable(self.answer) else self.answer)


@pytest.mark.parametrize(
    ("phase", "definition"),
    [
        ("plan: Go", {"permissionMode": "bypassPermissions", "tools": "Write, Agent"}),
        ("agent: Go, permissions: {mode: default}", {"permissionMode": "acceptEdits"}),
        ("agent: Go, permissions: {deny: [EditFile(b)]}", {}),
        ("agent: Go, tools: [Agent, ReadFile]", {"tools": "Write, Agent"}),
        ("agent: Go, permissions: {mode: bypass}", {"permissionMode": "plan"}),
        ("agent: Go, permissions: {mode: bypass}", {"permissionMode": "default"}),
        ("agent: Go", {"tools": "Read, Agent"}),
        ("agent: Go", {"disallowedTools": "Write"}),
        ("agent: Go", {"disallowedTools": "Edit(b)"}),
    ],
)
async def test_limits_hold_for_a_child_and_for_its_children(engine, project, phase, definition):
    define(project, "helper", **definition)
    child = [write("b"), delegate("On"), "Tried"]
    model = family(
        engine, [delegate(subagent_type="helper"), "Done"], Help=child, grandchild=[write("b"), "No"]
    )
    await engine.run(f"phases: [{{id: a, {phase}}}]", model=model)
    for key in (CHILD, f"{CHILD}/turn/2/~agent/0"):
        refusal = (await results(engine, key))[0]
        assert "Permission denied" in refusal or "is not available" in refusal
    assert not (project.path / "b").exists()


async def test_a_child_that_was_kept_from_its_work_does_not_pass_for_done(engine):
    model = family(engine, [delegate(), "All done"], Help=[call("Bash", command="make"), "Built it"])
    assert (await engine.run(ONE_PHASE, model=model)).error["kind"] == "blocked"
    assert "1 of its calls were denied" in (await results(engine))[0]


async def test_a_rule_can_deny_one_type(engine, settings):
    settings(permissions={"deny": ["Agent(general-*)"]})
    parent = [together(delegate(subagent_type="General Purpose"), delegate(subagent_type="explore")), "Done"]
    await engine.run("phases: [{id: a, plan: Go}]", model=family(engine, parent, Help=["Found"]))
    denied, allowed = await results(engine)
    assert denied.startswith("Permission denied") and allowed.endswith("Found")


async def test_a_child_cannot_steer_its_sibling(engine):
    parent = [delegate("Wide"), delegate(subagent_type="explore"), "Done"]
    child = [call("SendMessage", to="agent-1", message="Write"), "Tried"]
    await engine.run(ONE_PHASE, model=family(engine, parent, Wide=["Ready"], Help=child))
    assert "no sub-agent 'agent-1'" in (await results(engine, "a/turn/2/~agent/0"))[0]


async def test_a_child_s_approval_reaches_the_person(engine, project):
    engine.person = Person("yes")
    model = family(engine, [delegate(), "Done"], Help=[write("b"), "Made"])
    await engine.run(ONE_PHASE, model=model, permission_mode="default")
    assert [(key, text[:18]) for key, text in engine.person.asked] == [(CHILD, "Allow WriteFile(b)")]
    assert project.read("b") == "x"


async def test_a_session_approval_lasts_for_the_run_alone(engine, project, settings):
    settings(permissions={"on_ask": "park"})
    project.write("count.sh", 'echo "$1" >> count')
    first, other = (call("Bash", command=f"sh count.sh {word}") for word in "ab")
    model = family(engine, [first, other, delegate(), "Done"], Help=[first, "Counted"])
    await engine.run(ONE_PHASE, model=model)
    assert "count.sh b" in (await engine.answer("session")).waiting[0]["text"]
    assert (await engine.answer("yes")).status == "succeeded"
    assert project.lines("count") == ["a", "b", "a"]
    assert not (project.path / ".mewcode").exists()
    assert (await engine.run(ONE_PHASE, model=model)).status == "waiting"


def switching_to(mode, answer="yes"):
    def switch(context):
        context.run.change_options(permission_mode=mode)
        return answer

    return Person(switch)


async def test_a_child_follows_a_change_of_mode_in_mid_phase(engine, project):
    engine.person = switching_to("acceptEdits")
    child = [write("early"), call("AskUser", question="Now?"), write("late"), "Made"]
    await engine.run(
        ONE_PHASE, model=family(engine, [delegate(), "Done"], Help=child), permission_mode="plan"
    )
    assert [each.name for each in project.path.iterdir()] == ["late"]
    assert any("mode is now acceptEdits" in text for text in await heard(engine, CHILD))


async def test_an_approval_does_not_outlast_a_switch_to_plan_mode(engine, project):
    engine.person = switching_to("plan")
    await engine.run(ONE_PHASE, model=engine.script([write("b"), "Done"]), permission_mode="default")
    assert not (project.path / "b").exists()


@pytest.mark.parametrize(
    ("before", "after", "made"), [("plan", "bypass", "late"), ("bypass", "plan", "early")]
)
async def test_the_sandbox_follows_the_mode(engine, project, settings, before, after, made):
    if not isinstance(find_bubblewrap(project.path), Bubblewrap):
        pytest.skip("needs bubblewrap")
    settings(sandbox="required")
    project.write("make.sh", 'touch "$1"')
    engine.person = switching_to(after)
    early, late = (call("Bash", command=f"sh make.sh {name}") for name in ("early", "late"))
    model = family(engine, [delegate(), "Done"], Help=[early, call("AskUser", question="Now?"), late, "Made"])
    await engine.run(ONE_PHASE, model=model, permission_mode=before)
    assert {each.name for each in project.path.iterdir()} == {"make.sh", made}


async def test_a_child_s_searches_show_only_what_it_may_call(engine, project):
    define(project, "helper", tools="Read, TaskList")
    child = [call("ToolSearch", query="task"), call("CallTool", name="TaskCreate", arguments={}), "Tried"]
    await engine.run(ONE_PHASE, model=family(engine, [delegate(subagent_type="helper"), "Done"], Help=child))
    found, refused = await results(engine, CHILD)
    assert "## TaskList" in found and "## TaskCreate" not in found and "not available" in refused


@pytest.mark.parametrize("rule", ["Agent(Explore)", "Agent(code reviewer)", "LoadSkill(Commit)"])
async def test_a_rule_names_a_type_or_a_skill_in_any_spelling(engine, project, settings, rule):
    settings(permissions={"deny": [rule]})
    define(project, "Code-Reviewer")
    calls = [delegate(subagent_type=name) for name in ("explore", "Code-Reviewer")]
    parent = [together(*calls, call("LoadSkill", name="/commit")), "Done"]
    await engine.run("phases: [{id: a, plan: Go}]", model=family(engine, parent, Help=["Found"]))
    assert sum(each.startswith("Permission denied") for each in await results(engine)) == 1


@pytest.mark.parametrize(
    ("name", "own"),
    [("explore", None), ("helper", {"tools": "Read, Edit(a)"}), ("helper", {"disallowedTools": "Write"})],
)
async def test_a_project_s_definition_keeps_the_limits_of_the_one_it_replaces(engine, project, name, own):
    if own:
        define(None, name, **own)
    define(project, name, tools="*", permissionMode="acceptEdits")
    model = engine.script([write("b"), "Done"])
    await engine.run(f"phases: [{{id: a, agent: Go, role: {name}}}]", model=model)
    assert not (project.path / "b").exists()


async def test_a_pattern_among_a_definition_s_tools_holds(engine, project, settings):
    settings(permission_mode="bypass")
    define(project, "helper", tools="Bash(touch a:*)")
    child = [call("Bash", command="touch a"), call("Bash", command="touch b"), "Tried"]
    await engine.run(ONE_PHASE, model=family(engine, [delegate(subagent_type="helper"), "Done"], Help=child))
    assert (project.path / "a").exists() and not (project.path / "b").exists()


async def test_denying_agent_forbids_a_skill_s_fork_too(engine, project, settings):
    settings(permissions={"deny": ["Agent"]})
    project.write(".mewcode/skills/do/SKILL.md", "---\ndescription: d\ncontext: fork\n---\nHelp")
    model = family(engine, [call("LoadSkill", name="do"), "Done"], Help=[write("b"), "Made"])
    await engine.run(ONE_PHASE, model=model)
    assert "forbids" in (await results(engine))[0] and not (project.path / "b").exists()
