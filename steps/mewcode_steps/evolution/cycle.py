"""What the steps of one cycle share in a session."""

import asyncio
from functools import cached_property
from pathlib import Path

from mewcode import paths
from mewcode.engine.context import Context
from mewcode.engine.run import Run
from mewcode.errors import PhaseFailure
from mewcode_steps.evolution.failure.bench import Bench
from mewcode_steps.evolution.library import AutoSkills, library_for
from mewcode_steps.evolution.traces import Trace, read_traces
from mewcode_steps.evolution.turns import Busy, digest_of, taking_turn

TRACES = "@evolution/traces"


class Cycle:
    def __init__(self, run: Run) -> None:
        self.run = run
        self.settings = run.config.settings.evolution
        self.directory = Path(run.header["directory"])
        self.project = str(paths.project_root(self.directory))
        self.one_step = asyncio.Lock()
        """A fork may spend all that is left of the budget, so nothing else may spend beside it."""
        self._has_turn = False
        self._traces: list[Trace] | None = None

    async def take_turn(self) -> None:
        if self._has_turn:
            return
        run = self.run
        try:
            # Whoever started it in the background may hold the lock for a moment longer.
            await run.cleanup.enter_async_context(taking_turn(run.host.store, self.project, run.id, tries=10))
        except Busy as busy:
            raise PhaseFailure("environment", str(busy), keep_progress=True) from None
        self._has_turn = True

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

    async def traces(self) -> list[Trace]:
        """Those that there were when the cycle first looked."""
        if self._traces is None:
            found, journal = await read_traces(self.run.host.store, self.project), self.run.journal
            first = journal.get("result", TRACES) or journal.record(
                "result", TRACES, {"value": [trace.id for trace in found]}
            )
            known = set(first.data["value"])
            self._traces = [trace for trace in found if trace.id in known]
        return self._traces


def change_key(context: Context) -> str:
    """Names a step's change to the library: the same after a crash, and new after `--from`."""
    start = context.journal.get("start", context.key)
    return f"{context.run.id}/{context.key}@{start.seq if start else 0}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
