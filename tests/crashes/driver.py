"""Runs sessions in forked children that SIGKILL themselves at a chosen commit.

Forking from a process that has imported everything makes a session cheap. Each child appends what it
really does to a log of its own, which is the evidence that the journal is checked against.
"""

import asyncio
import gc
import json
import logging
import os
import signal
import subprocess
import sys
import traceback
from dataclasses import replace
from importlib.metadata import entry_points
from pathlib import Path

from mewcode.base import paths
from mewcode.base.events import Notice, ToolStarted
from mewcode.engine.control import answer_run
from mewcode.engine.launch import Launch
from mewcode.engine.outcome import recorded_outcome
from mewcode.engine.resume import resume_run
from mewcode.engine.run import Can, Host
from mewcode.engine.start import start_run
from mewcode.journal.history import History
from mewcode.journal.sqlite import SqliteStore
from mewcode.spec.loader import load_workflow
from mewcode_steps.models.messages import ToolCall, ToolResult
from mewcode_steps.models.providers.scripted import ScriptedModel

RUN_ID = "crash"
HANG_SECONDS = 120


class Driver:
    """The tests' handle on the forking process."""

    def __init__(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._process = subprocess.Popen([sys.executable, __file__], text=True, **pipes)

    def session(self, folder, log, kill):
        """Starts or resumes the run in `folder`. `kill` is None or like ("before", 3). True if killed."""
        environment = os.environ | {"MEWCODE_HOME": str(folder / "home"), "LOG": str(log)}
        print(json.dumps([str(folder), environment, kill]), file=self._process.stdin, flush=True)
        code = int(self._process.stdout.readline())
        assert code in (0, -signal.SIGKILL), f"exit {code}\n{log.read_text()}"
        return code != 0

    def close(self):
        self._process.communicate()


def note(what, key, **details):
    with open(os.environ["LOG"], "a") as log:
        log.write(json.dumps({"what": what, "key": key, **details}) + "\n")


class DyingStore(SqliteStore):
    def __init__(self, home, kill):
        super().__init__(home)
        self.commits = 0
        self._kill = kill

    async def append(self, run_id, records, entry):
        self.commits += 1
        self._die("before")
        await super().append(run_id, records, entry)
        self._die("after")

    def _die(self, when):
        if self._kill == [when, self.commits]:
            os.kill(os.getpid(), signal.SIGKILL)


def record_model_calls():
    """Also puts the agent's path in place of HERE, so that one script serves every agent."""
    stream = ScriptedModel.stream

    async def recorded(self, request, on_delta):
        key = f"{request.path}/turn/{request.turn}/model"
        results = [block for block in request.messages[-1].blocks if isinstance(block, ToolResult)]
        note("model", key, results=[[result.text, result.is_error] for result in results])
        reply = await stream(self, request, on_delta)
        note("billed", key, tokens=reply.usage.tokens)
        blocks = [
            replace(block, arguments=block.arguments.replace("HERE", request.path))
            if isinstance(block, ToolCall)
            else block
            for block in reply.blocks
        ]
        return replace(reply, blocks=tuple(blocks))

    ScriptedModel.stream = recorded


async def tell_commands_their_place(phase, context):
    if phase.kind == "run":
        place = {"HERE": context.key, "ATTEMPT": str(context.attempt)}
        phase = phase.model_copy(update={"env": phase.env | place})
    return await phase.perform(context)


def listen(event):
    if isinstance(event, Notice):
        note("notice", event.path, message=event.message)
    elif isinstance(event, ToolStarted):
        note("tool", event.call, tool=event.tool)


async def carry_out(folder, kill):
    """Gives every question its first choice."""
    store = DyingStore(paths.home(), kill)
    host = Host(paths.home(), store, listen, stand_in=tell_commands_their_place, can=Can.NOTHING)
    run_id = os.environ.get("RUN_ID", RUN_ID)
    entry = await store.entry(run_id)
    if entry is None:
        options = {"model": f"script:{folder / 'script.yaml'}"}
        launch = Launch(load_workflow(folder / "main.yaml"), folder / "repo", options=options, run_id=run_id)
        outcome = await start_run(launch, host, asyncio.Event())
    elif entry.status in ("failed", "out_of_budget"):
        # The kill came after the ending. Resuming would be a new try, not a recovery.
        outcome = recorded_outcome(await History.load(store, run_id))
    else:
        outcome = await resume_run(run_id, host, asyncio.Event())
    while outcome.status == "waiting":
        question = outcome.waiting[0]
        note("asked", question["phase"])
        await answer_run(host, run_id, question["choices"][0], phase=question["phase"])
        outcome = await resume_run(run_id, host, asyncio.Event())
    note("outcome", "", commits=store.commits, tokens=outcome.usage.tokens, **outcome.to_json())


def in_child(folder, environment, kill):
    try:
        signal.alarm(HANG_SECONDS)
        os.environ.clear()
        os.environ.update(environment)
        asyncio.run(carry_out(Path(folder), kill))
        os._exit(0)
    except BaseException:
        with open(environment["LOG"], "a") as log:
            traceback.print_exc(file=log)
    finally:
        os._exit(1)


def serve():
    for group in ("kinds", "tools", "features", "providers", "filters"):
        for entry in entry_points(group=f"mewcode.{group}"):
            entry.load()
    record_model_calls()
    logging.getLogger("mewcode").setLevel(logging.ERROR)
    load_workflow(paths.builtin("workflows") / "fix-tests.yaml")
    gc.freeze()
    for line in sys.stdin:
        if (child := os.fork()) == 0:
            in_child(*json.loads(line))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


if __name__ == "__main__":
    serve()
