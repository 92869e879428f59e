"""Reads a chat's journal as a tree of phases, sub-agents, model calls and tool calls."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import reduce
from typing import Any

from mewcode.base.usage import Usage
from mewcode.engine.records import SETBACK
from mewcode.journal.index import Index, Node
from mewcode.journal.keys import join
from mewcode.journal.records import INTENT, PHASE, RESERVE, RESULT, SETTLE, START, UNWOUND
from mewcode.journal.store import Record
from mewcode_cli.chat.messages import SLASH_COMMAND
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.transcript import TurnStep, decoded
from mewcode_steps.features.subagents.records import JOB, JOB_END
from mewcode_steps.models.messages import ToolCall

CHILDREN = "~agent"
UNFINISHED = "unfinished"
_SUBJECTS = ("command", "file_path", "pattern", "subject", "description", "name", "query", "url", "path")


@dataclass
class CallNode:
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
    children: list["CallNode"] = field(default_factory=list)

    @property
    def usage(self) -> Usage:
        return reduce(Usage.plus, (child.usage for child in self.children), self.own_usage)

    def walk(self) -> Iterator["CallNode"]:
        yield self
        for child in self.children:
            yield from child.walk()


def read_calls(journal: Index) -> list[CallNode]:
    """Each reply, check and command, oldest first, without the loops and prompts around them."""
    return sorted(_opened(_below(journal.root, "")), key=lambda call: call.order)


def _opened(calls: list[CallNode]) -> Iterator[CallNode]:
    for call in calls:
        may_ask = not call.given and call.kind not in ("command", "call")
        if may_ask and any(each.kind == "ask" for each in call.walk()):
            yield from _opened(call.children)
        elif call.children or call.kind == "run":
            yield call


def _below(node: Node, key: str) -> list[CallNode]:
    calls = [call for step, child in node.children.items() for call in _read(child, join(key, step), step)]
    return sorted(calls, key=lambda call: call.order)


def _read(node: Node, key: str, step: str) -> list[CallNode]:
    # A fork has the replies, but not what they cost.
    if (model := _child(node, "model")).records.get(RESERVE) or _step(model):
        return _turn(node, key)
    children = _below(node, key)
    if job := node.get(JOB):
        end = node.get(JOB_END)
        call = _spanning("agent", key, job.data["id"], job, end, children)
        call.subject, call.given = (
            f"{job.data['role']['name']}: {job.data['description']}",
            job.data["prompt"],
        )
        if end:
            call.result, call.status = end.data["text"], end.data["status"].replace("completed", "")
    elif start := node.get(START):
        call = _phase(node, key, step, start, children)
    elif command := node.get(SLASH_COMMAND):
        call = _group("command", key, command.data["line"], children)
    elif children and step != CHILDREN and (step.startswith("~") or "input" in node.children):
        call = _group("side", key, step.lstrip("~") if step.startswith("~") else key, children)
        call.given = _text(node.children.get("input"))
    else:
        return children
    return [call]


def _spanning(
    kind: str, key: str, name: str, start: Record, end: Record | None, inner: list[CallNode]
) -> CallNode:
    seconds, status = (end.clock - start.clock, "") if end else (None, UNFINISHED)
    return CallNode(kind, key, name, status=status, order=start.seq, seconds=seconds, children=inner)


def _group(kind: str, key: str, name: str, children: list[CallNode]) -> CallNode:
    order, seconds = min((e.order for e in children), default=0), sum(e.seconds or 0 for e in children)
    return CallNode(kind, key, name, order=order, seconds=seconds, children=children)


def _phase(node: Node, key: str, step: str, start: Record, children: list[CallNode]) -> CallNode:
    end = node.records.get(PHASE) or node.records.get(UNWOUND)
    call = _spanning(start.data["kind"], key, step, start, end, children)
    call.given = _text(node.children.get("input"))
    if end:
        result = end.data["result"]
        call.status = result["status"].replace("succeeded", "")
        error = result["error"]["message"] if result["error"] else ""
        call.result = "\n".join(filter(None, (str(result.get("text") or ""), error)))
    return call


def _turn(node: Node, key: str) -> list[CallNode]:
    model = node.children["model"]
    records, reply = model.records, _step(model)
    reserve, settle = records.get(RESERVE) or records[RESULT], model.get(SETTLE)
    settle = settle if settle and settle.seq > reserve.seq else None
    name = reserve.data.get("model") or (reply and reply.model) or ""
    call = _spanning("model", join(key, "model"), name, reserve, settle, [])
    call.own_usage = Usage(**settle.data["usage"]) if settle else Usage()
    call.subject = call.result = _text(model)
    if reply:
        call.status = ""
    elif setback := model.get(SETBACK):
        call.status, call.result = "failed", setback.data["message"]
    else:
        call.status = UNFINISHED
    calls = [call, *_below(model, call.key)]
    for index, block in enumerate(reply.tool_calls.values() if reply else ()):
        calls.append(_tool(node, key, index, block, records[RESULT]))
    for step, child in node.children.items():
        if step not in ("model", "tool", CHILDREN):
            calls += _read(child, join(key, step), step)
    return calls


def _tool(turn: Node, turn_key: str, index: int, block: ToolCall, asked: Record) -> CallNode:
    key = join(turn_key, "tool", index)
    node, job = (_child(_child(turn, step), str(index)) for step in ("tool", CHILDREN))
    children = [*_below(node, key), *_read(job, join(turn_key, CHILDREN, index), "")]
    decision = node.records.get(DECISION)
    # From the decision on, so that the wait for an approval does not count.
    start = node.records.get(INTENT) or decision or asked
    call = _spanning("tool", key, block.name, start, node.records.get(RESULT), children)
    call.order, call.given = asked.seq, decoded(block.arguments)
    if call.name == "CallTool" and isinstance(call.given, dict) and "name" in call.given:
        call.name, call.given = str(call.given["name"]), decoded(call.given.get("arguments", {}))
    if isinstance(call.given, dict):
        call.subject = next((str(call.given[name]) for name in _SUBJECTS if name in call.given), "")
    call.result = _text(node)
    if (result := _step(node)) and result.is_error:
        call.status = "denied" if decision and not decision.data["allowed"] else "failed"
    call.reason = decision.data["reason"] if decision else ""
    return call


def _child(node: Node, step: str) -> Node:
    return node.children.get(step) or Node()


def _step(node: Node | None) -> TurnStep | None:
    return TurnStep.read(node.records.get(RESULT)) if node else None


def _text(node: Node | None) -> str:
    return step.text if (step := _step(node)) else ""
