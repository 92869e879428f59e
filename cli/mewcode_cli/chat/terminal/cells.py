"""Fits text into a terminal's cells."""

import re

from prompt_toolkit.utils import get_cwidth

from mewcode.base.text import harmless

Line = list[tuple[str, str]]
"""Pieces of text, each after its style."""
_STYLES = re.compile(r"\x1b\[[0-9;]*m")


def unstyled(text: str) -> str:
    return _STYLES.sub("", text)


def _fitting(text: str, width: int) -> int:
    """How many characters fit."""
    used = 0
    for count, character in enumerate(text):
        used += get_cwidth(character)
        if used > width:
            return count
    return len(text)


def clipped(text: str, width: int) -> str:
    """On one line."""
    line = " ".join(harmless(text[: max(width, 0) * 8 + 8]).split())
    if _fitting(line, width) == len(line):
        return line
    return line[: _fitting(line, width - 1)] + "…" if width > 0 else ""


def padded(text: str, width: int) -> str:
    line = clipped(text, width)
    return line + " " * (width - get_cwidth(line))


def wrapped(text: str, width: int) -> list[str]:
    lines = []
    for rest in harmless(text).expandtabs(4).split("\n"):
        while (end := max(1, _fitting(rest, width))) < len(rest):
            space = rest.rfind(" ", 1, end + 1)
            end = space if space > end // 2 else end
            lines.append(rest[:end])
            rest = rest[end:].removeprefix(" ")
        lines.append(rest)
    return lines


def joined(parts: list[str], width: int) -> str:
    """As many of the first parts as fit."""
    while len(parts) > 1 and get_cwidth(" · ".join(parts)) > width:
        parts = parts[:-1]
    return clipped(" · ".join(parts), width)


def around(selected: int, count: int, room: int) -> range:
    """The part of a list to show."""
    first = max(0, min(selected - room // 2, count - room))
    return range(first, min(count, first + room))
