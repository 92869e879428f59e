"""The public JSON form of a chat's events. Fields and types may be added, never changed or removed."""

import json
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

from mewcode.base import events
from mewcode.base.errors import UsageError
from mewcode.base.secrets import CREDENTIAL_VARIABLES, Secrets
from mewcode.base.usage import Usage
from mewcode_cli.chat import frontend
from mewcode_cli.chat.headless.stdout import Stdout
from mewcode_cli.chat.headless.turns import TurnOutcome

PROTOCOL = 1
MAX_BACKLOG_BYTES = 16_000_000
Message = dict[str, Any]
_PIECES = ("text", "thinking", "tool_output")


def public_form(event: events.Event) -> Message | None:
    """None for what is not part of the contract."""
    at = {"path": event.path}
    match event:
        case events.ModelText():
            return {"type": event.channel, **at, "text": event.text}
        case events.ModelFailed():
            return {"type": "retract", **at}
        case events.Output():
            return {"type": "tool_output", **at, "text": event.text}
        case events.ToolStarted():
            call = {"call": event.call, "tool": event.tool, "subject": event.subject}
            return {"type": "tool_start", **at, **call}
        case events.ToolEnded():
            return {"type": "tool_end", **at, "call": event.call, "is_error": event.is_error}
        case frontend.ToolResulted():
            details = {"arguments": dict(event.arguments), "text": event.text, "diff": event.diff}
            return {"type": "tool_result", **at, "call": event.call, "tool": event.tool, **details}
        case events.PhaseStarted() if event.kind != "ask":
            return {"type": "phase_start", **at, "kind": event.kind}
        case events.PhaseEnded(reused=False) if event.kind != "ask":
            ending = {"kind": event.kind, "status": event.status, "message": event.message}
            return {"type": "phase_end", **at, **ending}
        case events.Notice():
            return {"type": "notice", **at, "level": event.level, "text": event.message}
        case frontend.Said() if event.tone in ("info", "warning", "error"):
            return {"type": "notice", **at, "level": event.tone, "text": event.text}
        case frontend.Said():
            return {"type": "output", "format": event.tone, "text": event.text}
        case frontend.Listed():
            return {"type": "table", "headings": list(event.headings), "rows": [*map(list, event.rows)]}
        case frontend.Drafted():
            return {"type": "draft", "text": event.text}
    return None


def history_form(opened: frontend.Opened) -> list[Message]:
    return [
        {"role": "user" if isinstance(event, frontend.UserSaid) else "assistant", "text": event.text}
        for event in opened.history
        if isinstance(event, frontend.UserSaid)
        or (isinstance(event, events.ModelText) and event.channel == "text")
    ]


def dialog_form(number: int, dialog: frontend.Dialog) -> Message:
    return {
        "type": "dialog",
        "dialog": number,
        "kind": dialog.kind,
        "path": dialog.path,
        "title": dialog.title,
        "body": dialog.body,
        "format": dialog.body_format,
        "reason": dialog.reason,
        "options": [{"value": one.value, "label": one.label, "detail": one.detail} for one in dialog.options],
    }


def turn_end_form(turn: TurnOutcome) -> Message:
    ending = {"status": turn.status, "text": turn.text, "error": turn.error, "usage": turn.usage.public()}
    return {"type": "turn_end", "id": turn.id, **ending}


def result_without_run(status: str, error: Exception | None = None) -> Message:
    kind = "invalid" if isinstance(error, UsageError) else "environment"
    cause = error and {"kind": kind, "message": str(error), "phase": ""}
    return {"run_id": None, "status": status, "outputs": {}, "error": cause, "usage": Usage().public()}


class EventWriter:
    """Writes JSON lines, with known secrets taken out."""

    def __init__(self, stdout: Stdout) -> None:
        self.secrets = Secrets(variables=CREDENTIAL_VARIABLES)
        """Until a session is open, whose configuration knows more."""
        self._stdout = stdout
        self._held: dict[tuple[str, str], str] = {}
        self._dropped = 0

    def greet(self) -> None:
        self.send({"type": "hello", "protocol": PROTOCOL, "version": version("mewcode")})

    def show(self, event: events.Event) -> None:
        if isinstance(event, events.ModelFailed):
            for kind in ("text", "thinking"):
                self._held.pop((kind, event.path), None)
        if message := public_form(event):
            self.send(message)

    def send(self, message: Message) -> None:
        if message["type"] in _PIECES:
            self._send_piece(message["type"], message["path"], message["text"])
            return
        for kind, path in list(self._held):
            if _ends_stream(message, kind, path):
                self._write_piece(kind, path, self._held.pop((kind, path)))
        self._write(message)

    def _send_piece(self, kind: str, path: str, text: str) -> None:
        if kind == "text":
            self._write_piece("thinking", path, self._held.pop(("thinking", path), ""))
        # A secret may be split between two pieces, so what could be the start of one waits for the next.
        text = self._held.pop((kind, path), "") + text
        ready, held = self.secrets.split_unfinished(text)
        if held:
            self._held[kind, path] = held
        self._write_piece(kind, path, ready)

    def _write_piece(self, kind: str, path: str, text: str) -> None:
        if text and self._stdout.backlog > MAX_BACKLOG_BYTES:
            self._dropped += 1
        elif text:
            self._write({"type": kind, "path": path, "text": text})

    def _write(self, message: Mapping[str, Any]) -> None:
        if count := self._dropped:
            self._dropped = 0
            self._write({"type": "dropped", "count": count})
        # In ASCII, so that no reader's idea of an encoding or of a line's end can break it.
        self._stdout.write(json.dumps(self.secrets.redact(message), default=str) + "\n")


def _ends_stream(message: Message, kind: str, path: str) -> bool:
    if message["type"] in ("turn_end", "result"):
        return True
    if message["type"] == "tool_end":
        return kind == "tool_output" and path == message["path"]
    ends = ("phase_end",) if kind == "tool_output" else ("phase_end", "tool_start", "dialog")
    return message["type"] in ends and message["path"] == path
