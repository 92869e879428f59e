"""Ends a computation that would keep the event loop from its timeouts and signals."""

import math
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

MIN_SECONDS, MAX_SECONDS = 0.25, 3
_due: ContextVar[float] = ContextVar("due", default=math.inf)


@contextmanager
def due_in(seconds: float) -> Iterator[None]:
    """No computation in the block goes on past then."""
    token = _due.set(min(_due.get(), time.monotonic() + seconds))
    try:
        yield
    finally:
        _due.reset(token)


@contextmanager
def bounded(advice: str, *, more_seconds: float = 0) -> Iterator[None]:
    """Raises ValueError in the block. Only a signal reaches into a pattern, and only on the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    seconds = min(MAX_SECONDS + more_seconds, max(_due.get() - time.monotonic(), MIN_SECONDS))

    def stop(*_: object) -> None:
        raise ValueError(f"it was still computing after {seconds:.2g} seconds. {advice}")

    handler = signal.signal(signal.SIGVTALRM, stop)
    # It repeats, since Jinja takes an error while it folds constants for a reason to try again.
    timer = signal.setitimer(signal.ITIMER_VIRTUAL, seconds, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, *timer)
        signal.signal(signal.SIGVTALRM, handler)
