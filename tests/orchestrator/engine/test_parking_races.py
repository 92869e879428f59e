"""A request that arrives when the run has decided to park, but still has its owner."""

import asyncio
from dataclasses import replace

import pytest

from mewcode.base import paths
from mewcode.engine.control import answer_run, halt_run
from mewcode.engine.launch import Launch
from mewcode.engine.observers import Observer
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.journal.sqlite import SqliteStore
from mewcode.spec.loader import load_workflow


class SlowToEnd(Observer):
    """As a `run_end` hook is. It lasts until the owner has taken a request from its inbox."""

    def __init__(self, store):
        self.is_ending, self._was_asked = asyncio.Event(), asyncio.Event()
        collect = store.collect

        async def noting(run_id):
            if requests := await collect(run_id):
                self._was_asked.set()
            return requests

        store.collect = noting

    async def run_ended(self, context, ending):
        self.is_ending.set()
        await self._was_asked.wait()


@pytest.fixture
async def parking(engine, project):
    """The host of another process. The owner lets go only once it is asked after it has parked."""
    store, other = SqliteStore(paths.home()), SqliteStore(paths.home())
    release, post, lets_go = store.release, other.post, asyncio.Event()

    async def release_late(run_id):
        await lets_go.wait()
        await release(run_id)

    async def post_and_note(run_id, ticket, request):
        if request and (await other.entry(run_id)).status == "waiting":
            lets_go.set()
        await post(run_id, ticket, request)

    store.release, other.post = release_late, post_and_note
    slow = SlowToEnd(store)
    host = Host(paths.home(), store, engine.events.append, observers=[slow])
    definition = load_workflow(project.write("flow.yaml", "phases: [{id: go, ask: Go on?}]"))
    launch = Launch(definition, project.path, run_id="job")
    session = asyncio.create_task(start_run(launch, host, engine.interrupt))
    await slow.is_ending.wait()
    yield replace(host, store=other)
    lets_go.set()
    await session
    await store.close()
    await other.close()


@pytest.mark.exhaustive
async def test_an_answer_leaves_the_run_to_whoever_gave_it(parking):
    assert await answer_run(parking, "job", "yes")


@pytest.mark.exhaustive
async def test_a_pause_holds(parking):
    await halt_run(parking, "job", "paused")
    assert (await parking.store.entry("job")).status == "paused"


async def test_an_answer_does_not_retry_a_run_that_took_it_and_failed(engine, project):
    store, other = SqliteStore(paths.home()), SqliteStore(paths.home())
    workflow = """
        phases:
          - id: both
            parallel:
              - {id: busy, run: 'until [ -e answered ]; do sleep 0.02; done'}
              - {id: go, ask: "Go on?"}
          - {id: then, run: 'false'}
    """
    launch = Launch(load_workflow(project.write("flow.yaml", workflow)), project.path, run_id="job")
    host = Host(paths.home(), store, engine.events.append)
    session = asyncio.create_task(start_run(launch, host, engine.interrupt))
    post = other.post

    async def recorded(kind):
        while not any(record.kind == kind for record in await other.read("job")):
            assert not session.done()
            await asyncio.sleep(0.01)

    async def post_and_look_away(run_id, ticket, request):
        await post(run_id, ticket, request)
        await recorded("answer")
        project.write("answered", "")
        await session

    await recorded("question")
    other.post = post_and_look_away
    assert not await answer_run(replace(host, store=other), "job", "yes")
    assert session.result().status == "failed"
    await store.close()
    await other.close()
