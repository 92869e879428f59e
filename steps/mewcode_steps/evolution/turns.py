"""Lets a project have one cycle at a time.

A lock keeps running cycles apart. It dies with its process, so the latest cycle is also named in the
store, and holds the others off until it has ended.
"""

import asyncio
import hashlib
import os
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from typing import Any

from mewcode.base.errors import UsageError
from mewcode.journal.store import Store

UNFINISHED = ("running", "interrupted", "paused", "waiting")
# How long a cycle that was started in the background may take to appear in the journal.
STARTING_SECONDS = 120


class Busy(UsageError):
    """Another cycle is at work."""


class UnfinishedCycle(Busy):
    """Another cycle was stopped, and waits for a person."""


def scope_of(project: str) -> str:
    return f"@evolution in {project}"


def digest_of(project: str) -> str:
    return hashlib.sha256(os.fsencode(project)).hexdigest()[:12]


@asynccontextmanager
async def taking_turn(store: Store, project: str, cycle: str, *, tries: int = 1) -> AsyncIterator[None]:
    """Raises `Busy`. The turn stays the cycle's after the block, for as long as it is unfinished."""
    lock = f"@evolution-{digest_of(project)}"
    while not await store.acquire(lock):
        if (tries := tries - 1) <= 0:
            raise _running((await store.read_state(scope_of(project))).get("cycle", ""))
        await asyncio.sleep(0.1)
    try:
        await _require_ended(store, await store.read_state(scope_of(project)), cycle)
        await store.write_state(scope_of(project), {"cycle": cycle, "began": time.time()})
        try:
            yield
        except OSError:
            # Its process could not be started, so nobody need wait for it.
            await end_turn(store, project)
            raise
    finally:
        await store.release(lock)


async def end_turn(store: Store, project: str) -> None:
    """For a cycle that is part of a longer run, such as a chat, which must not hold others off."""
    await store.write_state(scope_of(project), {"cycle": None})


async def last_began(store: Store, project: str) -> float:
    return float((await store.read_state(scope_of(project))).get("began", 0))


async def _require_ended(store: Store, state: dict[str, Any], cycle: str) -> None:
    if (other := state.get("cycle") or cycle) == cycle:
        return
    entry = await store.entry(other)
    if await store.is_owned(other) or (entry is None and time.time() < state["began"] + STARTING_SECONDS):
        raise _running(other)
    if entry and entry.status in UNFINISHED:
        raise UnfinishedCycle(
            f"The evolution cycle {other} is unfinished, and only one runs at a time. "
            f"Finish it with `mewcode flow resume {other}`, or drop it with `mewcode flow cancel {other}`."
        )


def _running(cycle: str) -> Busy:
    follow = f" Follow it with: mewcode flow watch {cycle}" if cycle else ""
    return Busy(f"An evolution cycle is running, and only one runs at a time.{follow}")
