"""Caps on dollars, tokens and running time."""

from typing import Literal

from pydantic import ValidationError

from mewcode.base.errors import UsageError
from mewcode.base.units import Dollars, Duration, Tokens, format_dollars, format_duration, format_tokens
from mewcode.expressions.fields import Templated
from mewcode.files.model import FileModel
from mewcode.files.validation import explain

Measure = Literal["usd", "tokens", "time"]


class Budget(FileModel):
    usd: Templated[Dollars | None] = None
    tokens: Templated[Tokens | None] = None
    time: Templated[Duration | None] = None

    @property
    def caps(self) -> dict[Measure, float]:
        measures: tuple[Measure, ...] = ("usd", "tokens", "time")
        return {measure: cap for measure in measures if (cap := getattr(self, measure)) is not None}

    def overridden(self, other: "Budget | None") -> "Budget":
        return Budget.model_validate(self.caps | (other.caps if other else {}))

    def __str__(self) -> str:
        return ", ".join(format_amount(measure, cap) for measure, cap in self.caps.items()) or "no cap"


def format_amount(measure: Measure, amount: float) -> str:
    if measure == "tokens":
        return f"{format_tokens(amount)} tokens"
    return format_dollars(amount) if measure == "usd" else format_duration(amount)


def parse_budget(text: str) -> Budget:
    """Reads the command line's form."""
    example = "Write it as usd=2,tokens=500k,time=10m."
    pairs = [[side.strip() for side in part.split("=")] for part in text.split(",")]
    if any(len(pair) != 2 for pair in pairs) or len({pair[0] for pair in pairs}) < len(pairs):
        raise UsageError(f"'{text}' is not a budget. {example}")
    try:
        return Budget.model_validate({pair[0]: pair[1] for pair in pairs})
    except ValidationError as error:
        finding = next(explain(Budget, error))
        raise UsageError(f"In the budget, {finding.message}. {finding.hint or example}") from None
