"""Runs workflows in the test's own process, which is much quicker than starting the command."""

import asyncio
import json

from mewcode.base import paths
from mewcode.engine.control import answer_run
from mewcode.engine.launch import Launch
from mewcode.engine.resume import Resume, resume_run
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.journal.budget import parse_budget
from mewcode.journal.history import History
from mewcode.journal.sqlite import SqliteStore
from mewcode.spec.loader import load_workflow


class Engine:
    """Each `run` and `resume` is a session of its own, as if in a new process."""

    def __init__(self, project):
        self.project = project
        self.events = []
        self.person = None
        self.interrupt = asyncio.Event()
        self.run_id = None

    def script(self, script):
        """Writes a model script, given as YAML text or as data, and returns the model's name."""
        self.project.write("../script.yaml", script if isinstance(script, str) else json.dumps(script))
        return f"script:{self.project.path.parent / 'script.yaml'}"

    async def run(self, workflow, inputs=None, *, budget=None, run_id=None, directory=".", **options):
        """`options` are the run's own, such as `model` and `permission_mode`."""
        caps = budget and parse_budget(budget)
        definition = load_workflow(self.project.write("../workflow.yaml", workflow), has_budget=bool(caps))
        launch = Launch(
            definition, (self.project.path / directory).resolve(), inputs or {}, caps, options, run_id
        )
        return await self.session(lambda host: start_run(launch, host, self.interrupt))

    async def resume(self, *, budget=None, **options):
        caps = budget and parse_budget(budget)
        return await self.session(
            lambda host: resume_run(self.run_id, host, self.interrupt, Resume(caps, **options))
        )

    async def answer(self, text, **options):
        async def answer_and_resume(host):
            await answer_run(host, self.run_id, text, **options)
            return await resume_run(self.run_id, host, self.interrupt)

        return await self.session(answer_and_resume)

    async def history(self):
        store = SqliteStore(paths.home())
        try:
            return await History.load(store, self.run_id)
        finally:
            await store.close()

    async def result(self, path):
        return (await self.history()).get("phase", path).data["result"]

    async def interrupt_when(self, condition, session):
        """Awaits `session`, a `run` or `resume`, and interrupts it once `condition()` holds."""
        task = asyncio.create_task(session)
        async with asyncio.timeout(60):
            while not (condition() or task.done()):
                await asyncio.sleep(0.01)
        self.interrupt.set()
        return await task

    async def session(self, carry_out):
        self.interrupt.clear()
        store = SqliteStore(paths.home())
        try:
            outcome = await carry_out(Host(paths.home(), store, self.events.append, self.person))
        finally:
            await store.close()
        self.run_id = outcome.run_id
        return outcome
