"""A review's findings, each with the lines around it in the diff that the reviewers read."""

import re
from typing import Any

from mewcode.journal.history import History
from mewcode.journal.keys import join
from mewcode.journal.records import RESULT, START

AROUND = 3
_ROW = re.compile(r"( *\d+) ([ +])(.*)")


def with_lines(history: History, output: Any) -> list[dict[str, Any]]:
    """A review that only confirms others' findings has no diff of its own, so all of the run's count."""
    findings = (output or {}).get("findings") or []
    reviews = (
        [each.key for each in history.under("", START) if each.data["kind"] == "review"] if findings else []
    )
    subjects = filter(None, (history.get(RESULT, join(key, "diff")) for key in reviews))
    parts = dict.fromkeys(part for each in subjects for part in each.data["value"]["parts"])
    files = [block for part in reversed(parts) for block in re.split(r"(?m)^(?=diff --git )", part)]
    return [each | {"lines": _lines(files, each["file"], each["line"])} for each in findings]


def _lines(files: list[str], name: str, line: int | None) -> list[dict[str, Any]]:
    for block in files if line else ():
        if block.partition("\n")[0].endswith(f" b/{name}"):
            rows = [(int(row[1]), row[2], row[3]) for row in map(_ROW.fullmatch, block.split("\n")) if row]
            if any(number == line for number, _, _ in rows):
                return [
                    {"number": number, "added": sign == "+", "text": text}
                    for number, sign, text in rows
                    if abs(number - (line or 0)) <= AROUND
                ]
    return []
