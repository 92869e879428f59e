import shutil
import sqlite3
from contextlib import closing

import pytest

from mewcode import paths
from mewcode.journal.sqlite import SqliteStore
from support.cli import configure
from support.repos import make_repo

FINE = "phases: [{id: a, run: echo fine}]"


def age(days):
    with closing(sqlite3.connect(paths.home() / "journal.db")) as db, db:
        db.execute("UPDATE runs SET updated = updated - ?", (days * 86400,))


def gc(project, *arguments, **options):
    return project.run("gc", "--json", *arguments, **options).json


@pytest.mark.exhaustive
async def test_old_finished_runs_go_and_resumable_ones_only_when_asked(engine, project):
    await engine.run("phases: [{id: a, run: head -c 2000000 /dev/urandom | base64}]", run_id="done")
    await engine.run("phases: [{id: a, run: exit 1}]", run_id="failed")
    await engine.run("phases: [{id: a, ask: Sure?}]", run_id="waiting")
    age(31)
    await engine.run(FINE, run_id="fresh")
    scratch = paths.private_folder(paths.scratch_folder(paths.home(), "done"))

    assert gc(project, "--dry-run")["removed"] == ["done"]
    assert scratch.exists()
    done = gc(project)
    assert (done["removed"], sorted(done["kept"])) == (["done"], ["failed", "waiting"])
    assert not scratch.exists()
    assert not paths.run_folder(paths.home(), "done").exists()
    assert sum(file.stat().st_size for file in paths.home().glob("journal.db*")) < 300_000

    assert (await engine.run(FINE, run_id="done")).last_text == "fine"
    assert (await engine.history()).entry.status == "succeeded"
    assert gc(project, "failed")["removed"] == ["failed"]
    configure(gc={"keep_days": 0})
    assert gc(project, "--resumable")["removed"] == ["done", "fresh", "waiting"]


@pytest.mark.exhaustive
async def test_an_owned_run_and_unsaved_work_stay(engine, project):
    make_repo(project.path, {"a": "a"})
    await engine.run("workspace: worktree\nphases: [{id: a, run: echo work > a}]", run_id="unsaved")
    await engine.run(FINE, run_id="owned")
    store = SqliteStore(paths.home())
    assert await store.acquire("owned")
    kept = gc(project, "owned", "unsaved", expect=1)["kept"]
    await store.release("owned")
    assert kept["owned"] == "it is running"
    assert "unsaved work" in kept["unsaved"]
    shutil.rmtree(paths.home() / "worktrees" / "unsaved")
    assert gc(project, "--older-than", "0")["removed"] == ["owned", "unsaved"]
    assert not list(paths.home().glob("snapshots/*/objects/*/*"))


def test_an_age_needs_a_unit(project):
    assert "such as 30d" in project.run("gc", "--older-than", "30", expect=2).stderr
