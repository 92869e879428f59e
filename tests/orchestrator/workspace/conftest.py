import os
import time
from dataclasses import replace
from pathlib import Path

import pytest

from mewcode.base import paths
from mewcode.config.loader import load_config
from mewcode.engine.placement import open_workspace
from mewcode.engine.run import Host, Run
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import RunEntry
from mewcode.spec.loader import load_workflow


class Sessions:
    """Opens the workspace of one run, each time as a new process would."""

    def __init__(self, project):
        self.project = project
        self.store = SqliteStore(paths.home())
        self.run = None

    async def open(self, workspace="in_place", directory=".", inputs=None, **header):
        await self.end()
        await self.store.acquire("r1")
        directory = (self.project.path / directory).resolve()
        records = await self.store.read("r1") if await self.store.entry("r1") else []
        host = Host(paths.home(), self.store, lambda event: None)
        self.run = Run("r1", host, load_config(directory), records)
        if not records:
            self.run.journal.record(
                "run", "", {"directory": str(directory), "inputs": inputs or {}, "options": {}, **header}
            )
            self.run.journal.update_entry(RunEntry("r1", "test", str(directory), time.time(), time.time()))
        text = f"workspace: {workspace}\nphases: [{{id: a, run: 'true'}}]"
        return await open_workspace(self.run, load_workflow(self.project.write("../workflow.yaml", text)))

    async def end(self, status="interrupted"):
        if run := self.run:
            await run.journal.flush()
            run.journal.record("heartbeat", "", {})
            run.journal.update_entry(replace(await self.store.entry("r1"), status=status))
            await run.journal.flush()
            await run.cleanup.aclose()
            await self.store.release("r1")
            self.run = None

    @property
    def notices(self):
        return "\n".join(notice.message for notice in self.run.notices)


@pytest.fixture
async def sessions(project):
    opened = Sessions(project)
    yield opened
    await opened.end()
    await opened.store.close()


def _files_in(root):
    found = {}
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name != ".git"]
        for path in (Path(folder, name) for name in (*folders, *names) if name != ".git"):
            name = str(path.relative_to(root))
            if path.is_symlink():
                found[name] = f"-> {os.readlink(path)}"
            else:
                found[name] = "folder" if path.is_dir() else (path.read_bytes(), path.stat().st_mode & 0o777)
    return found


@pytest.fixture
def files_in():
    """Everything below a folder but git's own files, with modes and symlinks."""
    return _files_in
