"""`flow watch`: draws a run from its journal, as another process writes it."""

import asyncio
import json
from collections.abc import Iterator, Sequence
from contextlib import suppress

from mewcode.base import events
from mewcode.base.usage import Usage
from mewcode.engine.control import POLL_SECONDS
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.journal.budget import Budget
from mewcode.journal.history import History, notice_of, phase_ended
from mewcode.journal.store import Record, Store


async def watch(store: Store, run_id: str, show: events.Listener, interrupt: asyncio.Event) -> Outcome | None:
    """Returns when the run has no owner any more, or None if the watcher was interrupted."""
    history = await History.load(store, run_id)
    budget = Budget.model_validate(history.root.records["session"].data["budget"])
    entry, seen = history.entry, history.records[-1]
    for phase in history.phases():
        show(events.PhaseStarted(phase.path, phase.kind) if phase.status == "running" else phase)
    spent = history.spending.spent()
    for reservation in history.under("", "reserve"):
        settled = history.get("settle", reservation.key)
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
    if record.kind == "start":
        yield events.PhaseStarted(key, data["kind"])
    elif record.kind in ("phase", "unwound"):
        spent = _total(history.under(key, "settle"))
        yield phase_ended(record, history.get("start", key), spent)
    elif record.kind == "notice":
        yield notice_of(record)
    elif record.kind == "question":
        yield events.Notice(data["phase"], "info", f"Asks: {data['text']}")
    elif record.kind == "settle":
        yield events.Spent(key, Usage(**data["usage"]))
    elif record.kind == "result" and "/turn/" in key:
        yield from _tool_events(record)


def _total(charges: Sequence[Record]) -> Usage:
    return Usage._make(
        map(sum, zip(Usage(), *(Usage(**charge.data["usage"]) for charge in charges), strict=True))
    )


def _tool_events(record: Record) -> Iterator[events.Event]:
    agent, value = record.key.rpartition("/turn/")[0], record.data["value"]
    blocks = value.get("blocks", ()) if isinstance(value, dict) else ()
    for index, call in enumerate(block for block in blocks if block["type"] == "tool_call"):
        subject = ""
        with suppress(ValueError, AttributeError):
            subject = next(
                (each for each in json.loads(call["arguments"]).values() if isinstance(each, str)), ""
            )
        yield events.ToolStarted(
            agent, f"{record.key.removesuffix('model')}tool/{index}", call["name"], subject
        )
    for result in (block for block in blocks if block["type"] == "tool_result"):
        yield events.ToolEnded(agent, record.key, result.get("is_error", False))
