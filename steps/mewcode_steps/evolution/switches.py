"""Where self-evolution may act."""

from collections.abc import Mapping
from typing import Any

from mewcode.config.settings import Settings
from mewcode_steps.evolution.settings import EvolutionKeys

WORKFLOW = "evolve"
TRIAL = "evolution_trial"
"""A run option that marks a fork made for an evaluation."""


def is_on(settings: Settings) -> bool:
    return EvolutionKeys.of(settings).allow_self_evolution and EvolutionKeys.of(settings).evolution.enabled


def why_off(settings: Settings) -> str | None:
    if not EvolutionKeys.of(settings).allow_self_evolution:
        return "Self-evolution is off. To allow it, put `allow_self_evolution: true` in your configuration."
    if not EvolutionKeys.of(settings).evolution.enabled:
        return "Self-evolution is paused by `evolution.enabled: false`. Remove that from your configuration."
    return None


def is_trial(options: Mapping[str, Any]) -> bool:
    return TRIAL in options
