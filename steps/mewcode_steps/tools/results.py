"""Keeps a result small enough that it reaches the model whole."""

from collections.abc import Iterable

from mewcode.base.secrets import Secrets

MAX_BODY_BYTES = 44_000


def fit(lines: Iterable[str], limit: int) -> tuple[list[str], bool]:
    """The first lines, within `limit` and the size of a result, and whether there were more."""
    kept: list[str] = []
    size = 0
    for line in lines:
        size += len(line.encode(errors="replace")) + 1
        if len(kept) == limit or size > MAX_BODY_BYTES:
            return kept, True
        kept.append(line)
    return kept, False


def shorten(line: str, limit: int, secrets: Secrets) -> str:
    # Redacted first: half a secret would not be recognised later.
    line = secrets.redact_text(line)
    return line if len(line) <= limit else f"{line[:limit]} [... line cut]"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
