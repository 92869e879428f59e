"""`call`: runs another workflow as a child, in the caller's workspace and under its budgets."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Annotated, Any, cast

from pydantic import Field, PlainValidator, ValidationInfo, WithJsonSchema

from mewcode.base.errors import PhaseFailure, UsageError, suggest
from mewcode.base.signals import BudgetSpent
from mewcode.engine.context import Context
from mewcode.engine.launch import declared_budget
from mewcode.engine.phases import ChildFailed
from mewcode.engine.preflight import NotKnownYet, Preflight
from mewcode.engine.rewind import Rewinder
from mewcode.engine.workflows import FINALLY, run_as_child
from mewcode.expressions.fields import Templated, Text, held_back, hold_back
from mewcode.expressions.shapes import ANYTHING, SCALAR, Shape
from mewcode.expressions.templates import is_template
from mewcode.files.model import ListOf, plain_data
from mewcode.files.reader import Reading
from mewcode.journal.budget import Budget
from mewcode.journal.keys import join
from mewcode.journal.ledger import Account
from mewcode.journal.records import PHASE, START
from mewcode.spec.checker import Checker
from mewcode.spec.inputs import resolve_inputs
from mewcode.spec.loader import Definition
from mewcode.spec.phase import Phase


def _child(value: Any, info: ValidationInfo) -> Definition:
    if isinstance(value, Definition):
        return value
    if not isinstance(value, str) or is_template(value):
        raise ValueError("'call' takes a fixed path or name. To choose, use several phases with `if`.")
    return cast(Definition, cast(Reading, info.context).call(str(value)))


def _as_written(value: Any, info: ValidationInfo) -> Any:
    """A scalar stays text here, for the child's input to give it a type: `1.10` may be a version."""
    if not isinstance(info.context, Reading):
        return value
    return hold_back(str(value) if isinstance(value, str) else plain_data(value))


class CallPhase(Phase):
    kind = "call"

    call: Annotated[Definition, PlainValidator(_child), WithJsonSchema({"type": "string"})]
    with_: dict[str, Annotated[Any, PlainValidator(_as_written), WithJsonSchema({})]] = Field(
        default_factory=dict, alias="with"
    )

    share_state: bool = False
    model: Templated[ListOf[Text]] | None = None

    def inner(self) -> Sequence[Phase]:
        return self.call.top_phases

    def result_fields(self) -> Mapping[str, Shape]:
        return {"output": dict.fromkeys(self.call.workflow.outputs, ANYTHING), "text": SCALAR}

    async def perform(self, context: Context) -> Mapping[str, Any]:
        try:
            inputs = self._inputs(self.with_)
            budget = declared_budget(self.call, inputs)
        except UsageError as error:
            raise PhaseFailure("configuration", f"Cannot call {self.call.name}. {error}") from None
        child = replace(context, accounts=_with_budget(context, budget))
        child = child.giving(model=context.given.get("model") or self.model)
        ending = await run_as_child(self.call, inputs, child, share_state=self.share_state)
        context.fields.update(
            output=ending.outputs, text=(ending.printed or ending.message or ending.last_text).strip()
        )
        if isinstance(ending.cause, BudgetSpent | ChildFailed):
            raise ending.cause
        if ending.error:
            raise ChildFailed(
                ending.error["kind"], ending.error["message"], ending.error["phase"] or context.key
            )
        return {}

    def _inputs(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """A value that renders as null leaves the input at its default."""
        return resolve_inputs(self.call.workflow.inputs, {k: v for k, v in given.items() if v is not None})

    def check(self, checker: Checker) -> None:
        declared = self.call.workflow.inputs
        for name, value in self.with_.items():
            try:
                if name not in declared:
                    checker.error(
                        ("with", name), f"{self.call.name} has no input '{name}'", suggest(name, declared)
                    )
                elif value is not None and not held_back(value):
                    declared[name].convert(value)
            except ValueError as error:
                checker.error(("with", name), f"the input '{name}' {error}")
        for name in [name for name, spec in declared.items() if spec.required and name not in self.with_]:
            checker.error(("call",), f"{self.call.name} needs the input '{name}'", "Give it under 'with'.")
        if self.call.workflow.workspace.in_worktree:
            hint = "Put the call in `parallel` with `isolate: true` to give it a worktree."
            checker.warning(("call",), f"{self.call.name} will run in its caller's workspace", hint)

    def preflight_inside(self, preflight: Preflight) -> Preflight:
        with suppress(NotKnownYet, PhaseFailure):
            model = preflight.options.get("model") or preflight.render(self.model)
            preflight = replace(preflight, options={**preflight.options, "model": model})
        try:
            inputs = self._inputs(preflight.render(self.with_))
            return replace(
                preflight, inputs=inputs, budgets=(*preflight.budgets, declared_budget(self.call, inputs))
            )
        except (NotKnownYet, PhaseFailure, UsageError):
            return replace(preflight, inputs={}, budgets=())

    def facts(self, preflight: Preflight) -> list[str]:
        return [str(self.call.path)]

    def _input_meanings(self) -> dict[str, Any]:
        """What the child's own file adds to each input. What `with` gives is this phase's meaning."""
        declared = self.call.workflow.inputs
        return {
            name: (spec.type, None if name in self.with_ else spec.default) for name, spec in declared.items()
        }

    def rewind(self, old: Phase, rewinder: Rewinder, key: str) -> bool:
        before, after = cast(CallPhase, old).call.workflow, self.call.workflow
        inner = rewinder.in_child_workflow(cast(CallPhase, old)._input_meanings(), self._input_meanings())
        if inner.sequence(before.phases, after.phases, key):
            rewinder.drop(join(key, FINALLY))
            return True
        return rewinder.draft.get(PHASE, key) is not None and (
            inner.sequence(before.finally_, after.finally_, join(key, FINALLY))
            or (before.outputs, before.print) != (after.outputs, after.print)
        )


def _with_budget(context: Context, budget: Budget) -> tuple[Account, ...]:
    """The child's budget and the calling phase's own cover the same work, so they are one account."""
    start = context.journal.get(START, context.key)
    assert start
    caps = budget.caps
    for account in context.accounts:
        if account.owner == context.key:
            caps |= {
                measure: min(cap, caps.get(measure, cap)) for measure, cap in account.budget.caps.items()
            }
    outer = [account for account in context.accounts if account.owner != context.key]
    return (*outer, Account(context.key, Budget.model_validate(caps), start.clock))
