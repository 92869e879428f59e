"""Rows in columns, or one below the other where columns would not be readable."""

from collections.abc import Sequence
from itertools import zip_longest

from rich.text import Text

from mewcode_cli.chat.display.lines import wrapped

GAP = 2
NARROWEST_COLUMN = 22


def _widths(rows: Sequence[Sequence[Text]], width: int) -> list[int] | None:
    """Narrow columns keep their width, and the wide ones share the rest."""
    widths = [max(1, *(cell.cell_len for cell in column)) for column in zip(*rows, strict=True)]
    room = width - GAP * (len(widths) - 1)
    for done, index in enumerate(sorted(range(len(widths)), key=widths.__getitem__)):
        share = room // (len(widths) - done)
        if share < min(widths[index], NARROWEST_COLUMN):
            return None
        widths[index] = min(widths[index], share)
        room -= widths[index]
    return widths


def _row(cells: Sequence[Text], widths: Sequence[int], right: Sequence[bool]) -> list[Text]:
    lines = []
    for pieces in zip_longest(*map(wrapped, cells, widths), fillvalue=Text()):
        line = Text()
        for piece, width, is_right in zip_longest(pieces, widths, right[: len(widths)]):
            padding = " " * (width - piece.cell_len)
            line.append_text(Text.assemble(*((padding, piece) if is_right else (piece, padding)), " " * GAP))
        line.rstrip()
        lines.append(line)
    return lines


def _stacked(headings: Sequence[Text], cells: Sequence[Text], width: int) -> list[Text]:
    lines = wrapped(Text.assemble(cells[0], style="bold"), width)
    for heading, cell in zip(headings[1:], cells[1:], strict=True):
        if cell.plain:
            label = f"{heading.plain}: " if heading.plain and len(cells) > 2 else ""
            lines += wrapped(Text.assemble((label, "dim"), cell), width, "  ")
    return lines


def table(
    headings: Sequence[Text], rows: Sequence[Sequence[Text]], width: int, right: Sequence[bool] = ()
) -> list[Text]:
    """`right` says which columns are aligned to the right."""
    columns = max(map(len, [headings, *rows]))
    if not columns:
        return []
    headings, *rows = [[*row, *[Text()] * (columns - len(row))] for row in [headings, *rows]]
    widths = _widths([headings, *rows], width)
    if widths is None:
        return [line for row in rows or [headings] for line in _stacked(headings, row, width)]
    lines = []
    if any(heading.plain for heading in headings):
        lines += _row([Text.assemble(heading, style="bold") for heading in headings], widths, right)
        lines.append(Text((" " * GAP).join("─" * each for each in widths), "dim"))
    return lines + [line for row in rows for line in _row(row, widths, right)]
