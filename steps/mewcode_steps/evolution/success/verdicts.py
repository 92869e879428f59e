"""Counts the runs that followed a guide, and retires a guide that does not earn its place."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from mewcode.journal.keys import is_within
from mewcode_steps.evolution.auto_skills.library import AutoSkills, SkillEvent
from mewcode_steps.evolution.settings import EvolutionSettings
from mewcode_steps.evolution.traces import Trace

MAX_FAILURES = 3
LATEST_USES = 10
# Such a run says nothing about the guide. It counts if it is resumed and ends otherwise.
NOT_THE_GUIDES_FAULT = ("provider", "configuration")
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Cost:
    turns: float
    tokens: float

    @staticmethod
    def mean_of(records: Sequence[SkillEvent]) -> "Cost":
        return Cost(*(fmean(each.data[measure] for each in records) for measure in ("turns", "tokens")))

    def public(self) -> dict[str, float]:
        return {"turns": round(self.turns, 2), "tokens": round(self.tokens)}


def facts_of(trace: Trace) -> dict[str, Any]:
    return {"trace": trace.id, "outcome": trace.outcome, "turns": trace.turns, "tokens": trace.tokens}


def guides_followed(library: AutoSkills, traces: Sequence[Trace]) -> dict[str, set[str]]:
    """By trace, the guides that its agents or their sub-agents loaded."""
    by_run: dict[str | None, list[SkillEvent]] = {}
    for adoption in library.records(event="adoption", path="success"):
        by_run.setdefault(adoption.run, []).append(adoption)
    return {
        trace.id: {
            str(adoption.skill)
            for adoption in by_run.get(trace.run_id, ())
            if any(is_within(adoption.data["phase"], task.key) for task in trace.tasks)
        }
        for trace in traces
    }


def judge_guides(library: AutoSkills, traces: Sequence[Trace], settings: EvolutionSettings) -> None:
    followed = guides_followed(library, traces)
    if not any(followed.values()):
        return
    with library.atomically():
        for trace in traces:
            if not (trace.error and trace.error["kind"] in NOT_THE_GUIDES_FAULT):
                for name in followed[trace.id]:
                    key = f"use/{name}/{trace.id}"
                    library.record(key, "success", "use", facts_of(trace), skill=name, run=trace.run_id)
        for skill in library.skills("active", path="success"):
            _judge(library, skill.name, settings)


def _judge(library: AutoSkills, name: str, settings: EvolutionSettings) -> None:
    uses, sources = (library.records(skill=name, event=event) for event in ("use", "occurrence"))
    if not (uses and sources):
        return
    # A run that failed early would look like a saving.
    successes = [each for each in uses if each.data["outcome"] == "succeeded"]
    baseline, failures = Cost.mean_of(sources), len(uses) - len(successes)
    cost = Cost.mean_of(successes[-LATEST_USES:]) if successes else None
    fault = _fault(baseline, cost, failures, settings)
    measured = f"{_compared(baseline, cost)}; {failures} of {len(uses)} runs failed"
    data = {
        "kept": not fault,
        "baseline": baseline.public(),
        "with_skill": cost and cost.public(),
        "uses": len(uses),
        "failures": failures,
        "summary": f"{fault or 'kept'}: {measured}",
    }
    key = f"evaluation/{name}/{len(uses)}"
    if library.record(key, "success", "evaluation", data, skill=name) and fault:
        library.set_state(f"{key}/verdict", name, "deprecated", fault)


def _fault(baseline: Cost, cost: Cost | None, failures: int, settings: EvolutionSettings) -> str | None:
    saving, growth = settings.success_iteration_reduction_threshold, settings.token_increase_threshold
    if failures >= MAX_FAILURES:
        return f"{failures} runs that followed it failed"
    if cost and cost.turns > baseline.turns * (1 - saving + _ROUNDING):
        return f"it does not cut turns by {saving:.0%}"
    if cost and cost.tokens > baseline.tokens * (1 + growth + _ROUNDING):
        return f"it adds more than {growth:.0%} to tokens"
    return None


def _compared(baseline: Cost, cost: Cost | None) -> str:
    if cost is None:
        return "no success to measure"
    turns = f"{cost.turns:.1f} turns against {baseline.turns:.1f}"
    return f"{turns}, {cost.tokens:,.0f} tokens against {baseline.tokens:,.0f}"
