"""One session of a run that stops wherever a person could act, and goes on when it reads a line."""

import asyncio
import json
import sys
from contextlib import suppress
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.base.events import Output
from mewcode.engine.control import answer_run
from mewcode.engine.launch import Launch
from mewcode.engine.resume import resume_run
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.journal.sqlite import SqliteStore
from mewcode.spec.loader import load_workflow
from mewcode_steps.models.providers.scripted import ScriptedModel


def gate(place):
    print(json.dumps(place), flush=True)
    input()


class GatedStore(SqliteStore):
    async def append(self, *args):
        gate("commit")
        await super().append(*args)


async def gated_stream(*args, stream=ScriptedModel.stream):
    gate("model")
    return await stream(*args)


def listen(event):
    if isinstance(event, Output) and event.path.endswith("check"):
        gate("check")


async def main(folder):
    host = Host(paths.home(), GatedStore(paths.home()), listen)
    if not await host.store.entry("it"):
        options = {"model": f"script:{folder / 'script.yaml'}", "permission_mode": "bypass"}
        launch = Launch(load_workflow(folder / "workflow.yaml"), Path.cwd(), options=options, run_id="it")
        outcome = await start_run(launch, host, asyncio.Event())
    else:
        with suppress(UsageError):  # there may be no question
            await answer_run(host, "it", "yes")
        outcome = await resume_run("it", host, asyncio.Event())
    print(json.dumps(outcome.to_json() | {"notices": [each.message for each in outcome.notices]}), flush=True)


if __name__ == "__main__":
    ScriptedModel.stream = gated_stream
    asyncio.run(main(Path(sys.argv[1])))
