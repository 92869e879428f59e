"""Puts labelled parts into a number of tokens."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

from mewcode_steps.agent.instructions.loading import Part
from mewcode_steps.agent.tokens import cut_to_tokens, estimate_tokens

MIN_PART_TOKENS = 40
_CUT = "\n[The rest is cut for lack of room. Read the file if you need it.]"
_LEFT_OUT = "[{} more instruction file(s) are left out for lack of room.]"


class Rendered(NamedTuple):
    text: str
    shortened: list[str]
    """The sources that were cut or left out."""


def render(parts: Sequence[Part], tokens: int) -> Rendered:
    """Short parts stay whole and long ones share the rest, so no file can crowd out the others."""
    room = tokens - estimate_tokens(_LEFT_OUT) - 2
    bodies = [re.sub(r"(?i)<(?=/?instructions\b)", "&lt;", part.text) for part in parts]
    sizes = [estimate_tokens(body) for body in bodies]
    shares: dict[int, int] = {}
    # When even the labels do not fit, includes go first, and then the more general files.
    for index in sorted(range(len(parts)), key=lambda index: (bool(parts[index].included_by), -index)):
        least = min(sizes[index], MIN_PART_TOKENS)
        if (cost := estimate_tokens(_frame(parts[index], "")) + 1 + least) <= room:
            room, shares[index] = room - cost, least
    for done, index in enumerate(sorted(shares, key=sizes.__getitem__)):
        extra = min(sizes[index] - shares[index], room // (len(shares) - done))
        room, shares[index] = room - extra, shares[index] + extra
    texts = [
        _frame(parts[index], bodies[index] if share >= sizes[index] else _cut(bodies[index], share))
        for index, share in sorted(shares.items())
    ]
    if len(shares) < len(parts) and tokens > estimate_tokens(_LEFT_OUT) + 2:
        texts.append(_LEFT_OUT.format(len(parts) - len(shares)))
    shortened = [part.source for index, part in enumerate(parts) if shares.get(index, -1) < sizes[index]]
    return Rendered("\n\n".join(texts), shortened)


def _frame(part: Part, body: str) -> str:
    labels = {"source": part.source, "applies_to": part.applies_to, "included_by": part.included_by}
    named = (f"{name}={json.dumps(text, ensure_ascii=False)}" for name, text in labels.items() if text)
    return f"<instructions {' '.join(named).replace('<', '&lt;')}>\n{body}\n</instructions>"


def _cut(body: str, tokens: int) -> str:
    start = cut_to_tokens(body, tokens - estimate_tokens(_CUT))
    whole_lines = start.rpartition("\n")[0]
    return (whole_lines if len(whole_lines) > len(start) // 2 else start) + _CUT
