"""Starts, answers, halts and resumes runs. None of them runs in the server's own process."""

import asyncio
import hashlib
import json
import os
import subprocess
import sys
import threading
import time
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO, Any

from mewcode.base import disk, paths
from mewcode.base.errors import MewError, UsageError
from mewcode.engine.control import answer_run, halt_run, match_choice, open_questions
from mewcode.engine.launch import new_id
from mewcode.engine.resume import Resume, ResumePlan
from mewcode.engine.run import Host
from mewcode.journal.stores import cluster_of
from mewcode_cli.common.display.plans import resume_json
from mewcode_cli.common.options import parse_caps, run_options
from mewcode_cli.web.catalogue import named_file
from mewcode_cli.web.reader import Runs
from mewcode_cli.web.responses import Conflict
from mewcode_cli.web.views import FINAL, REQUEST

# -P keeps Python from importing whatever the project's folder holds.
WORKER = (sys.executable, "-P", "-m", "mewcode_cli.web.worker")
MAX_STARTING = 4
POLL_SECONDS = 0.05
PATIENCE_SECONDS = 180


class Actions:
    def __init__(self, runs: Runs, home: Path, directory: Path) -> None:
        self._runs, self._home, self._directory = runs, home, directory
        self._host = Host(home, runs.store, lambda event: None)
        self._starting = asyncio.Semaphore(MAX_STARTING)

    async def start(self, body: dict[str, Any], key: str | None) -> tuple[str, bool]:
        """Returns the run's id, and whether this request made it.

        The key decides the id, and the body's digest is committed with the run's first record. So there is
        no second record of keys, which a crash could leave at odds with the journal.
        """
        project = str(paths.project_root(self._directory))
        run_id = new_id(body["workflow"]) if key is None else f"api-{_digest([project, key])[:20]}"
        async with self._turn(run_id) as lock:
            if key is not None and await self._runs.store.entry(run_id):
                header = (await self._runs.views(run_id)).history.header
                if header["options"].get(REQUEST) != _digest(body):
                    raise Conflict(f"That idempotency key started {run_id} with another body. Use a new key.")
                return run_id, False
            parse_caps(body["budget"])
            await asyncio.to_thread(named_file, body["workflow"], self._directory)
            options = run_options(body["model"], None) | {REQUEST: _digest(body)}
            order = body | {"is_new": True, "run_id": run_id, "options": options}
            await self._hand_over(order, self._directory, lock)
        return run_id, True

    async def answer(self, run_id: str, question: int, text: str, note: str) -> None:
        async with self._turn(run_id) as lock:
            history = (await self._runs.views(run_id)).history
            asked = next((each for each in open_questions(history) if each.seq == question), None)
            if asked is None:
                raise Conflict(f"Question {question} is not open. Read the run again for those that are.")
            match_choice(text, asked.data["choices"])
            with _as_conflict():
                is_ours = await answer_run(self._host, history.entry.id, text, note, seq=question)
            if is_ours:
                with _as_conflict("The answer is recorded, but the run could not go on. "):
                    await self._resume(run_id, None, lock)

    async def halt(self, run_id: str, status: str) -> None:
        entry = await self._runs.entry(run_id)
        async with self._turn(run_id):
            with _as_conflict():
                await halt_run(self._host, entry.id, status)

    async def resume(self, run_id: str, budget: str | None, *, edited: bool) -> None:
        parse_caps(budget)
        await self._runs.entry(run_id)
        async with self._turn(run_id) as lock:
            status = (await self._runs.entry(run_id)).status
            if status in FINAL or status == "running":
                raise Conflict(f"The status of {run_id} is {status}, so there is nothing to resume.")
            with _as_conflict():
                await self._resume(run_id, budget, lock, edited=edited)

    async def resume_plan(self, run_id: str, *, edited: bool) -> dict[str, Any]:
        plan = ResumePlan((await self._runs.views(run_id)).history, Resume(edited=edited))
        return resume_json(plan) | {"file": str(plan.definition.path), "is_outdated": plan.is_outdated}

    async def run_schedule(self, name: str) -> str:
        async with self._turn(name) as lock:
            with _as_conflict():
                return await self._hand_over({"schedule": name}, self._directory, lock)

    async def _resume(self, run_id: str, budget: str | None, lock: int, *, edited: bool = False) -> None:
        history = (await self._runs.views(run_id)).history
        entry, directory = history.entry, Path(history.header["directory"])
        order = {"is_new": False, "run_id": entry.id, "workflow": entry.workflow, "budget": budget}
        # A cluster's run is found through the settings of the folder that it was listed from.
        is_local = directory.is_dir() and not await cluster_of(self._runs.store, entry.id)
        await self._hand_over(order | {"edited": edited}, directory if is_local else self._directory, lock)

    @asynccontextmanager
    async def _turn(self, run_id: str) -> AsyncIterator[int]:
        """One action on a run at a time, over all servers. Runs share 256 locks, so none is ever removed."""
        path = paths.private_folder(self._home / "serve") / f"{_digest(run_id.lower())[:2]}.lock"
        lock, give_up = os.open(path, os.O_RDWR | os.O_CREAT, 0o600), time.monotonic() + PATIENCE_SECONDS
        try:
            while not disk.try_lock(lock):
                if time.monotonic() > give_up:
                    raise Conflict(f"An earlier request for {run_id} is still at work. Try again later.")
                await asyncio.sleep(POLL_SECONDS)
            yield lock
        finally:
            os.close(lock)

    async def _hand_over(self, order: dict[str, Any], directory: Path, lock: int) -> str:
        """Returns the run's id once it is under way. Files, unlike pipes, do not mind if the server dies."""
        async with self._starting:
            with TemporaryFile("w+") as given, TemporaryFile() as told, TemporaryFile() as complaints:
                json.dump(order | {"lock": lock}, given)
                given.seek(0)
                child = subprocess.Popen(
                    WORKER,
                    cwd=directory,
                    env=os.environ | {"MEWCODE_HOME": str(self._home)},
                    stdin=given,
                    stdout=told,
                    stderr=complaints,
                    pass_fds=[lock],
                    start_new_session=True,
                )
                threading.Thread(target=child.wait, daemon=True).start()
                while child.returncode is None and _verdict(told) is None:
                    await asyncio.sleep(POLL_SECONDS)
                if (verdict := _verdict(told)) is None:
                    last_words = _written(complaints).strip()[-2000:]
                    raise MewError(f"The run's process ended with {child.returncode}. {last_words}")
        if verdict["error"] is not None:
            raise (UsageError if verdict["is_usage"] else MewError)(verdict["error"])
        return str(verdict["run_id"])


def _digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()


def _written(file: IO[bytes]) -> str:
    """Leaves alone the position, which the child shares."""
    return os.pread(file.fileno(), os.fstat(file.fileno()).st_size, 0).decode(errors="replace")


def _verdict(told: IO[bytes]) -> dict[str, Any] | None:
    lines = _written(told).split("\n")[:-1]
    return next((json.loads(line) for line in lines if line.startswith('{"error":')), None)


@contextmanager
def _as_conflict(preface: str = "") -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        raise Conflict(f"{preface}{error}") from None
