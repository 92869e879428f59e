"""Runs commands apart from the user's keys, settings and journal."""

import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent
CACHE = ROOT / ".cache"
CLIENTS = HERE / "clients"
MEWCODE = Path(sys.executable).with_name("mewcode")
TIMEOUT = 900
NO_TELEMETRY = {
    "DO_NOT_TRACK": "1",
    "OTEL_SDK_DISABLED": "true",
    "LANGSMITH_TRACING": "false",
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
}


class Invalid(Exception):
    """A measurement that does not count, because the work was not done."""


def require(condition, message):
    if not condition:
        raise Invalid(message)


def scaled(size, scale):
    return max(2, round(size * scale))


@dataclass(frozen=True)
class Case:
    name: str
    measure: Callable[[], dict]
    """Does the work, checks it, and returns its figures by name."""
    peer: Callable[[], None] | None = None
    """For another's program: what installs it."""
    once: bool = False
    """Too slow for every round, or the same in each."""
    large: bool = False
    """At ten times the row's size, which is also taken once."""
    huge: bool = False
    """Large, and so slow that it is taken only on request."""


def sizes(measure, size):
    """The cases for the growth of a row that is slow at ten times its size. See `Results.step`."""
    return [
        Case("MewCode, small", partial(measure, scaled(size, 0.1)), large=True),
        Case("MewCode, large", partial(measure, 10 * size), large=True, huge=True),
    ]


@dataclass(frozen=True)
class Done:
    stdout: str
    stderr: str
    started: float
    """By `time.monotonic`, which all processes share."""
    seconds: float
    memory: int

    @property
    def cost(self):
        return {"seconds": self.seconds, "memory": self.memory}

    @property
    def figures(self):
        """What a client printed last, as JSON."""
        return {"memory": self.memory} | json.loads(self.stdout.splitlines()[-1])


class Place:
    """A project outside git, and a home."""

    def __init__(self, bench, project, home):
        self.bench, self.project, self.home = bench, project, home
        self.environment = NO_TELEMETRY | {
            "PATH": os.environ["PATH"],
            "LANG": "C.UTF-8",
            "HOME": str(home.parent),
            "MEWCODE_HOME": str(home),
            "GIT_CONFIG_NOSYSTEM": "1",
        }

    @contextmanager
    def start(self, *command, **streams):
        """The process, which does not outlive the block. `finish` waits for it and tells its cost."""
        launcher = [sys.executable, "-I", "-S", HERE / "launch.py", self.home.parent / "cost"]
        with subprocess.Popen(
            [str(word) for word in (*launcher, *command)],
            cwd=self.project,
            env=self.environment,
            text=True,
            start_new_session=True,
            **{"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | streams,
        ) as process:
            (watchdog := threading.Timer(TIMEOUT, _kill, [process])).start()
            try:
                yield process
            finally:
                watchdog.cancel()
                _kill(process)

    def finish(self, process, exit_code=0):
        name = shlex.join(process.args[5:])
        stdout, stderr = process.communicate()
        require(process.returncode != -signal.SIGKILL, f"{name} took over {TIMEOUT} seconds.")
        printed = f"{stdout[-2000:]}\n{stderr[-4000:]}"
        require(process.returncode == 0, f"{name} could not be started:\n{printed}")
        started, ended, memory, code = (self.home.parent / "cost").read_text().split()
        require(int(code) == exit_code, f"{name} exited with {code}:\n{printed}")
        return Done(stdout, stderr, float(started), float(ended) - float(started), int(memory))

    def run(self, *command, exit_code=0):
        with self.start(*command) as process:
            return self.finish(process, exit_code)

    def mewcode(self, *arguments):
        return [*self.bench.prefix, MEWCODE, *arguments]

    def flow(self, workflow, *flags):
        """The command that runs this workflow."""
        file = self.home.parent / "workflow.yaml"
        file.write_text(json.dumps(workflow, indent=1))
        return self.mewcode("flow", "run", file, *flags)

    def configure(self, provider):
        (self.home / "config.yaml").write_text(json.dumps({"providers": [provider]}))

    def git(self, *arguments):
        settings = ("user.name=bench", "user.email=bench@example.com", "gc.auto=0", "maintenance.auto=false")
        return self.run("git", *(word for each in settings for word in ("-c", each)), *arguments).stdout

    def commit_all(self):
        self.git("init", "-q")
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Start")

    def syncs(self, *command, exit_code=0):
        """How often the command and its children asked the kernel to sync."""
        require(shutil.which("strace"), "Counting syncs needs strace. Install it.")
        log, calls = self.home.parent / "syncs", "fsync,fdatasync,sync_file_range,syncfs,sync,msync"
        self.run("strace", "-f", "-c", "-e", f"trace={calls}", "-o", log, *command, exit_code=exit_code)
        table = [line.split() for line in log.read_text().splitlines()]
        return sum(int(row[3]) for row in table if row and row[-1] in calls.split(","))


class Bench(ExitStack):
    """What a row works with. Its folders go when it is closed."""

    def __init__(self, scale=1.0, prefix=(), disk=CACHE):
        super().__init__()
        self.scale, self.prefix, self.disk = scale, prefix, disk

    def size(self, full):
        return scaled(full, self.scale)

    @contextmanager
    def place(self):
        self.disk.mkdir(exist_ok=True)
        # Homes are not in the system's temporary folder, which may be in memory, where a sync is free.
        with (
            tempfile.TemporaryDirectory(prefix="bench-") as project,
            tempfile.TemporaryDirectory(prefix="bench-", dir=self.disk) as user,
        ):
            (home := Path(user, "mewcode")).mkdir()
            yield Place(self, Path(project).resolve(), home)

    def lasting_place(self):
        return self.enter_context(self.place())


def _kill(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)


def bytes_under(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
