import asyncio

import pytest
from freezegun import freeze_time

from support.cli import configure

WORKFLOW = "phases: [{id: a, agent: Go, permissions: {allow: Bash}}]"


def is_waiting(engine):
    return any("calls are waiting" in getattr(event, "message", "") for event in engine.events)


@pytest.mark.exhaustive
async def test_a_call_over_the_limit_waits_even_across_a_resume(project, engine, counting):
    configure(sandbox="off", rate_limit={"per_tool": {"Bash": 2}})
    with freeze_time(real_asyncio=True) as clock:
        await engine.interrupt_when(lambda: is_waiting(engine), engine.run(WORKFLOW, model=counting(*"abc")))
        assert project.lines("count") == ["a", "b"]
        clock.tick(59)
        resumed = asyncio.create_task(engine.resume())
        await asyncio.wait([resumed], timeout=0.5)
        assert project.lines("count") == ["a", "b"]
        clock.tick(2)
        assert (await resumed).status == "succeeded"
    assert project.lines("count") == ["a", "b", "c"]


async def test_reading_and_denied_calls_use_nothing_up(project, engine):
    configure(sandbox="off", rate_limit={"default_max_per_minute": 1}, permissions={"deny": "Bash(make)"})
    calls = [{"ListDir": {"path": "."}}, {"Bash": {"command": "make"}}] * 2
    model = engine.script([{"calls": [*calls, {"Bash": {"command": "sh count.sh a"}}]}, "Done."])
    outcome = await engine.interrupt_when(lambda: is_waiting(engine), engine.run(WORKFLOW, model=model))
    assert (outcome.status, project.lines("count")) == ("succeeded", ["a"])
