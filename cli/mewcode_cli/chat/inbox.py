"""What a person has typed and the chat has not yet taken. Imports no engine."""

import asyncio
from collections import deque
from collections.abc import Callable, Sequence
from itertools import takewhile
from typing import NamedTuple


class Typed(NamedTuple):
    text: str
    steers: bool = False
    """It goes to the agent at its next step, if one is at work. Otherwise it waits its turn."""
    literal: bool = False
    """Plain text even if it starts with `/` or `!`, or has an `@` in it."""
    attachments: Sequence[str] = ()

    @property
    def is_message(self) -> bool:
        return self.literal or not self.text.startswith(("/", "!"))


class Inbox:
    def __init__(self) -> None:
        self.waiting: deque[Typed] = deque()
        self.is_closed = False
        self.intercept: Callable[[Typed], bool] = lambda typed: False
        """Says whether it has dealt with a line at once, as with a command that only reads."""
        self._changed = asyncio.Event()

    def put(self, typed: Typed) -> None:
        if not self.intercept(typed):
            self.waiting.append(typed)
            self._changed.set()

    def close(self) -> None:
        """The end of input. What is waiting is still taken."""
        self.is_closed = True
        self._changed.set()

    async def arrival(self) -> None:
        while not (self.waiting or self.is_closed):
            self._changed.clear()
            await self._changed.wait()

    async def next(self) -> Typed | None:
        await self.arrival()
        return self.waiting.popleft() if self.waiting else None

    def steering(self) -> list[Typed]:
        """None overtakes a command, since it may have been typed for what follows `/plan` or `/new`."""
        return [typed for typed in takewhile(lambda typed: typed.is_message, self.waiting) if typed.steers]

    def take(self, wanted: Callable[[Typed], bool] = lambda typed: True) -> list[Typed]:
        taken = [typed for typed in self.waiting if wanted(typed)]
        self.waiting = deque(typed for typed in self.waiting if not wanted(typed))
        return taken
