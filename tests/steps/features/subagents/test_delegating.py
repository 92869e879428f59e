"""Children in a workflow: in the foreground, in the background, and across a stop."""

import pytest

from mewcode.base.events import ToolStarted
from support.subagents import (
    ONE_PHASE,
    call,
    delegate,
    family,
    heard,
    model_calls,
    results,
    together,
    write,
)

CHILD = "a/turn/1/~agent/0"
STALL = {"text": "Late", "delay": "1h"}
PARKS = "phases: [{id: a, agent: Go, permissions: {on_ask: park}}]"
ASK = call("AskUser", question="Which port?", options=["80", "8080"])


def started(engine, tool):
    return [each for each in engine.events if isinstance(each, ToolStarted) and each.tool == tool]


async def test_a_child_works_and_reports_on_its_parent_s_account(engine, project):
    model = family(engine, [delegate(description="Make b"), "Done"], Help=[write("b"), "Made b"])
    outcome = await engine.run(ONE_PHASE, model=model)
    assert await results(engine) == ["agent-1 [completed] general-purpose: Make b\n\nMade b"]
    assert (await engine.result("a"))["changed"] == ["b"]
    spending = (await engine.history()).spending
    assert 0 < spending.spent(CHILD).tokens < spending.spent("a").tokens == outcome.usage.tokens


async def test_children_of_one_turn_run_side_by_side_up_to_the_limit(engine, settings):
    settings(subagents={"max_concurrent": 2})
    model = family(engine, [together(*[delegate()] * 3)], Help=[call("ListDir"), STALL])
    await engine.interrupt_when(lambda: started(engine, "ListDir")[1:], engine.run(ONE_PHASE, model=model))
    assert {each.path[-1] for each in started(engine, "ListDir")} == {"0", "1"}


async def test_a_child_s_failure_is_a_result(engine):
    model = family(engine, [delegate(), delegate(subagent_type="explorer"), "Done"], Help=[call("ListDir")])
    assert (await engine.run(ONE_PHASE, model=model)).status == "succeeded"
    failed, unknown = await results(engine)
    assert "[failed]" in failed and "no reply for turn 2" in failed
    assert "Did you mean 'explore'?" in unknown


@pytest.mark.parametrize("background", [False, True])
async def test_a_child_that_spends_the_phase_s_budget_fails_the_phase(engine, project, background):
    project.write("big", "word word word\n" * 2000)
    read = [call("ReadFile", file_path="big", offset=n) for n in range(1, 20)]
    model = family(engine, [delegate(run_in_background=background), "Done", "Done"], Help=read)
    outcome = await engine.run("phases: [{id: a, agent: Go, budget: {tokens: 60000}}]", model=model)
    assert outcome.error["kind"] == "budget"
    assert outcome.usage.tokens <= 60000


async def test_depth_is_bounded(engine):
    model = family(engine, [delegate(), "Done"], Help=[delegate("On"), "Mid"], grandchild=[delegate(), "Low"])
    await engine.run(ONE_PHASE, model=model)
    assert "Agent is not available" in (await results(engine, f"{CHILD}/turn/1/~agent/0"))[0]
    assert (await results(engine, CHILD))[0].endswith("Low")


@pytest.mark.parametrize("background", [False, True])
async def test_a_child_resumes_in_mid_task_and_its_result_arrives_once(engine, project, background):
    count = call("Bash", command="echo once >> count")
    parent = [delegate(run_in_background=background), *["Waiting"] * background, call("ListDir")]
    model = family(engine, parent, Help=[count, call("Glob", pattern="*"), STALL])
    run = engine.run(ONE_PHASE, model=model, permission_mode="bypass")
    assert (await engine.interrupt_when(lambda: started(engine, "Glob"), run)).status == "interrupted"
    family(engine, [*parent, STALL], Help=[count, call("Glob", pattern="*"), "The finding"])
    await engine.interrupt_when(lambda: started(engine, "ListDir"), engine.resume())
    family(engine, [*parent, "Done"])
    assert (await engine.resume()).last_text == "Done"
    assert project.lines("count") == ["once"]
    assert (await model_calls(engine)).count(f"{CHILD}/turn/1/model") == 1
    assert sum("The finding" in text for text in await heard(engine)) == 1


async def test_a_phase_waits_for_its_background_children_before_its_answer_is_judged(engine):
    asks = "phases: [{id: a, agent: Go, output: {type: object}}]"
    parent = [delegate(run_in_background=True), "Started", {"output": {"n": 1}}]
    child = [call("ListDir"), call("Glob", pattern="*"), call("ListDir"), "It is 1"]
    await engine.run(asks, model=family(engine, parent, Help=child))
    assert (await engine.result("a"))["output"] == {"n": 1}
    assert not any("cannot be used" in text for text in await heard(engine))


async def test_a_failed_phase_leaves_no_child_behind(engine, project):
    workflow = """
    defaults: {conversation: main}
    phases: [{id: a, agent: Go, max_turns: 1, allow_failure: true}, {id: b, agent: Look}]
    """
    phases = {"a": [delegate(run_in_background=True)], "b": [call("TaskList"), "Done"]}
    assert (await engine.run(workflow, model=family(engine, phases, Help=[STALL]))).status == "succeeded"
    assert await results(engine, "b") == ["agent-1 [interrupted] general-purpose: Help"]


async def test_a_retry_starts_without_the_children_of_the_failed_attempt(engine):
    replies = [
        {"phase": "~agent", "turns": [STALL]},
        {"attempt": 1, "turns": [delegate(run_in_background=True), call("TaskCreate", subject="Old")]},
        {"turns": [call("TaskList"), "Done"]},
    ]
    workflow = "phases: [{id: a, agent: Go, max_turns: 2, retry: {max: 1, delay: 0}}]"
    await engine.run(workflow, model=engine.script({"replies": replies}))
    assert await results(engine) == ["There are no tasks."]


async def test_a_child_is_stopped_and_then_goes_on(engine):
    parent = [
        delegate(run_in_background=True),
        call("TaskStop", id="agent-1"),
        call("SendMessage", to="agent-1", message="Again"),
        call("SendMessage", to="agent-7", message="Who?"),
        "Done",
    ]
    outcome = await engine.run(ONE_PHASE, model=family(engine, parent, Again=["Back"], Help=[STALL]))
    _, stopped, continued, unknown = await results(engine)
    assert (outcome.last_text, "[stopped]" in stopped, continued.endswith("Back")) == ("Done", True, True)
    assert "no sub-agent 'agent-7'" in unknown
    assert not any("has ended in the background" in text for text in await heard(engine))


async def test_a_running_child_is_steered_once_and_its_question_parks_the_run(engine):
    steer = call("SendMessage", to="agent-1", message="Use TLS")
    parent = [delegate(run_in_background=True), steer, "Waiting", "Done"]
    outcome = await engine.run(PARKS, model=family(engine, parent, Help=[ASK, call("ListDir"), "Chosen"]))
    assert [(wait["phase"], wait["text"][:11]) for wait in outcome.waiting] == [(CHILD, "Which port?")]
    assert (await engine.answer("B")).last_text == "Done"
    told = await heard(engine, CHILD)
    assert "The user answered: 8080" in told
    assert sum("Use TLS" in text for text in told) == 1
    assert len(await model_calls(engine)) == 7


async def test_siblings_finish_before_the_run_parks(engine):
    slow = [call("ListDir"), call("Glob", pattern="*"), call("ListDir"), "Slow"]
    model = family(engine, [together(delegate("Ask"), delegate()), "Done"], Ask=[ASK, "Asked"], Help=slow)
    assert (await engine.run(PARKS, model=model)).status == "waiting"
    assert (await engine.history()).get("job_end", "a/turn/1/~agent/1").data["text"] == "Slow"
    assert (await engine.answer("neither, 443")).last_text == "Done"
    assert await results(engine, CHILD) == ["The user answered: neither, 443"]


async def test_an_unattended_question_goes_unanswered_and_is_shown(engine):
    outcome = await engine.run("phases: [{id: a, plan: Go}]", model=engine.script([ASK, "Done"]))
    assert (await results(engine))[0].startswith("Nobody is there")
    assert any("Which port?" in notice.message for notice in outcome.notices)


async def test_a_long_result_is_shortened_and_opens_by_its_id(engine):
    long = "Summary first. " + "细节" * 9000 + " VERDICT: PASS"
    pages = [call("TaskGet", id="agent-1", offset=offset) for offset in (0, 12000)]
    await engine.run(ONE_PHASE, model=family(engine, [delegate(), *pages, "Done"], Help=[long]))
    short, first, second = await results(engine)
    assert len(short) < 3000 and "Summary first" in short and short.endswith("VERDICT: PASS")
    assert 'TaskGet with id "agent-1"' in short and "offset 12000" in first
    assert first.splitlines()[2] + second.splitlines()[2] == long
