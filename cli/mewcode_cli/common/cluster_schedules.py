"""What the schedule commands do with `--cluster`."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Literal, TypeVar

from mewcode.cluster.connections import Cluster, open_cluster
from mewcode.cluster.dispatch import follow, has_workers, no_workers
from mewcode.cluster.slots import recent_slots, shared_schedules
from mewcode.engine.outcome import Outcome
from mewcode.engine.run import Host
from mewcode.scheduler.cron import parse_time
from mewcode.scheduler.records import Registered, Slot
from mewcode.scheduler.schedule_file import Schedule
from mewcode_cli.common.options import here
from mewcode_cli.common.runner import drive

T = TypeVar("T")


def _with_cluster(use: Callable[[Cluster], Awaitable[T]]) -> T:
    """What imports Temporal's SDK is imported inside, once the SDK is known to be there."""

    async def main() -> T:
        async with open_cluster(here()) as cluster:
            return await use(cluster)

    return asyncio.run(main())


def add(schedule: Schedule, source: Path | None, task_queue: str | None) -> tuple[Registered, list[str]]:
    """With what it still needs."""

    async def use(cluster: Cluster) -> tuple[Registered, list[str]]:
        from mewcode.cluster.schedules import add_schedule

        added = await add_schedule(cluster, schedule, here(), source, task_queue)
        queue = added.origin.task_queue
        return added.registered, [] if await has_workers(cluster, queue) else [no_workers(queue)]

    return _with_cluster(use)


def listed(name: str | None, limit: int) -> list[tuple[Registered, list[Slot]]]:
    """Each with its latest slots, newest first."""

    async def use(cluster: Cluster) -> list[tuple[Registered, list[Slot]]]:
        from mewcode.cluster.schedules import find_schedule

        known = await shared_schedules(cluster.store)
        chosen = [await find_schedule(cluster, name)] if name else [known[each] for each in sorted(known)]
        return [
            (each.registered, (await recent_slots(cluster.store, each.name))[::-1][:limit])
            for each in chosen
            if not each.registered.removed
        ]

    return _with_cluster(use)


def change(how: Literal["remove", "pause", "resume"], name: str) -> Registered:
    async def use(cluster: Cluster) -> Registered:
        from mewcode.cluster.schedules import pause_schedule, remove_schedule, resume_schedule

        ways = {"remove": remove_schedule, "pause": pause_schedule, "resume": resume_schedule}
        return await ways[how](cluster, name)

    return _with_cluster(use)


def run(name: str, slot: str | None, *, as_json: bool) -> int:
    """Returns the exit code."""

    async def start_and_follow(host: Host, interrupt: asyncio.Event) -> Outcome | None:
        async with open_cluster(here()) as cluster:
            from mewcode.cluster.schedules import find_schedule, run_by_hand

            zone = (await find_schedule(cluster, name)).registered.zone
            run_id = await run_by_hand(cluster, name, None if slot is None else parse_time(slot, zone))
            return await follow(cluster, run_id, host, interrupt)

    return drive(start_and_follow, as_json=as_json)
