"""Each teammate that writes has a worktree."""

import pytest

from support.repos import git, make_repo
from support.subagents import ONE_PHASE, call, write
from support.teams import WAITS, claim, complete, create, send, task, team, told, until


def leads_folder(project):
    """Written whole, the path would lead to the teammate's copy."""
    return f"'{project.path.parent}'/{project.path.name}"


@pytest.fixture(autouse=True)
def repository(project, settings):
    settings(permission_mode="bypass")
    make_repo(project.path, {"same.txt": "old\n"})


def shell(command):
    return call("Bash", command=command)


@pytest.mark.exhaustive
async def test_a_task_is_merged_before_the_one_that_waits_for_it_begins(engine, project, tmp_path):
    done, seen = tmp_path / "done", tmp_path / "seen"
    model = team(
        engine,
        [task("Write"), task("Copy", 1), create("ann", "bob"), *WAITS],
        ann_1=[
            claim(1),
            until(tmp_path / "up"),
            write("a.txt", "A"),
            complete(1),
            shell(f"touch {done}"),
            until(seen),
            "Ended",
        ],
        bob_1=[
            shell(f"touch {tmp_path}/up"),
            until(done),
            claim(2),
            shell(f"cp a.txt b.txt; touch {seen}"),
            complete(2),
            "Ended",
        ],
    )
    assert (await engine.run(ONE_PHASE, model=model)).status == "succeeded"
    assert project.lines("a.txt") == project.lines("b.txt") == ["A"]
    assert len(git(project.path, "worktree", "list").splitlines()) == 1


@pytest.mark.exhaustive
async def test_a_woken_teammate_has_what_has_changed_meanwhile(engine, project):
    model = team(
        engine,
        [create("ann"), "Waiting", shell("echo lead >> a.txt"), send("ann", "More"), *WAITS],
        ann=[shell("echo ann >> a.txt"), "Ended"],
    )
    outcome = await engine.run(ONE_PHASE, model=model)
    assert project.lines("a.txt") == ["ann", "lead", "ann"]
    assert not any("Rebuilt" in each.message for each in outcome.notices)


@pytest.mark.exhaustive
async def test_a_conflict_keeps_the_task_open_until_it_is_redone(engine, project):
    clash = shell(f"echo ann > same.txt; echo new > own.txt; echo lead > {leads_folder(project)}/same.txt")
    model = team(
        engine,
        [task("Edit"), create("ann"), *WAITS],
        ann=[claim(1), clash, complete(1), shell("echo ann >> same.txt"), complete(1), "Ended"],
    )
    assert (await engine.run(ONE_PHASE, model=model)).status == "succeeded"
    assert "The task stays open. Your changes were not merged" in await told(engine, "ann")
    assert (project.lines("same.txt"), project.lines("own.txt")) == (["lead", "ann"], ["new"])


@pytest.mark.parametrize("woken", [False, True])
async def test_work_that_could_not_be_merged_fails_the_phase_unless_it_is_redone(engine, project, woken):
    model = team(
        engine,
        [create("ann"), "Waiting", *[send("ann", "Redo")] * woken, *WAITS],
        ann_1=[shell(f"echo ann > same.txt; echo lead > {leads_folder(project)}/same.txt"), "Ended"],
        ann_2=[shell("echo ann >> same.txt"), "Redone"],
    )
    outcome = await engine.run(ONE_PHASE, model=model)
    assert project.lines("same.txt") == ["lead", *["ann"] * woken]
    if woken:
        assert outcome.status == "succeeded"
        assert "redo your changes" in await told(engine, "ann/2")
    else:
        assert "they conflict in same.txt" in outcome.error["message"]
