import pytest

from support.cli import wait_until
from support.subagents import ONE_PHASE, call, delegate, family, heard


@pytest.mark.exhaustive
@pytest.mark.parametrize("background", [False, True])
async def test_a_child_goes_on_after_the_process_is_killed(engine, project, background):
    commands = ["echo first >> log", "echo second >> log; sleep 60", "echo third >> log"]
    parent = [delegate(run_in_background=background), "Done", "Done"]
    model = family(engine, parent, Help=[*(call("Bash", command=each) for each in commands), "The finding"])
    file, engine.run_id = project.write("../one.yaml", ONE_PHASE), "r"
    with project.start(
        "flow", "run", file, "--model", model, "--permission-mode", "bypass", "--run-id", "r"
    ) as run:
        wait_until(lambda: "second" in project.lines("log"))
        run.kill()
    project.run("flow", "resume", "r")
    assert project.lines("log") == ["first", "second", "third"]
    assert sum("The finding" in text for text in await heard(engine)) == 1
