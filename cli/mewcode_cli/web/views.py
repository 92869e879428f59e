"""A run as the JSON of docs/http-api.md. Needs no web server."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from mewcode.base.errors import MewError
from mewcode.base.events import PhaseEnded
from mewcode.base.usage import Usage
from mewcode.engine.control import open_questions
from mewcode.engine.outcome import recorded_outcome
from mewcode.engine.patches import patch_of
from mewcode.engine.records import ATTEMPT, PAUSE
from mewcode.engine.workflows import FINALLY
from mewcode.journal.history import History, last_session
from mewcode.journal.keys import join, last_step, parent_of
from mewcode.journal.records import DEFINITION, PHASE, RESULT, SESSION, START, UNWOUND
from mewcode.journal.store import Record, RunEntry
from mewcode.spec.loader import Definition, restore_definition
from mewcode.spec.phase import Phase
from mewcode_cli.web.responses import NotFound
from mewcode_cli.web.steps import Step, is_step, phase_of, step_records
from mewcode_steps.kinds.call import CallPhase
from mewcode_steps.kinds.parallel import ParallelPhase

Row = dict[str, Any]
# What a kind's numbered rounds are called, and the number of the first.
_ROUNDS = {"loop": ("iteration", 1), "for_each": ("item", 0)}
_GROUPS = ("iteration", "item", "finally")
_UNREMARKABLE = ("succeeded", "skipped", "pending")
_PENDING: Row = {
    "status": "pending",
    "message": "",
    "allowed": False,
    "started": None,
    "offset": None,
    "seconds": 0,
    "attempt": 1,
    "usage": Usage().public(),
    "steps": 0,
    "changed": 0,
}
MAX_NOTICES = 200
MAX_PATCH_BYTES = 2_000_000
FINAL = ("succeeded", "cancelled")
# After one of these, any phase may look different.
_UPHEAVALS = ("supersede", "session", "end", "definition")


def planned_phases(definition: Definition, history: History | None = None) -> list[Row]:
    """Parents first, all pending. Rounds are those of `history`, and at least the first."""
    return list(_workflow(definition, "", history))


def run_phases(definition: Definition | None, history: History) -> list[Row]:
    rows = {row["path"]: row for row in (planned_phases(definition, history) if definition else ())}
    children: dict[str, list[Row]] = defaultdict(list)
    for row in rows.values():
        children[row["parent"]].append(row)
    steps = Counter(phase_of(history, record.key) for record in step_records(history))
    for phase in history.phases():
        if phase.path not in rows:
            # No plan has the phases of a workflow that an agent called.
            parent = phase_of(history, parent_of(phase.path))
            rows[phase.path] = _row(phase.path, parent, len(children[parent]), phase.kind)
            children[parent].append(rows[phase.path])
        rows[phase.path] |= _recorded(phase, history) | {"steps": steps[phase.path]}
    for path, row in rows.items():
        if row["kind"] in _GROUPS:
            owner = rows[row["parent"]]["status"] if row["parent"] else history.entry.status
            row |= _summed(children[path], owner) | {"usage": history.spending.spent(path).public()}
    return list(_depth_first(children, ""))


def changed_since(rows: Sequence[Row], history: History, since: int) -> list[Row]:
    """The rows that the records after `since` may have changed, within one session and epoch."""
    touched: set[str] = set()
    ended = {record.key for record in history.records[since:] if record.kind in (PHASE, UNWOUND)}
    for record in history.records[since:]:
        key = record.key
        while key and key not in touched:
            touched.add(key)
            key = parent_of(key)
    changed = []
    for row in rows:
        is_new = row["status"] == "pending" and row["parent"] in touched
        if is_new or row["status"] == "running" or row["path"] in touched or row["parent"] in ended:
            changed.append(row)
        if is_new:
            touched.add(row["path"])
    return changed


def _row(path: str, parent: str, order: int, kind: str, needs: Sequence[str] = (), about: str = "") -> Row:
    place = {"path": path, "id": last_step(path).lstrip("@"), "parent": parent, "order": order}
    return place | {"kind": kind, "description": about, "needs": [join(parent, n) for n in needs]} | _PENDING


def _workflow(definition: Definition, path: str, history: History | None) -> Iterator[Row]:
    phases, last = definition.workflow.phases, definition.workflow.finally_
    yield from _siblings(phases, path, history)
    if last:
        yield _row(join(path, FINALLY), path, len(phases), "finally", [phases[-1].id])
        yield from _siblings(last, join(path, FINALLY), history)


def _siblings(
    phases: Sequence[Phase], parent: str, history: History | None, needs: dict[str, list[str]] | None = None
) -> Iterator[Row]:
    for order, phase in enumerate(phases):
        before = [phases[order - 1].id] if order else []
        path, needed = join(parent, phase.id), before if needs is None else needs[phase.id]
        yield _row(path, parent, order, phase.kind, needed, phase.description)
        yield from _inside(phase, path, history)


def _inside(phase: Phase, path: str, history: History | None) -> Iterator[Row]:
    if isinstance(phase, CallPhase):
        yield from _workflow(phase.call, path, history)
    elif isinstance(phase, ParallelPhase):
        yield from _siblings(phase.children(), path, history, phase.parallel.phases.needs)
    elif phase.kind in _ROUNDS:
        kind, first = _ROUNDS[phase.kind]
        node = history and history.node(path)
        begun = (int(step) for step in (node.children if node else ()) if step.isdecimal())
        for number in sorted({first, *(n for n in begun if history and history.has(join(path, n)))}):
            needs = [str(number - 1)] if kind == "iteration" and number > first else []
            yield _row(join(path, number), path, number - first, kind, needs)
            yield from _siblings(phase.children(), join(path, number), history)
    else:
        yield from _siblings(phase.children(), path, history)


def _recorded(phase: PhaseEnded, history: History) -> Row:
    start, attempt, ending = (history.first(phase.path, kind) for kind in (START, ATTEMPT, PHASE))
    return {
        "status": phase.status,
        "message": phase.message,
        "allowed": phase.allowed,
        "started": start and start.at,
        "offset": start and round(start.clock, 3),
        "seconds": round(phase.seconds, 3),
        "attempt": attempt.data["number"] if attempt else 1,
        "usage": phase.spent.public(),
        "changed": len(ending.data["result"].get("changed") or ()) if ending else 0,
    }


def _summed(members: Sequence[Row], owner_status: str) -> Row:
    """A group has no records of its own."""
    statuses = [row["status"] for row in members if not row["allowed"]]
    if all(row["status"] == "pending" for row in members):
        return {}
    unfinished = owner_status if "pending" in statuses else "succeeded"
    summed: Row = {"status": next((each for each in statuses if each not in _UNREMARKABLE), unfinished)}
    if begun := [row for row in members if row["started"] is not None]:
        offset, end = begun[0]["offset"], max(row["offset"] + row["seconds"] for row in begun)
        summed |= {"started": begun[0]["started"], "offset": offset, "seconds": round(end - offset, 3)}
    return summed


def _depth_first(children: dict[str, list[Row]], parent: str) -> Iterator[Row]:
    for row in children.get(parent, ()):
        yield row
        yield from _depth_first(children, row["path"])


def run_summary(entry: RunEntry, usage: Usage) -> dict[str, Any]:
    about = {"run_id": entry.id, "workflow": entry.workflow, "project": entry.project, "status": entry.status}
    return about | {"started": entry.created, "updated": entry.updated, "usage": usage.public()}


class RunViews:
    """Holds for as long as `history` does not change."""

    def __init__(self, history: History) -> None:
        self.history = history

    def run(self, since: int = 0) -> dict[str, Any]:
        history, outcome = self.history, recorded_outcome(self.history)
        last = history.records[-1]
        is_partial = (
            0 < since <= last.seq
            and outcome.status == "running"
            and not any(record.kind in _UPHEAVALS for record in history.records[since:])
        )
        questions = [] if outcome.status in FINAL else list(map(_question, open_questions(history)))
        return run_summary(history.entry, outcome.usage) | {
            "status": outcome.status,
            "updated": last.at,
            "seq": last.seq,
            "epoch": self._epoch,
            "seconds": round(outcome.seconds, 3),
            "budget": history.need(SESSION).data["budget"],
            "inputs": history.header["inputs"],
            "outputs": outcome.outputs,
            "message": outcome.message,
            "printed": outcome.printed,
            "error": outcome.error,
            "questions": questions,
            "notices": [vars(notice) for notice in outcome.notices[-MAX_NOTICES:]],
            "actions": (["answer"] if questions else []) + list(self._actions(outcome.status)),
            "phases": changed_since(self._phases, history, since) if is_partial else self._phases,
            "partial": is_partial,
        }

    def phase(self, path: str) -> dict[str, Any]:
        self._require_phase(path)
        ending = self.history.get(PHASE, path) or last_session(self.history, UNWOUND, path)
        return {"path": path, "result": ending and ending.data["result"]}

    def steps(self, phase: str | None = None, after: int = 0, limit: int | None = None) -> dict[str, Any]:
        history, records = self.history, step_records(self.history, after)
        if phase:
            self._require_phase(phase)
            records = (r for r in records if r.key.startswith(phase) and phase_of(history, r.key) == phase)
        page = list(islice(records, limit))
        return {
            "steps": [Step(history, record).summary() for record in page],
            "next": page[-1].seq if next(records, None) else None,
            "epoch": self._epoch,
        }

    def step(self, key: str) -> dict[str, Any]:
        record = self.history.get(RESULT, key)
        if record is None or not is_step(record):
            raise NotFound(f"The run has no step '{key}'. It may be unfinished, or have been taken back.")
        return Step(self.history, record).whole()

    async def diff(self, home: Path, phase: str = "") -> dict[str, Any]:
        if phase:
            self._require_phase(phase)
        is_begun = not phase or self.history.has(phase)
        patch = await patch_of(home, self.history, phase) if is_begun else b""
        if is_truncated := len(patch) > MAX_PATCH_BYTES:
            patch = patch[: patch.rfind(b"\n", 0, MAX_PATCH_BYTES) + 1]
        return {"patch": patch.decode(errors="backslashreplace"), "truncated": is_truncated}

    @cached_property
    def _phases(self) -> list[Row]:
        return run_phases(_restored(json.dumps(self.history.need(DEFINITION).data)), self.history)

    @property
    def _epoch(self) -> int:
        return self.history.supersessions[-1].seq if self.history.supersessions else 0

    def _require_phase(self, path: str) -> None:
        if not self.history.get(START, path) and all(row["path"] != path for row in self._phases):
            raise NotFound(f"The run has no phase '{path}'. Give the `path` of one of its `phases`.")

    def _actions(self, status: str) -> Iterator[str]:
        if status == "waiting" or (status == "running" and not last_session(self.history, PAUSE)):
            yield "pause"
        if status not in FINAL:
            yield "cancel"
        if status not in (*FINAL, "running"):
            yield "resume"


def _question(record: Record) -> dict[str, Any]:
    told = {name: record.data[name] for name in ("phase", "text", "choices", "due")}
    is_approval = record.key.endswith("/approval") and record.key != record.data["phase"]
    return {"id": record.seq, **told, "approval": is_approval}


@lru_cache(maxsize=16)
def _restored(stored: str) -> Definition | None:
    """None if a kind's package is not installed here. What was recorded can still be shown."""
    try:
        return restore_definition(json.loads(stored))
    except MewError:
        return None
