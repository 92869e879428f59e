"""A command in a pseudo-terminal, seen through a terminal emulator that answers its queries."""

import os
import select
import signal
import subprocess
import sys
import termios
import time
from contextlib import suppress

import pyte
from harness import require

COLUMNS, ROWS = 100, 30
PATIENCE = 120
_TAKE_TERMINAL = """import os, sys, time
os.login_tty(0)
with open(sys.argv[1], "w") as file:
    print(time.monotonic(), file=file)
os.execvp(sys.argv[2], sys.argv[2:])
"""


class Terminal:
    def __init__(self, place, *command):
        self._outside, inside = os.openpty()
        self._stamp = place.home.parent / "started"
        termios.tcsetwinsize(inside, (ROWS, COLUMNS))
        # So what is typed shows only if the program draws it.
        modes = termios.tcgetattr(inside)
        modes[3] &= ~termios.ECHO
        termios.tcsetattr(inside, termios.TCSANOW, modes)
        self._screen = pyte.Screen(COLUMNS, ROWS)
        self._screen.write_process_input = self.type
        self._stream = pyte.ByteStream(self._screen)
        self._last_output = 0
        self._process = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _TAKE_TERMINAL, self._stamp, *command],
            cwd=place.project,
            env=place.environment | {"TERM": "xterm-256color"},
            stdin=inside,
        )
        os.close(inside)

    def __enter__(self):
        return self

    def __exit__(self, *error):
        os.close(self._outside)
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(PATIENCE)
        self._process.send_signal(signal.SIGKILL)

    def type(self, text):
        os.write(self._outside, text.encode())

    def until(self, condition):
        """The seconds from the command's start to the output that made `condition` true of the screen."""
        deadline = time.monotonic() + PATIENCE
        while not condition(text := "\n".join(self._screen.display)):
            more = b""
            if select.select([self._outside], [], [], max(0, deadline - time.monotonic()))[0]:
                with suppress(OSError):
                    more = os.read(self._outside, 65536)
            self._last_output = time.monotonic()
            require(more, f"The screen never got past this:\n{text.rstrip()}")
            self._stream.feed(more)
        return self._last_output - float(self._stamp.read_text())
