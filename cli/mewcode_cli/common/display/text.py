"""Writes text that may come from a model, a tool or a file, so that it cannot drive the terminal."""

import json
import shutil
import sys
import textwrap
import unicodedata
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

from mewcode.base.text import CONTROLS, harmless

MIN_LAST_COLUMN = 30


def one_line(text: str, width: int = 120) -> str:
    line = " ".join(harmless(text[: width * 8]).split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def say(text: str) -> None:
    print(harmless(text), flush=True)


def complain(text: str) -> None:
    """To stderr, which may be a terminal that has gone away."""
    with suppress(OSError):
        print(harmless(text), file=sys.stderr, flush=True)


def say_json(value: Any) -> None:
    text = json.dumps(value, indent=2, ensure_ascii=(sys.stdout.encoding or "").lower() != "utf-8")
    print(CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text), flush=True)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def table(rows: Sequence[Sequence[str]]) -> str:
    """In a terminal that is too narrow, the last column wraps, or else each row becomes a paragraph."""
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    columns = shutil.get_terminal_size().columns if sys.stdout.isatty() else sys.maxsize
    margin = sum(widths[:-1]) + 2 * len(widths[:-1])
    if widths and columns - margin < min(widths[-1], MIN_LAST_COLUMN):
        return "\n".join(_paragraphs(rows, columns))
    lines = []
    for row in rows:
        start = "".join(
            cell + " " * (width - _width(cell) + 2) for cell, width in zip(row[:-1], widths, strict=False)
        )
        first, *rest = _wrapped(row[-1], columns - margin)
        lines += [(start + first).rstrip(), *(" " * margin + line for line in rest)]
    return "\n".join(lines)


def _paragraphs(rows: Sequence[Sequence[str]], columns: int) -> Iterator[str]:
    has_headings = all(cell.isupper() for cell in rows[0])
    labels = [f"{cell.lower()}: " if has_headings else "" for cell in rows[0]]
    for first, *cells in rows[1:] if has_headings else rows:
        yield from _wrapped(first, columns)
        margin = " " * (len(first) - len(first.lstrip()) + 2)
        for label, cell in zip(labels[1:], cells, strict=True):
            yield from (margin + line for line in _wrapped(label + cell, columns - len(margin)) if cell)


def _wrapped(text: str, width: int) -> list[str]:
    if _width(text) <= width:
        return [text]
    # As if every character were as wide as the widest.
    return textwrap.wrap(
        text, max(1, width if _width(text) == len(text) else width // 2), break_on_hyphens=False
    ) or [""]
