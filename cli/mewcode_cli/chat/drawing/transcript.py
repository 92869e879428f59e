"""What a chat has said so far, and what is still changing."""

from collections.abc import Callable

from mewcode.events import Event
from mewcode_cli.chat.frontend import Dialog


class Transcript:
    """All text that it gives is styled with SGR codes only, and fits the width."""

    def __init__(self, write: Callable[[str], None], columns: Callable[[], int]) -> None:
        """`write` takes whole lines that will not change again, for the scrollback."""
        self._write = write
        self._columns = columns

    def show(self, event: Event) -> None:
        """`Cleared` is left to the caller."""
        self._write(f"{event!r}\n")

    def live(self, rows: int) -> str:
        """At most `rows` lines for above the prompt: streaming text and calls at work. Asked each frame."""
        return ""

    def toggle_details(self) -> None:
        """Writes the latest tool calls out in full, and later ones too, until it is called again."""

    def introduce(self, dialog: Dialog) -> None:
        """Writes a dialog's body and reason. The caller shows its title and options."""
