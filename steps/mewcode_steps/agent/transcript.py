"""Reads what an agent was told, replied and called from its records. Every view of a run goes through this.

Below the agent's key lie `input` and, for each turn, `turn/N/` with `before`, `model`, `tool/I` and `end`.
"""

import json
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import count
from typing import Any, NamedTuple

from mewcode.base.events import Event, ToolEnded, ToolStarted
from mewcode.journal.index import Index
from mewcode.journal.keys import join
from mewcode.journal.records import RESULT
from mewcode.journal.store import Record
from mewcode_steps.models.messages import Block, Text, ToolCall, ToolResult, load_block

STEERED = "steered"
"""In the state of a step that holds steering: the `text` and `attachments` of each line."""
_KEY = re.compile(
    r"(?P<agent>.+)/(?:input|turn/(?P<turn>\d+)/"
    r"(?:(?P<restart>model/restart/\d+)|(?P<approval>tool/\d+/approval)|(?P<tool>tool/\d+)|(?P<other>\w+)))"
)


def turn_key(agent: str, turn: int, *steps: object) -> str:
    return join(agent, "turn", turn, *steps)


def restart_key(turn: str, number: int) -> str:
    """Below the turn's model call, whose records show that the features had their say before it."""
    return join(turn, "model", "restart", number)


class TurnKey(NamedTuple):
    agent: str
    turn: int
    step: str
    """`input`, `before`, `model`, `restart`, `tool`, `approval` or `end`."""

    @classmethod
    def parse(cls, key: str) -> "TurnKey | None":
        if not (match := _KEY.fullmatch(key)):
            return None
        step = match["other"] or match.lastgroup if match["turn"] else "input"
        return cls(match["agent"], int(match["turn"] or 0), str(step))

    def beside(self, *steps: object) -> str:
        """Another key in the same turn."""
        return turn_key(self.agent, self.turn, *steps)


@dataclass(frozen=True)
class TurnStep:
    """One addition to a conversation."""

    record: Record
    place: TurnKey

    @classmethod
    def read(cls, record: Record | None) -> "TurnStep | None":
        """None for a record of anything else."""
        if not (record and RESULT.holds(record)):
            return None
        value = record.data["value"]
        place = isinstance(value, dict) and "blocks" in value and TurnKey.parse(record.key)
        return cls(record, place) if place else None

    @classmethod
    def at(cls, journal: Index, key: str) -> "TurnStep | None":
        return cls.read(journal.get(RESULT, key))

    @cached_property
    def blocks(self) -> tuple[Block, ...]:
        return tuple(map(load_block, self.record.data["value"]["blocks"]))

    @property
    def model(self) -> str | None:
        """The author, if it is a reply."""
        model: str | None = self.record.data["value"].get("model")
        return model

    @property
    def is_restart(self) -> bool:
        return "restart" in self.record.data["value"]

    @property
    def state(self) -> Mapping[str, Any]:
        state: Mapping[str, Any] = self.record.data["value"].get("state", {})
        return state

    @property
    def texts(self) -> list[str]:
        """What was said, or what a tool gave."""
        return [each.text for each in self.blocks if isinstance(each, Text | ToolResult) and each.text]

    @property
    def text(self) -> str:
        return "\n\n".join(self.texts)

    @property
    def is_error(self) -> bool:
        return any(isinstance(each, ToolResult) and each.is_error for each in self.blocks)

    @property
    def tool_calls(self) -> dict[str, ToolCall]:
        """By the key of each one's result."""
        calls = (each for each in self.blocks if isinstance(each, ToolCall))
        return {self.place.beside("tool", index): call for index, call in enumerate(calls)}

    def call_answered(self, journal: Index) -> ToolCall | None:
        reply = self.at(journal, self.place.beside("model"))
        return reply.tool_calls.get(self.record.key) if reply else None


def input_of(journal: Index, agent: str) -> TurnStep | None:
    return TurnStep.at(journal, join(agent, "input"))


def replies_of(journal: Index, agent: str) -> Iterator[TurnStep]:
    for turn in count(1):
        if not (reply := TurnStep.at(journal, turn_key(agent, turn, "model"))):
            return
        yield reply


def decoded(arguments: Any) -> Any:
    """A call's arguments as the model wrote them. What is not JSON stays text."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(arguments or "{}")
    return arguments


def subject_of(call: ToolCall) -> str:
    """Its first argument that is text."""
    given = decoded(call.arguments)
    values = given.values() if isinstance(given, dict) else ()
    return next((each for each in values if isinstance(each, str)), "")


def events_in(record: Record) -> Iterator[Event]:
    """For `flow watch`."""
    if step := TurnStep.read(record):
        for key, call in step.tool_calls.items():
            yield ToolStarted(step.place.agent, key, call.name, subject_of(call))
        if step.place.step == "tool":
            yield ToolEnded(step.place.agent, record.key, step.is_error)
