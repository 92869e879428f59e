"""The records that any reader of a journal must know. Their stored form is part of its format."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, NotRequired, TypedDict

from mewcode.journal.store import Kind, Nothing


class Supersession(TypedDict):
    children: bool
    kinds: NotRequired[Sequence[str]]


SUPERSEDE = Kind[Supersession]("supersede")


class EffectResult(TypedDict):
    """An effect has finished."""

    value: Any


RESULT = Kind[EffectResult]("result")


INTENT = Kind[dict[str, Any]]("intent")
"""An effect is about to change the world. Its data is that effect's own."""


class Header(TypedDict):
    directory: str
    inputs: Mapping[str, Any]
    given: list[str]
    options: dict[str, Any]
    cluster: NotRequired[dict[str, Any]]
    fork: NotRequired[dict[str, Any]]
    copy_of: NotRequired[str]


RUN = Kind[Header]("run")


class StoredDefinition(TypedDict):
    path: str
    text: str
    files: dict[str, str]
    called: dict[str, "StoredDefinition"]


DEFINITION = Kind[StoredDefinition]("definition")


class SessionStart(TypedDict):
    """A process has taken the run over."""

    budget: dict[Any, float]
    given: dict[Any, float]
    unbegun: NotRequired[bool]


SESSION = Kind[SessionStart]("session")


class SessionEnd(TypedDict):
    status: str
    error: dict[str, str] | None
    message: str
    outputs: dict[str, Any]
    printed: str | None
    last_text: str
    waiting: list[dict[str, Any]]
    worktree: str | None


END = Kind[SessionEnd]("end")


HEARTBEAT = Kind[Nothing]("heartbeat")
"""Keeps the clock current."""


OMITTED = Kind[Nothing]("omitted")
"""Holds the number of a record that a fork has left behind."""


class PhaseStart(TypedDict):
    kind: str
    workspace: NotRequired[str]


START = Kind[PhaseStart]("start")


class PhaseEnd(TypedDict):
    kind: str
    result: dict[str, Any]
    exports: NotRequired[dict[str, dict[str, Any]]]
    workspace: NotRequired[str]
    on_resume: NotRequired[str]
    origin: NotRequired[str]


PHASE = Kind[PhaseEnd]("phase")


UNWOUND = Kind[PhaseEnd]("unwound")
"""A phase was left without a final result, and is entered again."""


class Remark(TypedDict):
    level: Literal["info", "warning", "denied"]
    message: str


NOTICE = Kind[Remark]("notice")


class Reserved(TypedDict):
    model: str
    usage: dict[str, Any]


RESERVE = Kind[Reserved]("reserve")


class Settled(TypedDict):
    reserve: int
    usage: dict[str, Any]


SETTLE = Kind[Settled]("settle")


class BudgetRefusal(TypedDict):
    message: str
    owner: str
    measure: str


REFUSAL = Kind[BudgetRefusal]("refusal")
