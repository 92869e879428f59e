"""Counts what runs did, from all their records: work that was taken back was paid for all the same."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mewcode.base.usage import Usage
from mewcode.engine.records import ANSWER, SETBACK
from mewcode.journal.keys import innermost, parent_of
from mewcode.journal.records import PHASE, RESERVE, RESULT, SESSION, SETTLE, START
from mewcode.journal.store import Record
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.transcript import TurnKey, TurnStep

# Every time zone's midnight falls on a quarter of an hour, so a tally holds in all of them.
QUARTER = 900
_ROUND = re.compile(r"/\d+(?=/|$)")


class Slice(NamedTuple):
    """The amounts that share a quarter of an hour, a phase, a model and a tool. Names may be empty."""

    began: int
    phase: str
    model: str
    tool: str
    amounts: dict[str, float]


class Tally(NamedTuple):
    seq: int
    seconds: float
    slices: list[Slice]


def tally(records: Sequence[Record], since: float = 0) -> Tally:
    # A fork begins with a copy of another run's records, in which the sessions are left out.
    first_own = next((each.seq for each in records if SESSION.holds(each)), 0)
    counter = _Counter(records, since, first_own)
    for record in records:
        counter.add(record)
    slices = [Slice(*place, dict(amounts)) for place, amounts in counter.amounts.items()]
    return Tally(records[-1].seq, records[-1].clock, slices) if records else Tally(0, 0, [])


class _Counter:
    def __init__(self, records: Sequence[Record], since: float, first_own: int) -> None:
        self.amounts: dict[tuple[int, str, str, str], dict[str, float]] = {}
        self._since = since
        self._first_own = first_own
        self._settled = {each.data["reserve"]: each for each in records if SETTLE.holds(each)}
        self._clock = 0.0
        self._starts: dict[str, Record] = {}
        self._reserved: dict[str, Record] = {}
        self._requested: dict[str, str] = {}
        self._decisions: dict[str, Record] = {}

    def add(self, record: Record) -> None:
        key = record.key
        if record.seq >= self._first_own and record.at >= self._since:
            self._amounts_at(record, "", "", "")["run_seconds"] += record.clock - self._clock
        self._clock = record.clock
        if START.holds(record):
            self._starts[key] = record
        elif PHASE.holds(record) and (start := self._starts.get(key)):
            failed = record.data["result"]["status"] == "failed"
            seconds = record.clock - start.clock
            self._count(record, {"phases": 1, "failed_phases": failed, "phase_seconds": seconds})
        elif RESERVE.holds(record):
            self._model_call(record)
        elif SETBACK.holds(record) and (reserved := self._reserved.get(key)):
            self._count(reserved, {"failed_calls": 1}, reserved.data["model"])
        elif DECISION.holds(record):
            self._decisions[key] = record
        elif record.kind in (RESULT, ANSWER) and (place := TurnKey.parse(key)):
            self._in_turn(record, place)

    def _model_call(self, reserved: Record) -> None:
        """As in the ledger, a reservation that was never settled counts in full."""
        self._reserved[reserved.key] = reserved
        last = self._settled.get(reserved.seq, reserved)
        timing = {
            "calls": 1,
            "timed_calls": last is not reserved,
            "call_seconds": last.clock - reserved.clock,
        }
        self._count(reserved, last.data["usage"] | timing, reserved.data["model"])

    def _in_turn(self, record: Record, place: TurnKey) -> None:
        reserved, step = self._reserved.get(place.beside("model")), TurnStep.read(record)
        model = reserved.data["model"] if reserved else ""
        if ANSWER.holds(record):
            if place.step == "approval":
                tool = self._requested.get(parent_of(record.key), "")
                self._count(
                    record, {"declined" if record.data["text"] == "no" else "approved": 1}, model, tool
                )
        elif step and place.step == "model":
            for key, call in step.tool_calls.items():
                self._requested[key] = call.name
                self._decisions.pop(key, None)
        elif place.step == "restart":
            self._count(record, {"compactions": 1})
        elif step and record.key in self._requested:
            self._tool_call(record, model, failed=step.is_error)

    def _tool_call(self, result: Record, model: str, *, failed: bool) -> None:
        decision = self._decisions.get(result.key)
        tool = decision.data["tool"] if decision else self._requested[result.key]
        if decision and not decision.data["allowed"]:
            self._count(result, {"tools_denied": 1}, model, tool)
            return
        seconds = result.clock - decision.clock if decision else 0
        outcome = "tools_failed" if failed else "tools_succeeded"
        self._count(result, {outcome: 1, "tool_seconds": seconds}, model, tool)

    def _count(self, record: Record, amounts: Mapping[str, Any], model: str = "", tool: str = "") -> None:
        if record.seq < self._first_own or record.at < self._since:
            return
        sums = self._amounts_at(record, self._phase_of(record.key), model, tool)
        for name, amount in amounts.items():
            if amount:
                sums[name] += amount

    def _amounts_at(self, record: Record, phase: str, model: str, tool: str) -> dict[str, float]:
        place = (int(record.at // QUARTER * QUARTER), phase, model, tool)
        if place not in self.amounts:
            self.amounts[place] = defaultdict(int)
        return self.amounts[place]

    def _phase_of(self, key: str) -> str:
        """The innermost one, without the numbers of its iteration or item."""
        return _ROUND.sub("", innermost(key, self._starts))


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
