"""The tool calls and output that the journal does not have yet, kept in a file for other processes."""

import asyncio
import json
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from mewcode.base import disk, paths
from mewcode.base.events import Event, Output, PhaseEnded, ToolEnded, ToolStarted
from mewcode.engine.context import Context
from mewcode.engine.observers import Observer
from mewcode.engine.run import Run
from mewcode.process.terminal import without_noise

FILE = "in-flight.json"
EVERY_SECONDS = 0.5
SHOWN = 4000
# More than is shown, so that no secret is cut before it is redacted.
KEPT = 4 * SHOWN


class InFlight(Observer):
    def __init__(self) -> None:
        self._run: Run | None = None
        self._calls: dict[str, ToolStarted] = {}
        self._output: defaultdict[str, str] = defaultdict(str)
        self._due: asyncio.TimerHandle | None = None

    async def run_started(self, context: Context, *, resumed: bool) -> None:
        self._run = context.run
        self._write()

    def heard(self, event: Event) -> None:
        if isinstance(event, Output):
            self._output[event.path] = (self._output[event.path] + event.text[-KEPT:])[-KEPT:]
        elif isinstance(event, ToolStarted):
            self._calls[event.call] = event
        elif isinstance(event, ToolEnded | PhaseEnded):
            self._calls.pop(getattr(event, "call", ""), None)
            self._output.pop(event.path, None)
        else:
            return
        self._due = self._due or asyncio.get_running_loop().call_later(EVERY_SECONDS, self._write)

    async def session_ended(self) -> None:
        if self._due:
            self._due.cancel()
        self._calls.clear()
        self._output.clear()
        self._write()

    def _write(self) -> None:
        self._due = None
        if not (run := self._run):
            return
        work: defaultdict[str, dict[str, Any]] = defaultdict(lambda: {"calls": [], "output": ""})
        for call in self._calls.values():
            subject = run.secrets.redact_text(call.subject)[:SHOWN]
            work[call.path]["calls"].append({"tool": call.tool, "subject": subject})
        for path, text in self._output.items():
            # Colours may split a secret, so they go first.
            work[path]["output"] = run.secrets.split_unfinished(without_noise(text))[0][-SHOWN:]
        with suppress(OSError):
            if work:
                listed = [{"path": path, **each} for path, each in work.items()]
                disk.replace_file(run.folder / FILE, json.dumps(listed).encode(), private=True, durable=False)
            else:
                (run.folder / FILE).unlink(missing_ok=True)


def read_in_flight(home: Path, run_id: str) -> list[dict[str, Any]]:
    with suppress(OSError, ValueError):
        return list(json.loads((paths.run_folder(home, run_id) / FILE).read_bytes()))
    return []
