"""`loop`: repeats phases until a condition holds, the budget is spent, or a count is reached."""

import math
from collections.abc import Mapping, Sequence
from typing import Annotated, Any

from pydantic import Field, PlainValidator, WithJsonSchema

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import BudgetSpent, Failed, Stopped
from mewcode.engine.context import Context
from mewcode.engine.deadlines import absorb, require_time
from mewcode.engine.phases import ChildFailed
from mewcode.engine.preflight import Preflight
from mewcode.engine.records import SETBACK
from mewcode.engine.rewind import Rewinder
from mewcode.expressions.fields import Condition, Templated
from mewcode.expressions.shapes import SCALAR, Shape, declare
from mewcode.expressions.templates import Expression
from mewcode.files.model import FileModel
from mewcode.journal.records import PHASE, RESULT
from mewcode.spec.checker import Checker
from mewcode.spec.phase import Phase, Phases, kind_named, visible_shapes, walk_deep
from mewcode_steps.kinds.trials import check_alone, require_repository, rewind_in_order, run_trial

DEFAULT_MAX = 25
DEFAULT_STALL = 3


class Progress:
    def __init__(self, body: Sequence[Phase], condition: Expression | None) -> None:
        self.has_agent = any(phase.calls_model for phase in walk_deep(body))
        self._must_write = any(phase.must_write for phase in walk_deep(body))
        self._condition = condition
        self._said: set[str] = set()

    async def made_in(self, iteration: Context) -> bool:
        if self._condition:
            return bool(await iteration.evaluate(self._condition))
        ended = [
            (kind_named(record.data["kind"]), record.data["result"])
            for record in iteration.journal.under(iteration.key, PHASE)
        ]
        if self._must_write:
            return any(result.get("changed") for kind, result in ended if kind.must_write)
        results = [result for kind, result in ended if kind.calls_model or not self.has_agent]
        new = {result["text"] for result in results if result.get("text")} - self._said
        self._said |= new
        return bool(new) or any(result.get("changed") for result in results)


def limit_from(least: int, key: str) -> PlainValidator:
    def read(value: Any) -> float:
        if value in ("unlimited", math.inf):
            return math.inf
        if isinstance(value, bool) or not str(value).removesuffix(".0").isdecimal() or float(value) < least:
            raise ValueError(
                f"'{key}' cannot be '{value}'. It is a whole number from {least} up, or 'unlimited'."
            )
        return int(float(value))

    return PlainValidator(read)


OR_UNLIMITED = WithJsonSchema({"anyOf": [{"type": "integer"}, {"const": "unlimited"}]})
Max = Annotated[float, limit_from(1, "max"), OR_UNLIMITED]


class Loop(FileModel):
    phases: Phases
    until: Condition | None = None
    max: Templated[Max | None] = None
    stall: Templated[Annotated[int, Field(ge=0)] | None] = None
    progress: Condition | None = None
    keep_if: Condition | None = None

    @property
    def until_budget(self) -> bool:
        return self.until is not None and self.until.strip("{} \n") == "budget"

    @property
    def iteration_shape(self) -> Shape:
        return {"skipped": SCALAR, **visible_shapes(self.phases), "kept": SCALAR}


class LoopPhase(Phase):
    kind = "loop"
    repeats_in_order = True
    limits = frozenset({"max", "stall"})
    loop: Loop

    def children(self) -> Sequence[Phase]:
        return self.loop.phases

    def is_open_ended(self) -> bool:
        return self.loop.max == math.inf and self.loop.until is None

    def result_fields(self) -> Mapping[str, Shape]:
        shape = self.loop.iteration_shape
        return {"iterations": SCALAR, "reason": SCALAR, "results": [shape], "kept": shape}

    async def perform(self, context: Context) -> Mapping[str, Any]:
        reason = await _Iterations(self.loop, context).run()
        context.fields["reason"] = reason
        if self.loop.until and not self.loop.until_budget and reason != "until":
            why = "made no more progress" if reason == "stall" else "reached its max"
            count = context.fields["iterations"]
            message = (
                f"The loop {why} after {count} iteration(s), and `{self.loop.until.strip()}` is still false."
            )
            raise PhaseFailure(reason, message)
        return {}

    def check(self, checker: Checker) -> None:
        spec, shape = self.loop, self.loop.iteration_shape
        names: dict[str, Shape] = {"iteration": SCALAR, "previous": shape, "kept": shape, "history": [shape]}
        inner = checker.inside(names=names).sequence(spec.phases)
        inner.template(spec.progress, ("loop", "progress"))
        inner.template(spec.keep_if, ("loop", "keep_if"))
        if spec.keep_if:
            check_alone(checker, ("loop", "keep_if"))
        if "kept" in visible_shapes(spec.phases):
            checker.error(("loop",), "the id 'kept' would hide a field of 'history'", "Rename that phase.")
        if not spec.until_budget:
            inner.template(spec.until, ("loop", "until"))
        elif not checker.has_budget:
            hint = "Give this phase or the workflow one, as in budget: {usd: 2, tokens: 1M}."
            checker.error(("loop", "until"), "'until: budget' needs a budget", hint)
        elif starved := next((phase for phase in walk_deep(checker.later) if phase.calls_model), None):
            message = f"this loop may leave no budget for the phase '{starved.id}'"
            checker.warning(("loop", "until"), message, "Give the loop phase a smaller budget of its own.")

    def preflight(self, preflight: Preflight) -> None:
        if self.loop.keep_if:
            require_repository(preflight, "keep_if")

    def facts(self, preflight: Preflight) -> list[str]:
        spec = self.loop
        most = preflight.shown(spec.max) or ("unlimited" if spec.until_budget else DEFAULT_MAX)
        options = {
            "until": spec.until,
            "max": "unlimited" if most == math.inf else most,
            "keep_if": spec.keep_if,
        }
        return [f"{name}: {value}" for name, value in options.items() if value]

    def rewind(self, old: Phase, rewinder: Rewinder, key: str) -> bool:
        keys = rewinder.numbered(key)
        beyond = [each for number, each in enumerate(keys, 1) if number > rewinder.new_limit(self.loop.max)]
        for iteration in beyond:
            rewinder.drop(iteration, "max was lowered")
        return rewind_in_order(rewinder, old.children(), self.children(), keys) or bool(beyond)


class _Iterations:
    def __init__(self, spec: Loop, context: Context) -> None:
        self._spec = spec
        self._context = context
        self._shape = spec.iteration_shape
        self._history: list[dict[str, Any]] = []
        self._progress = Progress(spec.phases, spec.progress)
        context.fields.update(iterations=0, reason=None, results=self._history, kept=None)

    async def run(self) -> str:
        """Returns the reason why it ended."""
        spec = self._spec
        stall = spec.stall if spec.stall is not None else DEFAULT_STALL if self._progress.has_agent else 0
        dry = counted = 0
        while counted < (spec.max or DEFAULT_MAX):
            inner = self._context.nested(
                len(self._history) + 1,
                iteration=len(self._history) + 1,
                previous=self._history[-1] if self._history else None,
                kept=self._context.fields["kept"],
                history=self._history,
            )
            if (kept := await self._complete(inner)) is None:
                return "budget"
            entry = declare({**inner.fields, **inner.own_results, "kept": kept}, self._shape)
            if kept and spec.keep_if:
                inner = inner.nested(kept=entry)
            made_progress = await self._progress.made_in(inner)
            done = spec.until and self._may_end(kept) and await inner.evaluate(spec.until)
            self._remember(entry)
            if done:
                return "until"
            dry = 0 if made_progress else dry + 1
            if stall and dry >= stall:
                if not (spec.until_budget and _was_outage(inner)):
                    return "stall"
                dry = 0
            # Iterations that cost nothing would never use a budget up, so the default max holds for them.
            counted += not (spec.until_budget and spec.max is None and _draws_on_budget(inner))
        return "max"

    async def _complete(self, inner: Context) -> bool | None:
        """Whether the iteration was kept. None if the budget cut it short and that is how this loop ends."""
        try:
            if self._spec.until_budget and not inner.journal.has(inner.key):
                require_time(inner)
            return await run_trial(self._spec.phases, self._spec.keep_if, inner)
        except (Stopped, Failed):
            self._context.results.update(inner.own_results)
            raise
        except (BudgetSpent, ChildFailed) as cause:
            if not self._history:
                self._context.results.update(inner.own_results)
            if cause.kind != "budget":
                raise
            _was_outage(inner)
            if self._history and not inner.run.ledger.spent(inner.key).tokens:
                _was_outage(self._context.nested(len(self._history)))
            self._context.fields["reason"] = "budget"
            if not (self._spec.until_budget and self._history):
                raise
            if isinstance(cause, BudgetSpent):
                absorb(cause, self._context)
            return None

    def _may_end(self, kept: bool) -> bool:
        """What a rolled-back iteration's phases found is no longer true of the files."""
        spec = self._spec
        if spec.until is None or spec.until_budget:
            return False
        own = {("phases",), *(("phases", name) for name in visible_shapes(spec.phases))}
        return kept or not any(reference[:2] in own for reference in spec.until.references)

    def _remember(self, entry: dict[str, Any]) -> None:
        self._history.append(entry)
        self._context.fields["iterations"] = len(self._history)
        if entry["kept"]:
            self._context.fields["kept"] = entry
        self._context.results.maps[0].clear()
        own = visible_shapes(self._spec.phases)
        self._context.results.update({name: result for name, result in entry.items() if name in own})


def _was_outage(iteration: Context) -> bool:
    """Fails the loop, once, if a provider left one of the iteration's calls unanswered."""
    journal, told = iteration.journal, iteration.path("@outage")
    if journal.get(RESULT, told):
        return True
    for setback in journal.under(iteration.key, SETBACK):
        if setback.data.get("kind") == "transient" and not journal.get(RESULT, setback.key):
            RESULT.write(journal, told, {"value": setback.data["message"]})
            raise PhaseFailure("provider", setback.data["message"], keep_progress=True)
    return False


def _draws_on_budget(iteration: Context) -> bool:
    spent = iteration.run.ledger.spent(iteration.key)
    measures = {measure for account in iteration.accounts for measure in account.budget.caps}
    return any(measure == "time" or getattr(spent, measure) for measure in measures)
