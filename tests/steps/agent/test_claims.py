import time
from dataclasses import replace

import pytest

from mewcode.scheduler.records import Slot
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.schedule_file import schedule_from
from mewcode.scheduler.schedules import add_schedule
from mewcode_cli.common.display.summary import summary_lines
from mewcode_steps.features.claims import REMINDER
from support.model_server import Say
from support.repos import make_repo

WRITE = {"calls": [{"WriteFile": {"file_path": "b.txt", "content": "b"}}]}
CLAIM = "I edited and tested it."


@pytest.mark.parametrize("in_git", [True, False])
async def test_work_that_is_only_claimed_is_named(engine, project, in_git):
    if in_git:
        make_repo(project.path, {"a.txt": ""})
    replies = [{"phase": "does", "turns": [WRITE, "Done."]}, {"turns": [CLAIM]}]
    slot = Slot("job", int(time.time()), "running", recorded=time.time())
    outcome = await engine.run(
        "phases: [{id: does, execute: Go.}, {id: says, execute: Go.}]",
        model=engine.script({"replies": replies}),
        run_id=slot.run_name,
    )
    assert (outcome.status, outcome.to_json()["unchanged"]) == ("succeeded", ["says"])
    assert "  No file was changed by: says" in summary_lines(outcome)
    with Registry() as registry:
        add_schedule(
            registry, schedule_from({"name": "job", "workflow": "review", "cron": "0 2 * * *"}), project.path
        )
        registry.save(replace(slot, run_id=slot.run_name))
    assert "No file was changed by: says" in project.run("schedule", "digest").stdout


async def test_an_agent_that_called_no_tool_is_sent_back_once(engine, serve):
    server = serve(lambda request: Say(CLAIM))
    outcome = await engine.run("phases: [{id: says, execute: Go.}, {id: talks, agent: Go.}]")
    assert (outcome.status, outcome.unchanged) == ("succeeded", ["says"])
    assert [REMINDER in str(each.body) for each in server.requests] == [False, True, False]


async def test_an_agent_that_is_sent_back_may_then_do_the_work(engine, project):
    model = engine.script([CLAIM, WRITE, "Done.", "Never asked."])
    outcome = await engine.run("phases: [{id: it, execute: Go.}]", model=model)
    assert (outcome.last_text, outcome.unchanged, project.read("b.txt")) == ("Done.", [], "b")
