"""A run's journal as server-sent events. A record makes at most one, so its `seq` serves as the id."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from typing import Any

from mewcode.base.errors import MewError, UsageError
from mewcode.base.usage import Usage
from mewcode.engine.control import POLL_SECONDS
from mewcode.engine.records import QUESTION
from mewcode.journal.history import phase_ended
from mewcode.journal.records import END, PHASE, SESSION, SETTLE, UNWOUND
from mewcode.journal.store import Record, RunEntry
from mewcode_cli.web.reader import Runs
from mewcode_cli.web.responses import to_json
from mewcode_cli.web.steps import is_step
from mewcode_cli.web.views import FINAL

KEEP_ALIVE_SECONDS = 15
# For each kind of record: its event, and the fields that are passed on as they are.
_PLAIN = {
    "session": ("run_started", ()),
    "end": ("run_stopped", ("status",)),
    "start": ("phase_started", ("kind",)),
    "answer": ("answer", ("text",)),
    "notice": ("notice", ("level", "message")),
    "supersede": ("taken_back", ()),
}


async def open_stream(runs: Runs, run_id: str, after: int, is_over: Callable[[], bool]) -> AsyncIterator[str]:
    """Raises what is wrong with the request here, while it can still have a status."""
    entry = await runs.entry(run_id)
    if after and not await runs.store.read(entry.id, after - 1):
        raise UsageError(f"Run {entry.id} has no event {after}. Read it again from the beginning.")
    return _stream(runs, entry, after, is_over)


async def _stream(runs: Runs, run: RunEntry, after: int, is_over: Callable[[], bool]) -> AsyncIterator[str]:
    status, last_sent = "", time.monotonic()
    # A client that is cut off reconnects, and is then told what is wrong.
    with suppress(MewError):
        while status not in FINAL and not is_over():
            # Before the records, so that a status is never ahead of the events that led to it.
            entry = await runs.entry(run.id)
            if entry.created != run.created:
                return
            records = await runs.store.read(run.id, after)
            after += len(records)
            text = "".join(map(_framed, records))
            is_outdated = any(record.kind in (SESSION, END) for record in records)
            if entry.status != status and not is_outdated:
                status = entry.status
                text += f"event: status\ndata: {to_json({'status': status})}\n\n"
            if text or time.monotonic() - last_sent > KEEP_ALIVE_SECONDS:
                yield text or ":\n\n"
                last_sent = time.monotonic()
            await asyncio.sleep(0 if is_outdated or status in FINAL else POLL_SECONDS)


def _framed(record: Record) -> str:
    if (event := _event(record)) is None:
        return ""
    data = {"seq": record.seq, "at": record.at, "path": record.key} | event[1]
    return f"id: {record.seq}\nevent: {event[0]}\ndata: {to_json(data)}\n\n"


def _event(record: Record) -> tuple[str, dict[str, Any]] | None:
    data = record.data
    if record.kind in _PLAIN:
        name, fields = _PLAIN[record.kind]
        return name, {field: data[field] for field in fields}
    if record.kind in (PHASE, UNWOUND):
        ended = phase_ended(record, None, Usage())
        return "phase_ended", {"kind": ended.kind, "status": ended.status, "message": ended.message}
    if SETTLE.holds(record):
        return "spent", {"usage": Usage(**data["usage"]).public()}
    if QUESTION.holds(record):
        return "question", {"id": record.seq, "text": data["text"], "choices": data["choices"]}
    return ("step", {}) if is_step(record) else None
