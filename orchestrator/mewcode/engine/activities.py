"""Stretches of new work that an observer can enclose. Whoever does the work fills in how it ended."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mewcode.engine.outcome import Outcome
    from mewcode.engine.run import Run
    from mewcode.journal.store import Record
    from mewcode.spec.phase import Phase


@dataclass
class Activity:
    key: str


@dataclass
class SessionActivity(Activity):
    run: "Run"
    workflow: str
    outcome: "Outcome | None" = None


@dataclass
class PhaseActivity(Activity):
    phase: "Phase"
    ending: "Record | None" = None
