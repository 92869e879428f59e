"""In a chat, a child can outlive the reply that started it."""

import asyncio
from dataclasses import replace

import pytest

from mewcode.engine.run import Can
from mewcode.engine.waits import Answer
from mewcode_steps.features.tasks.manager import (
    list_children,
    list_tasks,
    on_child_ended,
    resume_children,
    stop_child,
)
from support.repos import make_repo
from support.subagents import call, delegate, family, heard, model_calls, results

CHAT = """
defaults: {conversation: main}
phases:
  - {id: a, agent: Go, budget: {tokens: 500000}, allow_failure: true}
  - {id: first, ask: Next?}
  - {id: b, agent: Go}
  - {id: second, ask: Next?}
  - {id: c, agent: Go}
  - {id: d, agent: Go}
"""
STALL = {"delay": "1h"}


class Chatter:
    """Runs `steps[phase id]` at that prompt. A child's question is answered once `patience` is set."""

    def __init__(self):
        self.steps, self.patience = {}, asyncio.Event()

    async def ask(self, context, question):
        if "~" in context.key:
            await self.patience.wait()
        elif step := self.steps.get(context.key):
            self.context = context
            await step(context.run)
        return Answer("ok")

    async def let_it_end(self, run):
        ended = asyncio.get_running_loop().create_future()
        on_child_ended(run, ended.set_result)
        self.patience.set()
        self.ended = await ended


@pytest.fixture
def person(engine, settings):
    settings(subagents={"background_after": 0.05})
    session, engine.person = engine.session, Chatter()
    engine.session = lambda carry_out: session(lambda host: carry_out(replace(host, can=Can.ATTENDED)))
    return engine.person


async def reports(engine):
    return [sum("has ended in the background" in text for text in await heard(engine, id)) for id in "abcd"]


async def test_a_slow_child_moves_to_the_background_and_reports_at_a_later_step(engine, person):
    person.steps["second"] = person.let_it_end
    child = [call("AskUser", question="Well?"), "The finding"]
    await engine.run(CHAT, model=family(engine, {"a": [delegate(), "Soon"], "*": ["Hi"]}, Help=child))
    assert "working in the background" in (await results(engine))[0]
    assert await reports(engine) == [0, 0, 1, 0]
    assert (person.ended.id, person.ended.result, person.ended.spent.tokens > 0) == (
        "agent-1",
        "The finding",
        True,
    )


@pytest.mark.parametrize("at_once", [False, True])
async def test_it_is_picked_up_after_a_resume(engine, person, at_once):
    async def come_back(run):
        await resume_children(person.context.definition.phases["b"], person.context)
        await person.let_it_end(run)

    async def leave(run):
        while not run.journal.under("a", "question"):
            await asyncio.sleep(0.01)
        engine.interrupt.set()
        await asyncio.Future()

    person.steps = {"first": leave}
    child = [call("AskUser", question="Well?"), "The finding"]
    await engine.run(CHAT, model=family(engine, {"a": [delegate(), "Soon"], "*": ["Hi"]}, Help=child))
    assert (await engine.history()).records[-1].kind == "end"
    person.steps = {"first": come_back} if at_once else {"second": person.let_it_end}
    assert (await engine.resume()).status == "succeeded"
    assert await reports(engine) == [0, at_once, not at_once, 0]
    assert sum("~agent" in key for key in await model_calls(engine)) == 2


async def test_the_person_lists_and_stops_it(engine, person):
    seen = []

    async def stop(run):
        seen.extend([list_tasks(run, "main")[0].subject, list_children(run, "main")[0].status])
        seen.append((await stop_child(run, "main", "agent-1")).status)

    person.steps["first"] = stop
    phases = {"a": [call("TaskCreate", subject="One"), delegate(run_in_background=True), "Soon"], "*": ["Hi"]}
    await engine.run(CHAT, model=family(engine, phases, Help=[STALL]))
    assert seen == ["One", "running", "stopped"]
    assert any("The user stopped it." in text for text in await heard(engine, "b"))


async def test_cancelling_a_reply_ends_its_foreground_child_alone(engine, person, settings):
    settings()
    ask = person.ask

    async def cancel_at_a_child_s_question(context, question):
        if "~" in context.key:
            context.run.cancellers["a"]()
        return await ask(context, question)

    person.ask = cancel_at_a_child_s_question
    phases = {"a": [delegate("Slow", run_in_background=True), delegate()], "*": [call("TaskList"), "Hi"]}
    await engine.run(
        CHAT, model=family(engine, phases, Slow=[STALL], Help=[call("AskUser", question="Well?")])
    )
    listed = (await results(engine, "b"))[0]
    assert "agent-1 [running]" in listed and "agent-2 [interrupted]" in listed


async def test_the_cap_on_children_holds_across_replies(engine, person, settings):
    settings(subagents={"max_concurrent": 1})
    phases = {"*": [delegate(run_in_background=True), "Soon"]}
    await engine.run(CHAT, model=family(engine, phases, Help=[STALL]))
    assert sum("~agent" in key for key in await model_calls(engine)) == 1


async def test_a_child_does_not_outlive_a_workflow_that_a_chat_runs(engine, person, project):
    project.write("../inner.yaml", "phases: [{id: a, agent: Go, conversation: own}]")
    parent = [delegate(run_in_background=True), "Soon", "Done"]
    model = family(engine, parent, Help=[{"delay": 0.2, "text": "Found"}])
    await engine.run("phases: [{id: flow, call: ./inner.yaml}]", model=model)
    assert (await engine.result("flow"))["text"] == "Done"


async def test_a_cancelled_child_keeps_nobody_out_of_a_worktree(engine, person, project, settings):
    settings()
    make_repo(project.path, {"a": "old\n"})

    async def cancel(context, question):
        if "~" in context.key:
            context.run.cancellers["a"]()
            await asyncio.Future()
        return Answer("ok")

    person.ask = cancel
    phases = {"a": [delegate()], "b": [call("EnterWorktree"), "In"], "*": ["Hi"]}
    await engine.run(CHAT, model=family(engine, phases, Help=[call("AskUser", question="Well?")]))
    assert "You are in the worktree" in (await results(engine, "b"))[0]
