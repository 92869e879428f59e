"""What a schedule needs of a repository, and what its runs leave in it."""

import pytest

from mewcode.scheduler.environment import keys_file
from mewcode.scheduler.readiness import still_needed
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.schedule_file import schedule_from
from mewcode.scheduler.schedules import add_schedule
from support.repos import git, make_repo

EDIT, PUBLISH = "{id: a, run: echo new > a.txt}", "{id: b, publish: {branch: {name: kept}}}"


def add(project, phases):
    make_repo(project.path, {"a.txt": "a\n", "job.yaml": f"workspace: worktree\nphases: [{phases}]"})
    with Registry() as registry:
        written = {"name": "job", "workflow": "job.yaml", "cron": "@yearly"}
        return add_schedule(registry, schedule_from(written), project.path)


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("phases", "worktrees", "branches"),
    [("{id: a, run: 'true'}", 1, 1), (f"{EDIT}, {PUBLISH}", 1, 2), (EDIT, 2, 2)],
    ids=["unchanged", "published", "unsaved"],
)
def test_a_run_that_succeeds_keeps_only_unsaved_work(project, phases, worktrees, branches):
    add(project, phases)
    project.run("schedule", "run", "job")
    assert len(git(project.path, "worktree", "list").splitlines()) == worktrees
    assert len(git(project.path, "branch").splitlines()) == branches
    if PUBLISH in phases:
        with Registry() as registry:
            assert "+new" in project.run("flow", "diff", registry.slots("job")[0].run_id).stdout


@pytest.mark.parametrize(("phases", "count"), [(PUBLISH, 1), (EDIT, 0)])
async def test_a_remote_must_open_with_the_schedules_keys(project, phases, count):
    added = add(project, phases)
    assert not await still_needed(added)
    git(project.path, "remote", "add", "origin", str(project.path))
    assert not await still_needed(added)
    git(project.path, "config", "remote.origin.uploadpack", 'test -n "$MY_KEY" && git-upload-pack')
    assert any("git ls-remote" in need for need in await still_needed(added)) == bool(count)
    keys_file().write_text("MY_KEY=a-value-that-is-secret")
    keys_file().chmod(0o600)
    assert not await still_needed(added)
