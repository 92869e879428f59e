import json
import runpy
import sys
from pathlib import Path

import psutil
import pytest

from mewcode.base.events import Notice
from mewcode_steps.models.messages import ToolResult, load_block
from support.default_provider import serve  # noqa: F401

SMALL_SERVER = Path(__file__).with_name("small_server.py")


class Small:
    """Settings for small_server.py, and what its processes have noted."""

    def __init__(self, folder):
        self.folder = folder
        self.module = runpy.run_path(str(SMALL_SERVER))

    def __call__(self, name="small", *extra, **settings):
        args = ["-IS", str(SMALL_SERVER), str(self.folder), *map(json.dumps, extra)]
        return {"name": name, "command": sys.executable, "args": args} | settings

    def noted(self, name):
        return (self.folder / name).read_text().split() if (self.folder / name).exists() else []

    def alive(self):
        found = []
        for pid in map(int, self.noted("starts") + self.noted("children")):
            try:
                found += [pid] * (psutil.Process(pid).status() != psutil.STATUS_ZOMBIE)
            except psutil.NoSuchProcess:
                continue
        return found


@pytest.fixture
def small(tmp_path):
    (tmp_path / "noted").mkdir()
    small = Small(tmp_path / "noted")
    yield small
    assert small.alive() == []


class Scripted:
    """Runs one agent that makes the given calls. A turn is a call, or a list of them."""

    def __init__(self, engine):
        self.engine = engine

    def model(self, *turns):
        calls = [turn if isinstance(turn, list) else [turn] for turn in turns]
        wrapped = [[self._wrap(*call) for call in turn] for turn in calls]
        return self.engine.script([*({"calls": turn} for turn in wrapped), "Done"])

    async def __call__(self, *turns, phase="agent: Work", mode="bypass"):
        workflow = f"phases: [{{id: work, {phase}}}]"
        self.outcome = await self.engine.run(workflow, model=self.model(*turns), permission_mode=mode)
        return await self.texts()

    async def texts(self):
        return [result.text for result in await self.results()]

    async def results(self):
        values = [record.data["value"] for record in (await self.engine.history()).under("", "result")]
        blocks = [load_block(b) for each in values if isinstance(each, dict) for b in each.get("blocks", ())]
        return [block for block in blocks if isinstance(block, ToolResult)]

    def notices(self):
        return [event.message for event in self.engine.events if isinstance(event, Notice)]

    def _wrap(self, name, arguments=None):
        if name == "ToolSearch":
            return {name: {"query": arguments}}
        return {"CallTool": {"name": name, "arguments": arguments or {}}}


@pytest.fixture
def agent(engine):
    return Scripted(engine)
