"""Agents' prompts, replies and tool calls, read from their results in the journal."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from mewcode.base.usage import Usage
from mewcode.journal.history import History
from mewcode.journal.index import Index, join
from mewcode.journal.store import Record

PREVIEW_CHARACTERS = 200
_KEY = re.compile(r"(?P<agent>.+)/(?:input|turn/(?P<turn>\d+)/(?P<step>\w+(?:/\d+|/restart/\d+)?))")


def is_step(record: Record) -> bool:
    value = record.data.get("value") if record.kind == "result" else None
    if not (isinstance(value, dict) and "blocks" in value):
        return False
    return bool((value["blocks"] or "model" in value or "restart" in value) and _KEY.fullmatch(record.key))


def step_records(history: History, after: int = 0) -> Iterator[Record]:
    """Those in force, oldest first."""
    for record in history.records[after:]:
        if is_step(record) and history.get("result", record.key) is record:
            yield record


def phase_of(index: Index, key: str) -> str:
    """The innermost phase that `key` is, or is below."""
    found, node, steps = 0, index.root, key.split("/")
    for depth, step in enumerate(steps, 1):
        if step not in node.children:
            break
        node = node.children[step]
        if "start" in node.records or "phase" in node.records:
            found = depth
    return "/".join(steps[:found])


class Step:
    def __init__(self, history: History, record: Record) -> None:
        match = _KEY.fullmatch(record.key)
        assert match
        self._history, self._record, self._value = history, record, record.data["value"]
        self._agent, self._turn, self._name = match["agent"], int(match["turn"] or 0), match["step"] or ""
        self._turn_key = join(self._agent, "turn", self._turn)

    @property
    def type(self) -> str:
        if "restart" in self._value:
            return "compaction"
        if self._name.startswith("tool/"):
            return "tool"
        return {"": "prompt", "model": "reply"}.get(self._name, "note")

    def summary(self) -> dict[str, Any]:
        record, began = self._record, self._began()
        summary = {
            "key": record.key,
            "seq": record.seq,
            "phase": phase_of(self._history, record.key),
            "agent": self._agent,
            "turn": self._turn,
            "type": self.type,
            "at": record.at,
            "offset": round(began.clock, 3),
            "seconds": round(record.clock - began.clock, 3),
            "preview": self._text()[:PREVIEW_CHARACTERS],
        }
        if self.type == "reply":
            calls = [{"key": key} | _about(call) for key, call in self._calls().items()]
            return summary | {"model": self._value["model"], "usage": self._usage().public(), "calls": calls}
        if self.type == "tool":
            is_error = any(block.get("is_error", False) for block in self._value["blocks"])
            return summary | _about(self._call()) | {"is_error": is_error}
        return summary

    def whole(self) -> dict[str, Any]:
        blocks = self._value["blocks"]
        images = [
            {"media_type": image["media_type"], "data": image["data"]}
            for block in blocks
            for image in ([block] if block["type"] == "image" else block.get("images", ()))
        ]
        whole: dict[str, Any] = self.summary() | {"text": self._text(), "images": images}
        if self.type == "prompt":
            conversation = self._history.get("conversation", self._agent)
            prefix = json.loads(conversation.data["prefix"]) if conversation else {}
            whole["system"] = "\n\n".join(filter(None, map(prefix.get, ("system", "environment"))))
        elif self.type == "reply":
            thoughts = (_thought(block["payload"]) for block in blocks if block["type"] == "reasoning")
            whole["thinking"] = "\n\n".join(filter(None, thoughts))
            for listed, call in zip(whole["calls"], self._calls().values(), strict=True):
                listed["arguments"] = call["arguments"]
        elif self.type == "tool":
            decision = self._history.get("decision", self._record.key)
            whole["arguments"] = self._call()["arguments"]
            whole["decision"] = decision and {n: decision.data[n] for n in ("allowed", "layer", "reason")}
        return whole

    def _text(self) -> str:
        return "\n\n".join(block["text"] for block in self._value["blocks"] if block.get("text"))

    def _calls(self) -> dict[str, dict[str, Any]]:
        """Those of this turn, by the key of their result."""
        reply = self._history.get("result", join(self._turn_key, "model"))
        calls = [b for b in reply.data["value"]["blocks"] if b["type"] == "tool_call"] if reply else []
        return {join(self._turn_key, "tool", index): call for index, call in enumerate(calls)}

    def _call(self) -> dict[str, Any]:
        return self._calls().get(self._record.key, {"name": "", "arguments": ""})

    def _usage(self) -> Usage:
        """Without a compaction's, which is charged below the same key."""
        settled = self._history.get("settle", self._record.key)
        return Usage(**settled.data["usage"]) if settled else self._history.spending.spent(self._record.key)

    def _began(self) -> Record:
        marks = (self._history.get(kind, self._record.key) for kind in ("reserve", "decision", "intent"))
        asked = self._history.get("result", join(self._turn_key, "model")) if self.type == "tool" else None
        return next(filter(None, marks), asked or self._record)


def _about(call: dict[str, Any]) -> dict[str, str]:
    subject = ""
    with suppress(ValueError, AttributeError, RecursionError):
        subject = next((each for each in json.loads(call["arguments"]).values() if isinstance(each, str)), "")
    return {"tool": call["name"], "subject": subject[:PREVIEW_CHARACTERS]}


def _thought(payload: dict[str, Any]) -> str:
    """The readable part of a provider's own block, without its signature."""
    parts = [payload.get(name) for name in ("thinking", "reasoning", "reasoning_content")]
    parts += [each.get("text") for each in payload.get("summary") or () if isinstance(each, dict)]
    return "\n\n".join(dict.fromkeys(part for part in parts if part and isinstance(part, str)))
