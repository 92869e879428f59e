"""`flow watch`: draws a run from its journal, as another process writes it."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress

from mewcode.base import events, plugins
from mewcode.base.usage import Usage
from mewcode.engine.control import POLL_SECONDS
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.engine.records import QUESTION
from mewcode.journal.budget import Budget
from mewcode.journal.history import History, notice_of, phase_ended
from mewcode.journal.records import NOTICE, PHASE, RESERVE, SESSION, SETTLE, START, UNWOUND
from mewcode.journal.store import Record, Store

REPLAYS = "mewcode.replays"
"""Each entry turns a record that its owner understands into the events that went with it."""


async def watch(store: Store, run_id: str, show: events.Listener, interrupt: asyncio.Event) -> Outcome | None:
    """Returns when the run has no owner any more, or None if the watcher was interrupted."""
    history = await History.load(store, run_id)
    budget = Budget.model_validate(history.need(SESSION).data["budget"])
    entry, seen = history.entry, history.records[-1]
    for phase in history.phases():
        show(events.PhaseStarted(phase.path, phase.kind) if phase.status == "running" else phase)
    spent = history.spending.spent()
    for reservation in history.under("", RESERVE):
        settled = history.get(SETTLE, reservation.key)
        if entry.status == "running" and not (settled and settled.seq > reservation.seq):
            spent = spent.minus(Usage(**reservation.data["usage"]))
    show(events.RunStarted("", entry.id, entry.workflow, False, str(budget), spent, seen.clock, watched=True))
    while not interrupt.is_set():
        alive = await store.is_owned(entry.id)
        for record in await store.read(entry.id, seen.seq):
            history.add(seen := record)
            for event in _events(record, history):
                show(event)
        if not alive:
            return recorded_outcome(await History.load(store, entry.id))
        with suppress(TimeoutError):
            async with asyncio.timeout(POLL_SECONDS):
                await interrupt.wait()
    return None


def _events(record: Record, history: History) -> Iterator[events.Event]:
    key, data = record.key, record.data
    if START.holds(record):
        yield events.PhaseStarted(key, data["kind"])
    elif record.kind in (PHASE, UNWOUND):
        spent = _total(history.under(key, SETTLE))
        yield phase_ended(record, history.get(START, key), spent)
    elif NOTICE.holds(record):
        yield notice_of(record)
    elif QUESTION.holds(record):
        yield events.Notice(data["phase"], "info", f"Asks: {data['text']}")
    elif SETTLE.holds(record):
        yield events.Spent(key, Usage(**data["usage"]))
    else:
        for name in plugins.names(REPLAYS):
            yield from plugins.load(REPLAYS, name)(record)


def _total(charges: Sequence[Record]) -> Usage:
    return Usage._make(
        map(sum, zip(Usage(), *(Usage(**charge.data["usage"]) for charge in charges), strict=True))
    )
