"""A chat's two parts in its run: the person who is asked for each message, and the observer of each turn."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import Failed, Stopped
from mewcode.base.units import format_time
from mewcode.engine.branches import first_of
from mewcode.engine.context import Context
from mewcode.engine.deadlines import CANCELLED
from mewcode.engine.observers import Observer
from mewcode.engine.waits import Answer, Question
from mewcode.spec.phase import Phase, allows
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.dialogs import put_question
from mewcode_cli.chat.dispatch import Dispatcher
from mewcode_cli.chat.frontend import Idle, Opened, UserSaid
from mewcode_cli.chat.history import shown_again
from mewcode_cli.chat.inbox import Typed
from mewcode_cli.chat.mentions import files_of
from mewcode_cli.chat.shell import working_context
from mewcode_cli.chat.upkeep import Upkeep, takes_messages
from mewcode_cli.chat.wakeup import DUE, drop_wakeup, pending_wakeup, until_due
from mewcode_cli.common.display.text import one_line


class ChatPerson:
    def __init__(self, chat: Chat, upkeep: Upkeep) -> None:
        self.chat = chat
        self._upkeep = upkeep
        self._dispatcher = Dispatcher(chat)

    async def ask(self, context: Context, question: Question) -> Answer | None:
        wants_message = question.purpose == "phase" and not (question.choices or context.workflow_key)
        if not wants_message or self.chat.is_idle or self.chat.command:
            return await put_question(self.chat, context, question)
        self.chat.latest = context
        await self._dispatcher.reporting(self._upkeep.between_turns(context))
        while not self.chat.is_leaving and (typed := await self._next_line(question)):
            if answer := await self._take(typed):
                self.chat.failure, self.chat.is_in_turn = None, True
                return answer
        if self.chat.learns_on_leaving and self._upkeep.learning.has_work_left(context):
            self.chat.say("Noting what is worth remembering. Esc skips this.", "info")
            await self._dispatcher.cancellably(self._upkeep.learning.finish(context))
        if self.chat.failure and not self.chat.frontend.is_attended:
            failed = Failed(self.chat.failure["message"], self.chat.failure.get("phase") or context.key)
            failed.kind = self.chat.failure["kind"]
            raise failed
        raise Stopped("The chat has ended.", context.key)

    async def _next_line(self, question: Question) -> Typed | None:
        self.chat.is_idle = True
        try:
            self.chat.frontend.show(Idle(self.chat.context.key, question.text))
            return await self._typed_or_due()
        finally:
            self.chat.is_idle = False

    async def _typed_or_due(self) -> Typed | None:
        inbox, journal = self.chat.inbox, self.chat.context.journal
        if (wakeup := pending_wakeup(journal)) and not (inbox.waiting or inbox.is_closed):
            due, reason = format_time(wakeup["due"]), one_line(wakeup["reason"], 200)
            self.chat.say(f"The agent wakes at {due}: {reason} (Esc cancels that)", "info")
            await first_of(inbox.arrival(), until_due(journal))
            if not (inbox.waiting or inbox.is_closed) and pending_wakeup(journal):
                drop_wakeup(journal)
                return DUE
        return await inbox.next()

    async def _take(self, typed: Typed) -> Answer | None:
        """The message that a line is or leads to, if any."""
        files = files_of(typed, working_context(self.chat).workspace.directory)
        self.chat.frontend.show(
            UserSaid(self.chat.context.key, typed.text, files if typed.is_message else ())
        )
        self.chat.attached = []
        if typed.is_message:
            return Answer(typed.text, attachments=files)
        message = await self._dispatcher.cancellably(self._dispatcher.run_line(typed.text))
        files = list(dict.fromkeys([*files, *self.chat.attached]))
        await self._upkeep.after_command(self.chat.context)
        return Answer(message, note=typed.text, attachments=files) if message else None


class ChatObserver(Observer):
    def __init__(self, chat: Chat) -> None:
        self._chat = chat

    async def run_started(self, context: Context, *, resumed: bool) -> None:
        self._chat.latest, self._chat.is_leaving, self._chat.failure = context, False, None
        self._chat.is_in_turn, self._chat.is_cancel_due, self._chat.learns_on_leaving = False, False, True
        self._chat.notes.clear()
        run, directory = context.run, Path(context.run.header["directory"])
        if directory != self._chat.directory:
            self._chat.directory = directory
            self._chat.say_when_open(f"This chat works in {directory}.", "info")
        run.cleanup.callback(self._close_session)
        history = shown_again(context.journal)
        self._chat.frontend.show(Opened("", run.id, history, str(context.workspace.directory), run.secrets))
        if run.config.borrowed.notice and self._chat.frontend.is_attended:
            self._chat.warn_once(run.config.borrowed.notice)
        while self._chat.on_opening:
            self._chat.on_opening.pop(0)()

    def _close_session(self) -> None:
        self._chat.latest = None

    async def phase_started(self, phase: Phase, context: Context) -> None:
        if takes_messages(phase, context) and not (self._chat.is_idle or self._chat.command):
            self._chat.prompt_key, self._chat.is_in_turn, self._chat.is_cancel_due = context.key, False, False
        elif (
            self._chat.is_cancel_due
            and allows(phase.allow_failure, CANCELLED)
            and not (phase.inner() or context.workflow_key)
        ):
            self._chat.is_cancel_due = False
            raise PhaseFailure(CANCELLED, "Cancelled.", keep_progress=True)

    async def phase_ended(self, phase: Phase, context: Context, result: Mapping[str, Any]) -> None:
        # An agent that calls a workflow deals with its failures.
        if not context.workflow_key:
            self._chat.failure = self._chat.failure or result["error"]
