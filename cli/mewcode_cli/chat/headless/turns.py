"""Works out what a turn came to, from its events and the journal, for any shape of chat workflow."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from mewcode.budget.usage import Usage
from mewcode.events import Event, PhaseEnded, PhaseStarted, Spent
from mewcode.journal.index import is_within
from mewcode_cli.chat.frontend import Listed, Said
from mewcode_cli.display.text import table

if TYPE_CHECKING:
    from mewcode.engine.outcome import Outcome
    from mewcode_cli.chat.chat import Chat

RequestId = str | int | None


def starts_reply(event: Event) -> bool:
    return isinstance(event, PhaseStarted) and event.kind == "agent"


@dataclass
class Turn:
    """From a line being taken until the chat waits for the next."""

    id: RequestId = None
    status: str = "succeeded"
    error: dict[str, str] | None = None
    usage: Usage = field(default_factory=Usage)
    _replies: dict[str, str] = field(default_factory=dict)
    _said: list[str] = field(default_factory=list)

    @property
    def has_reply(self) -> bool:
        return bool(self._replies)

    @property
    def text(self) -> str:
        """The last agent phase's answer, or else what a command said."""
        return next(reversed(self._replies.values())) if self._replies else "\n".join(self._said)

    def follow(self, event: Event, chat: "Chat") -> None:
        match event:
            case Spent():
                self.usage = self.usage.plus(event.added)
            case PhaseStarted() if starts_reply(event) and not self._is_the_agents_affair(event.path):
                self._replies[event.path] = ""
            case PhaseEnded(reused=False) if chat.is_open and not self._is_the_agents_affair(event.path):
                # What has no result was unwound, and the run's outcome says why.
                if record := chat.run.journal.get("phase", event.path):
                    self._take_result(event.path, record.data["result"])
            case Said(tone="error") if not self._replies:
                self.fail("command", event.text)
            case Said() if event.tone not in ("warning", "error"):
                self._said.append(event.text)
            case Listed():
                self._said.append(table([row for row in (event.headings, *event.rows) if row]))

    def fail(self, kind: str, message: str, phase: str = "") -> None:
        """The first thing that went wrong is the one to report."""
        if self.error is None:
            self.status = "cancelled" if kind == "cancelled" else "failed"
            self.error = {"kind": kind, "message": message, "phase": phase}

    def cut_short(self, outcome: "Outcome") -> None:
        """The run ended before the chat could wait for another line."""
        if outcome.status != "succeeded":
            self.status, self.error = outcome.status, outcome.error

    def _take_result(self, path: str, result: dict[str, Any]) -> None:
        if path in self._replies:
            self._replies[path] = result.get("text") or ""
        if error := result.get("error"):
            self.fail(error["kind"], error["message"], path)

    def _is_the_agents_affair(self, path: str) -> bool:
        """As a workflow is that it calls as a tool: the agent sees that one fail, and goes on."""
        return any(path != reply and is_within(path, reply) for reply in self._replies)
