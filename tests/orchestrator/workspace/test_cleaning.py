import pytest

from mewcode.base import paths
from mewcode.config.worktree import WorktreeSettings
from mewcode.engine.patches import apply_run
from mewcode.engine.run import Host
from mewcode.engine.worktree_cleanup import clean_worktrees, release_run_files
from mewcode.journal.history import History
from mewcode.process.git import GitError
from mewcode.workspace.retention import prune_snapshots
from mewcode.workspace.snapshots import Snapshot
from support.cli import configure
from support.repos import commit, git, make_repo, write_files

AT_ONCE = WorktreeSettings(stale_cutoff_hours=0)


@pytest.fixture
async def workspace(sessions, project):
    make_repo(project.path, {"a": "1"})
    write_files(project.path, {"dirty": ""})
    return await sessions.open("worktree")


async def clean(sessions, settings=AT_ONCE, dry_run=False):
    return await clean_worktrees(paths.home(), sessions.store, settings, dry_run)


async def test_only_a_stale_worktree_of_a_finished_run_goes(sessions, project, workspace):
    assert await clean(sessions) == []
    await sessions.end("failed")
    assert await clean(sessions) == []
    await sessions.open()
    await sessions.end("succeeded")
    assert await clean(sessions, WorktreeSettings()) == []
    assert await clean(sessions, dry_run=True) == [str(workspace.root)]
    assert workspace.root.exists()
    assert await clean(sessions) == [str(workspace.root)]
    assert not workspace.root.parent.exists()
    assert git(project.path, "branch") == "* main"
    assert len(git(project.path, "worktree", "list").splitlines()) == 1


async def test_changes_are_kept_until_they_are_applied(sessions, workspace):
    await sessions.end("succeeded")
    write_files(workspace.root, {"a": "by hand"})
    host = Host(paths.home(), sessions.store, lambda event: None)

    async def release():
        return await release_run_files(paths.home(), await History.load(sessions.store, "r1"))

    assert (await clean(sessions), await release()) == ([], False)
    await apply_run(host, "r1")
    await apply_run(host, "r1", saved=1)
    assert not await release()
    await apply_run(host, "r1")
    assert await release()
    assert not workspace.root.exists()


async def test_commits_are_kept_until_they_are_merged(sessions, project, workspace):
    commit(workspace.root, {"a": "2"})
    await sessions.end("succeeded")
    assert await clean(sessions) == []
    (project.path / "dirty").unlink()
    git(project.path, "merge", "--quiet", "mewcode/r1")
    assert await clean(sessions) == [str(workspace.root)]
    assert git(project.path, "branch") == "* main"


async def test_an_unmerged_branch_keeps_its_worktree(sessions, workspace):
    branch = await workspace.isolate("b", workspace.base)
    write_files(branch.root, {"a": "2"})
    commit(branch.root, {})
    kept = await workspace.isolate("kept", await branch.snapshot())
    unchanged = await workspace.isolate("unchanged", workspace.base)
    await sessions.end("succeeded")
    assert await clean(sessions) == [str(workspace.root), str(unchanged.root)]
    assert (branch.root / "a").read_text() == (kept.root / "a").read_text() == "2"


async def test_a_new_run_cleans_once_in_an_interval(engine, project):
    make_repo(project.path, {"a": "1"})
    configure(worktree={"stale_cutoff_hours": 0})
    for name in ("first", "second", "third"):
        await engine.run("workspace: worktree\nphases: [{id: a, run: 'true'}]", run_id=name)
    assert sorted(each.name for each in paths.home().glob("worktrees/[a-z]*")) == ["second", "third"]


async def test_pruning_keeps_what_journals_hold_and_waits_for_runs(sessions, project, workspace):
    store, base = workspace.store, Snapshot(*workspace.base)
    write_files(workspace.root, {"a": "journaled"})
    kept = Snapshot(*await workspace.snapshot())
    write_files(project.path, {"a": "not journaled"})
    loose = await store.take(project.path)
    (store.path / "shadow/tmp_left").touch()

    await prune_snapshots(paths.home(), sessions.store)
    assert await store.diff(base, loose)
    await sessions.end()
    for _ in range(2):
        await prune_snapshots(paths.home(), sessions.store)

    assert "+journaled" in (await store.diff(base, kept))[0].patch
    assert not list((store.path / "shadow").iterdir())
    with pytest.raises(GitError):
        await type(store)(store.path).diff(base, loose)
    assert await (await sessions.open()).store.take(project.path) == loose
