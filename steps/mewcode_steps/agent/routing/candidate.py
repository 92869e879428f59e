"""One of the models that may answer a call."""

from dataclasses import dataclass

from mewcode.config.settings import ProviderSettings
from mewcode_steps.agent.model import Model


@dataclass(frozen=True, eq=False)
class Candidate:
    name: str
    model: Model
    provider: str
    """Models of one provider share its circuit breaker and its cap on calls."""
    settings: ProviderSettings | None
    optional: bool = False
    """An alias chose it. The model that the alias refers to follows, so it can be passed over."""
