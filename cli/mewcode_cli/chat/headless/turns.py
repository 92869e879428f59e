"""Works out what a turn came to, from its events and the journal, for any shape of chat workflow."""

import re
from typing import TYPE_CHECKING, Any

from mewcode.base.events import Event, PhaseEnded, PhaseStarted, Spent
from mewcode.base.usage import Usage
from mewcode.engine.deadlines import CANCELLED
from mewcode.journal.keys import is_within
from mewcode.journal.records import PHASE
from mewcode_cli.chat.frontend import Listed, Said
from mewcode_cli.common.display.text import table

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat

RequestId = str | int | None
Error = dict[str, str]


def starts_reply(event: Event) -> bool:
    return isinstance(event, PhaseStarted) and event.kind == "agent"


class TurnOutcome:
    """From a line being taken until the chat waits for the next."""

    def __init__(self, request_id: RequestId = None) -> None:
        self.id = request_id
        self.usage = Usage()
        self._replies: dict[str, str] = {}
        self._said: list[str] = []
        self._loops: list[str] = []
        self._errors: dict[str, Error] = {}
        self._cut_short: tuple[str, Error | None] | None = None

    @property
    def has_reply(self) -> bool:
        return bool(self._replies)

    @property
    def text(self) -> str:
        """The last agent phase's answer, or else what a command said."""
        return next(reversed(self._replies.values())) if self._replies else "\n".join(self._said)

    @property
    def error(self) -> Error | None:
        """The first thing that went wrong and stayed so."""
        return self._cut_short[1] if self._cut_short else next(iter(self._errors.values()), None)

    @property
    def status(self) -> str:
        if self._cut_short:
            return self._cut_short[0]
        if error := self.error:
            return CANCELLED if error["kind"] == CANCELLED else "failed"
        return "succeeded"

    def follow(self, event: Event, chat: "Chat") -> None:
        match event:
            case Spent():
                self.usage = self.usage.plus(event.added)
            case PhaseStarted() | PhaseEnded() if self._is_the_agents_affair(event.path):
                pass
            case PhaseStarted(kind="loop"):
                self._loops.append(event.path)
            case PhaseStarted() if starts_reply(event):
                self._replies[event.path] = ""
            # What has no result was unwound, and the run's outcome says why.
            case PhaseEnded(reused=False) if chat.is_open:
                if record := chat.run.journal.get(PHASE, event.path):
                    self._take_result(event.path, record.data["result"])
            case Said(tone="error") if not self._replies:
                self.fail("command", event.text)
            case Said() if event.tone not in ("warning", "error"):
                self._said.append(event.text)
            case Listed():
                self._said.append(table([row for row in (event.headings, *event.rows) if row]))

    def fail(self, kind: str, message: str) -> None:
        self._errors.setdefault("", {"kind": kind, "message": message, "phase": ""})

    def cut_short(self, status: str, error: Error | None) -> None:
        """The run has ended so, before the chat could wait for another line."""
        if status != "succeeded":
            self._cut_short = status, error

    def _take_result(self, path: str, result: dict[str, Any]) -> None:
        if path in self._replies:
            self._replies[path] = result.get("text") or ""
        if error := result.get("error"):
            self._errors[self._in_any_round(path)] = {**error, "phase": path}
        elif result["status"] == "succeeded":
            self._errors.pop(self._in_any_round(path), None)

    def _in_any_round(self, path: str) -> str:
        """So that tests which fail in one round of a loop and pass in the next count as passed."""
        for loop in reversed(self._loops):
            path = re.sub(rf"^({re.escape(loop)})/\d+", r"\1/*", path)
        return path

    def _is_the_agents_affair(self, path: str) -> bool:
        """As a workflow is that it calls as a tool: the agent sees that one fail, and goes on."""
        return any(path != reply and is_within(path, reply) for reply in self._replies)
