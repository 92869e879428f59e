"""Runs the real chat in a pseudo-terminal, and reads its screen through a terminal emulator."""

import fcntl
import json
import os
import re
import select
import signal
import struct
import subprocess
import sys
import termios
import time
from contextlib import suppress

import pyte

from support.cli import MEWCODE

ENTER, ESC, TAB, SHIFT_TAB, UP, DOWN = "\r", "\x1b", "\t", "\x1b[Z", "\x1b[A", "\x1b[B"
_TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execvp(sys.argv[1], sys.argv[1:])"
_BEGIN_FRAME, _END_FRAME = b"\x1b[?2026h", b"\x1b[?2026l"


def ctrl(letter):
    return chr(ord(letter.upper()) - 64)


def pasted(text):
    return f"\x1b[200~{text}\x1b[201~"


def scripted(project, *replies):
    """The flags for a scripted model with these entries."""
    file = project.path.parent / "replies.yaml"
    file.write_text(json.dumps({"price": {"input": 3, "output": 15}, "replies": replies}))
    return "--model", f"script:{file}"


class _Emulator(pyte.Screen):
    def __init__(self, columns, rows):
        self.scrollback = []
        super().__init__(columns, rows)

    def row(self, y):
        return "".join(self.buffer[y][x].data for x in range(self.columns)).rstrip()

    def index(self):
        if self.cursor.y == self.lines - 1:
            self.scrollback.append(self.row(0))
        super().index()


class ChatScreen:
    def __init__(self, project, *arguments, columns=80, rows=30, program=MEWCODE, **variables):
        self._outside, self._inside = os.openpty()
        self._emulator = _Emulator(columns, rows)
        self._stream = pyte.ByteStream(self._emulator)
        self._settings = termios.tcgetattr(self._inside)
        self.written = b""
        self.resize(columns, rows)
        inherited = {name: value for name, value in os.environ.items() if "COLOR" not in name}
        self.process = subprocess.Popen(
            [sys.executable, "-S", "-c", _TAKE_TERMINAL, program, *arguments],
            cwd=project.path,
            stdin=self._inside,
            env=inherited
            | {"TERM": "xterm-256color", "PYTHONUTF8": "1", "XTERM_VERSION": "pyte"}
            | variables,
        )

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self.hang_up()
        try:
            self.process.wait(60)
        finally:
            self.process.kill()
            os.close(self._inside)

    def hang_up(self):
        if self._outside is not None:
            os.close(self._outside)
            self._outside = None

    def resize(self, columns, rows):
        self._emulator.resize(rows, columns)
        fcntl.ioctl(self._outside, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))

    @property
    def screen(self):
        return "\n".join(map(self._emulator.row, range(self._emulator.lines))).rstrip()

    @property
    def text(self):
        """With the scrollback."""
        return "\n".join([*self._emulator.scrollback, self.screen])

    @property
    def is_restored(self):
        """Whether the terminal is as a shell expects to find it."""
        pastes_plainly = self.written.rfind(b"\x1b[?2004l") >= self.written.rfind(b"\x1b[?2004h")
        is_whole = pastes_plainly and not self._is_in_frame() and not self._emulator.cursor.hidden
        return is_whole and termios.tcgetattr(self._inside) == self._settings

    def _is_in_frame(self):
        return self.written.rfind(_BEGIN_FRAME) > self.written.rfind(_END_FRAME)

    def _read(self):
        if self._outside is None:
            time.sleep(0.05)
        elif select.select([self._outside], [], [], 0.05)[0]:
            with suppress(OSError):
                more = os.read(self._outside, 65536)
                self.written += more
                self._stream.feed(more)
                return True
        return False

    def until(self, condition):
        deadline = time.monotonic() + 90
        while self._is_in_frame() or not condition():
            has_ended = self.process.poll() is not None
            assert (self._read() or not has_ended) and time.monotonic() < deadline, self.text[-3000:]

    def see(self, pattern):
        self.until(lambda: re.search(pattern, self.text, re.DOTALL))

    def ready(self, after=""):
        """Waits for `after`, and then for the chat to be at rest."""
        self.see(after)
        self.until(lambda: re.search(rf"{after}.*\n\n›", self.text, re.DOTALL) and self._is_at_rest())

    def _is_at_rest(self):
        return not re.search(r"Starting…|Esc cancels|Esc dismisses|queued: ", self.screen)

    def press(self, *keys):
        os.write(self._outside, "".join(keys).encode())

    def say(self, text, answer):
        self.press(text, ENTER)
        self.ready(answer)

    def choose(self, title, *keys):
        self.see(rf"{title}.*Enter (chooses|sends)[^\n]*\Z")
        self.press(*keys)

    def wait(self):
        """Returns the exit code."""
        deadline = time.monotonic() + 90
        while (self.process.poll() is None) | self._read():
            assert time.monotonic() < deadline, self.text[-3000:]
        return self.process.returncode

    def kill(self):
        self.process.send_signal(signal.SIGKILL)
        self.wait()
