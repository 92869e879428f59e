"""Rebuilds what a chat showed from its journal, which compaction leaves whole and a rewind does not."""

import difflib
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any

from mewcode.base.events import Event, ModelText, Output, PhaseStarted, Spent
from mewcode.base.usage import Usage
from mewcode.journal.history import notice_of, phase_ended
from mewcode.journal.index import Index
from mewcode.journal.records import NOTICE, PHASE, START
from mewcode.journal.store import Record
from mewcode_cli.chat.frontend import Said, ToolResulted, UserSaid
from mewcode_cli.chat.messages import SLASH_COMMAND, Sent, messages_in
from mewcode_steps.agent.records import CUT_OFF
from mewcode_steps.agent.transcript import TurnStep, replies_of
from mewcode_steps.models.messages import ToolCall

MAX_TURNS = 20
MAX_RECORDS = 3000
"""A single turn may have hundreds of steps."""
UNFINISHED = "Stopped before it had a result."
_HIDDEN = re.compile(r"(?:^|/)(?:~|@hooks)")
_SUBJECTS = ("command", "file_path", "pattern", "description", "path", "name", "query")


def shown_again(journal: Index) -> list[Event]:
    """The latest turns, without the work of sub-agents and side calls."""
    records = [record for record in journal.under("") if not _HIDDEN.search(record.key)]
    messages = {sent.seq: sent for sent in messages_in(journal)}
    turns = [at for at, record in enumerate(records) if record.seq in messages]
    shown = [at for at in turns[-MAX_TURNS:] if len(records) - at <= MAX_RECORDS] or turns[-1:]
    events: list[Event] = []
    if left_out := len(turns) - len(shown):
        events.append(
            Said("", f"{left_out:,} earlier turn{'s are' if left_out > 1 else ' is'} not shown.", "info")
        )
    start = shown[0] if left_out else 0
    if shown and len(records) - shown[0] > MAX_RECORDS:
        events += _events(journal, records[shown[0]], messages)
        events.append(Said("", "The first steps of this turn are not shown.", "info"))
    start = max(start, len(records) - MAX_RECORDS)
    return events + [event for record in records[start:] for event in _events(journal, record, messages)]


def _events(journal: Index, record: Record, messages: Mapping[int, Sent]) -> Iterator[Event]:
    key, data = record.key, record.data
    if sent := messages.get(record.seq):
        yield UserSaid(key, sent.text, data["result"].get("attachments", ()))
    if START.holds(record) and (journal.get(PHASE, key) or data["kind"] == "agent"):
        yield PhaseStarted(key, data["kind"])
    elif SLASH_COMMAND.holds(record):
        yield UserSaid(key, data["line"])
    elif CUT_OFF.holds(record) and data["reply"]:
        yield from (ModelText(key, "text", data["reply"]), Spent(key, Usage()))
    elif NOTICE.holds(record) and data["level"] != "denied":
        yield notice_of(record)
    elif (step := TurnStep.read(record)) and step.place.step not in ("input", "restart"):
        yield from _step_events(journal, step)
    elif PHASE.holds(record):
        yield from _unanswered(journal, key)
        if data["kind"] == "run":
            yield Output(key, "\n".join(filter(None, map(data["result"].get, ("stdout", "stderr")))))
        yield phase_ended(record, journal.get(START, key), Usage())


def _step_events(journal: Index, step: TurnStep) -> Iterator[Event]:
    path = step.place.agent
    if step.place.step == "model" and step.text:
        yield from (ModelText(path, "text", step.text), Spent(path, Usage()))
    elif step.place.step == "tool" and (call := step.call_answered(journal)):
        yield recorded_call(journal, path, step.record.key, call)
    for said in step.state.get("steered", ()):
        yield UserSaid(path, said["text"], said["attachments"], steering=True)


def _unanswered(journal: Index, path: str) -> Iterator[Event]:
    """The calls that a cancel or a failure cut off."""
    for reply in list(replies_of(journal, path))[-1:]:
        for key, call in reply.tool_calls.items():
            if not TurnStep.at(journal, key):
                yield recorded_call(journal, path, key, call)


def recorded_call(journal: Index, path: str, key: str, call: ToolCall) -> ToolResulted:
    """From the model's own words, which need not be valid, since the tool may be gone."""
    name, arguments = call.name, _parsed(call.arguments)
    if name == "CallTool" and isinstance(arguments.get("name"), str):
        name, arguments = arguments["name"], _parsed(arguments.get("arguments"))
    values = [*map(arguments.get, _SUBJECTS), *arguments.values()]
    subject = next((value for value in values if isinstance(value, str)), "")
    if (result := TurnStep.at(journal, key)) is None:
        return ToolResulted(path, key, name, subject, arguments, UNFINISHED, is_error=True)
    diff = "" if result.is_error else _diff(name, arguments, result.text)
    return ToolResulted(path, key, name, subject, arguments, result.text, result.is_error, diff)


def _parsed(arguments: Any) -> dict[str, Any]:
    try:
        value = json.loads(arguments) if isinstance(arguments, str) else arguments
    except (ValueError, RecursionError):
        return {"arguments": arguments}
    return value if isinstance(value, dict) else {}


def _diff(tool: str, arguments: Mapping[str, Any], report: str) -> str:
    """The journal has the edit and not the file, so there are no line numbers, and no lines around it."""
    if tool == "WriteFile" and report.startswith("Created"):
        return "\n".join(f"+{line}" for line in arguments.get("content", "").splitlines())
    if tool != "EditFile":
        return ""
    old, new = (arguments.get(name, "").splitlines() for name in ("old_string", "new_string"))
    return "\n".join(list(difflib.unified_diff(old, new, n=len(old) + len(new), lineterm=""))[3:])
