"""Reads the figures of many runs from the journal, in total and by group."""

import asyncio
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from mewcode.base import paths
from mewcode.base.errors import JournalError
from mewcode.journal.history import with_true_status
from mewcode.journal.store import RunEntry, Store
from mewcode_steps.reports.tally import Figures, RunFacts, Slice, Tally, tally

# Change the number whenever `tally` counts differently.
FILE = "stats-1.db"
_TABLE = "CREATE TABLE IF NOT EXISTS tallies (run TEXT PRIMARY KEY, project TEXT, stamp TEXT, tally TEXT)"
_OF_PROJECT = "FROM tallies WHERE ?1 = 'null' OR project = ?1"
GROUPS: dict[str, Callable[[RunEntry, Slice], str]] = {
    "day": lambda _, part: _day(part.began),
    "workflow": lambda run, _: run.workflow,
    "model": lambda _, part: part.model,
    "tool": lambda _, part: part.tool,
    "phase": lambda run, part: part.phase and f"{run.workflow}/{part.phase}",
    "project": lambda run, _: run.project,
    "run": lambda run, _: run.id,
}


class Cached(NamedTuple):
    project: str
    stamp: str
    """The run's state when it was counted."""
    stored: str

    @property
    def tally(self) -> Tally:
        seq, seconds, slices = json.loads(self.stored)
        return Tally(seq, seconds, [Slice(*each) for each in slices])


def read_cache(home: Path, project: str | None) -> dict[str, Cached]:
    with suppress(sqlite3.Error, OSError), _opened(home) as db:
        rows = db.execute(f"SELECT * {_OF_PROJECT}", [json.dumps(project)])
        return {run: Cached(json.loads(folder), stamp, stored) for run, folder, stamp, stored in rows}
    return {}


def write_cache(home: Path, new: Mapping[str, Cached], deleted: Collection[str]) -> None:
    if not (new or deleted):
        return
    with suppress(sqlite3.Error, OSError), _opened(home) as db, db:
        db.executemany("DELETE FROM tallies WHERE run = ?", ([run] for run in deleted))
        rows = ((run, json.dumps(each.project), each.stamp, each.stored) for run, each in new.items())
        db.executemany("REPLACE INTO tallies VALUES (?, ?, ?, ?)", rows)


@contextmanager
def _opened(home: Path) -> Iterator[sqlite3.Connection]:
    path = home / "cache" / FILE
    path.parent.mkdir(mode=0o700, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=1)) as db:
            db.execute(_TABLE)
            yield db
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            path.unlink(missing_ok=True)
        raise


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
