"""The window's title and bell, for a person who has turned to another window."""

import os
import time
from collections.abc import Callable

LONG_TURN_SECONDS = 15
_SAVE_TITLE, _RESTORE_TITLE, _BELL = "\x1b[22;2t", "\x1b[23;2t", "\a"


class Attention:
    def __init__(self, write: Callable[[str], None], project: str) -> None:
        self._write = write
        self._project = "".join(filter(str.isprintable, project))[:60]
        self._title = ""
        self._began: float | None = None

    def working(self) -> None:
        self._began = self._began or time.monotonic()
        self._show("working")

    def asking(self) -> None:
        self._show("needs you", rings=True)

    def idle(self) -> None:
        was_long = self._began is not None and time.monotonic() - self._began >= LONG_TURN_SECONDS
        self._began = None
        self._show("done" if was_long else "", rings=was_long)

    def close(self) -> None:
        if self._title:
            self._write(_RESTORE_TITLE)

    def _show(self, state: str, *, rings: bool = False) -> None:
        title = f"MewCode: {self._project}" + (f" ({state})" if state else "")
        # The Linux console would print it.
        if title != self._title and os.environ.get("TERM") != "linux":
            self._write(("" if self._title else _SAVE_TITLE) + f"\x1b]2;{title}\x1b\\")
            self._title = title
        if rings and os.environ.get("MEWCODE_BELL") != "0":
            self._write(_BELL)
