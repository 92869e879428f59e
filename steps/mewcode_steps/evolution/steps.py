"""Carries out the steps of a cycle."""

import asyncio
import time
from typing import TYPE_CHECKING, Any

from mewcode.engine.context import Context
from mewcode.journal.records import RESULT
from mewcode_steps.evolution.cycle import Cycle, change_key, counted, first_look
from mewcode_steps.evolution.failure.classifier import classify
from mewcode_steps.evolution.failure.decisions import choose, decide
from mewcode_steps.evolution.failure.forks import fork
from mewcode_steps.evolution.failure.writer import write
from mewcode_steps.evolution.traces import KEEP_SECONDS

if TYPE_CHECKING:
    from mewcode_steps.evolution.kind import EvolvePhase


async def take_step(phase: "EvolvePhase", context: Context) -> dict[str, Any]:
    cycle = context.run.shared("evolution cycle", lambda: Cycle(context.run))
    given = phase.arguments
    async with cycle.one_step:
        await cycle.take_turn()
        match phase.evolve:
            case "read":
                return await _read(cycle, context)
            case "success":
                from mewcode_steps.evolution.success.cycle import learn_from_success

                return await learn_from_success(context, phase.options, await cycle.traces(context))
            case "classify":
                return await classify(cycle, context, phase.options)
            case "write":
                return await write(cycle, context, phase.options, given["pattern"])
            case "choose":
                return await choose(cycle, context)
            case "fork":
                return await fork(cycle, context, given["run"], given["skill"], bool(given["with_skill"]))
            case "decide":
                return await decide(cycle, context, given["skill"], given["pairs"])
            case "archive":
                return await _archive(cycle, context)


async def _read(cycle: Cycle, context: Context) -> dict[str, Any]:
    # A cycle that was killed and then cancelled had no chance to tidy up.
    await cycle.bench.clear()
    traces = await cycle.traces(context)
    failed = sum(trace.outcome == "failed" for trace in traces)
    summary = f"Read {counted(len(traces), 'trace')}, of which {failed} failed."
    return {"traces": len(traces), "failed": failed, "summary": summary}


async def _archive(cycle: Cycle, context: Context) -> dict[str, Any]:
    await cycle.bench.clear()
    run, status = context.run, context.names["run"]["status"]
    key, began = change_key(context), context.journal.get(RESULT, first_look(context))

    def archive() -> dict[str, Any]:
        library = cycle.library
        records = [each for each in library.records(cycle=run.id) if not began or each.at >= began.at - 1e-3]
        written, kept, rolled_back = (
            [record.skill for record in records if record.event == event]
            for event in ("created", "activated", "rolled_back")
        )
        summary = (
            f"{counted(len(written), 'skill')} written, {len(kept)} made active, "
            f"{len(rolled_back)} rolled back."
        )
        found = {"written": written, "kept": kept, "rolled_back": rolled_back, "summary": summary}
        ending = {"status": status, "usage": run.ledger.spent(context.workflow_key).public()}
        library.record(key, "failure", "cycle", found | ending)
        library.prune(time.time() - KEEP_SECONDS)
        return found

    found = await asyncio.to_thread(archive)
    await cycle.give_turn_back()
    return found
