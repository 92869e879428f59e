"""Views over many runs: schedules, the digest and spend."""

from datetime import UTC, datetime
from typing import Any

from mewcode.cluster.overview import cluster_schedules
from mewcode.journal.store import Store
from mewcode.scheduler.digest import collect_digest, total_of
from mewcode.scheduler.follower import latest_slots
from mewcode.scheduler.readiness import is_served
from mewcode.scheduler.registry import Registry
from mewcode_cli.common.display.digest import as_data
from mewcode_cli.common.display.schedules import schedule_json
from mewcode_cli.common.options import SLOTS_LISTED, parse_since
from mewcode_steps.reports.metrics import collect_stats
from mewcode_steps.reports.tally import Figures


async def schedules(store: Store) -> dict[str, Any]:
    with Registry() as registry:
        listed = [
            schedule_json(each, await latest_slots(registry, store, each.name, SLOTS_LISTED))
            for each in registry.schedules()
        ]
    shared = [
        schedule_json(each, slots[::-1][:SLOTS_LISTED]) for each, slots in await cluster_schedules(store)
    ]
    return {"schedules": listed, "served": is_served(), "cluster_schedules": shared}


async def digest(store: Store, since: str) -> dict[str, Any]:
    with Registry() as registry:
        jobs = await collect_digest(registry, store, _ago(since), shared=await cluster_schedules(store))
    return {"jobs": as_data(jobs), "usage": total_of(jobs).public()}


async def stats(store: Store, since: str, project: str | None) -> dict[str, Any]:
    collected = await collect_stats(store, _ago(since).timestamp(), project)
    return {"total": _row("total", collected.total)} | {
        f"{group}s": [_row(name, figures) for name, figures in collected.groups[group].items()]
        for group in ("day", "workflow", "model")
    }


def _row(name: str, figures: Figures) -> dict[str, Any]:
    usage = figures.usage
    return {"name": name, "calls": figures.calls, "usage": usage.public(), "known_usd": round(usage.usd, 8)}


def _ago(since: str) -> datetime:
    return datetime.fromtimestamp(parse_since(since, name="`since`", in_seconds=True), UTC)
