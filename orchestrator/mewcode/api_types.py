"""What the Python API hands out. They are copies, so that the engine's own types are free to change."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, kw_only=True)
class Usage:
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    usd: float | None
    """None if a model's price is unknown."""


@dataclass(frozen=True, kw_only=True)
class Failure:
    kind: str
    message: str
    phase: str


@dataclass(frozen=True, kw_only=True)
class Wait:
    phase: str
    due: float | None
    """Seconds since the epoch."""
    text: str | None
    """The question; None when waiting for a time."""
    choices: tuple[str, ...]


@dataclass(frozen=True, kw_only=True)
class Result:
    run_id: str
    status: str
    outputs: dict[str, Any]
    error: Failure | None
    usage: Usage
    waiting: tuple[Wait, ...]
    exit_code: int


@dataclass(frozen=True, kw_only=True)
class Event:
    """Later versions may send more kinds."""


@dataclass(frozen=True, kw_only=True)
class RunStarted(Event):
    run_id: str
    workflow: str
    resumed: bool


@dataclass(frozen=True, kw_only=True)
class PhaseStarted(Event):
    phase: str
    kind: str


@dataclass(frozen=True, kw_only=True)
class PhaseEnded(Event):
    phase: str
    kind: str
    status: str
    reused: bool
    usage: Usage


@dataclass(frozen=True, kw_only=True)
class Notice(Event):
    phase: str
    level: str
    message: str
