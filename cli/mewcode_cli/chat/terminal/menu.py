"""The list of completions below the prompt."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from prompt_toolkit.utils import get_cwidth

from mewcode_cli.chat.terminal.cells import Line, around, clipped, padded

MAX_ROWS = 8
OnEnter = Literal["ignore", "insert", "send"]


class Suggestion(NamedTuple):
    text: str
    replaces: int
    """How many characters before the cursor."""
    label: str
    detail: str = ""
    on_enter: OnEnter = "ignore"
    """What Enter does with it while it is first and nobody has chosen it."""


class Menu:
    def __init__(self, suggestions: Sequence[Suggestion] = ()) -> None:
        self.suggestions = suggestions
        self.was_moved = False
        self._index = 0

    def __bool__(self) -> bool:
        return bool(self.suggestions)

    @property
    def selected(self) -> Suggestion:
        return self.suggestions[self._index]

    def move(self, steps: int) -> None:
        self._index, self.was_moved = (self._index + steps) % len(self.suggestions), True

    def lines(self, width: int, rows: int) -> list[Line]:
        longest = max(get_cwidth(each.label) for each in self.suggestions)
        has_details = any(each.detail for each in self.suggestions)
        column = min(longest, width * 2 // 5 if has_details else width - 2)
        lines = []
        for index in around(self._index, len(self.suggestions), min(rows, MAX_ROWS)):
            each, is_selected = self.suggestions[index], index == self._index
            label = ("▸ " if is_selected else "  ") + padded(each.label, column)
            detail = "  " + clipped(each.detail, width - column - 4)
            style, detail_style = ("class:chosen", "class:accent") if is_selected else ("", "class:faint")
            lines.append([(style, label), (detail_style, detail)])
        return lines
