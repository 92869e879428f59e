from datetime import timedelta

import pytest
from freezegun import freeze_time

from mewcode.base.errors import UsageError
from mewcode.engine.waits import Answer


def later(**amount):
    return freeze_time(timedelta(**amount), tick=True, real_asyncio=True, ignore=["mewcode.journal"])


async def test_other_branches_finish_while_questions_wait(engine):
    outcome = await engine.run("""
        phases:
          - id: all
            parallel:
              - {id: one, ask: "First?", choices: [a, b]}
              - {id: two, ask: "Second?"}
              - {id: work, run: "sleep 0.1; echo work >> marker"}
              - {id: then, needs: one, run: "echo then >> marker"}
        finally: [{id: last, run: "echo last >> marker"}]
        outputs: {answers: "{{ phases.one.text }} {{ phases.two.text }}"}
    """)
    assert [each["phase"] for each in outcome.waiting] == ["all/one", "all/two"]
    assert engine.project.lines("marker") == ["work"]
    with pytest.raises(UsageError, match="all/one, all/two"):
        await engine.answer("a")
    with pytest.raises(UsageError, match="not one of the choices"):
        await engine.answer("c", phase="one")
    assert (await engine.answer("a", phase="all/one")).status == "waiting"
    assert (await engine.answer("{{ 1 }}")).outputs == {"answers": "a {{ 1 }}"}
    assert engine.project.lines("marker") == ["work", "then", "last"]


async def test_a_parked_item_keeps_its_place(engine):
    outcome = await engine.run(
        "phases: [{id: each, for_each: {items: range(3), concurrency: 2, phases: [{id: q, ask: Go on}]}}]"
    )
    assert [each["phase"] for each in outcome.waiting] == ["each/0/q", "each/1/q"]
    outcome = await engine.answer("yes", phase="1/q")
    assert [each["phase"] for each in outcome.waiting] == ["each/0/q", "each/2/q"]


@pytest.mark.parametrize(("default", "status"), [(", default: skip", "succeeded"), ("", "failed")])
async def test_a_questions_timeout_counts_parked_time_but_the_budget_does_not(engine, default, status):
    await engine.run(
        f"phases: [{{id: q, ask: Go on, timeout: 8h{default}}}]\noutputs: {{text: '{{{{ phases.q.text }}}}'}}",
        budget="time=1m",
    )
    assert (await engine.resume()).status == "waiting"
    with later(hours=9):
        with pytest.raises(UsageError, match="has passed"):
            await engine.answer("late")
        outcome = await engine.resume()
    assert (outcome.status, outcome.outputs["text"]) == (status, "skip" if default else None)


async def test_a_person_is_asked_directly(engine):
    class Person:
        async def ask(self, context, question):
            return Answer(f"{context.key}: {question.text}")

    engine.person = Person()
    assert (await engine.run("phases: [{id: q, ask: Why}]")).last_text == "q: Why"


async def test_a_short_wait_sleeps_and_a_long_one_parks_until_it_is_due(engine):
    outcome = await engine.run("""
        phases:
          - {id: short, wait: 50ms}
          - {id: long, wait: 2h}
          - {id: after, run: echo done}
    """)
    assert [each["phase"] for each in outcome.waiting] == ["long"]
    with later(hours=1):
        assert (await engine.resume()).status == "waiting"
    with later(hours=2, minutes=1):
        assert (await engine.resume()).last_text == "done"


@pytest.mark.parametrize(("answer", "runs"), [("rerun", 2), ("fail", 1)])
async def test_on_interrupt_ask(engine, answer, runs):
    session = engine.run(
        "phases: [{id: a, run: 'echo x >> marker; [ -e go ] || sleep 60', on_interrupt: ask, retry: 2}]"
    )
    await engine.interrupt_when(lambda: engine.project.lines("marker"), session)
    engine.project.write("go", "")
    assert (await engine.resume()).status == "waiting"
    assert (await engine.answer(answer)).status == ("succeeded" if answer == "rerun" else "failed")
    assert len(engine.project.lines("marker")) == runs
