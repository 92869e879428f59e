"""Whether a run can be evaluated, and what its own checks say of a fork."""

from pathlib import Path

from mewcode.base.errors import MewError
from mewcode.engine.authorship import OPENED
from mewcode.journal.history import History, last_session
from mewcode.journal.keys import last_step
from mewcode.journal.records import DEFINITION, END, PHASE, RESULT, START
from mewcode.journal.store import Record
from mewcode.sandbox.bubblewrap import Unavailable, find_bubblewrap
from mewcode.spec.loader import restore_definition
from mewcode.spec.phase import walk_deep
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.evolution.failure.confinement import KINDS
from mewcode_steps.evolution.traces import tasks_of

CHECKS = ("run", "check", "review")


def fork_point(source: History) -> str:
    """The whole outermost phase in which the first agent worked, so that no loop is entered halfway."""
    return next(tasks_of(source)).key.partition("/")[0]


def why_not_evaluable(source: History) -> str | None:
    if source.entry.status != "failed":
        return "it has been resumed since"
    if not (directory := Path(source.header["directory"])).is_dir():
        return "its folder is gone"
    opened = source.get(RESULT, OPENED)
    if not (opened and opened.data["value"]["base"]):
        return "it has no snapshot"
    try:
        phases = restore_definition(source.need(DEFINITION).data).top_phases
    except MewError:
        return "its workflow can no longer be read"
    ids = [phase.id for phase in phases]
    if (first := fork_point(source)) not in ids:
        return "no agent worked before its end"
    redone = list(walk_deep(phases[ids.index(first) :]))
    if unknown := sorted({phase.kind for phase in redone} - KINDS):
        return f"its `{unknown[0]}` phase cannot run in an evaluation"
    worker = next((index for index, phase in enumerate(redone) if isinstance(phase, AgentKind)), 0)
    if not any(phase.kind in CHECKS for phase in redone[worker + 1 :]):
        return "it has no check after its agent"
    if isinstance(found := find_bubblewrap(directory), Unavailable):
        return f"forks need the sandbox, but {found.reason}"
    return None


def why_no_success(source: History, fork: History) -> str | None:
    """Ending well is not enough: an agent that gives up can make a workflow stop before its check."""
    end = last_session(fork, END)
    if not end or end.data["status"] != "succeeded":
        return str(((end and end.data["error"]) or {}).get("message", "It did not end."))
    checks = _checks(fork)
    if missed := [record for record in _checks(source) if not _passed(record)]:
        name = _id(missed[-1])
        again = [record for record in checks if _id(record) == name]
        return None if again and _passed(again[-1]) else f"The check '{name}' did not pass."
    return None if any(map(_passed, checks)) else "No check passed."


def _checks(history: History) -> list[Record]:
    """Those that ran once an agent had begun, apart from tidying up in `finally`."""
    first = next(tasks_of(history), None)
    start = first and history.get(START, first.key)
    return [
        record
        for record in history.under("", PHASE)
        if start
        and record.seq > start.seq
        and record.data["kind"] in CHECKS
        and record.data["result"]["status"] != "skipped"
        and "@" not in record.key
    ]


def _passed(check: Record) -> bool:
    result = check.data["result"]
    return bool(result["ok"] and (check.data["kind"] != "review" or result["output"]["approved"]))


def _id(record: Record) -> str:
    return last_step(record.key)
