"""Turns a command's output into the lines that a terminal would be left showing."""

import re

_CONTROL = re.compile(
    r"\x1b\[([0-?]*)[ -/]*([@-~])|\x1b[\]P_^X][^\x07\x1b\n]*(?:\x07|\x1b\\)?"
    r"|\x1b[ -/]*[0-~]?|[\x00-\x08\x0a-\x1f\x7f]"
)
_MAX_MOVE = 1000


def as_shown(output: str) -> str:
    """Colours go, and what was redrawn is there once. Clearing the screen loses nothing."""
    lines, row, column, position = [""], 0, 0, 0
    for found in (*_CONTROL.finditer(output), None):
        if text := output[position : found and found.start()]:
            line = lines[row]
            lines[row] = line[:column].ljust(column) + text + line[column + len(text) :]
            column += len(text)
        if found is None:
            break
        position, code = found.end(), found[2] or found[0]
        count = min(int(found[1][:4]), _MAX_MOVE) if (found[1] or "").isdecimal() else 0
        if code in "\nEB":
            row = row + 1 if code == "\n" else min(row + max(count, 1), len(lines) - 1)
            lines += [""] * (row + 1 - len(lines))
        elif code in "AF":
            row = max(row - max(count, 1), 0)
        elif code in "CD\b":
            column = max(column + max(count, 1) * (1 if code == "C" else -1), 0)
        elif code == "K":
            lines[row] = (lines[row][:column], " " * column + lines[row][column:], "")[min(count, 2)]
        elif code == "J" and not count:
            lines[row:] = [lines[row][:column]]
        if code in "\r\nEFG":
            column = max(count - 1, 0) if code == "G" else 0
    return "\n".join(line.rstrip() for line in lines).strip("\n")


def without_noise(output: str) -> str:
    """As shown, if it has colours or redraws. Other output stays exactly as it is."""
    return as_shown(output) if re.search(r"\x1b[\[\]]|\r(?!\n)|\x08", output) else output
