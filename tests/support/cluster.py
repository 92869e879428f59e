"""A project with a remote, and worker processes that each have a folder of their own."""

import asyncio
import json
import os
import secrets
import signal
import socket
import subprocess
import threading
from contextlib import suppress

import psutil
import pytest

from mewcode.journal.history import History
from mewcode.journal.postgres import PostgresStore
from support.cli import MEWCODE, configure, wait_until

# Long enough for a loaded machine's worker not to be taken for dead.
HEARTBEAT_TIMEOUT = 6


class Cable:
    """A way to a server on loopback that can fall silent, as a network does."""

    def __init__(self, target):
        self.target = target
        self._is_cut = False
        self._sockets = [listener := socket.create_server(("127.0.0.1", 0))]
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=[listener], daemon=True).start()

    def cut(self):
        self._is_cut = True

    def __enter__(self):
        return self

    def __exit__(self, *_):
        for each in self._sockets:
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _accept(self, listener):
        with suppress(OSError):
            while True:
                ends = [listener.accept()[0], socket.create_connection(tuple(self.target.split(":")))]
                self._sockets += ends
                for way in (ends, ends[::-1]):
                    threading.Thread(target=self._pass, args=way, daemon=True).start()

    def _pass(self, source, sink):
        with suppress(OSError):
            while (data := source.recv(2**16)) and not self._is_cut:
                sink.sendall(data)


class Worker:
    def __init__(self, folder, settings, arguments):
        self.home = folder
        folder.mkdir(exist_ok=True)
        (folder / "config.yaml").write_text(json.dumps(settings))
        self.log = folder / "output"
        with self.log.open("w") as log:
            self.process = subprocess.Popen(
                [MEWCODE, "worker", *arguments],
                cwd=folder,
                env=os.environ | {"MEWCODE_HOME": str(folder), "WORKER": folder.name},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def wait_to_say(self, text):
        def has_said():
            assert self.process.poll() is None, self.log.read_text()
            return text in self.log.read_text()

        wait_until(has_said, 120)

    def kill(self):
        """With its tools, as when its machine is lost."""
        if self.process.poll() is None:
            self.process.send_signal(signal.SIGSTOP)
            children = psutil.Process(self.process.pid).children(recursive=True)
            self.process.kill()
            for child in children:
                if child.is_running():
                    child.kill()
        self.process.wait()


class Site:
    def __init__(self, project, database_url, temporal_address):
        self.project = project
        self.url = database_url
        self.folder = project.path.parent
        self.marks = self.folder / "marks"
        self.marks.mkdir()
        self.queue = f"queue-{secrets.token_hex(4)}"
        self.workers = []
        self.settings = {
            "sandbox": "off",
            "memory": {"enabled": False},
            "cluster": {
                "database_url": database_url,
                "temporal": {"address": temporal_address},
                "task_queue": self.queue,
                "heartbeat_timeout": HEARTBEAT_TIMEOUT,
            },
        }
        configure(**self.settings)
        project.write("README.md", "A project.\n")
        project.write(".gitignore", "built/\n")
        self.git("init", "-q", "-b", "main")
        self.git("init", "-q", "--bare", "-b", "main", str(self.folder / "remote.git"))
        self.git("remote", "add", "origin", "../remote.git")
        self.push()

    def git(self, *arguments):
        return subprocess.check_output(["git", *arguments], cwd=self.project.path, text=True).strip()

    def commit(self):
        self.git("add", "-A")
        self.git("commit", "-q", "-m", "Work")

    def push(self):
        self.commit()
        self.git("push", "-q", "origin", "main")

    def start_worker(self, name, *arguments):
        self.workers.append(worker := Worker(self.folder / name, self.settings, arguments))
        return worker

    def submit(self, *arguments):
        return self.project.run("flow", "run", *arguments, "--cluster", "--detach").stdout.strip()

    def lines(self, name):
        """Of a file in $MARKS, which every worker can write to."""
        return file.read_text().splitlines() if (file := self.marks / name).exists() else []

    def wait_for(self, name):
        return wait_until(lambda: self.lines(name), 120)

    def mark(self, name):
        (self.marks / name).write_text("yes\n")

    def history(self, run_id):
        async def load():
            store = PostgresStore(self.url)
            try:
                return await History.load(store, run_id)
            finally:
                await store.close()

        return asyncio.run(load())


@pytest.fixture
def site(project, database_url, temporal_address, monkeypatch):
    site = Site(project, database_url, temporal_address)
    monkeypatch.setenv("MARKS", str(site.marks))
    yield site
    for worker in site.workers:
        worker.kill()
    for worker in site.workers:
        log = worker.log.read_text()
        print(f"{worker.home.name}:\n{log}")
        assert "Traceback" not in log
