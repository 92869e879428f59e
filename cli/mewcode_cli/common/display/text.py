"""Writes text that may come from a model, a tool or a file, so that it cannot drive the terminal."""

import json
import sys
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mewcode.base.text import _CONTROLS, harmless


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
    print(_CONTROLS.sub(lambda match: f"\\u{ord(match[0]):04x}", text), flush=True)


def _width(text: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(character) in "WF") for character in text)


def table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(_width, column)) for column in zip(*rows, strict=True)]
    return "\n".join(
        "  ".join(
            cell + " " * (width - _width(cell)) for cell, width in zip(row, widths, strict=True)
        ).rstrip()
        for row in rows
    )
