"""The frontend for a dumb terminal: whole lines in and out, edited by the terminal itself."""

import asyncio
import os
import signal
import sys
import termios
from contextlib import suppress

from mewcode.base.events import Event
from mewcode.base.text import harmless
from mewcode_cli.chat.frontend import Choice, Dialog, Drafted, Idle
from mewcode_cli.chat.terminal.cells import unstyled
from mewcode_cli.chat.terminal.console import Console


class Plain(Console):
    def __init__(self) -> None:
        super().__init__()
        self._reply: asyncio.Future[str | None] | None = None
        self._is_prompting = False
        self._exits_next = False

    async def interact(self) -> None:
        loop = asyncio.get_running_loop()
        loop.add_signal_handler(signal.SIGINT, self._cancel_then_exit)
        loop.add_reader(sys.stdin, self._read)
        try:
            await loop.create_future()
        finally:
            loop.remove_reader(sys.stdin)
            self.write("")

    def _read(self) -> None:
        typed = b""
        with suppress(OSError):
            typed = os.read(sys.stdin.fileno(), 65536)
        if not typed:
            asyncio.get_running_loop().remove_reader(sys.stdin)
            self.leave()
            self._answer(None)
            return
        line = typed.decode(errors="replace").rstrip()
        self._is_prompting = self._exits_next = False
        if self._answer(line):
            return
        if line:
            self.send(line, steers=True)
        elif not self.is_working:
            self._prompt("> ")

    def _answer(self, line: str | None) -> bool:
        if self._reply is None or self._reply.done():
            return False
        self._reply.set_result(line)
        return True

    def _cancel_then_exit(self) -> None:
        if self._exits_next:
            self.leave()
            return
        self._exits_next = self._is_prompting = True
        for typed in self.inbox.take():
            self.write(f"Not sent: {harmless(typed.text)}\n")
        self.write("Press Ctrl+C again to exit\n")
        if not (self.chat and self.chat.cancel()) and not self._answer(None):
            self._prompt("> ")

    def interrupt(self) -> None:
        super().interrupt()
        if not self.is_working:
            self._answer(None)

    def write(self, lines: str) -> None:
        with suppress(OSError):
            print("\n" * self._is_prompting + unstyled(lines), end="", flush=True)
        self._is_prompting = False

    def _prompt(self, text: str) -> None:
        self.write(text)
        self._is_prompting = True

    def show(self, event: Event) -> None:
        super().show(event)
        if isinstance(event, Drafted):
            self.write(f"The message was: {harmless(event.text)}\n")
        elif isinstance(event, Idle) and not (self.inbox.waiting or self.inbox.is_closed):
            self._prompt(f"\n{harmless(event.question)}\n> ")

    async def _line(self, prompt: str) -> str | None:
        if self.inbox.is_closed:
            return None
        # What was typed before the question is no answer to it.
        with suppress(termios.error):
            termios.tcflush(sys.stdin, termios.TCIFLUSH)
        self._prompt(prompt)
        self._reply = asyncio.get_running_loop().create_future()
        return await self._reply

    async def decide(self, dialog: Dialog) -> Choice | None:
        with self.surviving():
            self.transcript.introduce(dialog)
        numbered = {str(number): option for number, option in enumerate(dialog.options, 1)}
        listing = (f"  {number}. {each.label}  {each.detail}".rstrip() for number, each in numbered.items())
        self.write(harmless("\n".join([dialog.title, *listing])) + "\n")
        if not numbered:
            return Choice(text) if (text := await self._line("Answer: ")) else None
        while line := await self._line("Number, or nothing to dismiss: "):
            if option := numbered.get(line.strip()):
                note = await self._line("Note: ") if option.takes_note else ""
                return None if note is None else Choice(option.value, note)
        return None
