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


@pytest.mark.parametrize(
    ("own", "wanted", "given"),
    [("acceptEdits", "acceptEdits", "acceptEdits"), ("acceptEdits", "bypass", None), ("default", None, None)],
)
async def test_a_schedule_gets_no_wider_a_mode_than_its_creator(engine, project, own, wanted, given):
    create = {"CronCreate": NIGHTLY | {"permission_mode": wanted}}
    outcome, (result, listed) = await call(
        engine, create, {"CronList": {}}, permissions="{allow: CronCreate}", permission_mode=own
    )
    if wanted == "bypass":
        assert "cannot give a schedule bypass" in result and not schedules()
        return
    assert [each.schedule.permission_mode for each in schedules()] == [given]
    notice = next(each.message for each in outcome.notices if "added a schedule" in each.message)
    assert ("cannot edit files" in notice) == ("cannot edit files" in result) == (not given)
    for shown in (notice, listed, project.run("schedule", "list").stdout):
        assert "prompt=Tidy up." in shown and "$1.00, 2M tokens a day" in shown


async def test_the_approval_names_the_mode(engine):
    create = {"CronCreate": NIGHTLY | {"permission_mode": "acceptEdits"}}
    outcome, _ = await call(engine, create, permissions="{on_ask: park}", permission_mode="acceptEdits")
    assert "in the mode acceptEdits, so it can edit files" in outcome.waiting[0]["text"]
    assert '"prompt": "Tidy up."' in outcome.waiting[0]["text"]
    outcome, _ = await call(
        engine, {"CronCreate": NIGHTLY | {"workflow": "simplify"}}, permissions="{on_ask: park}"
    )
    assert "now default, in which a workflow's `execute` phases edit files" in outcome.waiting[0]["text"]


async def test_nobody_is_asked_about_a_mode_that_would_be_refused(engine):
    create = {"CronCreate": NIGHTLY | {"permission_mode": "acceptEdits"}}
    outcome, [result] = await call(engine, create, permissions="{on_ask: park}")
    assert not outcome.waiting and "cannot give a schedule acceptEdits" in result
