"""Decides what a resumed run does again, after a failure, an edit or `--from`, and takes that work back."""

import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode.engine.records import ATTEMPT, BRANCH, REWIND, REWOUND, SETBACK
from mewcode.engine.stretches import Stretch, spans, stretches_under, take_back
from mewcode.engine.workflows import FINALLY
from mewcode.expressions.fields import fill
from mewcode.journal.draft import Draft
from mewcode.journal.history import last_session
from mewcode.journal.index import Node
from mewcode.journal.keys import join
from mewcode.journal.records import END, PHASE, START
from mewcode.journal.store import Record
from mewcode.spec.meaning import limit_of, meaning
from mewcode.spec.phase import Phase, allows


def reopen(draft: Draft, *, may_end_differently: bool) -> None:
    """An unfinished `finally` goes on where it was, unless what it follows may now end differently."""
    end = last_session(draft, END)
    status = end.data["status"] if end else "interrupted"
    if may_end_differently or status in ("failed", "out_of_budget"):
        _reopen(draft, draft.root, "", retry=status == "failed")


def _reopen(draft: Draft, node: Node, key: str, *, retry: bool) -> None:
    """Follows the phases that failed the run. A phase that ended any other way stays finished."""
    if ending := node.records.get(PHASE):
        if not retry or "on_resume" not in ending.data:
            return
        again(draft, key, restart=ending.data["on_resume"] == "restart")
    if retry and node.get(SETBACK):
        draft.supersede(key, kinds=[SETBACK], children=False)
    for step, child in list(node.children.items()):
        if step == FINALLY:
            draft.supersede(join(key, step))
        else:
            _reopen(draft, child, join(key, step), retry=retry)


def again(draft: Draft, key: str, *, restart: bool) -> None:
    """Takes a phase's result back, and gives it a new timeout and new retries."""
    attempt = draft.get(ATTEMPT, key)
    draft.supersede(key, kinds=[PHASE], children=restart)
    if draft.get(START, key):
        ATTEMPT.write(draft, key, {"number": (attempt.data["number"] if attempt else 1) + restart})


@dataclass(frozen=True)
class Rewinder:
    """Kinds with nested phases steer it through `Phase.rewind`, since only they know what follows what."""

    draft: Draft
    inputs: tuple[Mapping[str, Any], Mapping[str, Any]]
    """The old and the new."""
    start_at: str | None = None
    moves: bool = False
    """The run goes on elsewhere, so unfinished work cannot be picked up."""
    keeps_files: bool = False
    """The changes stay on disk, and so remain on record as the run's own."""
    reasons: dict[str, str] = field(default_factory=dict)
    """Why each phase that had started is done again."""
    _undone: list[Stretch] = field(default_factory=list)

    def in_child_workflow(self, old_inputs: Mapping[str, Any], new_inputs: Mapping[str, Any]) -> "Rewinder":
        return replace(self, inputs=(old_inputs, new_inputs))

    def new_limit(self, value: Any) -> float:
        """A limit's value under the new inputs; infinite if it is not known before the run."""
        with suppress(PhaseFailure, ValueError, TypeError):
            return float(fill(value, lambda template: template.evaluate({"inputs": self.inputs[1]})))
        return math.inf

    def sequence(self, old: Sequence[Phase], new: Sequence[Phase], key: str) -> bool:
        """Returns whether anything differs at a point that the run had reached."""
        for index in range(max(len(old), len(new))):
            if index >= min(len(old), len(new)) or old[index].id != new[index].id:
                rest, reason = old[index:], "phases were added, removed or moved here"
            elif self.phase(old[index], new[index], join(key, old[index].id)):
                rest, reason = old[index + 1 :], f"it follows {old[index].id}"
            elif self.draft.get(PHASE, join(key, old[index].id)):
                continue
            else:
                return False
            for phase in rest:
                self.drop(join(key, phase.id), reason)
            return True
        return False

    def phase(self, old: Phase, new: Phase, key: str) -> bool:
        if not self.draft.has(key):
            return False
        ending = self.draft.get(PHASE, key)
        if reason := self._why_again(old, new, key, ending):
            self.drop(key, reason)
            return True
        if new.rewind(old, self, key):
            again(self.draft, key, restart=False)
            return True
        if ending and "on_resume" in ending.data:
            limit = ending.data["result"]["error"]["kind"]
            # It failed at a limit that has been raised, so what it did up to there still stands.
            if limit in new.limits and limit_of(old, limit, self.inputs[0]) != limit_of(
                new, limit, self.inputs[1]
            ):
                again(self.draft, key, restart=False)
        return False

    def _why_again(self, old: Phase, new: Phase, key: str, ending: Record | None) -> str | None:
        if key == self.start_at:
            return "--from names it"
        before, after = meaning(old, self.inputs[0]), meaning(new, self.inputs[1])
        if old.kind != new.kind:
            return "its kind changed"
        if changed := [name for name in after if before[name] != after[name]]:
            return f"its {' and '.join(changed)} changed"
        error = ending and ending.data["result"]["status"] == "failed" and ending.data["result"]["error"]
        if error and old.allow_failure != new.allow_failure and not allows(new.allow_failure, error["kind"]):
            return "it failed, which is no longer allowed"
        if self.moves and not ending and not new.inner():
            return "it had not finished"
        return None

    def numbered(self, key: str) -> list[str]:
        """The keys of a phase's iterations or items, in order."""
        node = self.draft.node(key)
        steps = [step for step in (node.children if node else ()) if step.isdecimal()]
        return [join(key, step) for step in sorted(steps, key=int) if self.draft.has(join(key, step))]

    def drop(self, key: str, reason: str = "") -> None:
        """Takes back everything at and below `key`, with its changes to files."""
        if not self.draft.has(key):
            return
        # Older stretches under this key belong to an earlier attempt of an enclosing phase.
        since = self.draft.under(key)[0].seq
        for stretch in () if self.keeps_files else stretches_under(self.draft, key, since):
            self._undone.append(stretch)
            self.draft.supersede(stretch.key)
        if reason and (self.draft.first(key, START, PHASE) or key[-1].isdecimal()):
            self.reasons.setdefault(key, reason)
        self.draft.supersede(key)

    def file_changes(self) -> dict[str, list[list[Any]]]:
        """By workspace, the snapshots before and after each change that was taken back, oldest first."""
        undone = defaultdict(list)
        for stretch in sorted(self._undone):
            undone[stretch.workspace].append(stretch)
        return {workspace: spans(self.draft, stretches) for workspace, stretches in undone.items()}

    def plan_file_rewinds(self) -> None:
        for workspace, changes in self.file_changes().items():
            if workspace and not self.draft.get(BRANCH, workspace):
                continue
            pending = self.draft.get(REWIND, workspace)
            if pending and not self.draft.get(REWOUND, workspace):
                changes = [*changes, *pending.data["changes"]]
            self.draft.supersede(workspace, kinds=[REWOUND], children=False)
            REWIND.write(self.draft, workspace, {"changes": changes})


async def rewind_files(context: Context) -> None:
    """Undoes what the dropped work changed, and only that: a person's other edits stay."""
    journal = context.journal
    plan = journal.get(REWIND, "")
    if plan and not journal.get(REWOUND, ""):
        await take_back(context, f"@rewind/{plan.seq}", plan.data["changes"])
        REWOUND.write(journal, "", {})
