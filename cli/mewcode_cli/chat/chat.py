"""A chat as its commands, features and frontend see it: its state, and what they can ask of it."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from pathlib import Path
from typing import Any, cast

from mewcode.base.errors import UsageError
from mewcode.engine.context import Context
from mewcode.engine.outcome import Outcome
from mewcode.engine.run import Host, Run
from mewcode.journal.budget import Budget, parse_budget
from mewcode.journal.store import Store
from mewcode_cli.chat.frontend import Choice, Dialog, Frontend, Said, Tone
from mewcode_cli.chat.inbox import Inbox
from mewcode_cli.chat.wakeup import drop_wakeup, pending_wakeup
from mewcode_cli.common.options import UNATTENDED_CAPS

Opening = Callable[[Host, asyncio.Event], Awaitable[Outcome]]
"""Carries out one session."""


class Chat:
    """Lasts as long as the process, through any number of sessions, each of which is a run."""

    def __init__(
        self, frontend: Frontend, inbox: Inbox, store: Store, directory: Path, *, is_passing: bool = False
    ) -> None:
        self.frontend = frontend
        self.inbox = inbox
        self.store = store
        self.directory = directory
        self.is_passing = is_passing
        """Its sessions are not kept."""
        self.interrupt = asyncio.Event()
        self.notes: list[str] = []
        """What the model is told along with the next message."""
        self.attached: list[str] = []
        """Files that the command at work sends with its message."""
        self.is_idle = False
        """It waits for a message, and runs no command."""
        self.failure: Mapping[str, str] | None = None
        """The first error since the last message."""
        self.is_kept = True
        """After `carry_out`: whether the last session is still stored."""
        self.on_opening: list[Callable[[], None]] = []
        self.prompt_key: str | None = None
        """The `ask` phase that takes messages, while it runs."""
        self.is_in_turn = self.is_cancel_due = False
        self.learns_on_leaving = True
        self.latest: Context | None = None
        self.following: Opening | None = None
        self.is_leaving = False
        self.command: asyncio.Task[str | None] | None = None
        self._one_dialog = asyncio.Lock()
        self._warned: set[str] = set()

    @staticmethod
    def of(run: Run) -> "Chat":
        """The one whose person the run has."""
        return cast(Chat, cast(Any, run.host.person).chat)

    @property
    def is_open(self) -> bool:
        return self.latest is not None

    @property
    def context(self) -> Context:
        """Of the `ask` phase that takes or took the latest message."""
        if self.latest is None:
            raise UsageError("The chat is still starting. Try again in a moment.")
        return self.latest

    @property
    def run(self) -> Run:
        return self.context.run

    @property
    def allowance(self) -> Budget:
        """With nobody watching the cost, what this process may spend where no cap is given."""
        return Budget() if self.frontend.is_attended else parse_budget(UNATTENDED_CAPS)

    def say(self, text: str, tone: Tone = "plain") -> None:
        self.frontend.show(Said("", text, tone))

    def when_open(self, act: Callable[[], None]) -> None:
        """After the history of the session that is about to open has been shown."""
        self.on_opening.append(act)

    def say_when_open(self, text: str, tone: Tone) -> None:
        self.when_open(lambda: self.say(text, tone))

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.say(text, "warning")

    async def decide(self, dialog: Dialog) -> Choice | None:
        async with self._one_dialog:
            return await self.frontend.decide(dialog)

    def cancel(self) -> bool:
        """Ends the command or the phases at work, and says whether there were any."""
        if self.command:
            return self.command.cancel()
        if self.is_idle and not self.inbox.is_closed and pending_wakeup(self.context.journal):
            drop_wakeup(self.context.journal)
            self.say("The wake-up is cancelled.", "info")
            return True
        if not self.is_open or self.is_idle:
            return False
        cancellers = [cancel for key, cancel in self.run.cancellers.items() if key != self.prompt_key]
        for cancel in cancellers:
            cancel()
        # Between a message and its reply lies a snapshot, which may take seconds.
        self.is_cancel_due = self.is_in_turn and not cancellers
        return bool(cancellers) or self.is_cancel_due

    def leave(
        self, then: Opening | None = None, arrived: Callable[[], None] | None = None, *, learns: bool = True
    ) -> None:
        """Ends this session before its next message. `arrived` is called once `then` has opened another."""
        self.is_leaving, self.following, self.learns_on_leaving = True, then, learns
        self.on_opening = [arrived] if arrived else []

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """It is cancelled when the session ends."""
        task, tasks = asyncio.create_task(work), self.run.background
        tasks.add(task)
        task.add_done_callback(tasks.discard)
