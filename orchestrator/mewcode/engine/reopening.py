"""Decides what a resumed run does again. Everything else is replayed."""

from mewcode.engine.workflows import FINALLY
from mewcode.journal.index import Node, join
from mewcode.journal.journal import Journal
from mewcode.journal.reading import last_session


def reopen(journal: Journal, *, budget_changed: bool) -> None:
    end = last_session(journal, "end")
    status = end.data["status"] if end else "interrupted"
    if status == "failed":
        _retry_failures(journal, journal.root, "")
    # An interrupted `finally` goes on where it was, unless more money may change what it follows.
    if (status in ("failed", "out_of_budget") or budget_changed) and journal.has(FINALLY):
        journal.supersede(FINALLY)


def _retry_failures(journal: Journal, node: Node, key: str) -> None:
    """Follows the phases that failed the run. A phase that ended any other way stays finished."""
    if ending := node.records.get("phase"):
        if "on_resume" not in ending.data:
            return
        restart = ending.data["on_resume"] == "restart"
        attempt = node.records.get("attempt")
        journal.supersede(key, kinds=["phase"], children=restart)
        if "start" in node.records:
            journal.record("attempt", key, {"number": (attempt.data["number"] if attempt else 1) + restart})
    if "setback" in node.records:
        journal.supersede(key, kinds=["setback"], children=False)
    for step, child in list(node.children.items()):
        if step == FINALLY:
            journal.supersede(join(key, step))
        else:
            _retry_failures(journal, child, join(key, step))
