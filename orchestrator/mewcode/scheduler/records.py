"""What the registry keeps: schedules, their slots, and attempts to get a run going."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property
from typing import Any

from mewcode.base.errors import UsageError
from mewcode.base.text import text_or_json
from mewcode.base.usage import Usage
from mewcode.journal.budget import Budget
from mewcode.journal.store import RunEntry
from mewcode.scheduler.cron import times_after
from mewcode.scheduler.schedule_file import Schedule, schedule_from

GOING = ("starting", "running", "waiting", "paused", "interrupted")
OPEN = (*GOING, "queued")
FAILURES = ("failed", "out_of_budget", "broken", "abandoned")


@dataclass(frozen=True)
class Registered:
    """A copy made by `add`. Later edits to the file do not reach it."""

    name: str
    project: str
    directory: str
    """Where its runs start."""
    written: dict[str, Any]
    """The schedule's keys, with the time zone filled in."""
    workflow_file: str
    """An absolute path, or a built-in's file name, which must survive a reinstallation."""
    accepted: dict[str, str]
    """The hash of each file of the workflow when it was added."""
    search_path: str
    programs: str
    """Those that its scripts name and that `search_path` had, with spaces between."""
    served_until: float
    paused: str = ""
    """Why, if it is."""
    failures: int = 0
    """In a row."""
    removed: bool = False

    @cached_property
    def schedule(self) -> Schedule:
        """Raises `UsageError` if the copy is damaged, or this machine no longer knows its zone."""
        return schedule_from(self.written)

    @property
    def problem(self) -> str:
        try:
            _ = self.schedule
        except UsageError as error:
            return f"{error} Add the schedule again."
        return ""

    @property
    def workflow(self) -> str:
        return str(self.written.get("workflow", ""))

    @property
    def cron(self) -> str:
        return str(self.written.get("cron", ""))

    @property
    def zone(self) -> str:
        return str(self.written.get("timezone") or "UTC")

    @property
    def terms(self) -> dict[str, Any]:
        """What it is given, what it may do and what it may spend, as far as the schedule itself says."""
        keys = ("inputs", "permission_mode", "budget", "daily_budget", "monthly_budget")
        terms = {} if self.problem else self.schedule.model_dump(mode="json", exclude_none=True)
        return {key: terms[key] for key in keys if terms.get(key)}

    @property
    def described_terms(self) -> str:
        terms = self.terms
        parts = [f"{name}={text_or_json(value)}" for name, value in terms.get("inputs", {}).items()]
        parts += [f"mode {mode}"] if (mode := terms.get("permission_mode")) else []
        for key, period in (("budget", "run"), ("daily_budget", "day"), ("monthly_budget", "month")):
            parts += [f"at most {Budget.model_validate(terms[key])} a {period}"] if key in terms else []
        return "; ".join(parts)

    def next_time(self) -> datetime | None:
        if self.paused or self.problem:
            return None
        return next(times_after(self.cron, self.zone, datetime.now(UTC)))


@dataclass(frozen=True)
class Slot:
    """`status` is its run's, or one of these.

    Without a run: `queued`, `starting`, `missed`, `skipped` (an overlap or a pause), `over_cap` and
    `broken` (it could not start). With one: `abandoned` (not resumed again) and `removed` (by `gc`).
    """

    schedule: str
    at: int
    """Unix time."""
    status: str
    reason: str = ""
    run_id: str | None = None
    """Once the run exists. `gc` may have removed it since."""
    recorded: float = 0
    """When it was started or passed over."""
    caps: dict[str, float] = field(default_factory=dict)
    spent: dict[str, float] = field(default_factory=dict)
    seen: float = 0
    """The run's `updated`, as of `status` and `spent`."""

    @property
    def time(self) -> datetime:
        return datetime.fromtimestamp(self.at, UTC)

    @property
    def run_name(self) -> str:
        return f"{self.schedule}-{self.time:%Y%m%dT%H%M}{f'{self.time:%S}' if self.at % 60 else ''}Z"


@dataclass(frozen=True)
class Attempts:
    run_id: str
    seen: float = 0
    """The run's `updated` when it was last tried. While that stays, the tries have come to nothing."""
    tries: int = 0
    resumes: int = 0
    last: float = 0
    error: str = ""


def fold_idle(entries: Iterable[RunEntry]) -> list[tuple[RunEntry, int]]:
    """A schedule's runs that succeeded and spent nothing stand once, with their number."""
    groups: dict[tuple[str, bool], list[RunEntry]] = {}
    for entry in entries:
        slot = re.fullmatch(r"(.+)-\d{8}T\d{4}Z", entry.id)
        is_idle = slot and entry.status == "succeeded" and not Usage(**entry.usage or {}).tokens
        groups.setdefault((slot[1], True) if slot and is_idle else (entry.id, False), []).append(entry)
    return [(group[0], len(group)) for group in groups.values()]
