"""A dialog on the screen: its options, the filter of a long list, and a note."""

import asyncio

from prompt_toolkit.utils import get_cwidth

from mewcode_cli.chat.frontend import Choice, Dialog, Option
from mewcode_cli.chat.terminal.cells import Line, around, clipped, joined, wrapped

MAX_NUMBERED = 9
MAX_TITLE_ROWS = 4
MAX_LISTED = 10


class OpenDialog:
    def __init__(self, dialog: Dialog) -> None:
        self.dialog = dialog
        self.answer: asyncio.Future[Choice | None] = asyncio.get_running_loop().create_future()
        self.is_drawn = asyncio.Event()
        self.takes_keys = False
        """Until then only its title shows, and keys still go to the prompt."""
        self.was_typed_past = asyncio.Event()
        self.noted: Option | None = None
        """The option for which a note is being written."""
        self.has_filter = len(dialog.options) > MAX_NUMBERED
        self._matching = list(dialog.options)
        self._index = 0

    @property
    def takes_text(self) -> bool:
        return bool(self.noted or self.has_filter or not self.dialog.options)

    @property
    def escape_cancels(self) -> bool:
        """Esc at an approval means stop. But a sub-agent may be no part of this turn."""
        return self.dialog.kind == "approval" and "/~agent" not in self.dialog.path

    @property
    def text_label(self) -> str:
        return "  Note: " if self.noted else "  Filter: " if self.has_filter else "› "

    def filter(self, text: str) -> None:
        if self.has_filter and not self.noted:
            words = text.lower().split()
            self._index = 0
            self._matching = [
                option
                for option in self.dialog.options
                if all(word in f"{option.label} {option.detail} {option.value}".lower() for word in words)
            ]

    def move(self, steps: int) -> None:
        if self._matching and not self.noted:
            count, index = len(self._matching), self._index + steps
            if index == steps == -1:
                # Up and Enter is how people refuse, so it must not reach a wider yes below the no.
                index = next((at for at, each in enumerate(self._matching) if each.value == "no"), index)
            self._index = index % count if abs(steps) == 1 else max(0, min(count - 1, index))

    def choose_number(self, number: int) -> None:
        if 1 <= number <= len(self._matching):
            self._index = number - 1
            self.confirm("")

    def confirm(self, text: str) -> None:
        if self.noted:
            self.close(Choice(self.noted.value, text.strip()))
        elif not self.dialog.options:
            if text.strip():
                self.close(Choice(text.strip()))
        elif self._matching:
            option = self._matching[self._index]
            if option.takes_note:
                self.noted = option
            else:
                self.close(Choice(option.value))

    def close(self, choice: Choice | None) -> None:
        if not self.answer.done():
            self.answer.set_result(choice)

    def lines(self, width: int, rows: int) -> list[Line]:
        title = wrapped(self.dialog.title, width)
        if len(title) > MAX_TITLE_ROWS:
            title = [clipped(self.dialog.title, width)]
        lines: list[Line] = [[("class:title", line)] for line in title]
        if not (self.takes_keys and self.dialog.options):
            return lines
        if not self._matching:
            return [*lines, [("class:faint", "  Nothing matches.")]]
        room = max(1, rows - len(lines))
        drawn = {
            index: self._option(index, width)
            for index in around(self._index, len(self._matching), min(room, MAX_LISTED))
        }
        while len(drawn) > 1 and sum(map(len, drawn.values())) > room:
            del drawn[max(drawn, key=lambda index: abs(index - self._index))]
        return lines + [line for option in drawn.values() for line in option][:room]

    def _option(self, index: int, width: int) -> list[Line]:
        option, is_selected = self._matching[index], index == self._index
        style = "class:chosen" if is_selected else ""
        lead = ("▸ " if is_selected else "  ") + ("" if self.has_filter else f"{index + 1}. ")
        room, indent = width - len(lead), " " * len(lead)
        # What is being agreed to is never cut short; an entry of a picker may be.
        is_brief = self.dialog.kind == "pick" and not is_selected
        label = [clipped(option.label, room)] if is_brief else wrapped(option.label, room)
        lines = [[(style, (indent if row else lead) + text)] for row, text in enumerate(label)]
        left = room - get_cwidth(label[-1]) - 2
        if option.detail and (is_brief or get_cwidth(option.detail) <= left):
            lines[-1].append(("class:faint", "  " + clipped(option.detail, left)))
        elif option.detail:
            lines += [[("class:faint", indent + text)] for text in wrapped(option.detail, room)]
        return lines

    def hint(self, width: int) -> str:
        if self.noted:
            return joined(["Enter sends", "Esc goes back"], width)
        if not self.dialog.options:
            return joined(["Enter sends", "Esc dismisses", "Ctrl+J adds a line"], width)
        count = len(self._matching)
        keys = f"{min(self._index + 1, count)} of {count}" if self.has_filter else f"↑↓ or 1-{count}"
        escape = "Esc cancels the turn" if self.escape_cancels else "Esc dismisses"
        return joined(["Enter chooses", escape, keys], width)
