"""Reads runs for many requests, fetching each record from the store only once."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from mewcode.base.errors import UsageError
from mewcode.base.usage import Usage
from mewcode.journal.history import History, with_true_status
from mewcode.journal.ledger import Spending
from mewcode.journal.records import END, RESERVE, SESSION, SETTLE
from mewcode.journal.store import Record, RunEntry, Store
from mewcode_cli.web.responses import NotFound
from mewcode_cli.web.views import RunViews, run_summary

KEPT_HISTORIES = 8
KEPT_TALLIES = 1000
_ABOUT_SPENDING = ("reserve", "settle", "session")
T = TypeVar("T")


@dataclass
class _Tally:
    """Only a run that recorded its ending has its spend in the index."""

    seq: int = 0
    records: list[Record] = field(default_factory=list)


@dataclass
class _Kept:
    records: list[Record] = field(default_factory=list)
    views: RunViews | None = None
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Runs:
    def __init__(self, store: Store) -> None:
        self.store = store
        self._kept: OrderedDict[tuple[str, float], _Kept] = OrderedDict()
        self._tallies: OrderedDict[tuple[str, float], _Tally] = OrderedDict()

    async def entry(self, run_id: str) -> RunEntry:
        if (entry := await self.store.entry(run_id)) is None:
            raise NotFound(f"There is no run '{run_id}'. Give a whole id from the list of runs.")
        return await with_true_status(self.store, entry)

    async def views(self, run_id: str) -> RunViews:
        """Up to date, until the caller next awaits."""
        kept = _recent(self._kept, await self.entry(run_id), _Kept, KEPT_HISTORIES)
        async with kept.lock:
            entry = await self.entry(run_id)
            new = await self.store.read(entry.id, len(kept.records))
            if kept.views and not new and kept.views.history.entry == entry:
                return kept.views
            history = kept.views.history if kept.views else History(entry, [])
            kept.records += new
            for record in new:
                history.add(record)
            if not kept.records:
                raise NotFound(f"Run {entry.id} has just been deleted.")
            # The run may have ended, or begun again, between the two reads.
            if any(record.kind in (SESSION, END) for record in new):
                entry = _as_recorded(entry, history)
            history.entry, history.records = entry, kept.records
            history.spending = _spending(kept.records, entry.status)
            kept.views = RunViews(history)
            return kept.views

    async def page(
        self, limit: int, cursor: str | None, project: str | None, workflow: str | None, status: str | None
    ) -> dict[str, Any]:
        before = _place(cursor) if cursor else (float("inf"), "")
        found: list[RunEntry] = []
        runs: list[dict[str, Any]] = []
        for stored in sorted(await self.store.entries(project), key=_position, reverse=True):
            if _position(stored) >= before or workflow not in (None, stored.workflow):
                continue
            entry = await with_true_status(self.store, stored)
            if status not in (None, entry.status):
                continue
            if len(found) == limit:
                return {"runs": runs, "next": f"{found[-1].created!r}~{found[-1].id}"}
            usage = await self._spent(entry) if stored.status == "running" else Usage(**entry.usage or {})
            found.append(entry)
            runs.append(run_summary(entry, usage))
        return {"runs": runs, "next": None}

    async def _spent(self, entry: RunEntry) -> Usage:
        tally = _recent(self._tallies, entry, _Tally, KEPT_TALLIES)
        for record in await self.store.read(entry.id, tally.seq):
            if record.seq > tally.seq:
                tally.seq = record.seq
                tally.records += [record] if record.kind in _ABOUT_SPENDING else []
        return _spending(tally.records, entry.status).spent()


def _as_recorded(entry: RunEntry, history: History) -> RunEntry:
    end, session = history.get(END, ""), history.need(SESSION)
    if end and end.seq > session.seq:
        return replace(entry, status=end.data["status"])
    return entry if entry.status == "interrupted" else replace(entry, status="running")


def _spending(records: Iterable[Record], status: str) -> Spending:
    """A call in flight has reserved its worst case, which is not yet spend."""
    charges: list[Record] = []
    in_flight: set[int] = set()
    for record in records:
        if SESSION.holds(record):
            in_flight.clear()
        elif RESERVE.holds(record):
            in_flight.add(record.seq)
            charges.append(record)
        elif SETTLE.holds(record):
            in_flight.discard(record.data["reserve"])
            charges.append(record)
    return Spending(each for each in charges if status != "running" or each.seq not in in_flight)


def _recent(cache: OrderedDict[tuple[str, float], T], entry: RunEntry, new: Callable[[], T], most: int) -> T:
    # A deleted run's id may be used again.
    key = (entry.id, entry.created)
    cache[key] = value = cache.pop(key, None) or new()
    if len(cache) > most:
        cache.popitem(last=False)
    return value


def _position(entry: RunEntry) -> tuple[float, str]:
    return entry.created, entry.id


def _place(cursor: str) -> tuple[float, str]:
    created, _, run_id = cursor.partition("~")
    try:
        return float(created), run_id
    except ValueError:
        raise UsageError("That is not a cursor. Pass the `next` of the page before.") from None
