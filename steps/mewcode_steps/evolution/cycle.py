"""What the steps of one cycle share in a session.

They have a journal of their own, so that nothing lists them as work, counts their spend a second time,
or resumes one without its confinement.
"""

import asyncio
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import MewError, PhaseFailure
from mewcode.base.paths import run_folder
from mewcode.engine.context import Context
from mewcode.engine.gc import Wanted, remove_run
from mewcode.engine.run import Run
from mewcode.engine.worktree_cleanup import discard_worktrees
from mewcode.journal.history import History
from mewcode.journal.keys import join
from mewcode.journal.records import RESULT, START
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.stores import local_part
from mewcode.process.commands import Processes
from mewcode.workspace.worktree import remove_folder
from mewcode_steps.evolution.auto_skills.library import AutoSkills, library_for
from mewcode_steps.evolution.settings import EvolutionKeys
from mewcode_steps.evolution.traces import Trace, read_traces
from mewcode_steps.evolution.turns import Busy, digest_of, end_turn, taking_turn


class Bench:
    def __init__(self, home: Path, folder: Path) -> None:
        self.store = SqliteStore(folder)
        self._home = home

    async def history(self, run_id: str) -> History | None:
        entry = await self.store.entry(run_id)
        return History(entry, await self.store.read(run_id)) if entry else None

    async def lend(self, source: History) -> None:
        """Copies a run in, so that it can be forked."""
        run_id = source.entry.id
        if not await self.store.acquire(run_id):
            raise MewError(f"The copy of {run_id} is in use.")
        try:
            if await self.store.entry(run_id):
                await self.store.delete(run_id)
            await self.store.append(run_id, source.records, source.entry)
        finally:
            await self.store.release(run_id)

    async def clear(self) -> None:
        """Removes every fork with its worktrees and branches, whatever is in them."""
        if not self.store.path.exists():
            return
        for entry in await self.store.entries():
            history = await self.history(entry.id)
            if history and "fork" in history.header:
                await self._discard_worktrees(entry.id)
                if reason := await remove_run(self._home, self.store, entry.id, Wanted(0, names=(entry.id,))):
                    raise MewError(f"The fork {entry.id} could not be removed: {reason}")
            elif await self.store.acquire(entry.id):
                # Only the copy: the folders of that id belong to the real run.
                try:
                    await self.store.delete(entry.id)
                finally:
                    await self.store.release(entry.id)
        if (locks := self.store.path.parent / "runs").is_dir():
            remove_folder(locks)

    async def _discard_worktrees(self, run_id: str) -> None:
        await Processes(run_folder(self._home, run_id) / "processes").end_leftovers()
        await discard_worktrees(self._home, run_id)


class Cycle:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.settings = EvolutionKeys.of(run.config.settings).evolution
        self.directory = Path(run.header["directory"])
        self.project = str(paths.project_root(self.directory))
        self.one_step = asyncio.Lock()
        """A fork may spend all that is left of the budget, so nothing else may spend beside it."""
        self.store = local_part(run.host.store)
        self._turn: AsyncExitStack | None = None
        self._traces: dict[str, list[Trace]] = {}

    async def take_turn(self) -> None:
        if self._turn:
            return
        turn = await self.run.cleanup.enter_async_context(AsyncExitStack())
        try:
            # Whoever started it in the background may hold the lock for a moment longer.
            await turn.enter_async_context(taking_turn(self.store, self.project, self.run.id, tries=10))
        except Busy as busy:
            raise PhaseFailure("environment", str(busy), keep_progress=True) from None
        self._turn = turn

    async def give_turn_back(self) -> None:
        if turn := self._turn:
            await end_turn(self.store, self.project)
            self._turn = None
            await turn.aclose()

    @property
    def library(self) -> AutoSkills:
        """A new one each time, since threads must not share one."""
        return library_for(self.directory, self.run.secrets, self.run.id)

    @cached_property
    def bench(self) -> Bench:
        home = self.run.host.home
        bench = Bench(home, home / "evolution" / digest_of(self.project))
        self.run.cleanup.push_async_callback(bench.store.close)
        return bench

    async def traces(self, context: Context) -> list[Trace]:
        """Those that there were when the cycle first looked."""
        if (key := first_look(context)) not in self._traces:
            found, journal = await read_traces(self.store, self.project), self.run.journal
            first = journal.get(RESULT, key) or RESULT.write(
                journal, key, {"value": [trace.id for trace in found]}
            )
            known = set(first.data["value"])
            self._traces[key] = [trace for trace in found if trace.id in known]
        return self._traces[key]


def first_look(context: Context) -> str:
    """A run that calls the workflow may hold several cycles, one after another."""
    return join(context.workflow_key, "@traces")


def change_key(context: Context) -> str:
    """Names a step's change to the library: the same after a crash, and new after `--from`."""
    start = context.journal.get(START, context.key)
    return f"{context.run.id}/{context.key}@{start.seq if start else 0}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
