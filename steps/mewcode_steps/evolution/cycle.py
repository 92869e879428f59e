"""What the steps of one cycle share in a session."""

import asyncio
from contextlib import AsyncExitStack
from functools import cached_property
from pathlib import Path

from mewcode import paths
from mewcode.engine.context import Context
from mewcode.engine.run import Run
from mewcode.errors import PhaseFailure
from mewcode.journal.combined import local_part
from mewcode.journal.index import join
from mewcode_steps.evolution.failure.bench import Bench
from mewcode_steps.evolution.library import AutoSkills, library_for
from mewcode_steps.evolution.traces import Trace, read_traces
from mewcode_steps.evolution.turns import Busy, digest_of, end_turn, taking_turn


class Cycle:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.settings = run.config.settings.evolution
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
            first = journal.get("result", key) or journal.record(
                "result", key, {"value": [trace.id for trace in found]}
            )
            known = set(first.data["value"])
            self._traces[key] = [trace for trace in found if trace.id in known]
        return self._traces[key]


def first_look(context: Context) -> str:
    """A run that calls the workflow may hold several cycles, one after another."""
    return join(context.workflow_key, "@traces")


def change_key(context: Context) -> str:
    """Names a step's change to the library: the same after a crash, and new after `--from`."""
    start = context.journal.get("start", context.key)
    return f"{context.run.id}/{context.key}@{start.seq if start else 0}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
