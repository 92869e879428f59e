"""Runs the command in a pseudo-terminal."""

import os
import re
import select
import subprocess
import sys
import time
from contextlib import suppress

from support.cli import MEWCODE

_TAKE_TERMINAL = "import os, sys; os.login_tty(0); os.execv(sys.argv[1], sys.argv[1:])"


class Terminal:
    def __init__(self, project, *arguments):
        self._screen, inside = os.openpty()
        self._process = subprocess.Popen(
            [sys.executable, "-c", _TAKE_TERMINAL, MEWCODE, *arguments],
            cwd=project.path,
            stdin=inside,
            env=os.environ | {"TERM": "xterm", "COLUMNS": "100", "LINES": "30", "PYTHONUTF8": "1"},
        )
        os.close(inside)
        self._unread = b""

    def __enter__(self):
        return self

    def __exit__(self, *error):
        self._process.terminate()
        os.close(self._screen)
        self._process.wait()

    def expect(self, pattern):
        """Waits for output, without its styling, to match."""
        deadline = time.monotonic() + 60
        while True:
            text = re.sub(r"\x1b\[[\d;?]*\w|\r", "", self._unread.decode(errors="replace"))
            if re.search(pattern, text, re.DOTALL):
                self._unread = b""
                return
            assert time.monotonic() < deadline, text[-3000:]
            if select.select([self._screen], [], [], 0.1)[0]:
                more = b""
                with suppress(OSError):
                    more = os.read(self._screen, 65536)
                assert more, text[-3000:]
                self._unread += more

    def answer(self, pattern, line):
        self.expect(pattern)
        os.write(self._screen, f"{line}\n".encode())

    def wait(self):
        return self._process.wait(60)
