"""A run as the JSON of docs/http-api.md. Needs no web server."""

import json
import time
from collections.abc import Iterator
from functools import cached_property, lru_cache
from itertools import islice
from pathlib import Path
from typing import Any

from mewcode.base.errors import MewError
from mewcode.base.units import format_time
from mewcode.base.usage import Usage
from mewcode.engine.control import open_questions
from mewcode.engine.outcome import Outcome, recorded_outcome
from mewcode.engine.patches import patch_of
from mewcode.engine.records import ANSWER, PAUSE, QUESTION
from mewcode.journal.history import History, last_session
from mewcode.journal.keys import join
from mewcode.journal.records import DEFINITION, END, INTENT, PHASE, RESULT, SESSION, START, UNWOUND, Header
from mewcode.journal.store import Record, RunEntry
from mewcode.spec.loader import Definition, restore_definition
from mewcode_cli.common.display.summary import timer_words
from mewcode_cli.web.findings import with_lines
from mewcode_cli.web.phases import Row, changed_since, run_phases
from mewcode_cli.web.responses import NotFound
from mewcode_cli.web.steps import Step, is_step, phase_of, step_records

# The option of a run that holds a digest of the request that started it.
REQUEST = "http_request"
MAX_NOTICES = 200
MAX_PATCH_BYTES = 2_000_000
FINAL = ("succeeded", "cancelled")
# After one of these, any phase may look different.
_UPHEAVALS = ("supersede", "session", "end", "definition")


def run_summary(entry: RunEntry, usage: Usage) -> dict[str, Any]:
    about = {"run_id": entry.id, "workflow": entry.workflow, "project": entry.project, "status": entry.status}
    return about | {"started": entry.created, "updated": entry.updated, "usage": usage.public()}


def unrecorded_seconds(status: str, last_record: float) -> float:
    """A run's clock is in its records, and a long command or call writes none."""
    return max(0, time.time() - last_record) if status == "running" else 0


def trigger_of(header: Header) -> str:
    options = header["options"]
    if "schedule" in options:
        return "schedule"
    return (
        "fork" if "fork" in header else "web" if REQUEST in options else options.get("started_by", "command")
    )


def earlier_attempts(history: History) -> list[Record]:
    """The endings whose work a resume has taken back, in part or whole."""
    found, end = [], None
    for record in history.records:
        if END.holds(record):
            end = record
        elif end and record.kind == "supersede":
            found.append(end)
        end = None if SESSION.holds(record) or record.kind == "supersede" else end
    return found


class RunViews:
    """Holds for as long as `history` does not change."""

    def __init__(self, history: History, *, is_past: bool = False) -> None:
        self.history, self._is_past = history, is_past

    def run(self, since: int = 0) -> dict[str, Any]:
        history, outcome = self.history, recorded_outcome(self.history)
        last = history.records[-1]
        is_partial = (
            0 < since <= last.seq
            and outcome.status == "running"
            and not any(record.kind in _UPHEAVALS for record in history.records[since:])
        )
        questions = (
            [] if outcome.status in FINAL or self._is_past else list(map(_question, open_questions(history)))
        )
        rows = changed_since(self._phases, history, since) if is_partial else self._phases
        quiet = unrecorded_seconds(outcome.status, last.at)
        return run_summary(history.entry, outcome.usage) | {
            "status": outcome.status,
            "updated": last.at,
            "seq": last.seq,
            "epoch": self._epoch,
            "seconds": round(outcome.seconds + quiet, 3),
            "budget": history.need(SESSION).data["budget"],
            "inputs": history.header["inputs"],
            "outputs": outcome.outputs,
            "message": outcome.message,
            "printed": outcome.printed,
            "error": outcome.error,
            "questions": questions,
            "standing": self._standing(outcome),
            "trigger": trigger_of(history.header),
            "attempts": [
                {"seq": e.seq, "at": e.at, "status": e.data["status"]} for e in earlier_attempts(history)
            ],
            "notices": [vars(notice) for notice in outcome.notices[-MAX_NOTICES:]],
            "actions": (["answer"] if questions else []) + list(self._actions(outcome.status)),
            "phases": [
                row | {"seconds": round(row["seconds"] + quiet, 3)} if row["status"] == "running" else row
                for row in rows
            ],
            "partial": is_partial,
        }

    def phase(self, path: str) -> dict[str, Any]:
        self._require_phase(path)
        ending = self.history.get(PHASE, path) or last_session(self.history, UNWOUND, path)
        history, result = self.history, ending and ending.data["result"]
        command, question = (
            history.get(INTENT, join(path, "command")),
            history.get(QUESTION, join(path, "question")),
        )
        answer, is_review = (
            history.get(ANSWER, join(path, "question")),
            ending and ending.data["kind"] == "review",
        )
        return {
            "path": path,
            "result": result,
            "command": command and command.data.get("command"),
            "question": question and question.data["text"],
            "answered": answer and _answered(answer),
            "findings": with_lines(history, result.get("output")) if result and is_review else [],
        }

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

    def _standing(self, outcome: Outcome) -> list[str]:
        """Why a run waits, where no open question shows that."""
        end = last_session(self.history, END)
        if outcome.status != "waiting" or not end:
            return []
        taken = [each for each in self.history.under("", ANSWER) if each.seq > end.seq]
        said = [
            f"The answer '{each.data['text'][:200]}' is taken. Resume the run to go on." for each in taken
        ]
        return said + [timer_words(wait) for wait in outcome.waiting if "text" not in wait]

    def _actions(self, status: str) -> Iterator[str]:
        if self._is_past:
            return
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


def _answered(answer: Record) -> str:
    if answer.data["by"] == "default":
        return f"Nobody answered by {format_time(answer.at)}, so the default was taken."
    return f"Answered by {answer.data['user']} on {format_time(answer.at)}."


@lru_cache(maxsize=16)
def _restored(stored: str) -> Definition | None:
    """None if a kind's package is not installed here. What was recorded can still be shown."""
    try:
        return restore_definition(json.loads(stored))
    except MewError:
        return None
