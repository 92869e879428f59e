"""Styled lines: breaking them at a width, and turning them into what a terminal reads."""

import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import pairwise

from rich.cells import cell_len, chop_cells
from rich.color import ColorSystem
from rich.style import Style
from rich.text import Text

# Chinese and Japanese break between any two characters, but punctuation stays with its word.
_WIDE = "\u2e80-\u9fff\uf900-\ufaff\uff00-\uff60\U00020000-\U0003ffff"
_WORD = re.compile(rf"[（《「『【“]?(?:[{_WIDE}]|[^ {_WIDE}]+)[，。、；：！？）》」』】”]* *| +")


def _breaks(text: str, width: int) -> Iterator[int]:
    used = 0
    for word in _WORD.finditer(text):
        size = cell_len(word[0].rstrip(" "))
        if used and used + size > width:
            yield word.start()
            used = 0
        at, pieces = word.start(), chop_cells(word[0].rstrip(" "), width) if size > width else []
        for piece in pieces[:-1]:
            yield (at := at + len(piece))
        used += cell_len(text[at : word.end()])


def _untabbed(text: Text) -> Text:
    if "\t" in text.plain:
        text = text.copy()
        text.expand_tabs(4)
    return text


def wrapped(text: Text, width: int, first: Text | str = "", rest: Text | str | None = None) -> list[Text]:
    """Broken between words. `first` leads the first line, and `rest` (by default blanks) the others."""
    lead = cell_len(str(first))
    rest = " " * lead if rest is None else rest
    lines: list[Text] = []
    for line in _untabbed(text).split("\n", allow_blank=True):
        for piece in line.divide(_breaks(line.plain, max(2, width - lead))):
            lines.append(Text.assemble(rest if lines else first, piece))
            lines[-1].rstrip()
    return lines


def folded(line: Text, width: int) -> list[Text]:
    """Broken at the edge, as a terminal would."""
    line = _untabbed(line)
    if line.cell_len <= width:
        return [line]
    offsets = [0]
    for piece in chop_cells(line.plain, max(2, width))[:-1]:
        offsets.append(offsets[-1] + len(piece))
    return list(line.divide(offsets[1:]))


def cut(line: Text, width: int) -> Text:
    line = _untabbed(line).copy()
    line.truncate(max(2, width), overflow="ellipsis")
    return line


def indented(lines: Sequence[Text], lead: Text | str) -> list[Text]:
    return [Text.assemble(lead, line) if line.plain or str(lead).strip() else line for line in lines]


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


@lru_cache(maxsize=256)
def _style(names: str, coloured: bool) -> Style:
    style = Style.parse(names)
    return style if coloured else style.without_color


def encoded(line: Text, *, coloured: bool) -> str:
    """With the terminal's own palette and no backgrounds, which suits light and dark themes alike."""
    plain = line.plain
    starting: dict[int, list[int]] = {0: [], len(plain): []}
    for index, span in enumerate(line.spans):
        starting.setdefault(min(span.start, len(plain)), []).append(index)
        starting.setdefault(min(span.end, len(plain)), [])
    edges, active, pieces = sorted(starting), list[int](), []
    for start, end in pairwise(edges):
        active = sorted(index for index in active + starting[start] if line.spans[index].end > start)
        names = " ".join(map(str, [line.style, *(line.spans[index].style for index in active)])).strip()
        pieces.append(_style(names, coloured).render(plain[start:end], color_system=ColorSystem.STANDARD))
    return "".join(pieces)
