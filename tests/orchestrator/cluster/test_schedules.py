"""Schedules that Temporal keeps time for."""

import json
import time
from datetime import UTC, datetime, timedelta

import pytest
from temporalio.client import ScheduleBackfill

from mewcode.cluster import schedules
from mewcode.cluster.connections import open_cluster
from mewcode.cluster.slots import fire, save_schedule, temporal_id
from mewcode.engine.control import halt_run
from mewcode.engine.run import Host
from mewcode.scheduler.schedule_file import schedule_from
from support.serving import Server

pytestmark = pytest.mark.cluster

WORKFLOW = """phases: [{id: mark, run: 'echo "$MEWCODE_RUN_ID $(cat README.md)" >> "$MARKS/ran"'}]"""
HOUR = 3600


async def test_temporal_fires_a_slot_once_under_its_usual_id_at_the_remotes_tip(site):
    slot = datetime.now(UTC).replace(second=0, microsecond=0) - timedelta(minutes=30)
    site.project.write("flow.yaml", WORKFLOW)
    site.project.write(
        "tidy.yaml", f"{{workflow: flow.yaml, cron: '{slot.minute} * * * *', timezone: Europe/Berlin}}"
    )
    added = site.project.run("schedule", "add", "tidy.yaml", "--cluster").stdout
    assert "mewcode worker" in added and "schedule run tidy --cluster" in added
    site.project.write("README.md", "Newer.")
    site.push()
    worker = site.start_worker("first")
    run_id = f"tidy-{slot:%Y%m%dT%H%M}Z"
    async with open_cluster(site.project.path) as cluster:
        handle = cluster.temporal.get_schedule_handle(temporal_id("tidy"))
        assert (await handle.describe()).info.next_action_times[0] == slot + timedelta(hours=1)
        await handle.backfill(ScheduleBackfill(slot - timedelta(minutes=90), slot + timedelta(minutes=1)))
        worker.wait_to_say(f"{run_id}: succeeded")
        assert (await fire(cluster, "tidy", int(slot.timestamp()))).status == "succeeded"
        assert site.lines("ran") == [f"{run_id} Newer."]
        [listed] = site.project.run("schedule", "list", "--cluster", "--json").json
        assert [(each["status"], each["run_id"]) for each in listed["slots"]] == [
            ("succeeded", run_id),
            ("missed", None),
        ]

        site.project.run("schedule", "pause", "tidy", "--cluster")
        [job] = site.project.run("schedule", "digest", "TIDY", "--json").json
        assert [(each["result"], each["next_command"]) for each in job["items"]] == [
            ("missed", "mewcode schedule run tidy --cluster"),
            ("nothing to do", ""),
            ("paused", "mewcode schedule resume tidy --cluster"),
        ]
        assert (await handle.describe()).schedule.state.paused
        assert (
            site.project.run("schedule", "run", "tidy", "--cluster", "--json").json["status"] == "succeeded"
        )
        site.project.run("schedule", "resume", "tidy", "--cluster")
        assert not (await handle.describe()).schedule.state.paused
        site.project.run("schedule", "remove", "tidy", "--cluster")
        assert await fire(cluster, "tidy", int(slot.timestamp()) + HOUR) is None


async def test_the_digest_and_the_web_view_notice_a_slot_that_no_worker_fired(site):
    site.project.write("flow.yaml", WORKFLOW)
    schedule = schedule_from({"name": "idle", "workflow": "flow.yaml", "cron": "@hourly", "timezone": "UTC"})
    async with open_cluster(site.project.path) as cluster:
        added = await schedules.add_schedule(cluster, schedule, site.project.path, None)
        await save_schedule(cluster.store, added.changed(served_until=time.time() - 3 * HOUR))
        with Server(site.project) as server:
            [job] = server.get("/digest")["jobs"]
            assert [(each["result"], each["next_command"]) for each in job["items"]] == [
                ("did not run", "mewcode worker")
            ]
            assert [each["name"] for each in server.get("/schedules")["cluster_schedules"]] == ["idle"]
            await fire(cluster, "idle", int(time.time()) // HOUR * HOUR)
            [job] = server.get("/digest")["jobs"]
            assert [each["result"] for each in job["items"]] == ["running"]
            await schedules.remove_schedule(cluster, "idle")
            assert server.get("/digest")["jobs"] == []


async def statuses(site, name, count, after_each=None, **keys):
    """Of consecutive slots that are fired on time, with no worker."""
    site.project.write("flow.yaml", WORKFLOW)
    schedule = schedule_from(
        {"name": name, "workflow": "flow.yaml", "cron": "@hourly", "timezone": "UTC", **keys}
    )
    first, found = (int(time.time()) // HOUR + 1) * HOUR, []
    async with open_cluster(site.project.path) as cluster:
        await schedules.add_schedule(cluster, schedule, site.project.path, None)
        assert await fire(cluster, name, first + 60) is None
        for number in range(count):
            slot = await fire(cluster, name, first + number * HOUR)
            found.append(slot.status)
            if after_each:
                await after_each(cluster, slot)
        await schedules.remove_schedule(cluster, name)
    return found


async def test_overlap(site):
    assert await statuses(site, "skipping", 2) == ["running", "skipped"]
    assert await statuses(site, "queueing", 2, overlap="queue") == ["running", "queued"]


async def test_a_days_cap_shrinks_a_runs_budget_and_then_refuses(site):
    async def remove_unseen(cluster, slot):
        if slot.run_id:
            assert slot.caps == {"usd": 2}
            await halt_run(Host(site.folder, cluster.store, print), slot.run_id, "cancelled")
            await cluster.store.acquire(slot.run_id)
            await cluster.store.delete(slot.run_id)

    caps = {"budget": {"usd": 5}, "daily_budget": {"usd": 2}}
    assert await statuses(site, "capped", 2, remove_unseen, **caps) == ["running", "over_cap"]


async def test_a_schedule_that_keeps_failing_pauses_itself(site):
    async def lose_the_remote(cluster, slot):
        if slot.run_id:
            await halt_run(Host(site.folder, cluster.store, print), slot.run_id, "cancelled")
            (site.folder / "remote.git").rename(site.folder / "gone.git")

    found = await statuses(site, "failing", 4, lose_the_remote, pause_after_failures=2)
    assert found == ["running", "broken", "broken", "skipped"]


def test_a_night_on_a_worker_fetches_sets_the_project_up_and_publishes_the_fix(site):
    setup = "mkdir -p node_modules/.bin && install check.sh node_modules/.bin/verify"
    site.project.write(".mewcode/config.yaml", json.dumps({"project": {"setup": setup, "test": "verify"}}))
    site.project.write("check.sh", "#!/bin/sh\ngrep -q good README.md\n")
    site.push()
    site.project.run("trust", "--yes")
    site.git("switch", "-q", "-c", "mine")
    site.project.write("private.txt", "Not pushed.")
    site.commit()
    calls = [{"Bash": {"command": "echo good >README.md; verify"}}]
    approved = {"output": {"summary": "Sound.", "findings": []}}
    replies = [{"phase": "edit", "turns": [{"calls": calls}, "Fixed."]}, {"turns": [approved]}]
    script = site.project.write("../script.json", json.dumps({"replies": replies}))
    site.start_worker("first")
    options = ("--model", f"script:{script}", "--permission-mode", "bypass", "--cluster")
    site.project.run("flow", "run", "fix-tests", "-i", "publish=true", *options)
    assert site.git("-C", "../remote.git", "diff", "--name-only", "main", "mewcode/fix-tests") == "README.md"
