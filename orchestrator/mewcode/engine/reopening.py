"""Decides what a resumed run does again. Everything else is replayed."""

from mewcode.engine.workflows import FINALLY
from mewcode.journal.draft import Draft
from mewcode.journal.index import Node, join
from mewcode.journal.reading import last_session


def reopen(draft: Draft, *, may_end_differently: bool) -> None:
    """An unfinished `finally` goes on where it was, unless what it follows may now end differently."""
    end = last_session(draft, "end")
    status = end.data["status"] if end else "interrupted"
    if may_end_differently or status in ("failed", "out_of_budget"):
        _reopen(draft, draft.root, "", retry=status == "failed")


def _reopen(draft: Draft, node: Node, key: str, *, retry: bool) -> None:
    """Follows the phases that failed the run. A phase that ended any other way stays finished."""
    if ending := node.records.get("phase"):
        if not retry or "on_resume" not in ending.data:
            return
        again(draft, key, restart=ending.data["on_resume"] == "restart")
    if retry and "setback" in node.records:
        draft.supersede(key, kinds=["setback"], children=False)
    for step, child in list(node.children.items()):
        if step == FINALLY:
            draft.supersede(join(key, step))
        else:
            _reopen(draft, child, join(key, step), retry=retry)


def again(draft: Draft, key: str, *, restart: bool) -> None:
    """Takes a phase's result back, and gives it a new timeout and new retries."""
    attempt = draft.get("attempt", key)
    draft.supersede(key, kinds=["phase"], children=restart)
    if draft.get("start", key):
        draft.record("attempt", key, {"number": (attempt.data["number"] if attempt else 1) + restart})
