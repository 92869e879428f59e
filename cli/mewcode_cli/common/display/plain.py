"""Progress as plain lines, for pipes and logs."""

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from mewcode.base.events import Event, Notice, PhaseEnded, PhaseStarted, RunStarted, ToolStarted
from mewcode.base.units import format_duration
from mewcode_cli.common.display.summary import format_spend, shown_path
from mewcode_cli.common.display.text import complain, one_line


class Display:
    def __init__(self, *, quiet: bool = False) -> None:
        self.quiet = quiet
        self._causes: dict[str, str] = {}
        """By message, the path at which it was first told."""

    def show(self, event: Event) -> None:
        if isinstance(event, Notice) and self.is_repeated(event):
            return
        if isinstance(event, PhaseEnded) and self.is_repeated(event):
            event = replace(event, message="")
        if (line := describe(event)) and (
            not self.quiet or (isinstance(event, Notice) and event.level != "denied")
        ):
            complain(line)

    def is_repeated(self, event: Notice | PhaseEnded) -> bool:
        """Whether another branch, or a phase inside this one, has told of the same cause."""
        if isinstance(event, Notice) and event.level == "info" and not event.message.startswith("Retrying"):
            return False
        cause = event.message.rpartition(", after: ")[2][:200]
        inner = (text for text, path in self._causes.items() if path.startswith(f"{event.path}/"))
        if isinstance(event, PhaseEnded) and any(text and cause.startswith(text) for text in inner):
            return True
        return bool(cause) and self._causes.setdefault(cause, event.path) != event.path

    @contextmanager
    def paused(self) -> Iterator[None]:
        """Leaves the terminal to a question."""
        yield


def describe(event: Event) -> str | None:
    where = f"[{shown_path(event.path)}] " if event.path else ""
    match event:
        case RunStarted():
            verb = "Watching" if event.watched else "Resuming" if event.resumed else "Starting"
            return f"{verb} run {event.run_id} (budget: {event.budget})"
        case PhaseStarted():
            return f"{where}started"
        case PhaseEnded(reused=False):
            message = f": {one_line(event.message, 200)}" if event.message else ""
            return f"{where}{ending_words(event)}{message}"
        case ToolStarted():
            return f"{where}{event.tool} {one_line(event.subject)}"
        case Notice():
            label = "" if event.level == "info" else f"{event.level}: "
            return f"{where}{label}{textwrap.indent(event.message, '  ').lstrip()}"
    return None


def ending_words(event: PhaseEnded) -> str:
    if event.status == "skipped":
        return "skipped"
    facts = ["allowed" * event.allowed, format_duration(event.seconds), format_spend(event.spent)]
    return f"{event.status} ({', '.join(filter(None, facts))})"
