import pytest

from mewcode.base.errors import UsageError
from mewcode.config.trust import Trust
from support.cli import configure
from support.repos import make_repo

WRITE = [{"calls": [{"WriteFile": {"file_path": "new", "content": ""}}]}, "Done."]


@pytest.mark.parametrize(
    ("settings", "own", "flag"),
    [
        ({}, "{mode: default}", None),
        ({}, "{}", "default"),
        ({"permission_mode": "plan"}, "{}", None),
        (
            {"hooks": [{"id": "log", "event": "turn_start", "command": "date >> log"}]},
            "{deny: WriteFile}",
            None,
        ),
    ],
)
async def test_an_execute_phase_that_may_not_write_is_blocked(engine, settings, own, flag):
    make_repo(engine.project.path, {"a": ""})
    configure(**settings)
    workflow = f"phases: [{{id: a, execute: Go, permissions: {own}}}]"
    outcome = await engine.run(workflow, model=engine.script(WRITE), permission_mode=flag)
    assert outcome.error["kind"] == "blocked" and not (engine.project.path / "new").exists()


async def test_a_parked_run_does_not_go_on_without_the_guards_that_it_started_with(engine):
    engine.project.write(".mewcode/config.yaml", "hooks: [{id: guard, event: pre_tool_use, command: exit 1}]")
    Trust(engine.project.path).grant()
    await engine.run("phases: [{id: q, ask: Go on}, {id: a, execute: Go}]", model=engine.script(WRITE))
    engine.project.write(".mewcode/workflows/pulled.yaml", "phases: [{id: a, run: 'true'}]")
    with pytest.raises(UsageError, match="would not guard"):
        await engine.answer("yes")
    Trust(engine.project.path).grant()
    assert (await engine.resume()).error["kind"] == "blocked"
