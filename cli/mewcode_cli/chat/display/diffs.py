"""Unified diffs, with line numbers and colours."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from rich.text import Text

from mewcode_cli.chat.display.lines import folded

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_STYLES = {"+": "green", "-": "red", " ": "", "": "dim"}
# Below this, the code needs the room more than the numbers do.
NUMBERED_FROM = 50


class Row(NamedTuple):
    sign: str
    """Empty for what is not a line of a file."""
    text: str
    number: int | None = None


def diff_rows(diff: str, *, names: bool = True) -> Iterator[Row]:
    """Hunks are counted off, since a removed line may itself look like a file's heading."""
    lines = diff.removesuffix("\n").split("\n")
    old = new = old_left = new_left = 0
    follows_hunk = False
    for at, line in enumerate(lines):
        sign, in_hunk = line[:1] or " ", old_left > 0 or new_left > 0
        if hunk := _HUNK.match(line):
            old, old_left, new, new_left = (int(each[:12]) for each in hunk.groups("1"))
            yield from [Row("", "⋮")] * follows_hunk
            follows_hunk = True
        elif in_hunk and sign in "+- ":
            yield Row(sign, line[1:], old if sign == "-" else new)
            old, old_left = old + (sign != "+"), old_left - (sign != "+")
            new, new_left = new + (sign != "-"), new_left - (sign != "-")
        elif line.startswith("--- ") and "".join(lines[at + 1 : at + 2]).startswith("+++ "):
            follows_hunk = False
        elif line.startswith("+++ ") and at and lines[at - 1].startswith("--- "):
            name = lines[at - 1][4:].removeprefix("a/") if line[4:] == "/dev/null" else line[4:]
            yield from [Row("", name.removeprefix("b/"))] * names
        else:
            yield Row(sign, line[1:]) if sign in "+- " else Row("", line)


def changes(rows: list[Row]) -> list[tuple[str, str]]:
    return [(row.sign, row.text) for row in rows if row.sign in ("+", "-")]


def diff_lines(rows: list[Row], width: int) -> list[Text]:
    numbers = [row.number for row in rows if row.number is not None]
    gutter = len(str(max(numbers))) + 1 if numbers and width >= NUMBERED_FROM else 0
    lines = []
    for row in rows:
        style = _STYLES[row.sign]
        if not row.sign:
            lines += folded(Text(row.text, style), width)
            continue
        number = f"{row.number or ''} ".rjust(gutter) if gutter else ""
        for index, piece in enumerate(folded(Text(row.text, style), width - gutter - 2)):
            lead, sign = (" " * gutter, "↳") if index else (number, row.sign)
            lines.append(Text.assemble((lead, "dim"), (f"{sign} ", style), piece))
    return lines
