"""Spaces a run's tool calls out. A call over the limit waits; it does not fail."""

import asyncio
import time
from collections import defaultdict, deque
from collections.abc import Mapping
from fnmatch import fnmatchcase

from mewcode.config.rules import plain_tool_name
from mewcode.journal.records import INTENT, RESULT
from mewcode_steps.agent.agent import Call, Feature
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.tool import ToolOutput
from mewcode_steps.features.rate_limit.settings import RateLimitKeys

WINDOW_SECONDS = 60
NAP_SECONDS = 0.2


class _Window:
    def __init__(self) -> None:
        self.turn = asyncio.Lock()
        self.calls: deque[float] = deque()

    def wait_for(self, limit: int) -> float:
        now = time.time()
        # A call from the future means that the clock was set back.
        while self.calls and not 0 <= now - self.calls[0] < WINDOW_SECONDS:
            self.calls.popleft()
        return self.calls[-limit] + WINDOW_SECONDS - now if len(self.calls) >= limit else 0


def _own_limit(name: str, limits: Mapping[str, int]) -> int | None:
    """A tool's own entry, or else the lowest of those like `mcp__files__*` that cover it."""
    covering = (limit for each, limit in limits.items() if fnmatchcase(name, plain_tool_name(each)))
    return limits.get(name) or min(covering, default=None)


class RateLimit(Feature):
    order = Order.RATE_LIMIT

    async def before_tool(self, call: Call) -> ToolOutput | None:
        context, name = self.agent.context, call.tool.name
        settings = RateLimitKeys.of(context.run.config.settings).rate_limit
        limit = _own_limit(name, settings.per_tool)
        if limit is None and not call.tool.read_only:
            limit = settings.default_max_per_minute
        if not settings.enabled or limit is None:
            return None
        window = context.run.shared("rate windows", self._windows_so_far)[name]
        async with window.turn:
            while (seconds := window.wait_for(limit)) > 0:
                message = f"{name} is limited to {limit} calls a minute (rate_limit), so calls are waiting."
                context.run.notify("", "info", message, once=True)
                context.run.checkpoint(context.key)
                await asyncio.sleep(min(seconds, NAP_SECONDS))
            window.calls.append(time.time())
        return None

    def _windows_so_far(self) -> dict[str, _Window]:
        """The calls of earlier sessions count, so that resuming is no way around the limit."""
        journal = self.agent.context.journal
        windows: dict[str, _Window] = defaultdict(_Window)
        for decision in journal.under("", DECISION):
            ran = journal.first(decision.key, INTENT, RESULT)
            if ran and decision.data["allowed"]:
                windows[decision.data["tool"]].calls.append(ran.at)
        return windows
