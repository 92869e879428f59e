"""Helps a provider's prompt cache along: who goes first, and how long an entry should last."""

import asyncio
import time
from collections.abc import AsyncIterator, Callable, Hashable
from contextlib import asynccontextmanager, suppress

from mewcode_steps.models.protocol import Lifetime

USUAL_LIFETIME, LONG_LIFETIME = 300, 3600
# Hidden reasoning streams nothing. By now, the prompt has been read.
LONGEST_WAIT = 15


class PromptCache:
    """What one session knows of it."""

    def __init__(self) -> None:
        self._begun: dict[Hashable, asyncio.Event] = {}
        self._used: dict[Hashable, float] = {}
        self._outlasted: set[Hashable] = set()

    @asynccontextmanager
    async def after_first(self, opening: Hashable | None) -> AsyncIterator[Callable[[], None]]:
        """An entry can be read only once its writer has begun to answer. Call the result then."""
        own = asyncio.Event()
        if opening and (first := self._begun.setdefault(opening, own)) is not own and not first.is_set():
            with suppress(TimeoutError):
                async with asyncio.timeout(LONGEST_WAIT):
                    await first.wait()
        try:
            yield own.set
        finally:
            own.set()

    def lifetime(self, prefix: Hashable, conversation: Hashable) -> Lifetime:
        """What has once gone unused for too long is likely to again.

        Keeping it costs 0.75 times its price more, once. Writing it anew costs 1.15 more, each time.
        """
        now = time.time()
        for key in (prefix, conversation):
            if USUAL_LIFETIME < now - self._used.get(key, now) < LONG_LIFETIME:
                self._outlasted.add(key)
            self._used[key] = now
        return "all" if conversation in self._outlasted else "prefix" if prefix in self._outlasted else ""
