"""Ends processes: TERM, a short grace, then KILL."""

import asyncio
import os
import signal
import time
from collections.abc import Callable, Iterable
from contextlib import suppress

from mewcode.process.finding import Found, is_running

GRACE_SECONDS = 1.0
KILL_SECONDS = 2.0
"""How long to wait for a killed process. One that is stuck in the kernel may never go."""


async def end_processes(find: Callable[[], set[Found]]) -> int:
    """Returns how many there were. Cancelling this cuts the grace short; they still end."""
    seen = find()
    if not seen:
        return 0
    try:
        # A stopped process handles TERM only once it runs again.
        _send(seen, signal.SIGTERM, signal.SIGCONT)
        deadline = time.monotonic() + GRACE_SECONDS
        while any(map(is_running, seen)) and time.monotonic() < deadline:
            await asyncio.sleep(0.01)
    finally:
        seen |= _kill(find, seen)
    return len(seen)


def _kill(find: Callable[[], set[Found]], known: set[Found]) -> set[Found]:
    """Never yields, so nothing can interrupt it. Looks again until no new child has appeared."""
    killed: set[Found] = set()
    deadline = time.monotonic() + KILL_SECONDS
    while left := find() | set(filter(is_running, known | killed)):
        _send(left, signal.SIGKILL)
        killed |= left
        if time.monotonic() > deadline:
            break
        time.sleep(0.002)
    return killed


def _send(processes: Iterable[Found], *signals: signal.Signals) -> None:
    # Parents first: a shell that outlived its child would go on to its next command.
    for process in sorted(processes, key=lambda each: (each.started, each.pid)):
        with suppress(ProcessLookupError, PermissionError):
            for number in signals:
                os.kill(process.pid, number)
