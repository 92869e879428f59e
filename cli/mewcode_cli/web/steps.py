"""Agents' prompts, replies and tool calls, read from their results in the journal."""

import json
from collections.abc import Iterator
from typing import Any

from mewcode.base.usage import Usage
from mewcode.journal.history import History
from mewcode.journal.index import Index
from mewcode.journal.records import INTENT, PHASE, RESERVE, RESULT, SETTLE, START
from mewcode.journal.store import Record
from mewcode_steps.agent.records import CONVERSATION, DECISION
from mewcode_steps.agent.transcript import TurnStep, subject_of
from mewcode_steps.models.messages import Image, Reasoning, ToolCall, ToolResult

PREVIEW_CHARACTERS = 200


def is_step(record: Record) -> bool:
    step = TurnStep.read(record)
    return bool(step and (step.blocks or step.model is not None or step.is_restart))


def step_records(history: History, after: int = 0) -> Iterator[Record]:
    """Those in force, oldest first."""
    for record in history.records[after:]:
        if is_step(record) and history.get(RESULT, record.key) is record:
            yield record


def phase_of(index: Index, key: str) -> str:
    """The innermost phase that `key` is, or is below."""
    found, node, steps = 0, index.root, key.split("/")
    for depth, step in enumerate(steps, 1):
        if step not in node.children:
            break
        node = node.children[step]
        if START in node.records or PHASE in node.records:
            found = depth
    return "/".join(steps[:found])


class Step:
    def __init__(self, history: History, record: Record) -> None:
        step = TurnStep.read(record)
        assert step
        self._history, self._record, self._step = history, record, step
        self._agent = step.place.agent

    @property
    def type(self) -> str:
        if self._step.is_restart:
            return "compaction"
        return {"input": "prompt", "model": "reply", "tool": "tool"}.get(self._step.place.step, "note")

    def summary(self) -> dict[str, Any]:
        record, began = self._record, self._began()
        summary = {
            "key": record.key,
            "seq": record.seq,
            "phase": phase_of(self._history, record.key),
            "agent": self._agent,
            "turn": self._step.place.turn,
            "type": self.type,
            "at": record.at,
            "offset": round(began.clock, 3),
            "seconds": round(record.clock - began.clock, 3),
            "preview": self._step.text[:PREVIEW_CHARACTERS],
        }
        if self.type == "reply":
            calls = [{"key": key} | _about(call) for key, call in self._step.tool_calls.items()]
            return summary | {"model": self._step.model, "usage": self._usage().public(), "calls": calls}
        if self.type == "tool":
            return summary | _about(self._call()) | {"is_error": self._step.is_error}
        return summary

    def whole(self) -> dict[str, Any]:
        blocks = self._step.blocks
        images = [
            {"media_type": image.media_type, "data": image.data}
            for block in blocks
            for image in (block.images if isinstance(block, ToolResult) else [block])
            if isinstance(image, Image)
        ]
        whole: dict[str, Any] = self.summary() | {"text": self._step.text, "images": images}
        if self.type == "prompt":
            conversation = self._history.get(CONVERSATION, self._agent)
            prefix = json.loads(conversation.data["prefix"]) if conversation else {}
            whole["system"] = "\n\n".join(filter(None, map(prefix.get, ("system", "environment"))))
        elif self.type == "reply":
            thoughts = (_thought(block.payload) for block in blocks if isinstance(block, Reasoning))
            whole["thinking"] = "\n\n".join(filter(None, thoughts))
            for listed, call in zip(whole["calls"], self._step.tool_calls.values(), strict=True):
                listed["arguments"] = call.arguments
        elif self.type == "tool":
            decision = self._history.get(DECISION, self._record.key)
            whole["arguments"] = self._call().arguments
            whole["decision"] = decision and {n: decision.data[n] for n in ("allowed", "layer", "reason")}
        return whole

    def _call(self) -> ToolCall:
        return self._step.call_answered(self._history) or ToolCall("", "", "")

    def _usage(self) -> Usage:
        """Without a compaction's, which is charged below the same key."""
        settled = self._history.get(SETTLE, self._record.key)
        return Usage(**settled.data["usage"]) if settled else self._history.spending.spent(self._record.key)

    def _began(self) -> Record:
        asked = self._history.get(RESULT, self._step.place.beside("model")) if self.type == "tool" else None
        return self._history.first(self._record.key, RESERVE, DECISION, INTENT) or asked or self._record


def _about(call: ToolCall) -> dict[str, str]:
    return {"tool": call.name, "subject": subject_of(call)[:PREVIEW_CHARACTERS]}


def _thought(payload: dict[str, Any]) -> str:
    """The readable part of a provider's own block, without its signature."""
    parts = [payload.get(name) for name in ("thinking", "reasoning", "reasoning_content")]
    parts += [each.get("text") for each in payload.get("summary") or () if isinstance(each, dict)]
    return "\n\n".join(dict.fromkeys(part for part in parts if part and isinstance(part, str)))
