"""`flow export --audit`: one line for each thing that a run did or tried to do."""

import json
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from mewcode.base.errors import MewError
from mewcode.base.secrets import CREDENTIAL_VARIABLES, Secrets
from mewcode.config.loader import load_config
from mewcode.engine.records import ANSWER, QUESTION
from mewcode.journal.history import History
from mewcode.journal.keys import innermost
from mewcode.journal.records import DEFINITION, INTENT, RESULT, SESSION, START
from mewcode.journal.store import Kind, Record
from mewcode.spec.loader import Definition, restore_definition
from mewcode_steps.agent.records import DECISION
from mewcode_steps.agent.transcript import TurnStep
from mewcode_steps.features.harness.change import APPLIED, PROPOSAL

_Line = dict[str, Any]


def as_audit(history: History) -> Iterator[str]:
    audit, secrets = _Audit(history), _secrets(history)
    for record in history.records:
        audit.add(record)
    return (json.dumps(secrets.redact(line)) for line in audit.lines)


def _secrets(history: History) -> Secrets:
    """Once more, since decoding a call's arguments can reveal what JSON escapes had hidden."""
    with suppress(MewError):
        return load_config(Path(history.header["directory"])).secrets()
    return Secrets(variables=CREDENTIAL_VARIABLES)


class _Audit:
    """Reads every record, not just those in force: what a retry took back still happened."""

    def __init__(self, history: History) -> None:
        self.lines: list[_Line] = []
        self._history = history
        self._latest: dict[str, _Line] = {}
        self._in_flight: set[str] = set()
        self._kinds: dict[str, str] = {}
        self._definition: Definition | None = None

    def add(self, record: Record) -> None:
        parent, _, name = record.key.rpartition("/")
        line = self._latest.get(record.key)
        if DEFINITION.holds(record):
            self._definition = restore_definition(record.data)
        elif SESSION.holds(record):
            self._in_flight.clear()
        elif START.holds(record):
            self._kinds[record.key] = record.data["kind"]
        elif INTENT.holds(record) and "hook" in record.data:
            self._hook(record)
        elif RESULT.holds(record) and line and line["type"] == "hook":
            if record.key in self._in_flight:
                line["outcome"] = "ok" if record.data["value"]["ok"] else "error"
        elif name == "command" and self._kinds.get(parent) in ("run", "check", "upgrade"):
            self._command(record, parent)
        elif name == "model" and (reply := TurnStep.read(record)):
            for key, call in reply.tool_calls.items():
                self._open(record, key, "tool", tool=call.name, arguments=_decoded(call.arguments))
        elif name == "approval" and parent in self._latest:
            self._approval(record, self._latest[parent])
        elif line and line["type"] == "tool":
            self._tool(record, line)

    def _open(self, record: Record, key: str, kind: str, **fields: Any) -> _Line:
        phase, in_force = innermost(key, self._kinds), self._history.get(Kind(record.kind), record.key)
        line: _Line = {"run_id": self._history.entry.id, "time": _time(record), "type": kind, "phase": phase}
        line |= dict.fromkeys(("tool", "arguments", "decision", "layer", "reason", "approver"))
        self._latest[key] = entry = line | {"outcome": "not_run", "key": key} | fields
        entry["superseded"] = in_force is None or in_force.seq != record.seq
        self.lines.append(entry)
        return entry

    def _approval(self, record: Record, line: _Line) -> None:
        if QUESTION.holds(record):
            line.update(decision="ask", layer="person", outcome="waiting")
        elif ANSWER.holds(record):
            line.update(answer=record.data["text"], note=record.data["note"], approver=record.data["user"])

    def _tool(self, record: Record, line: _Line) -> None:
        data = record.data
        if DECISION.holds(record):
            line.update(time=_time(record), layer=data["layer"], reason=data["reason"])
            line.update(decision="allow" if data["allowed"] else "deny")
            line.update(approver=data.get("approver", line["approver"]))
            line.update(outcome="not_run" if data["allowed"] else "denied")
        elif PROPOSAL.holds(record) and "diff" in data:
            line["diff"] = data["diff"]
        elif APPLIED.holds(record):
            line.update(change=data["id"], diff=data["diff"])
        elif INTENT.holds(record):
            line["outcome"] = "interrupted"
            self._in_flight.add(record.key)
        elif (step := TurnStep.read(record)) and line["outcome"] != "denied":
            # After a crash, the result is what recovery could find out.
            was_cut = line["outcome"] == "interrupted" and record.key not in self._in_flight
            line["outcome"] = ("interrupted" if was_cut else "error") if step.is_error else "ok"

    def _command(self, record: Record, phase: str) -> None:
        if INTENT.holds(record):
            about = {"decision": "allow", "layer": "workflow", "reason": "The workflow runs it."}
            arguments = {"command": record.data.get("command") or self._script(phase)}
            self._open(
                record, record.key, "run", tool="run", arguments=arguments, outcome="interrupted", **about
            )
        elif RESULT.holds(record) and (line := self._latest.get(record.key)):
            code = record.data["value"]["exit_code"]
            line.update(outcome="ok" if code == 0 else "error", exit_code=code)

    def _hook(self, intent: Record) -> None:
        _, hook, event, *_ = intent.key.split("/")
        about = {"decision": "allow", "layer": "configuration", "reason": f"The hook fires on {event}."}
        arguments = {"event": event, "action": intent.data["action"]}
        line = self._open(intent, intent.key, "hook", tool=hook, arguments=arguments, **about)
        line.update(phase=intent.data["phase"], outcome="interrupted")
        self._in_flight.add(intent.key)

    def _script(self, path: str) -> str | None:
        definition, steps = self._definition, path.split("/")
        for depth, step in enumerate(steps[:-1], 1):
            if definition and self._kinds.get("/".join(steps[:depth])) == "call":
                definition = getattr(definition.phases.get(step), "call", None)
        return getattr(definition and definition.phases.get(steps[-1]), "run", None)


def _time(record: Record) -> str:
    return datetime.fromtimestamp(record.at, UTC).isoformat(timespec="milliseconds")


def _decoded(arguments: str) -> Any:
    """What is not JSON stays text."""
    with suppress(ValueError, RecursionError):
        return json.loads(json.dumps(json.loads(arguments or "{}"), allow_nan=False))
    return arguments
