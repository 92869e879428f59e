"""The engine on PostgreSQL, and the commands that reach its runs. Temporal takes no part."""

import asyncio

import pytest

from mewcode.base import paths
from mewcode.engine.launch import Launch
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.journal.postgres import PostgresStore
from mewcode.spec.loader import load_workflow
from support.cli import configure, finish
from support.postgres import PASSWORD

pytestmark = pytest.mark.cluster
WORKFLOW = """
    name: shared
    phases:
      - {id: first, run: echo first >> log}
      - {id: held, run: "echo held >> log; until [ -e go ]; do sleep 0.05; done"}
      - {id: keep, remember: {seen: 1}}
      - {id: last, run: echo last >> log}
"""


@pytest.fixture
async def running(project, database_url, temporal_address, monkeypatch, tmp_path):
    """The task of the run `remote`, held in its second phase, on a machine with another home."""
    monkeypatch.setenv("CLUSTER_URL", database_url)
    configure(cluster={"database_url": "${CLUSTER_URL}", "temporal": {"address": temporal_address}})
    store = PostgresStore(database_url)
    launch = Launch(load_workflow(project.write("flow.yaml", WORKFLOW)), project.path, run_id="remote")
    host = Host(tmp_path / "worker", store.leased("remote", 1, 1), lambda event: None)
    task = asyncio.create_task(start_run(launch, host, asyncio.Event()))
    async with asyncio.timeout(60):
        while "held" not in project.lines("log"):
            assert not task.done(), task.result()
            await asyncio.sleep(0.02)
    yield task
    task.cancel()
    await asyncio.wait([task])
    await store.close()


async def command(project, *arguments, **options):
    return await asyncio.to_thread(project.run, *arguments, **options)


async def test_a_crash_of_the_server_in_mid_run_repeats_nothing_and_watch_goes_on(project, running, postgres):
    watcher = project.start("flow", "watch", "remote", "--json")
    await asyncio.to_thread(watcher.stderr.readline)
    await asyncio.to_thread(postgres.stop, "immediate")
    project.write("go", "")
    await asyncio.to_thread(postgres.start)
    assert (await running).status == "succeeded"
    assert project.lines("log") == ["first", "held", "last"]
    assert (await asyncio.to_thread(finish, watcher)).json["status"] == "succeeded"


async def test_commands_reach_both_kinds_of_run(project, running):
    local = project.write("local.yaml", "name: local\nphases: [{id: only, run: 'true'}]")
    await command(project, "flow", "run", local, "--run-id", "here")
    listed = (await command(project, "flow", "runs", "--json")).json
    assert [(run["run_id"], run["status"]) for run in listed] == [
        ("here", "succeeded"),
        ("remote", "running"),
    ]
    assert (await command(project, "flow", "show", "rem", "--json")).json["phases"][0]["path"] == "first"
    assert (await command(project, "flow", "pause", "remote", "--json")).json["status"] == "running"
    project.write("go", "")
    assert (await running).status == "paused"
    assert (await command(project, "flow", "cancel", "remote", "--json")).json["status"] == "cancelled"
    exported = (await command(project, "flow", "export", "remote")).stdout
    assert "first" in exported and PASSWORD not in exported
    assert (await command(project, "gc", "--older-than", "0s", "--json")).json["removed"] == ["here"]
    assert (await command(project, "gc", "remote", "--json")).json["removed"] == ["remote"]
    assert (await command(project, "flow", "runs", "--json")).json == []
    assert not paths.run_folder(paths.home(), "remote").exists()


async def test_an_answer_reaches_a_run_that_goes_on_elsewhere(
    project, database_url, temporal_address, tmp_path
):
    workflow = """
        name: asking
        phases:
          - id: both
            parallel:
              - {id: held, run: "until [ -e go ]; do sleep 0.05; done"}
              - {id: question, ask: Which way?}
    """
    configure(cluster={"database_url": database_url, "temporal": {"address": temporal_address}})
    store = PostgresStore(database_url)
    launch = Launch(load_workflow(project.write("flow.yaml", workflow)), project.path, run_id="remote")
    host = Host(tmp_path / "worker", store.leased("remote", 1, 1), lambda event: None)
    running = asyncio.create_task(start_run(launch, host, asyncio.Event()))

    async def recorded(kind):
        async with asyncio.timeout(60):
            while not (found := [each for each in await store.read("remote") if each.kind == kind]):
                await asyncio.sleep(0.05)
        return found[0]

    await recorded("question")
    answering = asyncio.create_task(command(project, "flow", "answer", "remote", "left", "--json"))
    assert "left" in (await recorded("answer")).data.values()
    project.write("go", "")
    assert (await running).status == (await answering).json["status"] == "succeeded"
    await store.close()
