"""The diff of a file that a tool call changes, quickly even if the file is large."""

import difflib
import re
from collections.abc import Sequence

from mewcode.workspace.diffs import split_lines

# Matching lines takes quadratic time at worst. Past this, a change shows as one replacement.
MAX_MATCHED_LINES = 4000
CONTEXT = 3


def _shared(old: Sequence[str], new: Sequence[str]) -> int:
    pairs = enumerate(zip(old, new, strict=False))
    return next((at for at, (one, other) in pairs if one != other), min(len(old), len(new)))


def unified_diff(name: str, before: str, after: str) -> str:
    if before == after:
        return ""
    old, new = split_lines(before), split_lines(after)
    start = max(0, _shared(old, new) - CONTEXT)
    end = max(0, _shared(old[start:][::-1], new[start:][::-1]) - CONTEXT)
    old, new = old[start : len(old) - end], new[start : len(new) - end]
    if len(old) + len(new) <= MAX_MATCHED_LINES:
        lines = list(difflib.unified_diff(old, new, n=CONTEXT))[2:]
    else:
        heading = f"@@ -{int(bool(old))},{len(old)} +{int(bool(new))},{len(new)} @@\n"
        lines = [heading, *(f"-{line}" for line in old), *(f"+{line}" for line in new)]

    def placed(line: str) -> str:
        if line.startswith("@@"):
            return re.sub(r"(?<=[-+])\d+", lambda number: str(int(number[0]) + start), line)
        return line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"

    return f"--- a/{name}\n+++ b/{name}\n{''.join(map(placed, lines))}"
