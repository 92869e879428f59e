"""Workers and servers fail in mid-run."""

import asyncio
import signal
import time

import psutil
import pytest

from mewcode.base import paths
from mewcode.cluster.connections import open_cluster
from mewcode.cluster.dispatch import submit
from mewcode.engine.launch import Launch
from mewcode.engine.run import Host
from mewcode.spec.loader import load_workflow
from support.cli import configure, finish, wait_until
from support.cluster import HEARTBEAT_TIMEOUT, Cable

pytestmark = pytest.mark.cluster

WORKFLOW = """
    budget: {tokens: 1000000}
    workspace:
      setup: ['mkdir -p built && echo "$WORKER" > built/by']
    phases:
      - {id: before, run: 'echo "$WORKER" >> "$MARKS/before"; echo 1 > phase.txt'}
      - {id: work, agent: Do it., model: "script:replies.yaml", permissions: {mode: bypass}}
      - {id: after, run: 'cat phase.txt a.txt built/by; git log -1 --format=%s'}
    outputs:
      seen: "{{ phases.after.stdout }}"
      changed: "{{ phases.work.changed }}"
"""
REPLIES = """
    - calls: [{WriteFile: {file_path: a.txt, content: "one\\n"}}]
    - calls: [{Bash: {command: 'echo "$WORKER" >> "$MARKS/bash"; echo b > b.txt; git add b.txt; git commit -qm Agent'}}]
    - calls: [{Bash: {command: 'echo $$ >> "$MARKS/stuck"; until [ -e "$MARKS/go" ]; do sleep 0.1; done'}}]
    - calls: [{EditFile: {file_path: "FIRST/a.txt", old_string: one, new_string: two}}]
    - Done.
"""


def stuck_in_an_agent(site):
    """The model keeps to the first worker's absolute paths."""
    first = site.start_worker("first")
    site.project.write("flow.yaml", WORKFLOW)
    site.project.write("replies.yaml", REPLIES.replace("FIRST", f"{first.home}/worktrees/job/project"))
    following = site.project.start("flow", "run", "flow.yaml", "--cluster", "--run-id", "job", "--json")
    site.wait_for("stuck")
    return first, following


def check_outcome(site, following, last_worker):
    outputs = finish(following).json["outputs"]
    assert outputs["seen"].split() == ["1", "two", last_worker, "Agent"]
    assert outputs["changed"] == ["a.txt", "b.txt"]
    assert site.lines("before") == site.lines("bash") == ["first"]
    assert len(site.lines("stuck")) == 1
    history = site.history("job")
    assert len(history.under("work", "settle")) == 5
    for key in ("before/command", "work/turn/1/tool/0", "work/turn/2/tool/0"):
        between = history.records[history.get("intent", key).seq : history.get("result", key).seq]
        assert "files" in [record.kind for record in between], f"{key} could outlast its files"


def test_a_worker_killed_in_mid_agent_is_replaced_with_its_files(site):
    first, following = stuck_in_an_agent(site)
    second = site.start_worker("second")
    first.kill()
    check_outcome(site, following, "second")
    told = str([record.data for record in site.history("job").records])
    assert f"The working directory is now {second.home}/worktrees/job/project" in told

    patch = site.project.run("flow", "diff", "job").stdout
    assert "+two" in patch and "built" not in patch and "flow.yaml" not in patch
    site.project.run("flow", "apply", "job")
    assert [site.project.read(name) for name in ("a.txt", "b.txt", "phase.txt")] == ["two\n", "b\n", "1\n"]
    second.wait_to_say("job: succeeded")
    for folder in ("worktrees", "cluster/runs", "snapshots"):
        assert not [each for each in (second.home / folder).iterdir() if each.is_dir()]


def test_a_frozen_worker_that_wakes_cannot_write_and_stops_its_tools(site):
    first, following = stuck_in_an_agent(site)
    tool = psutil.Process(int(site.lines("stuck")[0]))
    site.start_worker("second")
    first.process.send_signal(signal.SIGSTOP)
    check_outcome(site, following, "second")
    before = site.history("job")
    assert tool.is_running()

    first.process.send_signal(signal.SIGCONT)
    first.wait_to_say("Left for another attempt")
    assert not tool.is_running()
    after = site.history("job")
    assert (after.records, after.entry) == (before.records, before.entry)


def test_a_stopped_worker_hands_its_run_on(site):
    first, following = stuck_in_an_agent(site)
    first.process.terminate()
    assert first.process.wait(60) == 0
    site.start_worker("second")
    check_outcome(site, following, "second")


def test_a_worker_goes_on_without_temporal_and_stops_its_tools_without_both_servers(site, postgres):
    cluster = site.settings["cluster"]
    with Cable(cluster["temporal"]["address"]) as temporal, Cable(f"127.0.0.1:{postgres.port}") as database:
        site.settings = site.settings | {
            "cluster": cluster
            | {
                "temporal": {"address": temporal.address},
                "database_url": site.url.replace(database.target, database.address),
            }
        }
        site.start_worker("first")
        site.project.write(
            "flow.yaml",
            """
            phases:
              - {id: one, run: 'echo $$ > "$MARKS/one"; until [ -e "$MARKS/go" ]; do sleep 0.1; done'}
              - {id: two, run: 'echo $$ > "$MARKS/two"; sleep 600'}
            """,
        )
        site.submit("flow.yaml")
        site.wait_for("one")
        temporal.cut()
        time.sleep(HEARTBEAT_TIMEOUT + 1)
        site.mark("go")
        tool = psutil.Process(int(site.wait_for("two")[0]))
        database.cut()
        wait_until(lambda: not tool.is_running())


def test_a_crash_of_postgresql_loses_nothing(site, postgres):
    _, following = stuck_in_an_agent(site)
    before = site.history("job").records
    tool = psutil.Process(int(site.lines("stuck")[0]))
    postgres.stop("immediate")
    site.mark("go")
    wait_until(lambda: not tool.is_running())
    postgres.start()
    check_outcome(site, following, "first")
    after = site.history("job")
    assert after.records[: len(before)] == before
    assert len(after.under("", "worker")) == 1


async def test_a_hundred_queued_runs_all_finish_once_each(site):
    file = site.project.write(
        "flow.yaml", """phases: [{id: mark, run: 'echo "$MEWCODE_RUN_ID $WORKER" >> "$MARKS/ran"'}]"""
    )
    site.push()
    ids = [f"run{number}" for number in range(100)]
    # Here a worker is never lost, and a busy machine must not make it seem so.
    configure(**site.settings | {"cluster": site.settings["cluster"] | {"heartbeat_timeout": 120}})
    async with open_cluster(site.project.path) as cluster:
        host = Host(paths.home(), cluster.store, lambda event: None)
        for run_id in ids:
            await submit(cluster, Launch(load_workflow(file), site.project.path, run_id=run_id), host)
        site.start_worker("first")
        site.start_worker("second")
        async with asyncio.timeout(600):
            while "running" in (statuses := {entry.status for entry in await cluster.store.entries()}):
                await asyncio.sleep(0.5)
    assert statuses == {"succeeded"}
    ran, workers = zip(*map(str.split, site.lines("ran")), strict=True)
    assert sorted(ran) == sorted(ids)
    assert set(workers) == {"first", "second"}
