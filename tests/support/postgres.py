"""A real PostgreSQL server on loopback, in a temporary folder. scripts/cluster/install provides it."""

import itertools
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

import pytest

PASSWORD = "hunter2-for-tests"
SHUTDOWNS = {"fast": signal.SIGINT, "immediate": signal.SIGQUIT}


def programs():
    debian = sorted(Path("/usr/lib/postgresql").glob("*/bin/initdb"), key=lambda path: float(path.parts[-3]))
    found = debian[-1] if debian else shutil.which("initdb")
    if not found:
        pytest.fail("PostgreSQL is not installed. Run scripts/cluster/install.", pytrace=False)
    return Path(found).resolve().parent


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


class Postgres:
    def __init__(self):
        self.port = free_port()
        self._programs = programs()
        self._numbers = itertools.count(1)
        self._server = None
        # Not under pytest's folder, which the server's user cannot enter.
        self._folder = Path(tempfile.mkdtemp(prefix="mewcode-postgres-"))
        self._as_user = {"cwd": self._folder}
        if os.getuid() == 0:
            # PostgreSQL refuses to run as root.
            user = pwd.getpwnam("nobody")
            os.chown(self._folder, user.pw_uid, user.pw_gid)
            self._as_user |= {"user": user.pw_uid, "group": user.pw_gid, "extra_groups": []}
        (self._folder / "password").write_text(PASSWORD)
        (self._folder / "password").chmod(0o644)
        options = "-D data -U mewcode --pwfile password -A scram-sha-256 -E UTF8 --no-locale --no-sync"
        self._call("initdb", *options.split())

    def _call(self, program, *arguments):
        done = subprocess.run(
            [self._programs / program, *arguments], capture_output=True, text=True, **self._as_user
        )
        assert done.returncode == 0, done.stderr
        return done.stdout

    def url(self, database="postgres", *, port=None):
        return f"postgresql://mewcode:{PASSWORD}@127.0.0.1:{port or self.port}/{database}"

    def sql(self, url, statement):
        return self._call("psql", "-XqAt", "-v", "ON_ERROR_STOP=1", "-c", statement, url).strip()

    def new_database(self):
        name = f"test{next(self._numbers)}"
        self.sql(self.url(), f"CREATE DATABASE {name}")
        return self.url(name)

    def start(self):
        """Does nothing if it is running."""
        if self._server:
            return
        log = self._folder / "log"
        command = [
            self._programs / "postgres",
            "-D",
            "data",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-k",
            "",
        ]
        with log.open("ab") as output:
            self._server = subprocess.Popen(command, stdout=output, stderr=output, **self._as_user)
        ready = [
            self._programs / "pg_isready",
            "-q",
            "-h",
            "127.0.0.1",
            "-p",
            str(self.port),
            "-U",
            "mewcode",
        ]
        give_up = time.monotonic() + 120
        while subprocess.run(ready).returncode:
            assert self._server.poll() is None and time.monotonic() < give_up, log.read_text()
            time.sleep(0.05)

    def stop(self, mode="fast"):
        """`immediate` is a crash: the next start recovers from the write-ahead log."""
        if server := self._server:
            self._server = None
            server.send_signal(SHUTDOWNS[mode])
            server.wait(120)

    def restart(self, mode="fast"):
        self.stop(mode)
        self.start()

    def remove(self):
        self.stop("immediate")
        shutil.rmtree(self._folder)


@pytest.fixture(scope="session")
def postgres():
    server = Postgres()
    try:
        server.start()
        yield server
    finally:
        server.remove()


@pytest.fixture
def database_url(postgres):
    """Of an empty database. The server is started again if an earlier test left it stopped."""
    postgres.start()
    return postgres.new_database()
