"""Traces: what runs did and how they ended, read from the journal. Nothing is stored twice."""

import time
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any

from mewcode.base.errors import JournalError
from mewcode.journal.history import History, last_session
from mewcode.journal.keys import is_within, join
from mewcode.journal.records import END, INTENT, PHASE, START
from mewcode.journal.store import RunEntry, Store
from mewcode.journal.stores import local_part
from mewcode_steps.agent.transcript import TurnStep, input_of, replies_of
from mewcode_steps.evolution.switches import WORKFLOW

KEEP_SECONDS = 90 * 86400
MAX_RUNS = 200
MAX_PROMPT = 2000
MAX_TEXT = 500
CHAT = "chat"


@dataclass(frozen=True)
class ToolUse:
    name: str
    arguments: str
    error: str | None


@dataclass(frozen=True)
class TracedTask:
    """One phase's agent at work. Its sub-agents and side calls count only in `tokens`."""

    key: str
    status: str
    prompt: str
    answer: str
    turns: int
    tokens: int
    calls: tuple[ToolUse, ...]


@dataclass(frozen=True)
class Trace:
    """A run that succeeded or failed, or one reply of a chat."""

    id: str
    """The run's id, and for a reply `:` and its path."""
    run_id: str
    workflow: str
    ended: float
    outcome: str
    """`succeeded` or `failed`."""
    error: dict[str, str] | None
    """What failed it: `kind`, `message` and `phase`."""
    errors: tuple[str, ...]
    """Of every phase and tool call that failed on the way."""
    tokens: int
    tasks: tuple[TracedTask, ...]
    checks: tuple[str, ...] = ()
    """The commands of the `run` and `check` phases that failed."""

    @property
    def turns(self) -> int:
        return sum(task.turns for task in self.tasks)

    @property
    def tools(self) -> dict[str, int]:
        return dict(Counter(call.name for task in self.tasks for call in task.calls))

    @property
    def tool_calls(self) -> int:
        return sum(len(task.calls) for task in self.tasks)

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"turns": self.turns, "tools": self.tools, "tool_calls": self.tool_calls}


def may_have_traces(entry: RunEntry, since: float = 0) -> bool:
    """As far as the index can tell."""
    has_ended = entry.status in ("succeeded", "failed") or entry.workflow == CHAT
    is_recent = entry.updated > max(since, time.time() - KEEP_SECONDS)
    is_live = entry.status == "running"
    return has_ended and entry.workflow != WORKFLOW and (is_live or (is_recent and bool(entry.usage)))


async def read_traces(store: Store, project: str, since: float = 0) -> list[Trace]:
    """Those that ended after `since` and within 90 days, oldest first, from the latest 200 runs."""
    store = local_part(store)
    entries = [entry for entry in await store.entries(project) if may_have_traces(entry, since)]
    traces: list[Trace] = []
    for entry in entries[:MAX_RUNS]:
        try:
            traces += traces_of(History(entry, await store.read(entry.id)))
        except JournalError:
            # One damaged run is no reason to learn nothing from the others.
            continue
    oldest = max(since, time.time() - KEEP_SECONDS)
    return sorted((trace for trace in traces if trace.ended > oldest), key=lambda trace: trace.ended)


def traces_of(history: History) -> list[Trace]:
    """None for a fork, which only repeats another run, or for a run in which no agent worked."""
    entry = history.entry
    if not history.records or "fork" in history.header:
        return []
    tasks = list(tasks_of(history))
    if entry.workflow == CHAT:
        return [_reply(history, task) for task in tasks if task.status in ("succeeded", "failed")]
    end = last_session(history, END)
    if not tasks or not end or end.data["status"] not in ("succeeded", "failed"):
        return []
    outcome, error, tokens = end.data["status"], end.data["error"], history.spending.spent().tokens
    errors = _errors(history, "", tasks)
    return [
        Trace(
            entry.id,
            entry.id,
            entry.workflow,
            end.at,
            outcome,
            error,
            errors,
            tokens,
            tuple(tasks),
            _failed_commands(history),
        )
    ]


def tasks_of(history: History) -> Iterator[TracedTask]:
    """In the order in which they began. What a copied run inherited cost it nothing, and is left out."""
    for start in history.under("", START):
        given = input_of(history, start.key)
        tokens = history.spending.spent(start.key).tokens
        if not given or not tokens or "~" in start.key:
            continue
        replies = list(replies_of(history, start.key))
        answer = replies[-1].text.strip() if replies else ""
        calls = tuple(call for reply in replies for call in _calls(history, reply))
        ending = history.get(PHASE, start.key)
        status = ending.data["result"]["status"] if ending else "interrupted"
        prompt = shorten(given.text.strip(), MAX_PROMPT)
        yield TracedTask(start.key, status, prompt, shorten(answer, MAX_TEXT), len(replies), tokens, calls)


def _reply(history: History, task: TracedTask) -> Trace:
    entry, ending = history.entry, history.get(PHASE, task.key)
    assert ending is not None
    error = ending.data["result"]["error"]
    error, errors = error and error | {"phase": task.key}, _errors(history, task.key, [task])
    name = f"{entry.id}:{task.key}"
    return Trace(name, entry.id, entry.workflow, ending.at, task.status, error, errors, task.tokens, (task,))


def _calls(history: History, reply: TurnStep) -> Iterator[ToolUse]:
    for key, call in reply.tool_calls.items():
        result = TurnStep.at(history, key)
        error = shorten(result.text, MAX_TEXT) if result and result.is_error else None
        yield ToolUse(call.name, shorten(call.arguments, MAX_TEXT), error)


def _errors(history: History, key: str, tasks: Sequence[TracedTask]) -> tuple[str, ...]:
    found = [f"{call.name}: {call.error}" for task in tasks for call in task.calls if call.error]
    for record in history.under(key, PHASE):
        result = record.data["result"]
        # An enclosing phase only repeats the error of the one inside it.
        origin = record.data.get("origin", record.key)
        if result["status"] == "failed" and is_within(record.key, origin):
            message, text = result["error"]["message"], (result.get("text") or "").strip()
            said = message if text in message else f"{message}\n{text}"
            found.append(f"phase {record.key}: {shorten(said, 2 * MAX_TEXT)}")
    return tuple(dict.fromkeys(found))


def _failed_commands(history: History) -> tuple[str, ...]:
    failed = [
        each
        for each in history.under("", PHASE)
        if each.data["kind"] in ("run", "check") and each.data["result"]["status"] == "failed"
    ]
    intents = filter(None, (history.get(INTENT, join(each.key, "command")) for each in failed))
    commands = (each.data.get("command") for each in intents)
    return tuple(dict.fromkeys(shorten(each, MAX_TEXT) for each in commands if each))


def shorten(text: str, limit: int) -> str:
    """Keeps both ends: a task is stated first, and a command's error comes last."""
    return text if len(text) <= limit else f"{text[: limit // 2]} […] {text[-(limit // 2) :]}"
