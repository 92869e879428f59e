"""Ends a computation that would keep the event loop from its timeouts and signals."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

MAX_SECONDS = 3


@contextmanager
def bounded(advice: str) -> Iterator[None]:
    """Raises ValueError in the block. Only a signal reaches into a pattern, and only on the main thread."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop(*_: object) -> None:
        raise ValueError(f"it was still computing after {MAX_SECONDS} seconds. {advice}")

    handler = signal.signal(signal.SIGVTALRM, stop)
    # It repeats, since Jinja takes an error while it folds constants for a reason to try again.
    timer = signal.setitimer(signal.ITIMER_VIRTUAL, MAX_SECONDS, 0.1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, *timer)
        signal.signal(signal.SIGVTALRM, handler)
