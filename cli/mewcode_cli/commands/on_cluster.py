"""Hands a run to the cluster for a command, and follows it or leaves it there."""

import asyncio

from mewcode.base import paths
from mewcode.base.events import Event, Notice
from mewcode.cluster.connections import open_cluster
from mewcode.cluster.dispatch import follow, submit, warn_without_workers
from mewcode.engine.launch import Launch
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.engine.run import Host
from mewcode.journal.history import History
from mewcode.journal.store import Store
from mewcode_cli.common.display.text import complain, say, say_json
from mewcode_cli.common.runner import drive, with_store


def run_on_cluster(launch: Launch, task_queue: str | None, *, detach: bool, as_json: bool) -> int:
    """Returns the exit code."""

    async def submit_and_follow(host: Host, interrupt: asyncio.Event) -> Outcome | None:
        async with open_cluster(launch.directory) as cluster:
            return await follow(cluster, await submit(cluster, launch, host, task_queue), host, interrupt)

    async def only_submit(store: Store) -> Outcome:
        host = Host(paths.home(), store, _show_notice)
        async with open_cluster(launch.directory) as cluster:
            history = await History.load(cluster.store, await submit(cluster, launch, host, task_queue))
            await warn_without_workers(cluster, history, host)
            return recorded_outcome(history)

    if not detach:
        return drive(submit_and_follow, as_json=as_json)
    outcome = with_store(only_submit)
    if as_json:
        say_json(outcome.to_json())
    else:
        say(outcome.run_id)
    complain(f"Follow it with: mewcode flow watch {outcome.run_id}")
    return 0


def _show_notice(event: Event) -> None:
    if isinstance(event, Notice):
        complain(f"{event.level}: {event.message}")
