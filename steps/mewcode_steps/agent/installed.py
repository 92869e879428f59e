"""The features that installed packages register."""

from functools import cache

from mewcode.base import plugins
from mewcode_steps.agent.agent import Feature

FEATURES = "mewcode.features"


@cache
def installed_features() -> list[type[Feature]]:
    return sorted(
        (plugins.load(FEATURES, name) for name in plugins.names(FEATURES)), key=lambda each: each.order
    )
