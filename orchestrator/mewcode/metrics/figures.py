"""Sums over many runs."""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mewcode.budget.usage import Usage


class RunFacts(NamedTuple):
    status: str
    seconds: float


@dataclass
class Figures:
    amounts: dict[str, Any] = field(default_factory=lambda: defaultdict(int))
    runs: dict[str, RunFacts] = field(default_factory=dict)

    @property
    def usage(self) -> Usage:
        return Usage._make(self.amounts[name] for name in Usage._fields)

    @property
    def calls(self) -> int:
        return int(self.amounts["calls"])

    def public(self) -> dict[str, Any]:
        """The form in JSON. A rate or an average of nothing is null."""
        sums, usage = self.amounts, self.usage
        ran = sums["tools_succeeded"] + sums["tools_failed"]
        ended = sorted(run.seconds for run in self.runs.values() if run.status in ("succeeded", "failed"))
        return {
            "runs": {
                "count": len(self.runs),
                "statuses": dict(Counter(run.status for run in self.runs.values()).most_common()),
                "seconds": round(sums["run_seconds"], 3),
                "median_seconds": _percentile(ended, 0.5),
                "p95_seconds": _percentile(ended, 0.95),
            },
            "phases": {
                "count": sums["phases"],
                "failed": sums["failed_phases"],
                "mean_seconds": _ratio(sums["phase_seconds"], sums["phases"]),
            },
            "calls": {
                "count": self.calls,
                "failed": sums["failed_calls"],
                "mean_seconds": _ratio(sums["call_seconds"], sums["timed_calls"]),
            },
            "usage": usage.public()
            | {
                "known_usd": round(usage.usd, 8),
                "unpriced_tokens": usage.unpriced_tokens,
                "estimated_tokens": usage.estimated_tokens,
                "cache_hit_rate": _ratio(usage.cache_read_tokens, usage.input_tokens),
            },
            "tools": {
                "count": ran + sums["tools_denied"],
                "succeeded": sums["tools_succeeded"],
                "failed": sums["tools_failed"],
                "denied": sums["tools_denied"],
                "success_rate": _ratio(sums["tools_succeeded"], ran),
                "mean_seconds": _ratio(sums["tool_seconds"], ran),
            },
            "approvals": {"approved": sums["approved"], "declined": sums["declined"]},
            "compactions": sums["compactions"],
        }


def _ratio(part: float, whole: float) -> float | None:
    return round(part / whole, 4) if whole else None


def _percentile(ascending: list[float], share: float) -> float | None:
    return ascending[math.ceil(share * len(ascending)) - 1] if ascending else None
