import asyncio
import json
import shutil
import sqlite3
import subprocess
import time
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from unittest import mock

import pytest

from mewcode.base import paths
from mewcode.journal.sqlite import SqliteStore
from mewcode.scheduler.records import Slot
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.schedule_file import schedule_from
from mewcode.scheduler.schedules import add_schedule
from mewcode.scheduler.upkeep import tidy_when_due
from support.cli import MEWCODE, configure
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


def rolled_back(phase):
    return json.dumps({"phases": [{"id": "try", "loop": {"max": 1, "keep_if": "false", "phases": [phase]}}]})


@pytest.mark.exhaustive
async def test_the_only_copy_of_what_may_be_a_persons_edit_stays_until_its_run_is_named(engine, project):
    make_repo(project.path, {"a": "a"})
    await engine.run(rolled_back({"id": "a", "run": "echo whose > a"}), run_id="command")
    model = engine.script([{"calls": [{"WriteFile": {"file_path": "b", "content": "b"}}]}, "Done."])
    await engine.run(rolled_back({"id": "a", "execute": "Go."}), run_id="tool", model=model)
    done = gc(project, "--older-than", "0", "--resumable")
    assert done["removed"] == ["tool"] and "the only copy of a," in done["kept"]["command"]
    project.run("flow", "apply", "command", "--saved", "1")
    assert project.read("a") == "whose\n"
    assert gc(project, "command")["removed"] == ["command"]


async def test_a_worktree_stays_for_an_ignored_file_that_a_person_put_there(engine, project):
    make_repo(project.path, {".gitignore": ".env\nbuilt\n"})
    for name in ("built", "private"):
        await engine.run("workspace: worktree\nphases: [{id: a, run: touch built}]", run_id=name)
    await asyncio.sleep(0.05)
    (paths.home() / "worktrees/private/project/.env").write_text("mine")
    assert gc(project, "--older-than", "0")["removed"] == ["built"]


async def test_the_scheduler_removes_old_nights_whatever_its_clock_says(engine, project):
    make_repo(project.path, {"a": "a"})
    slots = [Slot("job", at, "succeeded", recorded=1) for at in (60, 120)]
    await engine.run(FINE, run_id="by-hand")
    await engine.run(FINE, run_id=slots[0].run_name)
    fails = "workspace: worktree\nphases: [{id: a, run: echo work > a}, {id: b, run: cat ../../../go a}]"
    failed = await engine.run(fails, run_id=slots[1].run_name)
    store, start = SqliteStore(paths.home()), time.time()
    with Registry() as registry:
        add_schedule(
            registry, schedule_from({"name": "job", "workflow": "review", "cron": "0 2 * * *"}), project.path
        )
        registry.save(*(replace(each, run_id=each.run_name) for each in slots))
        removed = {}
        for day in (0, 365, *range(1, 40, 2)):
            with mock.patch("time.time", return_value=start + day * 86400 + 1):
                removed |= dict.fromkeys(
                    await tidy_when_due(registry, store, lambda: lambda entry: None), day
                )
    await store.close()
    assert removed == {slots[0].run_name: 31} and not Path(failed.worktree).exists()
    (paths.home() / "go").touch()
    assert (await engine.resume()).last_text == "work"


@pytest.mark.exhaustive
@pytest.mark.parametrize("free", [0, 400_000])
def test_gc_frees_a_full_disk(project, bubblewrap, free):
    make_repo(project.path, {"a": "a"})
    noise = "head -c 1500000 /dev/urandom"
    project.write("../w.yaml", f"phases: [{{id: a, run: '{noise} | base64; {noise} > $MEWCODE_RUN_ID'}}]")
    script = f"""
        for run in old kept; do {MEWCODE} flow run ../w.yaml --run-id $run >/dev/null; rm $run; done
        cd $MEWCODE_HOME; cat /dev/zero >filler || truncate --size=-{free} filler
        {MEWCODE} gc old >&2; df --output=avail --block-size=1 . | tail -1; {MEWCODE} flow diff kept --stat
    """
    disk = ["bwrap", "--dev-bind", "/", "/", "--size", "30000000", "--tmpfs", str(paths.home())]
    done = subprocess.run([*disk, "bash", "-ec", script], cwd=project.path, capture_output=True, text=True)
    assert done.returncode == 0 and "kept" in done.stdout, done.stderr
    assert int(done.stdout.split()[0]) > 2_500_000
