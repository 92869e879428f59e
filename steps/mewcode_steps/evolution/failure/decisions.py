"""Chooses the runs that will test each candidate, and keeps it or rolls it back by their results."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from mewcode.base.errors import MewError
from mewcode.engine.context import Context
from mewcode.journal.history import History
from mewcode_steps.evolution.cycle import Cycle, change_key, counted
from mewcode_steps.evolution.failure.evidence import MIN_OCCURRENCES
from mewcode_steps.evolution.failure.verdicts import why_not_evaluable

MAX_RUNS = 5


async def choose(cycle: Cycle, context: Context) -> dict[str, Any]:
    """Candidates of earlier cycles too: a budget or a provider may have cut their evaluation short."""
    known = {trace.id: trace for trace in await cycle.traces(context)}
    chosen, notes = [], []
    for skill in await asyncio.to_thread(cycle.library.skills, "candidate", path="failure"):
        reasons = {
            run: await _obstacle(cycle, run) if run in known else "its trace is gone" for run in skill.sources
        }
        runs = [run for run, reason in reasons.items() if reason is None]
        if len(runs) >= MIN_OCCURRENCES:
            chosen.append({"skill": skill.name, "runs": runs[-MAX_RUNS:]})
            continue
        run, reason = next(((run, why) for run, why in reasons.items() if why), ("", "it has too few runs"))
        notes.append(f"{skill.name} stays a candidate. {run} cannot be evaluated: {reason}.")
        data = {"verdict": "unevaluated", "obstacles": reasons, "summary": notes[-1]}
        key = f"unevaluated/{skill.name}/{reason}"
        await asyncio.to_thread(cycle.library.record, key, "failure", "evaluation", data, skill=skill.name)
    return {"candidates": chosen, "summary": "\n".join(notes)}


async def _obstacle(cycle: Cycle, trace_id: str) -> str | None:
    if ":" in trace_id:
        return "a chat has no checks"
    try:
        return why_not_evaluable(await History.load(cycle.store, trace_id))
    except MewError:
        return "its journal cannot be read"


async def decide(
    cycle: Cycle, context: Context, skill: str, pairs: Sequence[Mapping[str, Any]]
) -> dict[str, Any]:
    forks = [{"without": pair["without"]["output"], "with": pair["with_skill"]["output"]} for pair in pairs]
    verdict, reason = weigh(forks, cycle.settings.token_increase_threshold)
    key = change_key(context)
    said = {"kept": "is kept", "rolled_back": "is rolled back", "unevaluated": "stays a candidate"}

    def apply() -> dict[str, Any]:
        library = cycle.library
        with library.atomically():
            if done := library.records(key=key):
                return done[0].data
            data = {"verdict": verdict, "forks": forks, "summary": f"{skill} {said[verdict]}: {reason}."}
            if skill not in [each.name for each in library.skills("candidate")]:
                data |= {
                    "verdict": "retired",
                    "summary": f"{skill} was activated or retired during its evaluation.",
                }
            library.record(key, "failure", "evaluation", data, skill=skill)
            backup = library.records(event="cited", skill=skill)[0].data["backup"]
            if data["verdict"] == "kept":
                library.set_state(f"{key}/kept", skill, "active", reason, backup=backup)
            elif data["verdict"] == "rolled_back":
                library.roll_back(backup, reason)
            return data

    decided = await asyncio.to_thread(apply)
    return {"skill": skill, "verdict": decided["verdict"], "summary": decided["summary"]}


def weigh(forks: Sequence[Mapping[str, Any]], threshold: float) -> tuple[str, str]:
    """The verdict and its reason. A run counts only if both of its forks came to a result."""
    unknown = [each for pair in forks for each in pair.values() if each["outcome"] == "unknown"]
    known = [pair for pair in forks if not any(each in unknown for each in pair.values())]
    if len(known) < MIN_OCCURRENCES:
        cause = f" ({unknown[0]['reason'].rstrip('.')})" if unknown else ""
        return "unevaluated", f"{counted(len(known), 'run')} came to a result, not {MIN_OCCURRENCES}{cause}"
    before, after = (sum(pair[arm]["outcome"] == "passed" for pair in known) for arm in ("without", "with"))
    usual, spent = (sum(pair[arm]["tokens"] for pair in known) for arm in ("without", "with"))
    facts = f"{after} of {len(known)} runs passed with it and {before} without"
    # By the passing run: giving up early is cheap, and buys nothing.
    growth = spent * before / max(usual * after, 1) - 1
    facts += f", at {growth:+.1%} tokens for each that passed" if before and after else ""
    if after <= before:
        return "rolled_back", f"success did not rise. {facts}"
    if growth > threshold:
        return "rolled_back", f"it costs over {threshold:.0%} more. {facts}"
    return "kept", facts
