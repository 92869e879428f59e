"""`evolve`: one step of a cycle of self-evolution. The built-in workflow puts them in order."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.engine.context import Context
from mewcode.engine.preflight import Preflight
from mewcode.expressions.fields import Identifier, Templated, TemplatedData, Text
from mewcode.expressions.shapes import ANYTHING, SCALAR, Shape
from mewcode.files.model import ListOf
from mewcode.spec.checker import Checker
from mewcode.spec.phase import Phase
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.evolution.switches import why_off

Step = Literal["read", "success", "classify", "write", "choose", "fork", "decide", "archive"]
ARGUMENTS: dict[Step, tuple[str, ...]] = {
    "write": ("pattern",),
    "fork": ("run", "skill", "with_skill"),
    "decide": ("skill", "pairs"),
}


class EvolvePhase(Phase):
    kind = "evolve"
    calls_model = True
    inherits = frozenset({"model"})

    evolve: Step
    arguments: dict[Identifier, TemplatedData] = Field(default_factory=dict, alias="with")
    model: Templated[ListOf[Text]] | None = None

    @property
    def options(self) -> AgentOptions:
        return AgentOptions.model_construct(model=self.model)

    async def perform(self, context: Context) -> Mapping[str, Any]:
        from mewcode_steps.evolution.steps import take_step

        if reason := why_off(context.run.config.settings):
            raise PhaseFailure("configuration", reason, keep_progress=True)
        output = await take_step(self, context)
        return {"text": output.get("summary", ""), "output": output}

    def result_fields(self) -> Mapping[str, Shape]:
        return {"text": SCALAR, "output": ANYTHING}

    def check(self, checker: Checker) -> None:
        if set(self.arguments) != set(wanted := ARGUMENTS.get(self.evolve, ())):
            takes = f"takes {', '.join(wanted)} in `with`" if wanted else "takes no `with`"
            checker.error(("evolve",), f"the step '{self.evolve}' {takes}", "See the built-in workflow.")

    def preflight(self, preflight: Preflight) -> None:
        from mewcode_steps.agent.model_choice import check_models

        if reason := why_off(preflight.config.settings):
            raise UsageError(reason)
        if self.evolve in ("success", "classify", "write"):
            check_models(self.options, preflight)

    def facts(self, preflight: Preflight) -> list[str]:
        return [f"step: {self.evolve}"]
