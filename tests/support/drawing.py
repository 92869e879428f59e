"""A transcript that writes into a string."""

import os
import re
from unittest import mock

from mewcode_cli.chat.display.transcript import Transcript


def plain(text):
    return re.sub(r"\x1b\[[0-9;]*m", "", text)


class Screen:
    def __init__(self, columns=80, events=(), *, no_color=""):
        self.columns, self.written = columns, ""
        with mock.patch.dict(os.environ, NO_COLOR=no_color):
            self.transcript = Transcript(self._write, lambda: self.columns)
        self.show(*events)

    def _write(self, text):
        assert text.endswith("\n")
        self.written += text

    def show(self, *events):
        for event in events:
            self.transcript.show(event)

    def live(self, rows=20):
        return plain(self.transcript.live(rows))

    @property
    def text(self):
        return plain(self.written)

    @property
    def lines(self):
        return self.text.splitlines()
