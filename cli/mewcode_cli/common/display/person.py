"""Asks the person at the terminal."""

import asyncio
import os
import sys
import termios
from collections.abc import Sequence
from contextlib import suppress

from mewcode.engine.context import Context
from mewcode.engine.waits import Answer, Question
from mewcode_cli.common.display.plain import Display
from mewcode_cli.common.display.summary import shown_path
from mewcode_cli.common.display.text import complain


class TerminalPerson:
    def __init__(self, display: Display) -> None:
        self._display = display
        self._turn = asyncio.Lock()
        self._gone = False

    @staticmethod
    def is_present() -> bool:
        """A job in the background has a terminal too, but reading it would freeze the run."""
        try:
            return os.isatty(0) and os.isatty(2) and os.tcgetpgrp(0) == os.getpgrp()
        except OSError:
            return False

    async def ask(self, context: Context, question: Question) -> Answer | None:
        async with self._turn:
            if self._gone or not self.is_present():
                return None
            with self._display.paused():
                # Keys pressed before the question appeared are no answer to it.
                with suppress(termios.error):
                    termios.tcflush(0, termios.TCIFLUSH)
                complain(f"\n[{shown_path(context.key)}] {question.text.strip()}")
                text = await self._answer(question.choices)
                return None if text is None else Answer(text)

    async def _answer(self, choices: Sequence[str]) -> str | None:
        while True:
            if choices:
                complain(f"({' / '.join(choices)})")
            print("> ", end="", file=sys.stderr, flush=True)
            if not (line := await _read_line()):
                self._gone = True
                return None
            typed = line.strip()
            exact = [choice for choice in choices if choice.lower() == typed.lower()]
            matches = exact or [choice for choice in choices if choice.lower().startswith(typed.lower())]
            if typed and (not choices or len(matches) == 1):
                return matches[0] if choices else typed


async def _read_line() -> str:
    loop, readable = asyncio.get_running_loop(), asyncio.Event()
    loop.add_reader(0, readable.set)
    try:
        await readable.wait()
        return os.read(0, 65536).decode(errors="replace")
    except OSError:
        return ""
    finally:
        loop.remove_reader(0)
