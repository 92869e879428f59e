"""Reads runs for many requests, fetching each record from the store only once."""

import asyncio
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from mewcode.base.errors import JournalError, UsageError
from mewcode.base.usage import Usage
from mewcode.journal.history import History, with_true_status
from mewcode.journal.ledger import Spending
from mewcode.journal.records import END, RESERVE, RUN, SESSION, SETTLE
from mewcode.journal.store import Record, RunEntry, Store
from mewcode_cli.web.responses import NotFound
from mewcode_cli.web.views import RunViews, earlier_attempts, run_summary, trigger_of, unrecorded_seconds

KEPT_HISTORIES = 8
KEPT_TALLIES = 1000
_ABOUT_SPENDING = ("reserve", "settle", "session")
T = TypeVar("T")


@dataclass
class _Tally:
    """What the index lacks. It has the spend only of a run that recorded its ending."""

    seq: int = 0
    updated: float = 0
    at: float = 0
    seconds: float = 0
    trigger: str = ""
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

    async def views(self, run_id: str, attempt: int = 0) -> RunViews:
        """Up to date, until the caller next awaits. Or as it was at the `seq` of an earlier attempt."""
        if attempt:
            history = (await self.views(run_id)).history
            if not (end := next((each for each in earlier_attempts(history) if each.seq == attempt), None)):
                raise NotFound(f"The run has no attempt {attempt}. Give the `seq` of one of its `attempts`.")
            entry = replace(history.entry, status=end.data["status"])
            return RunViews(History(entry, history.records[:attempt]), is_past=True)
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
        self, limit: int, cursor: str, *, project: str, workflow: str, status: str, search: str
    ) -> dict[str, Any]:
        """An empty filter lets all pass."""
        before, entries = _place(cursor) if cursor else (float("inf"), ""), await self.store.entries()
        runs: list[dict[str, Any]] = []
        page = {"runs": runs, "next": None} | {
            f"{name}s": sorted({getattr(each, name) for each in entries}) for name in ("workflow", "project")
        }
        for stored in sorted(entries, key=_position, reverse=True):
            text = f"{stored.id} {stored.workflow} {stored.project}".casefold()
            is_wanted = workflow in ("", stored.workflow) and project in ("", stored.project)
            if (
                _position(stored) >= before
                or not is_wanted
                or any(w not in text for w in search.casefold().split())
            ):
                continue
            entry = await with_true_status(self.store, stored)
            if status not in ("", entry.status):
                continue
            if len(runs) == limit:
                return page | {"next": f"{runs[-1]['started']!r}~{runs[-1]['run_id']}"}
            runs.append(await self._row(stored, entry))
        return page

    async def _row(self, stored: RunEntry, entry: RunEntry) -> dict[str, Any]:
        tally = _recent(self._tallies, entry, _Tally, KEPT_TALLIES)
        if stored.status == "running" or tally.updated != stored.updated:
            # One damaged run must not hide the others.
            with suppress(JournalError):
                for record in await self.store.read(entry.id, tally.seq):
                    if record.seq > tally.seq:
                        tally.seq, tally.at, tally.seconds = record.seq, record.at, record.clock
                        tally.trigger = trigger_of(record.data) if RUN.holds(record) else tally.trigger
                        tally.records += [record] if record.kind in _ABOUT_SPENDING else []
            tally.updated = stored.updated
        is_open = stored.status == "running"
        usage = _spending(tally.records, entry.status).spent() if is_open else Usage(**entry.usage or {})
        seconds = tally.seconds + (unrecorded_seconds(entry.status, tally.at) if tally.seq else 0)
        return run_summary(entry, usage) | {"seconds": round(seconds, 3), "trigger": tally.trigger}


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
