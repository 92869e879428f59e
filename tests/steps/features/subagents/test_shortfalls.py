"""What a child left undone is not passed off as done, and what it was right to leave fails nothing."""

import pytest

from mewcode.base import paths
from support.repos import make_repo
from support.subagents import ONE_PHASE, call, define, delegate, family, results, write

EXECUTE = "phases: [{id: a, execute: Go}]"
LOOK = call("ListDir", path=".")


def warnings(outcome):
    return [notice.message for notice in outcome.notices if notice.level == "warning"]


def worktrees():
    return [each for each in paths.home().glob("worktrees/*/*") if each.is_dir()]


@pytest.fixture
def hasty(project):
    define(project, "hasty", maxTurns=1)
    return lambda **more: delegate(subagent_type="hasty", **more)


@pytest.mark.parametrize("background", [False, True])
async def test_a_phase_that_must_write_fails_with_its_child(engine, hasty, background):
    parent = [hasty(run_in_background=background), "All done", "All done"]
    outcome = await engine.run(EXECUTE, model=family(engine, parent, Help=[LOOK]))
    assert outcome.error["kind"] == "blocked" and "had not finished" in outcome.error["message"]


async def test_so_it_does_with_a_forked_skill(engine, project):
    project.write(".mewcode/skills/do/SKILL.md", "---\ndescription: d\ncontext: fork\n---\nHelp")
    model = family(engine, [call("LoadSkill", name="do"), "Done"], Help=[LOOK] * 3)
    outcome = await engine.run("phases: [{id: a, execute: Go, max_turns: 2}]", model=model)
    assert outcome.error["kind"] == "blocked"


@pytest.mark.parametrize(
    ("workflow", "remedy"),
    [(ONE_PHASE, LOOK), (EXECUTE, write("b")), (EXECUTE, call("SendMessage", to="agent-1", message="More"))],
)
async def test_a_failure_that_was_made_up_for_is_a_warning(engine, hasty, workflow, remedy):
    model = family(engine, [hasty(), remedy, "Done"], More=["Nothing to change"], Help=[LOOK])
    outcome = await engine.run(workflow, model=model)
    assert outcome.status == "succeeded" and "agent-1" in warnings(outcome)[0]


async def test_a_failed_child_s_worktree_stays_only_if_it_holds_work(engine, project, hasty):
    make_repo(project.path, {"a": "old\n"})
    parent = [hasty(isolation="worktree"), hasty(prompt="Write", isolation="worktree"), "Done"]
    outcome = await engine.run(ONE_PHASE, model=family(engine, parent, Write=[write("b")], Help=[LOOK]))
    [kept] = worktrees()
    assert (kept / "b").exists() and str(kept) in warnings(outcome)[1]
    assert "not merged" not in (await results(engine))[0]


async def test_work_left_in_a_worktree_is_no_success(engine, project):
    make_repo(project.path, {"a": "old\n"})
    model = engine.script([call("EnterWorktree"), write("b"), "Done", "Done"])
    assert (await engine.run(EXECUTE, model=model)).error["kind"] == "blocked"


@pytest.mark.parametrize(("workflow", "status"), [(ONE_PHASE, "succeeded"), (EXECUTE, "failed")])
async def test_a_reader_s_denial_blocks_only_a_phase_that_must_write(engine, workflow, status):
    child = [call("Bash", command="make"), "Found it by reading"]
    model = family(engine, [delegate(subagent_type="explore"), "Here it is"], Help=child)
    assert (await engine.run(workflow, model=model)).status == status


async def test_a_child_stopped_in_a_call_goes_on(engine, project, settings):
    settings(permission_mode="bypass")
    make_repo(project.path, {"a": "old\n"})
    begun = project.path.parent / "begun"
    parent = [
        delegate(run_in_background=True, isolation="worktree"),
        call("Bash", command=f"until test -e {begun}; do sleep 0.05; done"),
        call("TaskStop", id="agent-1"),
        call("SendMessage", to="agent-1", message="More"),
        "Done",
    ]
    child = [call("Bash", command=f"touch b {begun}; sleep 600")]
    outcome = await engine.run(ONE_PHASE, model=family(engine, parent, More=[write("c"), "."], Help=child))
    assert outcome.status == "succeeded" and (await engine.result("a"))["changed"] == ["b", "c"]
    assert worktrees() == []


async def test_a_worktree_that_holds_nothing_is_not_left_behind(engine, project, settings):
    settings(permission_mode="bypass")
    make_repo(project.path, {"a": "old\n"})
    begun = project.path.parent / "begun"
    parent = [
        delegate(run_in_background=True, isolation="worktree"),
        call("Bash", command=f"until test -e {begun}; do sleep 0.05; done"),
        call("TaskStop", id="agent-1"),
        call("EnterWorktree"),
        "Done",
    ]
    model = family(engine, parent, Help=[call("Bash", command=f"touch {begun}; sleep 600")])
    assert (await engine.run(ONE_PHASE, model=model)).status == "succeeded"
    *_, stopped, entered = await results(engine)
    assert "not merged" not in stopped and "You are in the worktree" in entered and worktrees() == []
