"""Stands between a frontend and the run of a chat workflow, as its person, listener and observer."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Coroutine, Mapping
from pathlib import Path
from typing import Any, TypeVar

from mewcode.base import paths
from mewcode.base.errors import JournalError, MewError, PhaseFailure, UsageError
from mewcode.base.signals import Failed, Stopped
from mewcode.engine.branches import cancel_and_wait
from mewcode.engine.context import Context
from mewcode.engine.deadlines import CANCELLED
from mewcode.engine.observers import Observer
from mewcode.engine.outcome import Outcome
from mewcode.engine.run import Host, Run
from mewcode.engine.waits import Answer, Question
from mewcode.journal.budget import Budget, parse_budget
from mewcode.journal.store import Store
from mewcode.spec.phase import Phase, allows
from mewcode_cli.chat.commands.registry import find_command
from mewcode_cli.chat.dialogs import put_question
from mewcode_cli.chat.features.installed import chat_features
from mewcode_cli.chat.frontend import Choice, Dialog, Frontend, Idle, Opened, Said, Tone, UserSaid
from mewcode_cli.chat.history import shown_again
from mewcode_cli.chat.inbox import Inbox, Typed
from mewcode_cli.chat.mentions import files_of
from mewcode_cli.chat.sessions import Opening, continuing
from mewcode_cli.chat.shell import run_shell, working_context
from mewcode_cli.chat.upkeep import Upkeep, takes_messages
from mewcode_cli.common.options import UNATTENDED_CAPS

T = TypeVar("T")
log = logging.getLogger("mewcode.chat")


class Chat(Observer):
    """Lasts as long as the process, through any number of sessions, each of which is a run."""

    def __init__(
        self, frontend: Frontend, inbox: Inbox, store: Store, directory: Path, *, is_passing: bool = False
    ) -> None:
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
        self.is_kept = True
        """After `carry_out`: whether the last session is still stored."""
        self._upkeep = Upkeep(self, is_passing=is_passing)
        self._when_open: list[Callable[[], None]] = []
        self._prompt_key: str | None = None
        """The `ask` phase that takes messages, while it runs."""
        self._is_in_turn = self._is_cancel_due = False
        self._learns_on_leaving = True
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

    @property
    def allowance(self) -> Budget:
        """With nobody watching the cost, what this process may spend where no cap is given."""
        return Budget() if self.frontend.is_attended else parse_budget(UNATTENDED_CAPS)

    def say(self, text: str, tone: Tone = "plain") -> None:
        self.frontend.show(Said("", text, tone))

    def when_open(self, act: Callable[[], None]) -> None:
        """After the history of the session that is about to open has been shown."""
        self._when_open.append(act)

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
        if self._command:
            return self._command.cancel()
        if not self.is_open or self.is_idle:
            return False
        cancellers = [cancel for key, cancel in self.run.cancellers.items() if key != self._prompt_key]
        for cancel in cancellers:
            cancel()
        # Between a message and its reply lies a snapshot, which may take seconds.
        self._is_cancel_due = self._is_in_turn and not cancellers
        return bool(cancellers) or self._is_cancel_due

    def leave(
        self, then: Opening | None = None, arrived: Callable[[], None] | None = None, *, learns: bool = True
    ) -> None:
        """Ends this session before its next message. `arrived` is called once `then` has opened another."""
        self._is_leaving, self._next, self._learns_on_leaving = True, then, learns
        self._when_open = [arrived] if arrived else []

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
            observers=(self, self._upkeep),
            features=chat_features(),
            can_cancel=self.frontend.is_attended,
        )
        try:
            outcome = await self._sessions(opening, host)
        finally:
            gone = await self._upkeep.discard()
        self.is_kept = outcome.run_id not in gone
        return outcome

    async def _sessions(self, opening: Opening, host: Host) -> Outcome:
        outcome = await opening(host, self.interrupt)
        while self._next and not self.interrupt.is_set():
            opening, self._next = self._next, None
            try:
                outcome = await opening(host, self.interrupt)
            except UsageError as error:
                self._when_open.clear()
                self.say_when_open(str(error), "error")
                outcome = await continuing(outcome.run_id)(host, self.interrupt)
        return outcome

    async def run_started(self, context: Context, *, resumed: bool) -> None:
        self._context, self._is_leaving, self.failure = context, False, None
        self._is_in_turn, self._is_cancel_due, self._learns_on_leaving = False, False, True
        self.notes.clear()
        run, directory = context.run, Path(context.run.header["directory"])
        if directory != self.directory:
            self.directory = directory
            self.say_when_open(f"This chat works in {directory}.", "info")
        run.cleanup.callback(self._close_session)
        history = shown_again(context.journal)
        self.frontend.show(Opened("", run.id, history, str(context.workspace.directory), run.secrets))
        while self._when_open:
            self._when_open.pop(0)()

    def _close_session(self) -> None:
        self._context = None

    async def phase_started(self, phase: Phase, context: Context) -> None:
        if takes_messages(phase, context) and not (self.is_idle or self._command):
            self._prompt_key, self._is_in_turn, self._is_cancel_due = context.key, False, False
        elif (
            self._is_cancel_due
            and allows(phase.allow_failure, CANCELLED)
            and not (phase.inner() or context.workflow_key)
        ):
            self._is_cancel_due = False
            raise PhaseFailure(CANCELLED, "Cancelled.", keep_progress=True)

    async def phase_ended(self, phase: Phase, context: Context, result: Mapping[str, Any]) -> None:
        # An agent that calls a workflow deals with its failures.
        if not context.workflow_key:
            self.failure = self.failure or result["error"]

    async def ask(self, context: Context, question: Question) -> Answer | None:
        wants_message = question.purpose == "phase" and not (question.choices or context.workflow_key)
        if not wants_message or self.is_idle or self._command:
            return await put_question(self, context, question)
        self._context = context
        await self._reporting(self._upkeep.between_turns(context))
        while not self._is_leaving and (typed := await self._next_line(question)):
            if answer := await self._take(typed):
                self.failure, self._is_in_turn = None, True
                return answer
        if self._learns_on_leaving and self._upkeep.learning.has_work_left(context):
            self.say("Noting what is worth remembering. Esc skips this.", "info")
            await self._cancellably(self._upkeep.learning.finish(context))
        if self.failure and not self.frontend.is_attended:
            failed = Failed(self.failure["message"], self.failure.get("phase") or context.key)
            failed.kind = self.failure["kind"]
            raise failed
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
        files = files_of(typed, working_context(self).workspace.directory)
        self.frontend.show(UserSaid(self.context.key, typed.text, files if typed.is_message else ()))
        if typed.is_message:
            return Answer(typed.text, attachments=files)
        message = await self._cancellably(self._command_line(typed.text))
        await self._upkeep.after_command(self.context)
        return Answer(message, note=typed.text, attachments=files) if message else None

    async def _cancellably(self, work: Coroutine[Any, Any, str | None]) -> str | None:
        self._command = task = asyncio.create_task(self._reporting(work))
        try:
            await asyncio.wait([task])
        finally:
            await cancel_and_wait([task])
            self._command = None
            # In case it was cancelled before it began.
            work.close()
        if task.cancelled():
            self.say("Cancelled.", "info")
            return None
        return task.result()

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
