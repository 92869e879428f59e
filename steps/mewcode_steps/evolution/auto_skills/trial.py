"""The run option with which an evaluation's fork gets one given skill, or does not."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from mewcode_steps.evolution.switches import TRIAL

HEADING = "For this task, follow the skill {}:\n"


class Trial(NamedTuple):
    skill: str
    with_skill: bool


def trial_options(name: str, *, with_skill: bool) -> dict[str, Any]:
    """Either way the fork has the other active skills, matches none, and counts as nobody's use."""
    return {TRIAL: {"skill": name, "with": with_skill}}


def trial_of(options: Mapping[str, Any]) -> Trial | None:
    given = options.get(TRIAL)
    return Trial(given["skill"], given["with"]) if isinstance(given, dict) and "with" in given else None
