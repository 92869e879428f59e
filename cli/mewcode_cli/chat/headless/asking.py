"""Puts a dialog to the person at the terminal in plain lines, as `flow run` puts a question."""

import sys
import termios
from collections.abc import Sequence
from contextlib import suppress

from mewcode_cli.chat.frontend import Choice, Dialog, Option
from mewcode_cli.chat.headless.stdin import read_some
from mewcode_cli.display.text import complain, one_line


async def ask_at_terminal(dialog: Dialog) -> Choice | None:
    """None at the end of input."""
    # Keys pressed before the question appeared are no answer to it.
    with suppress(termios.error):
        termios.tcflush(0, termios.TCIFLUSH)
    complain("\n".join(["", *filter(None, [dialog.title, dialog.body.rstrip(), dialog.reason])]))
    for number, option in enumerate(dialog.options, 1):
        complain(f"  {number}. {one_line(f'{option.label}  {option.detail}')}")
    while (typed := await _typed("> ")) is not None:
        if typed and not dialog.options:
            return Choice(typed)
        if chosen := _meant(typed, dialog.options):
            return Choice(chosen.value, (await _typed("Comment: ") or "") if chosen.takes_note else "")
        if dialog.options:
            complain(f"Type a number from 1 to {len(dialog.options)}.")
    return None


def _meant(typed: str, options: Sequence[Option]) -> Option | None:
    typed = typed.lower()
    numbered = [option for number, option in enumerate(options, 1) if typed == str(number)]
    exact = [option for option in options if option.value.lower() == typed]
    matches = numbered or exact or [option for option in options if option.value.lower().startswith(typed)]
    return matches[0] if typed and len(matches) == 1 else None


async def _typed(prompt: str) -> str | None:
    print(prompt, end="", file=sys.stderr, flush=True)
    line = await read_some(0)
    return line.decode(errors="replace").strip() if line else None
