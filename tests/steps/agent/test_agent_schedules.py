import pytest

from mewcode.scheduler.registry import Registry
from support.clock import later

NIGHTLY = {"name": "tidy", "cron": "0 3 * * *", "inputs": {"prompt": "Tidy up."}, "usd_per_day": 1}


async def call(engine, *calls, permissions="{}", directory=".", **options):
    outcome = await engine.run(
        f"phases: [{{id: a, agent: Go, permissions: {permissions}}}]",
        model=engine.script([{"calls": list(calls)}, "Done."]),
        directory=directory,
        **options,
    )
    records = (await engine.history()).under("a/turn/1/tool", "result")
    return outcome, [each.data["value"]["blocks"][0]["text"] for each in records if each.key[-1].isdecimal()]


def schedules():
    with Registry() as registry:
        return registry.schedules()


@pytest.mark.parametrize("mode", ["default", "bypass"])
async def test_no_mode_lets_an_agent_add_a_schedule(engine, mode):
    outcome, _ = await call(engine, {"CronCreate": NIGHTLY}, permission_mode=mode)
    assert (outcome.error["kind"], schedules()) == ("blocked", [])


async def test_a_rule_lets_it_manage_its_own_projects_schedules(engine):
    allowed = "{allow: [CronCreate, CronDelete]}"
    engine.project.write("mine.yaml", "phases: [{id: a, run: 'true'}]")
    by_path = NIGHTLY | {"name": "other", "workflow": "./mine.yaml", "inputs": {}}
    _, results = await call(
        engine,
        {"CronCreate": NIGHTLY},
        {"CronCreate": NIGHTLY},
        {"CronCreate": by_path},
        {"CronList": {}},
        permissions=allowed,
    )
    assert "already" in results[1] and "no workflow" in results[2] and results[3].startswith("tidy: runs")
    assert [each.schedule.daily_budget.usd for each in schedules()] == [1]
    engine.project.write("../elsewhere/.mewcode/config.yaml", "")
    for directory, left in (("../elsewhere", 1), (".", 0)):
        await call(engine, {"CronDelete": {"name": "tidy"}}, permissions=allowed, directory=directory)
        assert len(schedules()) == left


async def test_a_wakeup_parks_the_run_and_continues_the_conversation(engine):
    wakeup = {"ScheduleWakeup": {"reason": "The build", "delay_seconds": 3600}}
    outcome, _ = await call(engine, wakeup, permissions="{allow: ScheduleWakeup}")
    assert outcome.status == (await engine.resume()).status == "waiting"
    with later(minutes=61):
        assert (await engine.resume()).last_text == "Done."
    assert len([each for each in (await engine.history()).records if each.kind == "reserve"]) == 2
