"""Drives the installed command as a user does."""

import json
import os
import subprocess
import sys
import textwrap
import time
from dataclasses import dataclass
from pathlib import Path

MEWCODE = str(Path(sys.executable).with_name("mewcode"))


@dataclass
class Finished:
    code: int
    stdout: str
    stderr: str

    @property
    def json(self):
        return json.loads(self.stdout)


class Project:
    """A folder to run `mewcode` in."""

    def __init__(self, path):
        self.path = Path(path)
        self.path.mkdir(parents=True, exist_ok=True)

    def write(self, name, text):
        file = self.path / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return file

    def read(self, name):
        return (self.path / name).read_text(encoding="utf-8")

    def lines(self, name):
        """Of a marker file, which may not exist yet."""
        return self.read(name).splitlines() if (self.path / name).exists() else []

    def start(self, *arguments, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        defaults = {"cwd": self.path, "encoding": "utf-8", **pipes}
        return subprocess.Popen([MEWCODE, *map(str, arguments)], **defaults | options)

    def run(self, *arguments, expect=0, **options):
        return finish(self.start(*arguments, **options), expect)


def finish(process, expect=0):
    """`expect=None` accepts any exit code."""
    try:
        stdout, stderr = process.communicate(timeout=120)
    finally:
        process.kill()
    assert "Traceback" not in stderr, stderr
    assert expect in (None, process.returncode), f"exit {process.returncode}\n{stdout}\n{stderr}"
    return Finished(process.returncode, stdout, stderr)


def configure(**settings):
    """Writes the user's configuration file."""
    (Path(os.environ["MEWCODE_HOME"]) / "config.yaml").write_text(json.dumps(settings))


def wait_until(condition, timeout=60):
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return value
