"""What was typed in this project, for the arrow keys and Ctrl+R."""

import hashlib
import json
import os
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path

from prompt_toolkit.history import History

from mewcode.base import disk, paths

MAX_ENTRIES = 1000
MAX_ENTRY_CHARACTERS = 20_000


def history_file(directory: Path) -> Path:
    name = hashlib.sha256(os.fsencode(paths.project_root(directory))).hexdigest()[:24]
    return paths.home() / "history" / f"{name}.jsonl"


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


class PromptHistory(History):
    """A convenience: a file that is damaged or cannot be written never stops a chat."""

    def __init__(self, file: Path, *, is_saved: bool = True) -> None:
        super().__init__()
        self._file = file
        self._is_saved = is_saved
        self._unsaved: list[str] = []
        self._redact: Callable[[str], str] | None = None

    def redact_with(self, redact: Callable[[str], str]) -> None:
        """Nothing is written before this, since only the configuration says what is secret."""
        self._redact = redact
        self._save()

    def load_history_strings(self) -> Iterable[str]:
        lines = []
        with suppress(OSError):
            lines = [line for line in self._file.read_bytes().splitlines() if line]
            if len(lines) > 2 * MAX_ENTRIES:
                self._replace(lines[-MAX_ENTRIES:])
        entries = []
        for line in lines[-MAX_ENTRIES:]:
            with suppress(ValueError):
                entries.append(json.loads(line))
        return [entry for entry in reversed(entries + self._unsaved) if isinstance(entry, str)]

    def store_string(self, string: str) -> None:
        if self._is_saved and len(string) <= MAX_ENTRY_CHARACTERS:
            self._unsaved.append(string)
            self._save()

    def _save(self) -> None:
        if not (self._redact and self._unsaved):
            return
        # The line break comes first, so that a write which was cut off spoils no later one.
        text = "".join(f"\n{json.dumps(self._redact(entry))}" for entry in self._unsaved)
        self._unsaved.clear()
        with suppress(OSError):
            paths.private_folder(self._file.parent)
            with open(self._file, "ab", opener=_private) as file:
                file.write(text.encode())

    def _replace(self, lines: list[bytes]) -> None:
        disk.replace_file(self._file, b"\n".join(lines), private=True, durable=False)
