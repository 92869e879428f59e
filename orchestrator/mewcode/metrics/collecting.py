"""Reads the figures of many runs from the journal, in total and by group."""

import asyncio
import json
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from mewcode import paths
from mewcode.errors import JournalError
from mewcode.journal.reading import with_true_status
from mewcode.journal.store import RunEntry, Store
from mewcode.metrics.cache import Cached, read_cache, write_cache
from mewcode.metrics.figures import Figures, RunFacts
from mewcode.metrics.tally import Slice, Tally, tally

GROUPS: dict[str, Callable[[RunEntry, Slice], str]] = {
    "day": lambda _, part: _day(part.began),
    "workflow": lambda run, _: run.workflow,
    "model": lambda _, part: part.model,
    "tool": lambda _, part: part.tool,
    "phase": lambda run, part: part.phase and f"{run.workflow}/{part.phase}",
    "project": lambda run, _: run.project,
    "run": lambda run, _: run.id,
}


@dataclass
class Stats:
    groups: dict[str, dict[str, Figures]]
    """Days are in order, and the others dearest first."""
    total: Figures = field(default_factory=Figures)
    unreadable: dict[str, str] = field(default_factory=dict)
    """The runs that are left out, and why."""

    def add(self, entry: RunEntry, counted: Tally) -> None:
        facts = RunFacts(entry.status, counted.seconds)
        for part in counted.slices:
            rows = [named[name] for by, named in self.groups.items() if (name := GROUPS[by](entry, part))]
            for figures in (self.total, *rows):
                figures.runs[entry.id] = facts
                sums = figures.amounts
                for measure, amount in part.amounts.items():
                    sums[measure] += amount


async def collect_stats(
    store: Store,
    since: float = 0,
    project: str | None = None,
    by: Sequence[str] = ("day", "workflow", "model"),
) -> Stats:
    """What was done from the Unix time `since` on, in one project or in all. `by` names `GROUPS`."""
    stats = Stats({name: defaultdict(Figures) for name in by})
    entries, cached = await store.entries(project), read_cache(paths.home(), project)
    new: dict[str, Cached] = {}
    for entry in entries:
        if entry.status != "running" and entry.updated < since:
            continue
        # A run that began before `since` counts in part, and only whole tallies are kept.
        is_whole = entry.created >= since
        try:
            counted = await _still_true(store, entry, cached.get(entry.id)) if is_whole else None
            if counted is None:
                # SQLite never yields, and a server may have other requests.
                await asyncio.sleep(0)
                counted = tally(await store.read(entry.id), 0 if is_whole else since)
                if is_whole:
                    new[entry.id] = Cached(entry.project, _stamp(entry), json.dumps(counted))
        except JournalError as error:
            # This raises if the fault is the database's, and not this run's.
            await store.entry(entry.id)
            stats.unreadable[entry.id] = str(error)
            continue
        stats.add(await with_true_status(store, entry), counted)
    write_cache(paths.home(), new, cached.keys() - {entry.id for entry in entries})
    for name, rows in stats.groups.items():
        stats.groups[name] = dict(sorted(rows.items(), key=(lambda row: row[0]) if name == "day" else _rank))
    return stats


async def _still_true(store: Store, entry: RunEntry, cached: Cached | None) -> Tally | None:
    if cached is None or cached.stamp != _stamp(entry):
        return None
    counted = cached.tally
    return None if entry.status == "running" and await store.read(entry.id, counted.seq) else counted


def _stamp(entry: RunEntry) -> str:
    return f"{entry.created} {entry.updated} {entry.status}"


def _rank(row: tuple[str, Figures]) -> tuple[float, int, float, str]:
    name, figures = row
    tool_calls = sum(figures.amounts[f"tools_{each}"] for each in ("succeeded", "failed", "denied"))
    return -figures.usage.usd, -figures.usage.tokens, -tool_calls, name


def _day(moment: int) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(moment))
