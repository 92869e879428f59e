"""What follows a failed call: the next model, a wait, or the end.

A round tries each model once. Only when all have failed does the agent back off, and so the
number of rounds is what `max_retries` limits.
"""

import random
from typing import Any, NamedTuple, TypedDict

from mewcode.engine.waits import LONGEST_SLEEP
from mewcode.journal.ledger import MIN_USEFUL_OUTPUT
from mewcode_steps.models.protocol import ModelError
from mewcode_steps.models.routing.route import Candidate, Route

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


class Size(NamedTuple):
    tokens: int
    least: int | None
    """What compaction could bring it down to. None if the conversation cannot be compacted."""


class Fault(TypedDict):
    kind: Any
    message: str
    retry_after: float | None


class Setback(TypedDict):
    """As journaled."""

    kind: str
    message: str
    failures: int
    """Rounds that have ended without a reply."""
    wait: float | None
    """None if there is no further attempt."""
    out: dict[str, Fault]
    """The models that this round will not ask again."""


def usable(route: Route, tokens: int, setback: Setback | None = None) -> list[Candidate]:
    """The model at hand is left to judge the request's size itself, unless it is easily replaced."""
    out = setback.get("out", {}) if setback else {}
    left = [each for each in route.candidates if each.name not in out]
    fitting = [each for each in left if _fits(each, tokens) or (each is route.current and not each.optional)]
    return fitting or left[-1:] or [route.current]


def after_failure(
    route: Route, error: ModelError, before: Setback | None, size: Size, *, scheduled: bool
) -> Setback:
    """Also moves the route to the model that is asked next."""
    failed, tokens, can_shrink = route.current, size.tokens, size.least is not None
    failures, out = (before["failures"], dict(before.get("out", {}))) if before else (0, {})

    def setback(wait: float | None, kind: str = error.kind, message: str = str(error)) -> Setback:
        return Setback(kind=kind, message=message, failures=failures, wait=wait, out=out)

    if error.kind == "overflow" and (can_shrink or not failed.optional):
        return setback(None)
    if error.mended and failures < failed.model.info.max_retries:
        failures += 1
        return setback(0)

    out[failed.name] = Fault(kind=error.kind, message=str(error), retry_after=error.retry_after)
    if len(route.candidates) > 1:
        route.rest(error.retry_after or 0)
    left = [each for each in route.candidates if each.name not in out]
    if fitting := [each for each in left if _fits(each, tokens)]:
        route.choose(fitting)
        return setback(0)

    failures += 1
    waits = _waits(route, out, failures, scheduled=scheduled)
    wait = min(waits.values(), default=None)
    smaller = [each for each in left if not each.optional and _fits(each, size.least or 0)]
    # A summary loses detail, so a smaller window is used only when a short wait will not help.
    if smaller and (wait is None or (wait > LONGEST_SLEEP and can_shrink)):
        route.choose(smaller)
        if not can_shrink:
            return setback(0)  # The size is an estimate, and there is nothing to lose.
        window = route.info.context_window
        cause = f"About {tokens:,} tokens do not fit the window of {route.info.name} ({window:,})"
        return setback(None, "overflow", f"{cause}, which takes over after: {error}")
    if wait is None:
        # A resumed run starts from the top.
        route.move_to(next((each for each in route.candidates if _fits(each, tokens)), failed))
        return setback(None, message=_last_words(out, failures))

    out = _still_out(out, waits, wait)
    route.move_to(next(each for each in route.candidates if each.name in waits and each.name not in out))
    return setback(wait)


def _fits(candidate: Candidate, tokens: int) -> bool:
    return tokens + MIN_USEFUL_OUTPUT <= candidate.model.info.context_window


def _waits(route: Route, out: dict[str, Fault], failures: int, *, scheduled: bool) -> dict[str, float]:
    """For each model that is worth another attempt."""
    waits = {}
    for each in route.candidates:
        if fault := out.get(each.name):
            error = ModelError(fault["kind"], fault["message"], retry_after=fault["retry_after"])
            wait = backoff(error, failures, each.model.info.max_retries, outlast_outage=scheduled)
            if wait is not None:
                waits[each.name] = wait
    return waits


def _still_out(out: dict[str, Fault], waits: dict[str, float], wait: float) -> dict[str, Fault]:
    """Those that asked for a longer wait, and those that waiting will not help."""
    kept = {}
    for name, fault in out.items():
        if name not in waits:
            # While the run is parked, someone may mend a key or add credit.
            if wait <= LONGEST_SLEEP:
                kept[name] = fault
        elif (asked := fault["retry_after"]) and asked > wait:
            kept[name] = Fault(kind=fault["kind"], message=fault["message"], retry_after=asked - wait)
    return kept


def _last_words(out: dict[str, Fault], failures: int) -> str:
    words = [fault["message"] for fault in out.values()]
    if len(words) > 1:
        words.insert(0, "No model answered.")
    if any(fault["kind"] == "transient" for fault in out.values()):
        words.append(f"Gave up after {failures} attempt(s).")
    return " ".join(words)
