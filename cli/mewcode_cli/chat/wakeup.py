"""The one wake-up that a chat's agent may have pending."""

import asyncio
import time
from typing import Any

from mewcode.journal.journal import Journal
from mewcode.journal.keys import join
from mewcode.journal.records import RESULT
from mewcode_cli.chat.inbox import Typed

STEP = "@wakeup"
DUE = Typed("The wake-up that you scheduled is due. Files may have changed. Go on.", literal=True)


def set_wakeup(journal: Journal, call: str, due: float, reason: str) -> None:
    # Below the call, so that a rewind takes it back; the record at the top only says where to look.
    RESULT.write(journal, join(call, STEP), {"value": {"due": due, "reason": reason}})
    RESULT.write(journal, STEP, {"value": call})


def pending_wakeup(journal: Journal) -> dict[str, Any] | None:
    place = journal.get(RESULT, STEP)
    record = journal.get(RESULT, join(place.data["value"], STEP)) if place and place.data["value"] else None
    return record.data["value"] if record else None


def drop_wakeup(journal: Journal) -> None:
    RESULT.write(journal, STEP, {"value": None})


async def until_due(journal: Journal) -> None:
    """By the wall clock, which goes on while a laptop sleeps."""
    while not (wakeup := pending_wakeup(journal)) or time.time() < wakeup["due"]:
        await asyncio.sleep(min(1, wakeup["due"] - time.time()) if wakeup else 1)
