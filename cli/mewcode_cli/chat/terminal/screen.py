"""The frontend for a terminal that can move its cursor."""

import asyncio
import base64
import signal
import time

from prompt_toolkit.buffer import Buffer

from mewcode.base.events import Event
from mewcode_cli.chat.frontend import Choice, Cleared, Copied, Dialog, Drafted, Idle, Opened, Said, UserSaid
from mewcode_cli.chat.terminal.attention import Attention
from mewcode_cli.chat.terminal.cells import wrapped
from mewcode_cli.chat.terminal.console import Console
from mewcode_cli.chat.terminal.dialog import MAX_TITLE_ROWS, OpenDialog
from mewcode_cli.chat.terminal.history import PromptHistory
from mewcode_cli.chat.terminal.inline import Inline, window_size
from mewcode_cli.chat.terminal.keys import KeyNote, key_bindings
from mewcode_cli.chat.terminal.prompt import Prompt
from mewcode_cli.chat.terminal.view import View

TICK_SECONDS = 0.1
# How long the keyboard must be still before a dialog takes keys. A picker was asked for, so it is expected.
STILL_SECONDS, STILL_WHILE_TYPING_SECONDS, STILL_FOR_PICKER_SECONDS = 0.4, 1.2, 0.15


class Screen(Console):
    def __init__(self, history: PromptHistory, project: str) -> None:
        super().__init__()
        self._history = history
        self.prompt = Prompt(self, self._history)
        self.dialog: OpenDialog | None = None
        self.reply = Buffer(on_text_changed=self._filter)
        """A dialog's own text, so that the draft survives it."""
        self.question = ""
        self.latest_key = self.previous_key = KeyNote()
        self._modes_to_cycle = 0
        self.view = View(self)
        self.app = Inline(self.view.layout, key_bindings(self), self.view.prepare)
        self._attention = Attention(self.app.tell_terminal, project)
        self.app.key_processor.before_key_press += lambda processor: self._note_key()

    async def interact(self) -> None:
        def begin() -> None:
            self.app.take_early_keys()
            self.app.create_background_task(self._tick())

        asyncio.get_running_loop().add_signal_handler(signal.SIGTSTP, self.app.suspend)
        try:
            with self.app.input.raw_mode():
                await self.app.run_async(begin, set_exception_handler=False, handle_sigint=False)
        finally:
            asyncio.get_running_loop().remove_signal_handler(signal.SIGTSTP)
            self._attention.close()
            self.app.close()
            # However the chat ended, the draft stays in the history.
            self.prompt.take()

    async def _tick(self) -> None:
        """At rest nothing is written, which would disturb someone who scrolls or selects."""
        while True:
            await asyncio.sleep(TICK_SECONDS)
            if not self.dialog and (self.is_working or self.view.is_moving):
                self.app.invalidate()

    def _filter(self, reply: Buffer) -> None:
        if self.dialog:
            self.dialog.filter(reply.text)

    def _note_key(self) -> None:
        self.previous_key, self.latest_key = self.latest_key, KeyNote(time.monotonic())

    def write(self, lines: str) -> None:
        self.app.write_above(lines)

    def show(self, event: Event) -> None:
        if isinstance(event, Cleared):
            self.app.clear_screen()
        is_first_idle = not self.first_idle.is_set()
        super().show(event)
        if isinstance(event, Opened) and self.chat:
            self._history.redact_with(self.chat.run.secrets.redact_text)
            self.cycle_mode(0)
        elif isinstance(event, Idle):
            self.question = event.question
            self._attention.idle()
            if is_first_idle:
                self.prompt.suggest()
        elif isinstance(event, UserSaid) and self.is_working:
            self._attention.working()
        elif isinstance(event, Copied):
            self.app.tell_terminal(f"\x1b]52;c;{base64.b64encode(event.text.encode()).decode()}\x1b\\")
        elif isinstance(event, Drafted) and not self.prompt.buffer.text:
            self.prompt.put_back([event.text])
        self.app.invalidate()

    def cycle_mode(self, steps: int = 1) -> None:
        """Pressed while the chat starts, it still holds for the first message."""
        self._modes_to_cycle += steps
        while self._modes_to_cycle and self.chat and self.chat.is_open:
            from mewcode_cli.chat.modes import cycle_mode

            self._modes_to_cycle -= 1
            cycle_mode(self.chat)

    def take_back(self) -> None:
        self.prompt.put_back([typed.text for typed in self.inbox.take()])

    def cancel(self) -> bool:
        """Says whether there was anything to cancel."""
        was_busy = self.is_working or bool(self.inbox.waiting or self.dialog)
        if self.dialog and self.dialog.dialog.kind == "pick":
            self.dialog.close(None)
            return True
        self.take_back()
        if not (self.chat and self.chat.cancel()) and self.dialog:
            self.dialog.close(None)
        return was_busy

    def leave(self) -> None:
        super().leave()
        if self.dialog:
            self.dialog.close(None)

    def interrupt(self) -> None:
        super().interrupt()
        # Before a run begins, nothing else would end a picker.
        if self.dialog and not self.is_working:
            self.dialog.close(None)

    async def decide(self, dialog: Dialog) -> Choice | None:
        if self.inbox.is_closed:
            return None
        with self.surviving():
            if len(wrapped(dialog.title, window_size().columns)) > MAX_TITLE_ROWS:
                self.transcript.show(Said(dialog.path, dialog.title))
            self.transcript.introduce(dialog)
        if dialog.kind != "pick":
            self._attention.asking()
        self.reply.reset()
        self.dialog = opened = OpenDialog(dialog)
        arming = asyncio.create_task(self._give_keys(opened))
        self.app.invalidate()
        choice = None
        try:
            choice = await opened.answer
            return choice
        finally:
            with self.surviving():
                self.transcript.conclude(dialog, choice)
            arming.cancel()
            (self._attention.working if self.is_working else self._attention.idle)()
            self.dialog = None
            self.view.focus()
            self.app.invalidate()

    def return_keys(self) -> None:
        """Text is no answer, so it was meant for the prompt, as is the digit or Enter that may follow."""
        assert self.dialog
        self.dialog.takes_keys = False
        self.dialog.was_typed_past.set()
        self.view.focus()

    async def _give_keys(self, opened: OpenDialog) -> None:
        """A key that was meant for the prompt must never answer."""
        await opened.is_drawn.wait()
        while True:
            await self._stillness(STILL_FOR_PICKER_SECONDS if opened.dialog.kind == "pick" else STILL_SECONDS)
            opened.takes_keys = True
            self.view.focus()
            self.app.invalidate()
            await opened.was_typed_past.wait()
            opened.was_typed_past.clear()

    async def _stillness(self, seconds: float) -> None:
        began = time.monotonic()
        while True:
            since_key = STILL_WHILE_TYPING_SECONDS if self.prompt.buffer.text else seconds
            left = max(began + seconds, self.latest_key.at + since_key) - time.monotonic()
            if left <= 0:
                return
            await asyncio.sleep(left)
