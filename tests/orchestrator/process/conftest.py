import asyncio
import os
from contextlib import suppress

import psutil
import pytest

from mewcode.process.commands import Processes


class Shell:
    """Runs scripts that note the ids of what they start in the file `pids`."""

    def __init__(self, folder):
        self.folder = folder
        self.registry = folder / "state" / "processes"
        self.processes = Processes(self.registry)
        self.seen = []

    async def run(self, script, **options):
        options = {"cwd": self.folder, "env": dict(os.environ), "max_output": 10_000, **options}
        return await self.processes.run(["bash", "-c", script], **options)

    async def started(self, count):
        file = self.folder / "pids"
        async with asyncio.timeout(20):
            while not file.exists() or len(file.read_text().split()) < count:
                await asyncio.sleep(0.01)
        for pid in file.read_text().split():
            with suppress(psutil.NoSuchProcess):
                self.seen.append(psutil.Process(int(pid)))

    def survivors(self):
        alive = []
        for process in self.seen:
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    alive.append(process)
        return alive


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.setenv("SETSID", "import os, sys; os.setsid(); os.execvp(sys.argv[1], sys.argv[1:])")
    # `sleeper` notes its id once it is set up; macOS has no setsid program.
    (tmp_path / "sleeper").write_text("#!/bin/sh\necho $$ >> pids\nexec sleep 60\n")
    (tmp_path / "detach").write_text(f'#!/bin/sh\nexec "{psutil.Process().exe()}" -S -c "$SETSID" "$@"\n')
    for name in ("sleeper", "detach"):
        (tmp_path / name).chmod(0o755)
    shell = Shell(tmp_path)
    yield shell
    for process in shell.survivors():
        process.kill()
