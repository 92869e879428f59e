"""A conversation, and how it is rebuilt from the journal exactly as it was sent."""

import json
from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any, NamedTuple

from mewcode.journal.index import Index
from mewcode.journal.keys import join
from mewcode.journal.records import INTENT, RESULT
from mewcode_steps.agent.records import CUT_OFF, CutOff
from mewcode_steps.agent.tool import INTERRUPTED
from mewcode_steps.agent.transcript import restart_key, turn_key
from mewcode_steps.models.messages import (
    Block,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    load_block,
    store_block,
)
from mewcode_steps.models.protocol import Prefix, ToolDefinition
from mewcode_steps.models.tokens import estimate_tokens, size_of, tokens_of

Entry = str | int | Mapping[str, Any]
STOPPED_BY_USER = "[The user interrupted you here. Do not take that work up again unless they ask.]"
NOT_RUN = "This call was not run, because the work was stopped first."
Step = Mapping[str, Any]
"""A journaled addition: `blocks`, and possibly `state`; for a reply also `model`, `stop` and `usage`.

With `restart`, the conversation begins anew as that list of messages. An entry is `task`, `prompt`,
`blocks` (the step's own), a negative index into the old messages, or a `role` with `blocks`.
Such a step may also have `task`: the blocks that stand for the task from then on.
"""


def restarted(
    entries: Sequence[Entry], old: Sequence[Message], named: Mapping[str, Message | None]
) -> list[Message]:
    messages = []
    for entry in entries:
        if isinstance(entry, str):
            message = named[entry]
        elif isinstance(entry, int):
            message = old[entry] if -entry <= len(old) else None
        else:
            message = Message(entry["role"], tuple(map(load_block, entry["blocks"])))
        if message and (plain := without_reasoning(message)).blocks:
            messages.append(plain)
    return _paired(messages)


def without_reasoning(message: Message) -> Message:
    """Nor an author, so that nothing signed over the old history goes back to a provider."""
    return Message(message.role, tuple(each for each in message.blocks if not isinstance(each, Reasoning)))


def _paired(messages: Sequence[Message]) -> list[Message]:
    """An index can miss its mark if a retry has taken an earlier phase out of a shared conversation."""
    calls = [[], *([call.id for call in each.tool_calls] for each in messages)]
    results = [*([b.call_id for b in each.blocks if isinstance(b, ToolResult)] for each in messages), []]
    return [
        message
        for n, message in enumerate(messages)
        if results[n] in ([], calls[n]) and calls[n + 1] in ([], results[n + 1])
    ]


class _Size(NamedTuple):
    bytes: int
    tokens: int
    """An estimate."""


@dataclass
class Conversation:
    """Append-only until a restart. `state` is what tools and features remember, journaled with each step."""

    prefix: Prefix
    messages: list[Message] = field(default_factory=list)
    state: dict[str, Any] = field(default_factory=dict)
    task: Message | None = None
    """The input of the first phase."""
    prompt: Message | None = None
    """The input of the latest phase."""
    is_task_read: bool = False
    """Whether a model has replied since the task was given."""
    _size: _Size = field(init=False)
    _measured: tuple[str, int, _Size] | None = field(init=False)
    """The model that last reported usage, the tokens it counted, and `_size` at that point."""

    def __post_init__(self) -> None:
        self._recount()

    def copy(self) -> "Conversation":
        """One that goes on separately."""
        other = copy(self)
        other.messages, other.state = list(self.messages), dict(self.state)
        return other

    @property
    def pinned(self) -> list[Message]:
        """What compaction keeps word for word."""
        inputs = (self.task,) if self.prompt is self.task else (self.task, self.prompt)
        return [each for each in inputs if each]

    @property
    def task_position(self) -> int | None:
        """In a fork, the task follows the history that it was given."""
        return next((n for n, each in enumerate(self.messages) if each == self.task), None)

    def add(self, step: Step, *, keep_reasoning: bool = True) -> Message:
        blocks = tuple(map(load_block, step["blocks"]))
        if not keep_reasoning:
            blocks = tuple(block for block in blocks if not isinstance(block, Reasoning))
        message = Message("assistant" if "model" in step else "user", blocks, step.get("model", ""))
        self.state.update(step.get("state", {}))
        if self.task and "model" in step:
            self.is_task_read = True
        if "task" in step:
            self.task = Message("user", tuple(map(load_block, step["task"])))
        if "restart" in step:
            named = {"task": self.task, "prompt": self.prompt, "blocks": message}
            self.messages = restarted(step["restart"], self.messages, named)
            self._recount()
        elif blocks:
            self.messages.append(message)
            self._count(blocks)
        if usage := step.get("usage"):
            self._measured = (message.model, sum(usage), self._size)
        return message

    def add_input(self, step: Step) -> None:
        self.prompt = self.add(step)
        self.task = self.task or self.prompt

    def add_restarts(self, journal: Index, turn: str) -> int:
        """Applies those that were made before a turn's reply, and returns how many there were."""
        made = 0
        while record := journal.get(RESULT, restart_key(turn, made + 1)):
            self.add(record.data["value"])
            made += 1
        return made

    def size(self, model: str) -> tuple[int, int]:
        """Tokens that `model` has counted, and bytes that it has not seen."""
        counted, seen = self._seen_by(model)
        return counted, self._size.bytes - seen.bytes

    def tokens(self, model: str = "") -> int:
        """The likely size of the next request: what `model` has counted, and an estimate of the rest."""
        counted, seen = self._seen_by(model)
        return counted + self._size.tokens - seen.tokens

    def replay(self, journal: Index, key: str, *, keep_reasoning: bool) -> None:
        """Adds what the agent at `key` said, however it ended. Every call gets a result."""

        def add(*steps: object) -> Message | None:
            record = journal.get(RESULT, join(key, *steps))
            return self.add(record.data["value"], keep_reasoning=keep_reasoning) if record else None

        self.add_restarts(journal, turn_key(key, 0))
        if given := journal.get(RESULT, join(key, "input")):
            self.add_input(given.data["value"])
        cut_off = record.data if (record := journal.get(CUT_OFF, key)) else None
        for turn in count(1):
            add("turn", turn, "before")
            self.add_restarts(journal, turn_key(key, turn))
            # A refused turn that stays makes the next one be refused too.
            said = journal.get(RESULT, turn_key(key, turn, "model"))
            if (said and said.data["value"].get("stop") == "refusal") or not (
                reply := add("turn", turn, "model")
            ):
                break
            calls = ((turn_key(key, turn, "tool", i), call) for i, call in enumerate(reply.tool_calls))
            self.add(merged([_answer(journal, at, call, cut_off) for at, call in calls]))
            add("turn", turn, "end")
        if cut_off and self.messages:
            if cut_off["reply"].strip():
                self.add({"blocks": [store_block(Text(cut_off["reply"].rstrip()))], "model": "interrupted"})
            self.add({"blocks": [store_block(Text(STOPPED_BY_USER))]})

    def _seen_by(self, model: str) -> tuple[int, _Size]:
        return self._measured[1:] if self._measured and self._measured[0] == model else (0, _Size(0, 0))

    def _recount(self) -> None:
        prefix = store_prefix(self.prefix)
        self._size, self._measured = _Size(len(prefix), _prefix_tokens(prefix)), None
        for message in self.messages:
            self._count(message.blocks)

    def _count(self, blocks: Sequence[Block]) -> None:
        self._size = _Size(self._size.bytes + size_of(blocks), self._size.tokens + tokens_of(blocks))


@lru_cache(maxsize=64)
def _prefix_tokens(stored: str) -> int:
    return estimate_tokens(json.dumps(json.loads(stored), ensure_ascii=False, separators=(",", ":")))


def _answer(journal: Index, key: str, call: ToolCall, cut_off: CutOff | None) -> Step:
    if record := journal.get(RESULT, key):
        step: Step = record.data["value"]
        return step
    text = INTERRUPTED if journal.get(INTENT, key) else NOT_RUN
    if cut_off and cut_off["call"] == key and cut_off["output"].strip():
        text = f"{cut_off['output'].rstrip()}\n[{text}]"
    return {"blocks": [{"type": "tool_result", "call_id": call.id, "text": text, "is_error": True}]}


def merged(steps: Sequence[Step]) -> Step:
    return {
        "blocks": [block for step in steps for block in step["blocks"]],
        "state": {name: value for step in steps for name, value in step.get("state", {}).items()},
    }


@lru_cache(maxsize=64)
def store_prefix(prefix: Prefix) -> str:
    """One string, so that the journal keeps a prefix once however many agents use it."""
    return json.dumps(vars(prefix) | {"tools": [vars(tool) for tool in prefix.tools]}, separators=(",", ":"))


@lru_cache(maxsize=64)
def load_prefix(stored: str) -> Prefix:
    values = json.loads(stored)
    return Prefix(
        values["system"], values["environment"], tuple(ToolDefinition(**tool) for tool in values["tools"])
    )
