"""A schedule's daily and monthly caps."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from zoneinfo import ZoneInfo

from mewcode.engine.launch import Launch
from mewcode.journal.budget import Budget, format_amount
from mewcode.scheduler.records import GOING, Registered, Slot

# Less would buy no model call.
_USELESS = {"usd": 0.0001, "tokens": 100}


def period_starts(zone: str) -> dict[str, datetime]:
    today = datetime.now(ZoneInfo(zone)).replace(hour=0, minute=0, second=0, microsecond=0, fold=0)
    return {"daily_budget": today, "monthly_budget": today.replace(day=1)}


def allowance_left(registered: Registered, slots: Sequence[Slot]) -> dict[str, float]:
    left: dict[str, float] = {}
    for _, measure, amount in _left(registered, slots):
        left[measure] = min(amount, left.get(measure, math.inf))
    return left


def refusal(registered: Registered, slots: Sequence[Slot]) -> str:
    for key, measure, amount in _left(registered, slots):
        if amount < _USELESS[measure]:
            cap = getattr(registered.schedule, key).caps[measure]
            shown = format_amount("usd" if measure == "usd" else "tokens", cap)
            return f"The {key} of {shown} is spent, or held by a run that is still going."
    return ""


def caps_of(launch: Launch) -> dict[str, float]:
    return {str(measure): cap for measure, cap in launch.preflight().budgets[0].caps.items()}


def within(launch: Launch, left: Mapping[str, float]) -> Launch:
    """A cap that is not shrunk stays the workflow's own."""
    own = caps_of(launch)
    shrunk = {measure: amount for measure, amount in left.items() if amount < own.get(measure, math.inf)}
    return replace(launch, budget=(launch.budget or Budget()).overridden(Budget.model_validate(shrunk)))


def _left(registered: Registered, slots: Sequence[Slot]) -> list[tuple[str, str, float]]:
    """A run counts on the day that it started; one that is still going counts today, at its cap."""
    found = []
    for key, start in period_starts(registered.zone).items():
        for measure, cap in getattr(registered.schedule, key).caps.items():
            used = sum(
                max(
                    slot.spent.get(measure, 0),
                    slot.caps.get(measure, math.inf) if slot.status in GOING else 0,
                )
                for slot in slots
                if slot.status in GOING or slot.recorded >= start.timestamp()
            )
            found.append((key, measure, round(max(0, cap - used), 8)))
    return found
