"""The formats of `flow export`. Each turns a run's history into lines."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from mewcode.base.text import backticks, harmless
from mewcode.base.units import format_dollars, format_duration, format_time, format_tokens
from mewcode.base.usage import Usage
from mewcode.engine.outcome import recorded_outcome
from mewcode.engine.records import ANSWER, QUESTION
from mewcode.journal.history import History, last_session
from mewcode.journal.keys import innermost
from mewcode.journal.records import PHASE, UNWOUND
from mewcode.journal.store import Record
from mewcode_steps.agent.transcript import TurnStep
from mewcode_steps.models.messages import Image, Text, ToolCall, ToolResult


def as_jsonl(history: History) -> Iterator[str]:
    return (json.dumps({"run_id": history.entry.id} | record._asdict()) for record in history.records)


def as_markdown(history: History) -> Iterator[str]:
    return (f"{block}\n" for block in _transcript(history))


FORMATS: dict[str, Callable[[History], Iterator[str]]] = {"jsonl": as_jsonl, "markdown": as_markdown}


def _transcript(history: History) -> Iterator[str]:
    entry, outcome, phases = history.entry, recorded_outcome(history), history.phases()
    started = format_time(entry.created)
    yield f"# {_code(entry.workflow)}, run {_code(entry.id)}"
    yield f"{outcome.status}; started {started}; {_spend(outcome.seconds, outcome.usage)}"
    yield from _quoted("Inputs", history.header["inputs"])
    records = _by_phase(history, {phase.path for phase in phases})
    for phase in phases:
        yield f"## {_code(phase.path)} ({phase.kind})"
        yield f"{phase.status}; {_spend(phase.seconds, phase.spent)}"
        yield from _steps(records[phase.path])
        ending = history.get(PHASE, phase.path) or last_session(history, UNWOUND, phase.path)
        result = ending.data["result"] if ending else {}
        for name in ("stdout", "stderr", "output", "changed"):
            yield from _quoted(name.capitalize(), result.get(name))
        yield from _quoted("Error", phase.message)
    yield "## Result"
    yield outcome.status
    yield from _quoted("Error", outcome.error and outcome.error["message"])
    yield from _quoted("Outputs", outcome.outputs)
    yield from _quoted("Notices", "\n".join(notice.message for notice in outcome.notices))


def _by_phase(history: History, paths: set[str]) -> dict[str, list[Record]]:
    grouped = defaultdict(list)
    for record in history.under(""):
        grouped[innermost(record.key, paths)].append(record)
    return grouped


def _steps(records: Sequence[Record]) -> Iterator[str]:
    tools: dict[str, str] = {}
    for record in records:
        if record.kind in (QUESTION, ANSWER):
            yield from _quoted(record.kind.capitalize(), record.data["text"])
        step = TurnStep.read(record)
        for block in step.blocks if step else ():
            match block:
                case Text():
                    yield from _quoted("Reply" if step and step.model is not None else "Prompt", block.text)
                case ToolCall():
                    tools[block.id] = _code(block.name)
                    yield from _quoted(f"Call of {tools[block.id]}", block.arguments or "{}")
                case ToolResult():
                    title = "Error from " if block.is_error else "Result of "
                    yield from _quoted(title + tools.get(block.call_id, "a tool"), block.text or "(empty)")
                case Image():
                    yield "(An image was attached.)"


def _spend(seconds: float, usage: Usage) -> str:
    cost = "unknown cost" if usage.unpriced_tokens else format_dollars(usage.usd)
    return format_duration(seconds) + (
        f"; {format_tokens(usage.tokens)} tokens, {cost}" if usage.tokens else ""
    )


def _code(text: str) -> str:
    text = " ".join(harmless(text).split())
    ticks, space = backticks(text, 1), " " if "`" in text else ""
    return f"{ticks}{space}{text}{space}{ticks}"


def _quoted(title: str, value: Any) -> Iterator[str]:
    if value not in (None, "", [], {}):
        text = harmless(value if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False))
        fence = backticks(text, 3)
        yield f"{title}:\n\n{fence}text\n{text.rstrip()}\n{fence}"
