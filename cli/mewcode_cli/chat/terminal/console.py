"""What both terminal frontends share: the chat behind them, which is loaded after they appear."""

import asyncio
import logging
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from mewcode.base.events import Event
from mewcode_cli.chat.frontend import Choice, Dialog, Idle, Opened, UserSaid
from mewcode_cli.chat.inbox import Inbox, Typed
from mewcode_cli.chat.terminal.inline import window_size
from mewcode_cli.common.display.text import one_line

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat
    from mewcode_cli.chat.display.transcript import Transcript

log = logging.getLogger("mewcode.chat")


class Console(ABC):
    is_attended = True
    transcript: "Transcript"

    def __init__(self) -> None:
        self.inbox = Inbox()
        self.chat: Chat | None = None
        self.leaving = asyncio.Event()
        self.was_interrupted = False
        self.has_talked = False
        self.first_idle = asyncio.Event()
        self._faults: set[str] = set()

    @abstractmethod
    async def interact(self) -> None:
        """Holds the terminal until it is cancelled, and leaves it as it was."""

    @abstractmethod
    def write(self, lines: str) -> None: ...

    @abstractmethod
    async def decide(self, dialog: Dialog) -> Choice | None: ...

    def attach(self, chat: "Chat") -> None:
        from mewcode_cli.chat.display.transcript import Transcript

        self.transcript = Transcript(self.write, lambda: window_size().columns)
        self.chat = chat

    def show(self, event: Event) -> None:
        with self.surviving():
            self.transcript.show(event)
        if isinstance(event, Opened):
            self.has_talked = bool(event.history)
        elif isinstance(event, UserSaid) and not event.text.startswith(("/", "!")):
            self.has_talked = True
        elif isinstance(event, Idle):
            self.first_idle.set()

    @contextmanager
    def surviving(self) -> Iterator[None]:
        """A fault in drawing must cost neither the prompt nor the work under way."""
        try:
            yield
        except Exception as error:
            if (kind := type(error).__name__) not in self._faults:
                self._faults.add(kind)
                log.error("The screen could not be drawn", exc_info=error)
                self.write(f"Unexpected {kind}: {one_line(str(error))}. The log file has the traceback.\n")

    @property
    def is_working(self) -> bool:
        return bool(self.chat and self.chat.is_open and not self.chat.is_idle)

    def send(self, text: str, *, steers: bool) -> None:
        typed = Typed(text.encode(errors="replace").decode().strip("\n").rstrip())
        is_steering = steers and typed.is_message and self.is_working
        self.inbox.put(typed._replace(steers=is_steering))

    def leave(self) -> None:
        """Asked again, it no longer waits for the session to end in order."""
        if self.inbox.is_closed:
            self.interrupt()
            return
        self.inbox.take()
        self.inbox.close()
        self.leaving.set()
        if self.chat:
            self.chat.cancel()

    def interrupt(self) -> None:
        """Work under way is left to be continued."""
        self.was_interrupted = True
        self.leaving.set()
        if self.chat:
            self.chat.interrupt.set()
