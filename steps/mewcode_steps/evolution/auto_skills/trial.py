"""The run option with which an evaluation's fork gets one given skill, or does not."""

from typing import Any

TRIAL = "skill_trial"


def trial_options(name: str, *, with_skill: bool) -> dict[str, Any]:
    """Either way the fork has the other active skills, matches none, and counts as nobody's use."""
    return {TRIAL: {"skill": name, "with": with_skill}}
