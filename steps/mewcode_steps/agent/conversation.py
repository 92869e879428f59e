"""A conversation, and how it is rebuilt from the journal exactly as it was sent."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import count
from typing import Any

from mewcode.journal.index import Index, join
from mewcode_steps.agent.messages import (
    Block,
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    load_block,
)
from mewcode_steps.agent.model import Prefix, ToolDefinition
from mewcode_steps.agent.tool import INTERRUPTED

NOT_RUN = "This call was not run, because the work was stopped first."
IMAGE_TOKENS = 5000
BLOCK_OVERHEAD = 24

Step = Mapping[str, Any]
"""A journaled addition: `blocks`, and possibly `state`; for a reply also `model`, `stop` and `usage`."""


@dataclass
class Conversation:
    """Append-only. `state` is what tools and features remember, journaled with each step."""

    prefix: Prefix
    messages: list[Message] = field(default_factory=list)
    state: dict[str, Any] = field(default_factory=dict)
    _size: int = 0
    _measured: tuple[str, int, int] = ("", 0, 0)
    """The model that last reported usage, the tokens it counted, and `_size` at that point."""

    def __post_init__(self) -> None:
        self._size = len(store_prefix(self.prefix).encode())

    def add(self, step: Step, *, keep_reasoning: bool = True) -> Message:
        blocks = tuple(map(load_block, step["blocks"]))
        if not keep_reasoning:
            blocks = tuple(block for block in blocks if not isinstance(block, Reasoning))
        message = Message("assistant" if "model" in step else "user", blocks, step.get("model", ""))
        self.state.update(step.get("state", {}))
        if blocks:
            self.messages.append(message)
            self._size += size_of(blocks)
        if usage := step.get("usage"):
            self._measured = (message.model, sum(usage), self._size)
        return message

    def size(self, model: str) -> tuple[int, int]:
        """Tokens that `model` has counted, and bytes that it has not seen."""
        measured_by, tokens, size = self._measured
        return (tokens, self._size - size) if measured_by == model else (0, self._size)

    def replay(self, journal: Index, key: str, *, keep_reasoning: bool) -> None:
        """Adds what the agent at `key` said, however it ended. Every call gets a result."""

        def add(*steps: object) -> Message | None:
            record = journal.get("result", join(key, *steps))
            return self.add(record.data["value"], keep_reasoning=keep_reasoning) if record else None

        add("input")
        for turn in count(1):
            add("turn", turn, "before")
            if (reply := add("turn", turn, "model")) is None:
                return
            calls = enumerate(reply.tool_calls)
            self.add(
                merged([_answer(journal, join(key, "turn", turn, "tool", i), call) for i, call in calls])
            )
            add("turn", turn, "end")


def _answer(journal: Index, key: str, call: ToolCall) -> Step:
    if record := journal.get("result", key):
        step: Step = record.data["value"]
        return step
    text = INTERRUPTED if journal.get("intent", key) else NOT_RUN
    return {"blocks": [{"type": "tool_result", "call_id": call.id, "text": text, "is_error": True}]}


def merged(steps: Sequence[Step]) -> Step:
    return {
        "blocks": [block for step in steps for block in step["blocks"]],
        "state": {name: value for step in steps for name, value in step.get("state", {}).items()},
    }


def size_of(blocks: Sequence[Block]) -> int:
    """No tokenizer needs more tokens than this."""
    size = BLOCK_OVERHEAD * len(blocks)
    for block in blocks:
        match block:
            case Image():
                size += IMAGE_TOKENS
            case Reasoning():
                size += len(json.dumps(block.payload))
            case ToolCall():
                size += _bytes(block.id + block.name + block.arguments)
            case ToolResult():
                size += _bytes(block.call_id + block.text) + IMAGE_TOKENS * len(block.images)
            case Text():
                size += _bytes(block.text)
    return size


def _bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def store_prefix(prefix: Prefix) -> str:
    """One string, so that the journal keeps a prefix once however many agents use it."""
    return json.dumps(vars(prefix) | {"tools": [vars(tool) for tool in prefix.tools]}, separators=(",", ":"))


@lru_cache(maxsize=64)
def load_prefix(stored: str) -> Prefix:
    values = json.loads(stored)
    return Prefix(
        values["system"], values["environment"], tuple(ToolDefinition(**tool) for tool in values["tools"])
    )
