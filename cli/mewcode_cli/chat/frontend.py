"""What a chat tells and asks whoever shows it. Imports no engine, so that a prompt can appear first."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol

from mewcode.base.events import Event
from mewcode.base.secrets import Secrets

Tone = Literal["plain", "markdown", "diff", "info", "warning", "error"]


@dataclass(frozen=True)
class Opened(Event):
    """A session begins or goes on. `history` is what was said before, to show again."""

    session: str
    history: Sequence[Event]
    directory: str = ""
    secrets: Secrets | None = None
    """Streamed text is not redacted yet, since a secret may come in two pieces."""


@dataclass(frozen=True)
class Idle(Event):
    """The chat waits for a message. `question` is its `ask` phase's text."""

    question: str


@dataclass(frozen=True)
class UserSaid(Event):
    """The chat has taken a line that was typed: a message, a command or steering."""

    text: str
    attachments: Sequence[str] = ()
    steering: bool = False


@dataclass(frozen=True)
class ToolResulted(Event):
    """Follows `ToolEnded`, with what a person may want to look into."""

    call: str
    tool: str
    subject: str
    arguments: Mapping[str, Any]
    text: str
    is_error: bool
    diff: str = ""


@dataclass(frozen=True)
class Said(Event):
    """From MewCode itself, such as a command's output."""

    text: str
    tone: Tone = "plain"


@dataclass(frozen=True)
class Listed(Event):
    headings: Sequence[str]
    rows: Sequence[Sequence[str]]


@dataclass(frozen=True)
class Cleared(Event):
    """The screen is to be emptied."""


@dataclass(frozen=True)
class Drafted(Event):
    """Text for the prompt, to edit and send: a rewound message."""

    text: str


@dataclass(frozen=True)
class Copied(Event):
    """Text for the clipboard."""

    text: str


class Option(NamedTuple):
    value: str
    label: str
    detail: str = ""
    takes_note: bool = False


@dataclass(frozen=True)
class Dialog:
    """A question that holds the work up. Without options, the answer is free text."""

    kind: Literal["approval", "question", "plan", "pick"]
    title: str
    options: Sequence[Option] = ()
    body: str = ""
    body_format: Literal["plain", "markdown", "diff", "bash"] = "plain"
    reason: str = ""
    path: str = ""
    """Who asks: a phase, or a sub-agent below one."""


class Choice(NamedTuple):
    value: str
    note: str = ""


class Frontend(Protocol):
    is_attended: bool
    """Whether a person can answer dialogs and cancel."""

    def show(self, event: Event) -> None:
        """Every event of the run, and those above. Must not block."""

    async def decide(self, dialog: Dialog) -> Choice | None:
        """None if it was dismissed, or nobody is there. Dialogs come one at a time, and may be cancelled."""
