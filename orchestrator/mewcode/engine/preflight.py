"""Asks each phase whether this machine can run it, before anything is spent."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from mewcode.base.errors import PhaseFailure, UsageError
from mewcode.config.loader import Config
from mewcode.engine.context import revalidate
from mewcode.expressions.fields import fill, held_back, written_fields
from mewcode.expressions.templates import Template
from mewcode.journal.budget import Budget
from mewcode.spec.phase import Phase


class NotKnownYet(Exception):
    """A value depends on the run itself, so it is checked when its phase starts."""


@dataclass(frozen=True)
class Preflight:
    config: Config
    directory: Path
    options: Mapping[str, Any]
    inputs: Mapping[str, Any]
    budgets: tuple[Budget, ...]
    cache: dict[Any, Any] = field(default_factory=dict)

    def render(self, value: Any) -> Any:
        """A value that needs only the inputs. Raises `NotKnownYet`."""
        if any(reference[0] != "inputs" for each in held_back(value) for reference in each.references):
            raise NotKnownYet
        return fill(value, lambda template: template.evaluate({"inputs": self.inputs}))

    def shown(self, value: Any) -> Any:
        """Rendered if the inputs are enough for that, and otherwise as written."""
        try:
            rendered = self.render(value)
            return revalidate(value, rendered) if isinstance(value, BaseModel) else rendered
        except (NotKnownYet, PhaseFailure):
            return written_fields(value) if isinstance(value, BaseModel) else value

    def check(self, phases: Sequence[Phase]) -> None:
        """Raises `UsageError` with every fault at once."""
        if faults := dict.fromkeys(self._faults(phases)):
            # What is missing may stand in settings that are ignored.
            raise UsageError("\n".join(filter(None, (*faults, self.config.notice))))

    def may_run(self, phase: Phase) -> bool:
        """What the inputs have switched off needs nothing."""
        condition = phase.condition
        if condition is None or any(reference[0] != "inputs" for reference in condition.references):
            return True
        try:
            return bool(condition.evaluate({"inputs": self.inputs}))
        except PhaseFailure:
            return True

    def _faults(self, phases: Sequence[Phase]) -> list[str]:
        faults = []
        for phase in filter(self.may_run, phases):
            if isinstance(phase.budget, Template):
                # Its caps are unknown as yet; the ledger checks them at the first call.
                inner = replace(self, budgets=())
            else:
                inner = replace(self, budgets=(*self.budgets, phase.budget)) if phase.budget else self
            try:
                phase.preflight(inner)
            except (NotKnownYet, PhaseFailure):
                pass
            except UsageError as error:
                faults.append(str(error))
            faults += phase.preflight_inside(inner)._faults(phase.inner())
        return faults
