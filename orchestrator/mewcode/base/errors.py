"""Errors that a user reads. Each message names the cause and the remedy."""

import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

_KINDS = """
    attachment blocked budget cancelled cannot_run command configuration conflict context_overflow deadlock
    environment expression github internal interrupted max max_turns output provider publish refusal
    repetition reply secret setup stall timeout
"""
ERROR_KINDS = tuple(_KINDS.split())
"""Of the built-in phases' failures."""


class MewError(Exception):
    """An expected failure: shown as a message, never as a traceback."""


class UsageError(MewError):
    """An invalid file, input or configuration, found before anything ran."""


class JournalError(MewError):
    """The journal could not be read or written."""


class PhaseFailure(MewError):
    """Fails the current phase.

    `fields` still go into its result. With `keep_progress`, resuming the failed run continues
    the phase where it stopped; without, the phase starts over.
    """

    def __init__(
        self,
        kind: str,
        message: str,
        *,
        fields: Mapping[str, Any] | None = None,
        keep_progress: bool = False,
    ) -> None:
        super().__init__(message)
        self.kind = kind
        self.message = message
        self.fields = dict(fields or {})
        self.keep_progress = keep_progress


@dataclass(frozen=True)
class Problem:
    """One fault in a file that a user wrote. Lines and columns count from 1; 0 is unknown."""

    file: str
    message: str
    line: int = 0
    column: int = 0
    text: str = ""
    hint: str = ""

    def __str__(self) -> str:
        place = f"{self.file}:{self.line}:{self.column}" if self.line else self.file
        lines = [f"{place}: {self.message}"]
        if self.text:
            lines.append(f"  {self.line} | {self.text}")
        if self.hint:
            lines.append(f"  hint: {self.hint}")
        return "\n".join(lines)


class InvalidFile(UsageError):
    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = sorted(dict.fromkeys(problems), key=lambda p: (p.file, p.line, p.column))
        super().__init__("\n".join(map(str, self.problems)))


def suggest(word: str, known: Iterable[str]) -> str:
    """The closest known name as a question, or else the whole choice."""
    by_lowercase = {name.lower(): name for name in known}
    if close := difflib.get_close_matches(word.lower(), by_lowercase, n=1):
        return f"Did you mean '{by_lowercase[close[0]]}'?"
    if not by_lowercase:
        return ""
    names = sorted(by_lowercase.values())
    return f"Choose from: {', '.join(names[:30])}{', ...' if len(names) > 30 else ''}."
