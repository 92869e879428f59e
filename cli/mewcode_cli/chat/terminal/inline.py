"""An application at the foot of the terminal, with finished lines going into the scrollback above it."""

import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress

from prompt_toolkit.application import Application, run_in_terminal
from prompt_toolkit.data_structures import Size
from prompt_toolkit.input.ansi_escape_sequences import ANSI_SEQUENCES
from prompt_toolkit.key_binding import KeyBindingsBase, KeyPress
from prompt_toolkit.keys import Keys
from prompt_toolkit.layout import Layout
from prompt_toolkit.output import ColorDepth
from prompt_toolkit.output.vt100 import Vt100_Output
from prompt_toolkit.styles import Style

# The terminal's own colours, which suit its theme whether that is light or dark.
STYLE = {
    "faint": "dim",
    "accent": "ansicyan",
    "chosen": "ansicyan bold",
    "title": "bold",
    "caution": "ansiyellow",
    "danger": "ansired bold",
    "shell": "ansimagenta bold",
}
FRAME_SECONDS = 1 / 40
ESCAPE_SECONDS = 0.05
_SHIFT_ENTER = ("\x1b[27;2;13~", "\x1b[13;2u")
_BEGIN_FRAME, _END_FRAME = "\x1b[?2026h", "\x1b[?2026l"
_CLEAR = "\x1b[H\x1b[2J"


def window_size() -> Size:
    with suppress(OSError):
        columns, rows = os.get_terminal_size(sys.stdout.fileno())
        return Size(rows or 24, columns or 80)
    return Size(24, 80)


def _colour_depth() -> ColorDepth | None:
    has_all = os.environ.get("COLORTERM") in ("truecolor", "24bit")
    return ColorDepth.from_env() or (ColorDepth.TRUE_COLOR if has_all else None)


class _Frames(Vt100_Output):
    """Sends each frame in one write, so that the terminal never shows it half erased."""

    is_holding = False

    def begin_frame(self) -> None:
        if not self.is_holding:
            self.is_holding = True
            self.write_raw(_BEGIN_FRAME)

    def end_frame(self) -> None:
        self.is_holding = False
        self.write_raw(_END_FRAME)
        self.flush()

    def erase_down(self) -> None:
        """In two steps, since tmux copies a screen that is erased from its corner into the scrollback."""
        self.write_raw("\r\x1b[K\x1b[C\x1b[J\r")

    def flush(self) -> None:
        if not self.is_holding:
            # The window may have been closed.
            with suppress(OSError):
                super().flush()


class Inline(Application[None]):
    def __init__(self, layout: Layout, keys: KeyBindingsBase, prepare_frame: Callable[[], bool]) -> None:
        """`prepare_frame` says whether the last frame is to be erased rather than drawn over."""
        ANSI_SEQUENCES.update(dict.fromkeys(_SHIFT_ENTER, Keys.ControlJ))
        term = os.environ.get("TERM")
        self._frames = _Frames(sys.stdout, window_size, term, _colour_depth(), enable_cpr=False)
        self._prepare_frame = prepare_frame
        self._finished: list[str] = []
        super().__init__(
            layout,
            Style.from_dict(STYLE),
            include_default_pygments_style=False,
            key_bindings=keys,
            erase_when_done=True,
            min_redraw_interval=FRAME_SECONDS,
            terminal_size_polling_interval=None,
            before_render=lambda app: self._begin_frame(),
            after_render=lambda app: self._frames.end_frame(),
            output=self._frames,
        )
        self.ttimeoutlen = self.timeoutlen = ESCAPE_SECONDS

    def write_above(self, lines: str) -> None:
        self._finished.append(lines)
        self.invalidate()

    def tell_terminal(self, codes: str) -> None:
        """For what draws nothing, such as a bell."""
        self._frames.write_raw(codes)
        self._frames.flush()

    def clear_screen(self) -> None:
        self.write_above(_CLEAR)

    def _begin_frame(self) -> None:
        self._frames.begin_frame()
        if self._prepare_frame() or self._finished:
            self.renderer.erase()
            self.write_finished()

    def write_finished(self) -> None:
        self._frames.write_raw("".join(self._finished))
        self._finished.clear()

    def close(self) -> None:
        """Also after a frame that failed half way."""
        self.write_finished()
        self._frames.enable_autowrap()
        self._frames.end_frame()

    def take_early_keys(self) -> None:
        """Until the application began, the terminal turned each Enter into a line feed."""
        keys = self.input.read_keys()
        if keys and keys[-1].key == Keys.ControlJ:
            keys[-1] = KeyPress(Keys.ControlM, "\r")
        self.key_processor.feed_multiple(keys)

    def suspend(self) -> None:
        def stop() -> None:
            handler = signal.signal(signal.SIGTSTP, signal.SIG_DFL)
            os.kill(0, signal.SIGTSTP)
            signal.signal(signal.SIGTSTP, handler)

        run_in_terminal(stop)

    def _on_resize(self) -> None:
        if self._running_in_terminal:
            return
        self._frames.begin_frame()
        self._frames.cursor_up(self._rows_gained())
        super()._on_resize()

    def _rows_gained(self) -> int:
        """Above the cursor, by the terminal's wrapping the last frame to a narrower window."""
        screen = self.renderer.last_rendered_screen
        if screen is None or "XTERM_VERSION" in os.environ or os.environ.get("TERM") == "linux":
            return 0
        columns, cursor = window_size().columns, screen.get_cursor_position(self.layout.current_window)
        ends = (
            max((x for x, cell in screen.data_buffer[y].items() if cell.char != " "), default=0)
            for y in range(cursor.y)
        )
        return sum(end // columns for end in ends) + cursor.x // columns
