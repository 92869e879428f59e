"""What the journal knows of sub-agents."""

from typing import Any, Literal, TypedDict

from mewcode.journal.store import Kind, Nothing


class JobStart(TypedDict):
    scope: str
    id: str
    number: int
    owner: str
    description: str
    prompt: str
    role: dict[str, Any]
    in_worktree: bool
    accounts: list[Any]


JOB = Kind[JobStart]("job")


class JobEnd(TypedDict):
    status: Literal["running", "interrupted", "completed", "failed", "stopped"]
    text: str
    notes: list[str]
    shortfall: str


JOB_END = Kind[JobEnd]("job_end")


BACKGROUND = Kind[Nothing]("background")


class Mail(TypedDict):
    scope: str
    to: str
    text: str


MAIL = Kind[Mail]("mail")


class JobPlace(TypedDict):
    root: str


PLACE = Kind[JobPlace]("place")


class ForkedHistory(TypedDict):
    prefix: str
    steps: list[dict[str, Any]]


FORKED_HISTORY = Kind[ForkedHistory]("history")
