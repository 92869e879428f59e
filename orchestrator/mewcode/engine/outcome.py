"""How a run ended, or why it stopped for now."""

from dataclasses import dataclass, field
from typing import Any

from mewcode.base.events import Notice
from mewcode.base.usage import Usage
from mewcode.journal.history import History, last_session, notice_of
from mewcode.journal.records import END, NOTICE

UNCHANGED = "The agent changed no file."
EXIT_CODES = {
    "succeeded": 0,
    "failed": 1,
    "cancelled": 1,
    "waiting": 3,
    "paused": 3,
    "out_of_budget": 4,
    "interrupted": 130,
}


@dataclass(frozen=True)
class Outcome:
    run_id: str
    status: str
    usage: Usage
    seconds: float = 0
    notices: tuple[Notice, ...] = ()
    error: dict[str, str] | None = None
    message: str = ""
    outputs: dict[str, Any] = field(default_factory=dict)
    printed: str | None = None
    last_text: str = ""
    waiting: list[dict[str, Any]] = field(default_factory=list)
    """Each has `phase` and `due`; a question also has `text` and `choices`."""
    worktree: str | None = None

    @property
    def exit_code(self) -> int:
        """A run is still `running` for a command that was interrupted while it followed."""
        return EXIT_CODES["interrupted" if self.status == "running" else self.status]

    @property
    def unchanged(self) -> list[str]:
        """The phases that were to change files and did not, whatever they replied."""
        return list(dict.fromkeys(each.path for each in self.notices if each.message == UNCHANGED))

    def to_json(self) -> dict[str, Any]:
        sometimes = {"waiting": self.waiting, "unchanged": self.unchanged}
        return {
            "run_id": self.run_id,
            "status": self.status,
            "outputs": self.outputs,
            "error": self.error,
            "usage": self.usage.public(),
        } | {name: value for name, value in sometimes.items() if value}


def recorded_outcome(history: History) -> Outcome:
    end = last_session(history, END)
    ending: dict[str, Any] = dict(end.data) if end else {"status": history.entry.status}
    notices = tuple(notice_of(record) for record in history.records if NOTICE.holds(record))
    spent, seconds = history.spending.spent(), history.records[-1].clock
    return Outcome(history.entry.id, usage=spent, seconds=seconds, notices=notices, **ending)
