"""Lets a run that has no end, such as a chat, go on without returning to what lies behind it."""

from collections.abc import Iterator, Sequence

from mewcode.engine.context import SKIPPED
from mewcode.engine.deadlines import CANCELLED
from mewcode.journal.draft import Draft
from mewcode.journal.history import last_session
from mewcode.journal.keys import join, last_step
from mewcode.journal.ledger import Spending
from mewcode.journal.records import END, PHASE, START
from mewcode.spec.loader import Definition
from mewcode.spec.phase import Phase, allows, kind_named


def keeps_places_of(old: Definition, new: Definition) -> bool:
    """Whether a run of `old` finds its questions and their answers where `new` looks for them."""
    same_files = old.workflow.workspace == new.workflow.workspace
    return same_files and set(_questions(old.workflow.phases)) <= set(_questions(new.workflow.phases))


def _questions(phases: Sequence[Phase], key: str = "") -> Iterator[str]:
    for phase in phases:
        path = join(key, phase.kind, phase.id)
        yield from [path] if phase.waits_for_person else _questions(phase.children(), path)


def skip_passed(draft: Draft, phases: Sequence[Phase], key: str = "", *, is_over: bool = False) -> None:
    """A new phase counts as skipped wherever the run has been past its place."""
    reached = [place for place, phase in enumerate(phases) if draft.has(join(key, phase.id))]
    for place, phase in enumerate(phases):
        path = join(key, phase.id)
        if draft.get(PHASE, path):
            continue
        if place not in reached and (is_over or place < max(reached, default=0)):
            PHASE.write(draft, path, {"kind": phase.kind, "result": SKIPPED})
        elif (node := draft.node(path)) and phase.repeats_in_order:
            rounds = [int(step) for step in node.children if step.isdecimal() and draft.has(join(path, step))]
            last = max(rounds, default=0)
            for number in rounds:
                skip_passed(draft, phase.children(), join(path, number), is_over=number < last)


def cancel_unfinished(draft: Draft, definition: Definition, spending: Spending) -> None:
    for start in draft.under("", START):
        phase = definition.phases.get(last_step(start.key))
        if (
            phase
            and allows(phase.allow_failure, CANCELLED)
            and not (phase.inner() or draft.get(PHASE, start.key))
        ):
            result = {
                "ok": False,
                "status": CANCELLED,
                "error": {"kind": CANCELLED, "message": "Cancelled."},
                "usage": spending.spent(start.key).public(),
            }
            PHASE.write(draft, start.key, {"kind": start.data["kind"], "result": result})


def accept_failure(draft: Draft) -> None:
    """The phase that failed the run stays failed, as if it had `allow_failure`."""
    end = last_session(draft, END)
    key = end and end.data["status"] == "failed" and (end.data["error"] or {})["phase"]
    # Without an answer, there is nothing for the phases after a question to go on with.
    if key and (ending := draft.get(PHASE, key)) and not kind_named(ending.data["kind"]).waits_for_person:
        kept = ending.data.copy()
        kept.pop("on_resume", None)
        kept.pop("origin", None)
        PHASE.write(draft, key, kept)
