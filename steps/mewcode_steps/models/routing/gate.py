"""What all of a run's calls to one provider share: a circuit breaker, a cap on calls, and its cache."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, field

from mewcode.config.settings import BreakerSettings
from mewcode_steps.models.protocol import ModelError
from mewcode_steps.models.routing.cache import PromptCache

# A probe that stalls costs minutes and may be billed, so a long outage is probed less and less often.
MAX_DOUBLINGS = 4


@dataclass
class _Probe:
    model: str
    was_due: bool
    over: asyncio.Event = field(default_factory=asyncio.Event)
    error: ModelError | None = None


class Gate:
    """Closed, the breaker lets every call through. Open, it lets through one at a time, as a probe."""

    def __init__(self, breaker: BreakerSettings, max_calls: int | None) -> None:
        self._cooldown = breaker.cooldown
        self.cache = PromptCache()
        self._doublings = 0
        self._threshold = breaker.failures
        self._slots = asyncio.Semaphore(max_calls) if max_calls else nullcontext()
        self._failures = 0
        self._failed_at = 0.0
        self._probe: _Probe | None = None
        self._set_aside: dict[str, float] = {}

    @property
    def is_open(self) -> bool:
        return self._failures >= self._threshold

    @property
    def cooldown(self) -> float:
        return self._cooldown * (1 << min(self._doublings, MAX_DOUBLINGS))

    @property
    def _is_due(self) -> bool:
        return time.monotonic() >= self._failed_at + self.cooldown

    def invites(self, model: str) -> bool:
        """Whether a call that has another choice should come here."""
        if time.monotonic() < self._set_aside.get(model, 0):
            return False
        return not self.is_open or (self._probe is None and self._is_due)

    @asynccontextmanager
    async def slot(self) -> AsyncIterator[None]:
        async with self._slots:
            yield

    @property
    def is_probing(self) -> bool:
        return self.is_open and self._probe is not None

    async def await_probe(self, model: str) -> None:
        """Raises the probe's error if it tried this model: a second request would only repeat it."""
        if probe := self._probe:
            await probe.over.wait()
            if probe.error and probe.model == model:
                raise ModelError("transient", str(probe.error), retry_after=probe.error.retry_after)

    @asynccontextmanager
    async def attempt(self, model: str) -> AsyncIterator[None]:
        """Learns from the call that is made inside. Not to be entered while `is_probing`."""
        probe = None
        if self.is_open:
            probe = self._probe = _Probe(model, self._is_due)
        try:
            yield
        except ModelError as error:
            if error.kind == "transient" and not error.mended:
                self._failures, self._failed_at = self._failures + 1, time.monotonic()
                if probe:
                    probe.error = error
                    self._doublings += probe.was_due
            else:
                self._failures = self._doublings = 0  # A refusal comes from a server that is up.
            if error.kind in ("auth", "quota") or error.status == 404:
                self._set_aside[model] = time.monotonic() + self.cooldown
            raise
        else:
            self._failures = self._doublings = 0
            self._set_aside.pop(model, None)
        finally:
            # A probe that was cancelled, or that the budget refused, hands over to the next caller.
            if probe:
                self._probe = None
                probe.over.set()
