"""Counts what runs did, from all their records: work that was taken back was paid for all the same."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from mewcode.base.usage import Usage
from mewcode.journal.store import Record

# Every time zone's midnight falls on a quarter of an hour, so a tally holds in all of them.
QUARTER = 900
_IN_TURN = re.compile(
    r"(?P<turn>.*/turn/\d+)/(?:(?P<reply>model)|(?P<restart>model/restart/\d+)"
    r"|(?P<tool>tool/\d+)|(?P<approval>tool/\d+/approval))"
)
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
    first_own = next((each.seq for each in records if each.kind == "session"), 0)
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
        self._settled = {each.data["reserve"]: each for each in records if each.kind == "settle"}
        self._clock = 0.0
        self._starts: dict[str, Record] = {}
        self._reserved: dict[str, Record] = {}
        self._requested: dict[str, str] = {}
        self._decisions: dict[str, Record] = {}

    def add(self, record: Record) -> None:
        kind, key = record.kind, record.key
        if record.seq >= self._first_own and record.at >= self._since:
            self._amounts_at(record, "", "", "")["run_seconds"] += record.clock - self._clock
        self._clock = record.clock
        if kind == "start":
            self._starts[key] = record
        elif kind == "phase" and (start := self._starts.get(key)):
            failed = record.data["result"]["status"] == "failed"
            seconds = record.clock - start.clock
            self._count(record, {"phases": 1, "failed_phases": failed, "phase_seconds": seconds})
        elif kind == "reserve":
            self._model_call(record)
        elif kind == "setback" and (reserved := self._reserved.get(key)):
            self._count(reserved, {"failed_calls": 1}, reserved.data["model"])
        elif kind == "decision":
            self._decisions[key] = record
        elif kind in ("result", "answer") and (place := _IN_TURN.fullmatch(key)):
            self._in_turn(record, place["turn"], place.lastgroup)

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

    def _in_turn(self, record: Record, turn: str, step: str | None) -> None:
        reserved = self._reserved.get(f"{turn}/model")
        model = reserved.data["model"] if reserved else ""
        if record.kind == "answer":
            if step == "approval":
                tool = self._requested.get(record.key.removesuffix("/approval"), "")
                self._count(
                    record, {"declined" if record.data["text"] == "no" else "approved": 1}, model, tool
                )
        elif step == "reply":
            calls = (each for each in record.data["value"]["blocks"] if each["type"] == "tool_call")
            for number, call in enumerate(calls):
                self._requested[f"{turn}/tool/{number}"] = call["name"]
                self._decisions.pop(f"{turn}/tool/{number}", None)
        elif step == "restart":
            self._count(record, {"compactions": 1})
        elif step == "tool" and record.key in self._requested:
            self._tool_call(record, model)

    def _tool_call(self, result: Record, model: str) -> None:
        decision = self._decisions.get(result.key)
        tool = decision.data["tool"] if decision else self._requested[result.key]
        if decision and not decision.data["allowed"]:
            self._count(result, {"tools_denied": 1}, model, tool)
            return
        failed = any(block.get("is_error") for block in result.data["value"]["blocks"])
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
        while key and key not in self._starts:
            key = key.rpartition("/")[0]
        return _ROUND.sub("", key)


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
