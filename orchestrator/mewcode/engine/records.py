"""The records with which the engine resumes, waits and keeps track of files."""

from collections.abc import Sequence
from typing import Any, NotRequired, TypedDict

from mewcode.journal.records import EffectResult
from mewcode.journal.store import Kind, Nothing

Stored = Any
"""A snapshot as the journal holds it, or None outside git."""


class Attempt(TypedDict):
    number: int
    retries: NotRequired[int]
    delay: NotRequired[float]


ATTEMPT = Kind[Attempt]("attempt")


SETBACK = Kind[dict[str, Any]]("setback")
"""What went wrong at a key, which is forgotten when a failed run is resumed. Its data is its writer's."""


class Overtime(TypedDict):
    after: str


OVERTIME = Kind[Overtime]("overtime")


class Asked(TypedDict):
    phase: str
    text: str
    choices: Sequence[str]
    since: float
    timeout: float | None
    due: float | None


QUESTION = Kind[Asked]("question")


class Answered(TypedDict):
    text: str
    note: str
    by: str
    user: str | None
    attachments: NotRequired[list[str]]


ANSWER = Kind[Answered]("answer")


class Timer(TypedDict):
    phase: str
    due: float


TIMER = Kind[Timer]("timer")


PAUSE = Kind[Nothing]("pause")


class Rewind(TypedDict):
    """The changes to take back, each as the snapshots around it."""

    changes: list[list[Stored]]


REWIND = Kind[Rewind]("rewind")


REWOUND = Kind[Nothing]("rewound")


class OwnStep(TypedDict):
    order: int
    workspace: str
    before: Stored
    after: Stored


CHANGE = Kind[OwnStep]("change")


class ForeignStep(TypedDict):
    before: Stored
    after: Stored


FOREIGN = Kind[ForeignStep]("foreign")


class LatestFiles(TypedDict):
    snapshot: Stored


FILES = Kind[LatestFiles]("files")


class FileEdit(TypedDict):
    """Outside git, what a file held before a tool changed it."""

    path: str
    before: str | None
    by: str


EDIT = Kind[FileEdit]("edit")


class SavedCopy(TypedDict):
    """What a rollback or a merge replaced."""

    saved: Stored
    goal: Stored
    number: int
    by: str
    unsure: NotRequired[list[str]]
    merged: NotRequired[Stored]


SAVED_COPY = Kind[SavedCopy]("saved")


AUTHORSHIP = Kind[EffectResult]("authors")


class FileNames(TypedDict):
    names: list[str]


COMMANDED = Kind[FileNames]("commanded")


class BranchStart(TypedDict):
    """A branch has begun in a worktree of its own."""

    base: Stored


BRANCH = Kind[BranchStart]("branch")


class PublishedFiles(TypedDict):
    snapshot: str
    commit: str


PUBLISHED = Kind[PublishedFiles]("published")
