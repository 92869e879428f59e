"""What a run tells whoever is watching. Text in an event may come from a model or a tool."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, NamedTuple

from mewcode.base.usage import Usage


@dataclass(frozen=True)
class Event:
    path: str
    """The phase's path; empty for the run as a whole."""


@dataclass(frozen=True)
class RunStarted(Event):
    run_id: str
    workflow: str
    resumed: bool
    budget: str
    spent: Usage
    clock: float
    watched: bool = False
    """Another process runs it."""


@dataclass(frozen=True)
class PhaseStarted(Event):
    kind: str


@dataclass(frozen=True)
class PhaseEnded(Event):
    kind: str
    status: str
    message: str
    seconds: float
    spent: Usage
    allowed: bool = False
    """A failure that the run goes on after."""
    reused: bool = False
    """Finished in an earlier session."""


@dataclass(frozen=True)
class Spent(Event):
    added: Usage


@dataclass(frozen=True)
class ModelText(Event):
    channel: Literal["text", "thinking"]
    text: str


@dataclass(frozen=True)
class CallText(Event):
    """A piece of the arguments of a tool call that the model is writing."""

    text: str


@dataclass(frozen=True)
class ModelFailed(Event):
    """The text of this model call is void. Whether it failed or not, a call ends with `Spent`."""


@dataclass(frozen=True)
class ToolStarted(Event):
    call: str
    tool: str
    subject: str


@dataclass(frozen=True)
class ToolEnded(Event):
    call: str
    is_error: bool


@dataclass(frozen=True)
class Output(Event):
    """Live output of a command."""

    text: str


@dataclass(frozen=True)
class Notice(Event):
    level: Literal["info", "warning", "denied"]
    message: str


class Teammate(NamedTuple):
    name: str
    state: str
    doing: str
    path: str
    """Its events have this path, or one below it."""


@dataclass(frozen=True)
class TeamChanged(Event):
    """Without teammates once the team rests."""

    name: str
    teammates: tuple[Teammate, ...]
    tasks_done: int
    tasks: int


Listener = Callable[[Event], None]
