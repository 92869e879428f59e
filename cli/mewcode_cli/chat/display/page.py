"""The scrollback: what is written here is never drawn again."""

import os
from collections.abc import Callable, Sequence

from rich.text import Text

from mewcode.base.secrets import CREDENTIAL_VARIABLES, Secrets
from mewcode.base.text import harmless
from mewcode_cli.chat.display.lines import encoded

NARROWEST = 12


class Page:
    def __init__(self, write: Callable[[str], None], columns: Callable[[], int]) -> None:
        self.secrets = Secrets(variables=CREDENTIAL_VARIABLES)
        self._write = write
        self._columns = columns
        self._coloured = not os.environ.get("NO_COLOR")
        self._group: object = None
        self._is_spaced = True

    @property
    def width(self) -> int:
        return max(NARROWEST, self._columns())

    def clean(self, text: str) -> str:
        """All text from outside passes here before it is cut or styled, which could split a secret."""
        return self.secrets.redact_text(harmless(self.secrets.redact_text(text)))

    def one_line(self, text: str) -> str:
        return " ".join(self.clean(text[:4000]).split())

    def needs_gap(self, group: object) -> bool:
        return not self._is_spaced and (group is None or group != self._group)

    def add(self, lines: Sequence[Text], group: object = None) -> None:
        """An empty line comes first, unless the last lines were of the same group."""
        if lines:
            gap = "\n" if self.needs_gap(group) and lines[0].plain else ""
            self._group, self._is_spaced = group, not lines[-1].plain
            self._write(f"{gap}{self.encode(lines)}\n")

    def encode(self, lines: Sequence[Text]) -> str:
        return "\n".join(encoded(line, coloured=self._coloured) for line in lines)
