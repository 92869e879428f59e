"""Messages from a person in another process. Each stays as a file until the journal has it."""

import hashlib
import json
import secrets
import time
from contextlib import suppress
from pathlib import Path

from mewcode.base.errors import UsageError
from mewcode.journal.inbox import RequestInbox

MAX_MESSAGE = 20_000


class Doorway:
    def __init__(self, run_folder: Path, team_key: str) -> None:
        self._folder = run_folder / "teams" / hashlib.sha256(team_key.encode()).hexdigest()[:16]

    def leave(self, to: str, text: str) -> None:
        if not text.strip() or len(text) > MAX_MESSAGE:
            raise UsageError(f"A message needs 1 to {MAX_MESSAGE:,} characters. Put a longer text in a file.")
        RequestInbox(self._folder).post(f"{time.time_ns()}-{secrets.token_hex(4)}", {"to": to, "text": text})

    def waiting(self) -> list[tuple[str, str, str]]:
        """Ticket, recipient and text, oldest first."""
        found = []
        for path in sorted(self._folder.glob("*.json")):
            with suppress(OSError, ValueError, KeyError, TypeError):
                message = json.loads(path.read_text())
                found.append((path.stem, str(message["to"]), str(message["text"])))
        return found

    def remove(self, ticket: str) -> None:
        with suppress(OSError):
            RequestInbox(self._folder).post(ticket, None)
