"""Stands between a frontend and the run of a chat workflow, as its person, listener and observer."""

import asyncio
import logging
from collections.abc import Awaitable, Coroutine, Mapping
from pathlib import Path
from typing import Any, TypeVar

from mewcode import paths
from mewcode.engine.branches import cancel_and_wait
from mewcode.engine.context import Context
from mewcode.engine.observers import Observer
from mewcode.engine.outcome import Outcome
from mewcode.engine.run import Host, Run
from mewcode.engine.signals import Failed, Stopped
from mewcode.engine.waiting import Answer, Question
from mewcode.errors import JournalError, MewError, UsageError
from mewcode.journal.store import Store
from mewcode.spec.phase import Phase
from mewcode_cli.chat.commands.registry import find_command
from mewcode_cli.chat.dialogs import put_question
from mewcode_cli.chat.features.installed import chat_features
from mewcode_cli.chat.frontend import Choice, Dialog, Frontend, Idle, Opened, Said, Tone, UserSaid
from mewcode_cli.chat.history import shown_again
from mewcode_cli.chat.inbox import Inbox, Typed
from mewcode_cli.chat.mentions import mentioned_files
from mewcode_cli.chat.sessions import Opening, continuing
from mewcode_cli.chat.shell import run_shell

T = TypeVar("T")
log = logging.getLogger("mewcode.chat")


class Chat(Observer):
    """Lasts as long as the process, through any number of sessions, each of which is a run."""

    def __init__(self, frontend: Frontend, inbox: Inbox, store: Store, directory: Path) -> None:
        self.frontend = frontend
        self.inbox = inbox
        self.store = store
        self.directory = directory
        self.interrupt = asyncio.Event()
        self.notes: list[str] = []
        """What the model is told along with the next message."""
        self.is_idle = False
        """It waits for a message, and runs no command."""
        self.failure: Mapping[str, str] | None = None
        """The first error since the last message."""
        self._context: Context | None = None
        self._next: Opening | None = None
        self._is_leaving = False
        self._command: asyncio.Task[str | None] | None = None
        self._one_dialog = asyncio.Lock()
        self._warned: set[str] = set()
        inbox.intercept = self._run_during_turn

    @property
    def is_open(self) -> bool:
        return self._context is not None

    @property
    def context(self) -> Context:
        """Of the `ask` phase that takes or took the latest message."""
        if self._context is None:
            raise UsageError("The chat is still starting. Try again in a moment.")
        return self._context

    @property
    def run(self) -> Run:
        return self.context.run

    def say(self, text: str, tone: Tone = "plain") -> None:
        self.frontend.show(Said("", text, tone))

    def warn_once(self, text: str) -> None:
        if text not in self._warned:
            self._warned.add(text)
            self.say(text, "warning")

    async def decide(self, dialog: Dialog) -> Choice | None:
        async with self._one_dialog:
            return await self.frontend.decide(dialog)

    def cancel(self) -> bool:
        """Ends the command or the phases at work, and says whether there were any."""
        if self._command:
            return self._command.cancel()
        cancellers = list(self.run.cancellers.values()) if self.is_open and not self.is_idle else []
        for cancel in cancellers:
            cancel()
        return bool(cancellers)

    def leave(self, then: Opening | None = None) -> None:
        """Ends this session before its next message, and goes on with another if one is given."""
        self._is_leaving, self._next = True, then

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        """It is cancelled when the session ends."""
        task, tasks = asyncio.create_task(work), self.run.background
        tasks.add(task)
        task.add_done_callback(tasks.discard)

    async def carry_out(self, opening: Opening) -> Outcome:
        """Returns how the last session ended. Raises `MewError` if the first cannot start."""
        host = Host(
            paths.home(),
            self.store,
            self.frontend.show,
            self,
            observers=(self,),
            features=chat_features(),
            can_cancel=self.frontend.is_attended,
        )
        outcome = await opening(host, self.interrupt)
        while self._next and not self.interrupt.is_set():
            opening, self._next = self._next, None
            try:
                outcome = await opening(host, self.interrupt)
            except UsageError as error:
                self.say(str(error), "error")
                outcome = await continuing(outcome.run_id)(host, self.interrupt)
        return outcome

    async def run_started(self, context: Context, *, resumed: bool) -> None:
        self._context, self._is_leaving, self.failure = context, False, None
        self.notes.clear()
        context.run.cleanup.callback(self._close_session)
        self.frontend.show(Opened("", context.run.id, shown_again(context.journal)))

    def _close_session(self) -> None:
        self._context = None

    async def phase_ended(self, phase: Phase, context: Context, result: Mapping[str, Any]) -> None:
        self.failure = self.failure or result["error"]

    async def ask(self, context: Context, question: Question) -> Answer | None:
        wants_message = question.purpose == "phase" and not (question.choices or context.workflow_key)
        if not wants_message or self.is_idle or self._command:
            return await put_question(self, context, question)
        self._context = context
        while not self._is_leaving and (typed := await self._next_line(question)):
            if answer := await self._take(typed):
                self.failure = None
                return answer
        if self.failure and not self.frontend.is_attended:
            raise Failed(self.failure["message"], context.key)
        raise Stopped("The chat has ended.", context.key)

    async def _next_line(self, question: Question) -> Typed | None:
        self.is_idle = True
        try:
            self.frontend.show(Idle(self.context.key, question.text))
            return await self.inbox.next()
        finally:
            self.is_idle = False

    async def _take(self, typed: Typed) -> Answer | None:
        """The message that a line is or leads to, if any."""
        files = [*typed.attachments]
        if typed.is_message and not typed.literal:
            files += mentioned_files(typed.text, self.directory)
        self.frontend.show(UserSaid(self.context.key, typed.text, files))
        if typed.is_message:
            return Answer(typed.text, attachments=files)
        self._command = task = asyncio.create_task(self._reporting(self._command_line(typed.text)))
        try:
            await asyncio.wait([task])
        finally:
            await cancel_and_wait([task])
            self._command = None
        if task.cancelled():
            self.say("Cancelled.", "info")
            return None
        message = task.result()
        return Answer(message, note=typed.text) if message else None

    async def _command_line(self, line: str) -> str | None:
        if line.startswith("!"):
            await run_shell(self, line[1:].strip())
            return None
        if (found := find_command(self, line)) is None:
            return line
        command, arguments = found
        return await command.run(self, arguments)

    def _run_during_turn(self, typed: Typed) -> bool:
        if self.is_idle or not self.is_open or typed.is_message or typed.text.startswith("!"):
            return False
        try:
            found = find_command(self, typed.text)
        except UsageError as error:
            self.say(str(error), "error")
            return True
        if found is None or not found[0].only_reads(found[1]):
            return False

        async def run_now() -> None:
            self.frontend.show(UserSaid(self.context.key, typed.text))
            await self._reporting(found[0].run(self, found[1]))

        self.in_background(run_now())
        return True

    async def _reporting(self, work: Awaitable[T]) -> T | None:
        """A command that fails must not end the chat."""
        try:
            return await work
        except JournalError:
            raise
        except (MewError, OSError) as error:
            self.say(str(error), "error")
        except Exception as error:
            log.error("A command failed unexpectedly", exc_info=error)
            self.say(f"Unexpected {type(error).__name__}: {error}. The log file has the traceback.", "error")
        return None
