"""How long to wait before a failed model call is tried again."""

import random

from mewcode.engine.waiting import LONGEST_SLEEP
from mewcode_steps.agent.model import ModelError

MAX_BACKOFF = 60
# Waits over `LONGEST_SLEEP` park the run. With these, an outage of about ten hours is outlasted.
OUTAGE_WAITS = (600, 1200, 1800, *[3600] * 9)


def backoff(error: ModelError, failures: int, max_retries: int, *, outlast_outage: bool) -> float | None:
    """Seconds, or None to give up. `outlast_outage` is for runs that a daemon will wake."""
    beyond = failures - max_retries
    if error.kind != "transient" or beyond > len(OUTAGE_WAITS):
        return None
    if error.retry_after is not None and (beyond <= 0 or error.retry_after > LONGEST_SLEEP):
        return error.retry_after
    if beyond > 0:
        return OUTAGE_WAITS[beyond - 1] if outlast_outage else None
    # The jitter keeps parallel branches from all coming back at once.
    return float(min(MAX_BACKOFF, 2 ** min(failures - 1, 10)) * random.uniform(0.75, 1))
