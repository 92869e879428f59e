"""What the library of generated skills holds."""

from dataclasses import asdict, dataclass, field
from typing import Any, Literal

State = Literal["candidate", "active", "deprecated", "superseded"]
Origin = Literal["failure", "success"]
LIVE: tuple[State, ...] = ("candidate", "active")


@dataclass(frozen=True)
class SkillDraft:
    """A skill as a model wrote it. Nothing in it is trusted."""

    name: str
    description: str
    body: str
    path: Origin
    kind: str
    """The pattern of failure, or the kind of task, that it is for."""
    sources: tuple[str, ...]
    """The runs behind it."""


@dataclass(frozen=True)
class AutoSkill:
    name: str
    description: str
    path: Origin
    kind: str
    state: State
    reason: str
    """Why it is in that state."""
    sources: tuple[str, ...]
    created: float
    changed: float

    def public(self) -> dict[str, Any]:
        return asdict(self) | {"sources": list(self.sources)}


@dataclass(frozen=True)
class SkillEvent:
    id: int
    at: float
    path: Origin
    event: str
    skill: str | None = None
    run: str | None = None
    """The run that it is about."""
    cycle: str | None = None
    """The run of `evolve` that made it."""
    data: dict[str, Any] = field(default_factory=dict)

    def public(self) -> dict[str, Any]:
        return asdict(self)
