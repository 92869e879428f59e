"""A run's phases as rows: those that are planned, and how each stands."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

from mewcode.base.events import PhaseEnded
from mewcode.base.usage import Usage
from mewcode.engine.records import ATTEMPT
from mewcode.engine.workflows import FINALLY
from mewcode.journal.history import History
from mewcode.journal.keys import join, last_step, parent_of
from mewcode.journal.records import PHASE, START, UNWOUND
from mewcode.spec.loader import Definition
from mewcode.spec.phase import Phase
from mewcode_cli.web.steps import phase_of, step_records
from mewcode_steps.kinds.call import CallPhase
from mewcode_steps.kinds.for_each import ITEMS
from mewcode_steps.kinds.parallel import ParallelPhase
from mewcode_steps.kinds.trials import was_rolled_back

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
            row |= _of_round(row, children, history) if row["kind"] != "finally" else {}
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


def _of_round(row: Row, children: dict[str, list[Row]], history: History) -> Row:
    """A round whose phases were allowed to go on may still have come to nothing."""
    names, ending = history.get(ITEMS, row["parent"]), history.get(PHASE, row["parent"])
    result, order = ending.data["result"] if ending else {}, row["order"]
    about = {"description": "".join(names.data["names"][order : order + 1])} if names else {}
    if row["status"] != "succeeded":
        return about
    # An isolated item is not rolled back, but left unmerged.
    is_unkept = row["kind"] == "item" and any(
        each["index"] == order and not each["kept"]
        for each in (result.get("results") or ())[order : order + 1]
    )
    if is_unkept or was_rolled_back(history, row["path"]):
        return about | {"status": "rolled_back"}
    is_the_goal = result.get("reason") == "until" and result["iterations"] == order + 1
    has_failed = row["kind"] == "iteration" and not is_the_goal and _failed_check(children, row["path"])
    return about | ({"status": "failed"} if has_failed else {})


def _failed_check(children: dict[str, list[Row]], parent: str) -> bool:
    """An inner loop answers for its own rounds."""
    return any(
        (row["kind"] in ("run", "check") and row["status"] == "failed")
        or (row["kind"] != "iteration" and _failed_check(children, row["path"]))
        for row in children.get(parent, ())
    )


def _depth_first(children: dict[str, list[Row]], parent: str) -> Iterator[Row]:
    for row in children.get(parent, ()):
        yield row
        yield from _depth_first(children, row["path"])
