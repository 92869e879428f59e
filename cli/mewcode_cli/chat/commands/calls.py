"""Reads a chat's journal as a tree of phases, sub-agents, model calls and tool calls."""

import json
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from mewcode.base.usage import Usage
from mewcode.journal.index import Index, Node, join
from mewcode.journal.store import Record

CHILDREN = "~agent"
UNFINISHED = "unfinished"
_SUBJECTS = ("command", "file_path", "pattern", "subject", "description", "name", "query", "url", "path")


@dataclass
class Call:
    kind: str
    """model, tool, agent, command, side, or a phase's kind."""
    key: str
    name: str
    subject: str = ""
    status: str = ""
    """Empty if it went well."""
    order: int = 0
    seconds: float | None = None
    own_usage: Usage = field(default_factory=Usage)
    given: Any = None
    """A tool's arguments, or an agent's prompt."""
    result: str = ""
    reason: str = ""
    """Why a tool call was allowed or denied."""
    children: list["Call"] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        return reduce(Usage.plus, (child.usage for child in self.children), self.own_usage)

    def walk(self) -> Iterator["Call"]:
        yield self
        for child in self.children:
            yield from child.walk()


def read_calls(journal: Index) -> list[Call]:
    """Each reply, check and command, oldest first, without the loops and prompts around them."""
    return sorted(_opened(_below(journal.root, "")), key=lambda call: call.order)


def _opened(calls: list[Call]) -> Iterator[Call]:
    for call in calls:
        may_ask = not call.given and call.kind not in ("command", "call")
        if may_ask and any(each.kind == "ask" for each in call.walk()):
            yield from _opened(call.children)
        elif call.children or call.kind == "run":
            yield call


def _below(node: Node, key: str) -> list[Call]:
    calls = [call for step, child in node.children.items() for call in _read(child, join(key, step), step)]
    return sorted(calls, key=lambda call: call.order)


def _read(node: Node, key: str, step: str) -> list[Call]:
    records = node.records
    # A fork has the replies, but not what they cost.
    if (model := _child(node, "model")).records.get("reserve") or "stop" in _value(model):
        return _turn(node, key)
    children = _below(node, key)
    if job := records.get("job"):
        end = records.get("job_end")
        call = _spanning("agent", key, job.data["id"], job, end, children)
        call.subject, call.given = (
            f"{job.data['role']['name']}: {job.data['description']}",
            job.data["prompt"],
        )
        if end:
            call.result, call.status = end.data["text"], end.data["status"].replace("completed", "")
    elif start := records.get("start"):
        call = _phase(node, key, step, start, children)
    elif command := records.get("command"):
        call = _group("command", key, command.data["line"], children)
    elif children and step != CHILDREN and (step.startswith("~") or "input" in node.children):
        call = _group("side", key, step.lstrip("~") if step.startswith("~") else key, children)
        call.given = _text(_value(node.children.get("input")))
    else:
        return children
    return [call]


def _spanning(kind: str, key: str, name: str, start: Record, end: Record | None, inner: list[Call]) -> Call:
    seconds, status = (end.clock - start.clock, "") if end else (None, UNFINISHED)
    return Call(kind, key, name, status=status, order=start.seq, seconds=seconds, children=inner)


def _group(kind: str, key: str, name: str, children: list[Call]) -> Call:
    order, seconds = min((e.order for e in children), default=0), sum(e.seconds or 0 for e in children)
    return Call(kind, key, name, order=order, seconds=seconds, children=children)


def _phase(node: Node, key: str, step: str, start: Record, children: list[Call]) -> Call:
    end = node.records.get("phase") or node.records.get("unwound")
    call = _spanning(start.data["kind"], key, step, start, end, children)
    call.given = _text(_value(node.children.get("input")))
    if end:
        result = end.data["result"]
        call.status = result["status"].replace("succeeded", "")
        error = result["error"]["message"] if result["error"] else ""
        call.result = "\n".join(filter(None, (str(result.get("text") or ""), error)))
    return call


def _turn(node: Node, key: str) -> list[Call]:
    model = node.children["model"]
    records, reply = model.records, _value(model)
    reserve, settle = records.get("reserve") or records["result"], records.get("settle")
    settle = settle if settle and settle.seq > reserve.seq else None
    name = reserve.data.get("model") or reply["model"]
    call = _spanning("model", join(key, "model"), name, reserve, settle, [])
    call.own_usage = Usage(**settle.data["usage"]) if settle else Usage()
    blocks = reply.get("blocks", ())
    call.subject = call.result = _text(reply)
    if reply:
        call.status = ""
    elif setback := records.get("setback"):
        call.status, call.result = "failed", setback.data["message"]
    else:
        call.status = UNFINISHED
    calls = [call, *_below(model, call.key)]
    for index, block in enumerate(each for each in blocks if each["type"] == "tool_call"):
        calls.append(_tool(node, key, index, block, records["result"]))
    for step, child in node.children.items():
        if step not in ("model", "tool", CHILDREN):
            calls += _read(child, join(key, step), step)
    return calls


def _tool(turn: Node, turn_key: str, index: int, block: dict[str, Any], asked: Record) -> Call:
    key = join(turn_key, "tool", index)
    node, job = (_child(_child(turn, step), str(index)) for step in ("tool", CHILDREN))
    children = [*_below(node, key), *_read(job, join(turn_key, CHILDREN, index), "")]
    decision = node.records.get("decision")
    # From the decision on, so that the wait for an approval does not count.
    start = node.records.get("intent") or decision or asked
    call = _spanning("tool", key, block["name"], start, node.records.get("result"), children)
    call.order, call.given = asked.seq, _decoded(block["arguments"])
    if call.name == "CallTool" and isinstance(call.given, dict) and "name" in call.given:
        call.name, call.given = str(call.given["name"]), _decoded(call.given.get("arguments", {}))
    if isinstance(call.given, dict):
        call.subject = next((str(call.given[name]) for name in _SUBJECTS if name in call.given), "")
    call.result = _text(result := _value(node))
    if any(each.get("is_error") for each in result.get("blocks", ())):
        call.status = "denied" if decision and not decision.data["allowed"] else "failed"
    call.reason = decision.data["reason"] if decision else ""
    return call


def _child(node: Node, step: str) -> Node:
    return node.children.get(step) or Node()


def _value(node: Node | None) -> dict[str, Any]:
    value = node.records["result"].data["value"] if node and "result" in node.records else None
    return value if isinstance(value, dict) else {}


def _text(step: dict[str, Any]) -> str:
    return "\n\n".join(e["text"] for e in step.get("blocks", ()) if e["type"] in ("text", "tool_result"))


def _decoded(arguments: Any) -> Any:
    """What is not JSON stays text."""
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(arguments or "{}")
    return arguments
