"""Starts a cycle in the background: when asked to, or once enough runs have ended."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode.base import paths
from mewcode.engine.observers import Observer
from mewcode.engine.run import Can
from mewcode.journal.store import Store
from mewcode.journal.stores import local_part
from mewcode_steps.evolution.settings import EvolutionKeys
from mewcode_steps.evolution.switches import WORKFLOW, is_on

if TYPE_CHECKING:
    from mewcode.engine.context import Context
    from mewcode.engine.run import Run
    from mewcode.engine.workflows import Ending

log = logging.getLogger("mewcode.evolution")


class EvolutionTrigger(Observer):
    async def run_ended(self, context: "Context", ending: "Ending") -> None:
        run, settings = context.run, context.run.config.settings
        if not (
            is_on(settings)
            and EvolutionKeys.of(settings).evolution.auto_trigger
            and _leaves_traces(context, ending)
        ):
            return
        try:
            await _start_if_due(run)
        except Exception as error:
            # Whatever went wrong, the run itself has done its work.
            log.warning("%s: no evolution cycle was started", run.id, exc_info=True)
            run.notify("", "info", f"An evolution cycle is due, but was not started. {error}", once=True)


async def start_cycle(home: Path, store: Store, directory: Path, options: Mapping[str, Any]) -> str:
    """Returns the id of its run. Raises `UsageError` if it is off, cannot run, or another is unfinished."""
    from mewcode_steps.evolution.background import start

    return (await start(home, local_part(store), directory, options))[0]


def _leaves_traces(context: "Context", ending: "Ending") -> bool:
    from mewcode.spec.phase import walk_deep

    run, definition = context.run, context.definition
    is_real = Can.LEARN in run.host.can and "fork" not in run.header
    is_cycle = definition.name == WORKFLOW or any(
        phase.kind == "evolve" for phase in walk_deep(definition.top_phases)
    )
    has_ended = ending.status in ("succeeded", "failed")
    return is_real and has_ended and not is_cycle and run.ledger.spent().tokens > 0


async def _start_if_due(run: "Run") -> None:
    """Counts in the index of runs and reads no journal, so that the run is not held up."""
    from mewcode_steps.evolution.background import start
    from mewcode_steps.evolution.traces import may_have_traces
    from mewcode_steps.evolution.turns import Busy, UnfinishedCycle, last_began

    store, directory = local_part(run.host.store), Path(run.header["directory"])
    project = str(paths.project_root(directory))
    since = await last_began(store, project)
    ended = (entry for entry in await store.entries(project) if entry.status != "running")
    new = 1 + sum(may_have_traces(entry, since) for entry in ended)
    if new < EvolutionKeys.of(run.config.settings).evolution.min_traces_to_trigger:
        return
    try:
        cycle, budget = await start(run.host.home, store, directory, run.options, after=run.id)
    except UnfinishedCycle:
        raise
    except Busy:
        return
    run.notify(
        "",
        "info",
        f"Started the evolution cycle {cycle} in the background, with a budget of its own ({budget}). "
        f"To stop it: mewcode flow cancel {cycle}",
    )
