"""A phase's view of its run: its path, the names in scope, its budgets and its files."""

import hashlib
from collections import ChainMap
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from mewcode.base.errors import PhaseFailure
from mewcode.base.usage import Usage
from mewcode.engine.run import Run
from mewcode.engine.workspace import Workspace
from mewcode.expressions.fields import fill, held_back
from mewcode.expressions.shapes import declare
from mewcode.expressions.templates import Template
from mewcode.files.validation import explain
from mewcode.journal.budget import Measure
from mewcode.journal.journal import Journal
from mewcode.journal.keys import join
from mewcode.journal.ledger import Account
from mewcode.spec.loader import Definition

ModelT = TypeVar("ModelT", bound=BaseModel)
Result = dict[str, Any]
SKIPPED: Result = {"ok": False, "status": "skipped", "error": None, "usage": Usage().public()}


@dataclass(frozen=True)
class Context:
    run: Run
    definition: Definition
    workspace: Workspace
    names: Mapping[str, Any]
    accounts: tuple[Account, ...]
    key: str = ""
    workflow_key: str = ""
    """The path of the workflow that this phase belongs to; empty for the run's own."""
    workspace_key: str = ""
    """The path of the isolated branch whose files these are; empty for the run's own."""
    state_owner: str = ""
    """The name of the calling workflow whose `state` this one shares."""
    given: Mapping[str, Any] = field(default_factory=dict)
    """What the phases around it have said of all that is inside them, such as a `model`."""
    results: ChainMap[str, Result] = field(default_factory=ChainMap)
    attempt: int = 1
    fields: dict[str, Any] = field(default_factory=dict)
    """What goes into the phase's result even if it ends early."""
    finishing: bool = False
    """In `finally`."""

    @property
    def journal(self) -> Journal:
        return self.run.journal

    def giving(self, **given: Any) -> "Context":
        return replace(self, given={**self.given, **given})

    def option(self, name: str) -> Any:
        """The run's own comes first."""
        return self.run.options.get(name) or self.given.get(name)

    def path(self, *steps: object) -> str:
        return join(self.key, *steps)

    def nested(self, step: object = "", **names: Any) -> "Context":
        """A scope one step down the path. Results made in it stay in it, as its `own_results`."""
        return replace(
            self,
            key=self.path(step),
            names={**self.names, **names},
            results=self.results.new_child(),
            fields={},
        )

    @property
    def own_results(self) -> dict[str, Result]:
        return dict(self.results.maps[0])

    async def evaluate(self, template: Template) -> Any:
        return template.evaluate(await self._scope([template]))

    async def render(self, value: Any) -> Any:
        templates = held_back(value)
        if not templates:
            return value
        scope = await self._scope(templates)
        return fill(value, lambda template: template.evaluate(scope))

    async def resolve(self, model: ModelT) -> ModelT:
        """The model with its templates rendered and their values checked."""
        return revalidate(model, await self.render(model))

    async def _scope(self, templates: Sequence[Template]) -> dict[str, Any]:
        """Values that depend on time or on other branches are journaled, so replay sees the same."""
        used = {reference[:2] for template in templates for reference in template.references}
        wants_budget = any(reference[0] == "budget" for reference in used)
        wants_changed = bool(used & {("run",), ("run", "changed")})
        scope = {**self.names, "phases": _Results(self)}
        if not (wants_budget or wants_changed):
            return scope

        async def observe() -> dict[str, Any]:
            changed = await self.workspace.changed_in_run() if wants_changed else None
            return {"budget": self._budget(), "changed": changed}

        digest = hashlib.sha256(ascii(templates).encode()).hexdigest()[:12]
        seen = await self.journal.effect(self.path("@read", digest), observe)
        return scope | {"budget": seen["budget"], "run": {**scope["run"], "changed": seen["changed"]}}

    def _budget(self) -> dict[str, Any]:
        ledger, spent = self.run.ledger, self.run.ledger.spent()
        measures: tuple[Measure, ...] = ("usd", "tokens", "time")
        left = {measure: ledger.left(self.accounts, measure) for measure in measures}
        return {
            "spent": {
                "usd": spent.public()["usd"],
                "tokens": spent.tokens,
                "time": round(self.journal.clock, 3),
            },
            "left": {
                measure: amount and (int(amount) if measure == "tokens" else round(amount, 6))
                for measure, amount in left.items()
            },
        }


def revalidate(model: ModelT, rendered: Any) -> ModelT:
    if rendered is model:
        return model
    try:
        return type(model).model_validate(rendered)
    except ValidationError as error:
        faults = [f"{each.message}. {each.hint}".strip() for each in explain(type(model), error)]
        raise PhaseFailure("expression", f"After rendering, {' '.join(faults)}") from None


class _Results(Mapping[str, Result]):
    """`phases` in an expression. A phase that was never reached counts as skipped."""

    def __init__(self, context: Context) -> None:
        self._results = context.results
        self._phases = context.definition.phases

    def __getitem__(self, name: str) -> Result:
        result: Result = declare(self._results.get(name, SKIPPED), self._phases[name].shape())
        return result

    def __contains__(self, name: object) -> bool:
        return name in self._phases

    def __iter__(self) -> Iterator[str]:
        return iter(self._phases)

    def __len__(self) -> int:
        return len(self._phases)
