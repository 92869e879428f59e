"""Lets a run that has no end, such as a chat, go on without returning to what lies behind it."""

from collections.abc import Iterator, Sequence

from mewcode.engine.context import SKIPPED
from mewcode.engine.deadlines import CANCELLED
from mewcode.journal.draft import Draft
from mewcode.journal.history import last_session
from mewcode.journal.index import join
from mewcode.journal.ledger import Spending
from mewcode.spec.loader import Definition
from mewcode.spec.phase import Phase, allows


def keeps_places_of(old: Definition, new: Definition) -> bool:
    """Whether a run of `old` finds its questions and their answers where `new` looks for them."""
    same_files = old.workflow.workspace == new.workflow.workspace
    return same_files and set(_questions(old.workflow.phases)) <= set(_questions(new.workflow.phases))


def _questions(phases: Sequence[Phase], key: str = "") -> Iterator[str]:
    for phase in phases:
        path = join(key, phase.kind, phase.id)
        yield from [path] if phase.kind == "ask" else _questions(phase.children(), path)


def skip_passed(draft: Draft, phases: Sequence[Phase], key: str = "", *, is_over: bool = False) -> None:
    """A new phase counts as skipped wherever the run has been past its place."""
    reached = [place for place, phase in enumerate(phases) if draft.has(join(key, phase.id))]
    for place, phase in enumerate(phases):
        path = join(key, phase.id)
        if draft.get("phase", path):
            continue
        if place not in reached and (is_over or place < max(reached, default=0)):
            draft.record("phase", path, {"kind": phase.kind, "result": SKIPPED})
        elif (node := draft.node(path)) and phase.kind == "loop":
            rounds = [int(step) for step in node.children if step.isdecimal() and draft.has(join(path, step))]
            last = max(rounds, default=0)
            for number in rounds:
                skip_passed(draft, phase.children(), join(path, number), is_over=number < last)


def cancel_unfinished(draft: Draft, definition: Definition, spending: Spending) -> None:
    for start in draft.under("", "start"):
        phase = definition.phases.get(start.key.rpartition("/")[2])
        if (
            phase
            and allows(phase.allow_failure, CANCELLED)
            and not (phase.inner() or draft.get("phase", start.key))
        ):
            result = {
                "ok": False,
                "status": CANCELLED,
                "error": {"kind": CANCELLED, "message": "Cancelled."},
                "usage": spending.spent(start.key).public(),
            }
            draft.record("phase", start.key, {"kind": start.data["kind"], "result": result})


def accept_failure(draft: Draft) -> None:
    """The phase that failed the run stays failed, as if it had `allow_failure`."""
    end = last_session(draft, "end")
    key = end and end.data["status"] == "failed" and end.data["error"]["phase"]
    # Without an answer, there is nothing for the phases after an `ask` to go on with.
    if key and (ending := draft.get("phase", key)) and ending.data["kind"] != "ask":
        kept = {name: value for name, value in ending.data.items() if name not in ("on_resume", "origin")}
        draft.record("phase", key, kept)
