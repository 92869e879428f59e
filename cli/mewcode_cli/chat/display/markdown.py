"""Markdown as it arrives. Only whole lines decide anything, so it does not matter how it was cut up."""

import re
from collections.abc import Callable
from copy import copy
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

from rich.text import Text

from mewcode_cli.chat.display.code import CodeBlock
from mewcode_cli.chat.display.lines import indented, wrapped
from mewcode_cli.chat.display.tables import table

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Parsing is slow on a flood of brackets or stars.
MAX_PARSED = 10_000
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}
# What is open is drawn anew for every frame, so it has to stay small.
MAX_PARAGRAPH_LINES = 12
MAX_TABLE_ROWS = 60
MAX_PREVIEWED = 4000
MAX_QUOTE_DEPTH = 3
_FENCE = re.compile(r"(`{3,}(?=[^`]*$)|~{3,})\s*([\w+#-]*)")
_HEADING = re.compile(r"(#{1,6}) +(.*)")
_ITEM = re.compile(r"([-+*]|\d{1,9}[.)]) +(?=\S)")
_ALIGNMENT = re.compile(r":?-+:?")
_BOXES = {"[ ] ": "☐ ", "[x] ": "☑ ", "[X] ": "☑ "}
_UNFINISHED_KEY = re.compile(r"(?![A-Z]?[a-z]{,13}\Z)[\w+/=-]{8,}\Z", re.ASCII)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt
    from markdown_it.rules_inline import StateInline

    class Parser(MarkdownIt):
        def normalizeLink(self, url: str) -> str:
            return url

    def bold_beside_punctuation(state: StateInline, silent: bool) -> bool:
        """CommonMark wants a space after `**注意:**`, which Chinese does not write."""
        start = state.pos + 2
        end = state.src.find("**", start, min(start + 200, state.posMax))
        inner = state.src[start:end]
        if not state.src.startswith("**", state.pos) or end < 0 or inner.isascii():
            return False
        if inner != inner.strip() or any(mark in inner for mark in "*`[\\\n"):
            return False
        if not silent:
            state.push("strong_open", "strong", 1)
            state.push("text", "", 0).content = inner
            state.push("strong_close", "strong", -1)
        state.pos = end + 2
        return True

    parser = Parser("commonmark", {"html": False}).enable("strikethrough")
    parser.inline.ruler.before("emphasis", "bold_beside_punctuation", bold_beside_punctuation)
    return parser


def inline(source: str, clean: Callable[[str], str]) -> Text:
    """`source` is clean, but an entity in it may stand for anything. A link shows where it leads."""
    if len(source) > MAX_PARSED or not any(mark in source for mark in "*_`[<&~\\"):
        return Text(source)
    text, opened = Text(), list[tuple[int, str]]()
    for token in _parser().parseInline(source)[0].children or ():
        if token.nesting > 0:
            opened.append((len(text), clean(str(token.attrs.get("href", "")))))
        elif token.nesting < 0:
            start, address = opened.pop()
            text.stylize(_STYLES[token.type.removesuffix("_close")], start)
            if address and address.removeprefix("mailto:") != text.plain[start:]:
                text.append(f" ({address})", "dim")
        elif token.type.endswith("break"):
            text.append("\n")
        elif token.type == "image":
            text.append(clean(token.content or "image"))
            text.append(clean(f" ({token.attrs['src']})"), "dim")
        else:
            text.append(clean(token.content), "cyan" if token.type == "code_inline" else None)
    return text


class _Item(NamedTuple):
    """An open list item: the column at which its content starts, as written and as drawn."""

    written: int
    drawn: int


class _Fence(NamedTuple):
    mark: str
    indent: int
    code: CodeBlock


def _cells(line: str) -> list[str]:
    cells = re.split(r"(?<!\\)\|", re.sub(r"^\||(?<!\\)\|$", "", line))
    return [cell.strip().replace("\\|", "|") for cell in cells]


class _Blocks:
    """Takes clean lines, and gives the drawn lines of the blocks that they finish."""

    def __init__(self, clean: Callable[[str], str], depth: int = 0) -> None:
        self._clean = clean
        self._depth = depth
        self._width = 0
        self._drawn: list[Text] = []
        self._has_drawn = self._wants_gap = False
        self._items: tuple[_Item, ...] = ()
        self._marker = ""
        self._paragraph: tuple[str, ...] = ()
        self._table: tuple[str, ...] = ()
        self._fence: _Fence | None = None
        self._quote: _Blocks | None = None

    def copy(self) -> "_Blocks":
        other = copy(self)
        other._fence = self._fence and self._fence._replace(code=self._fence.code.copy())
        other._quote = self._quote and self._quote.copy()
        return other

    def add(self, line: str, width: int) -> list[Text]:
        self._width, self._drawn = width, []
        if self._fence:
            self._add_code(self._fence, line)
        else:
            indent = len(line[: len(line) - len(line.lstrip())].expandtabs(4))
            self._add_prose(line.strip(), indent)
        return self._drawn

    def close(self, width: int) -> list[Text]:
        self._width, self._drawn = width, []
        if self._fence:
            self._draw(self._fence.code.flush())
        self._end_block()
        return self._drawn

    @property
    def _margin(self) -> int:
        return min(self._items[-1].drawn, self._width // 2) if self._items else 0

    def _draw(self, lines: list[Text]) -> None:
        if lines:
            self._drawn += [Text()] * (self._wants_gap and self._has_drawn) + lines
            self._has_drawn, self._wants_gap = True, False

    def _add_code(self, fence: _Fence, line: str) -> None:
        indent, text = len(line) - len(line.lstrip(" ")), line.strip()
        if text.startswith(fence.mark) and not text.strip(fence.mark[0]) and indent < fence.indent + 4:
            self._draw([*fence.code.flush(), Text(fence.mark, "dim")])
            self._fence = None
        else:
            self._draw(fence.code.add(line[min(indent, fence.indent) :]))

    def _add_prose(self, text: str, indent: int) -> None:
        if not text:
            self._end_block()
            self._wants_gap = True
        elif self._table and "|" in text:
            if len(self._table) - 2 >= MAX_TABLE_ROWS:
                head = self._table[:2]
                self._end_block()
                self._table, self._wants_gap = head, True
            self._table += (text,)
        elif self._starts_table(text):
            *before, headings = self._paragraph
            self._paragraph = tuple(before)
            self._end_block()
            self._table = (headings, text)
        elif self._paragraph and not self._items and len(text) > 2 and not text.strip("="):
            title, self._paragraph = " ".join(self._paragraph), ()
            self._draw_heading(title, 1)
        elif indent >= 4 and not (self._items or self._paragraph):
            self._end_block()
            self._draw([Text(" " * indent + text)])
        elif not self._start_block(text, indent):
            if not self._paragraph:
                self._leave_for(indent)
            elif len(self._paragraph) >= MAX_PARAGRAPH_LINES:
                self._end_block()
            self._paragraph += (text,)

    def _starts_table(self, text: str) -> bool:
        if not (self._paragraph and "|" in text and "|" in self._paragraph[-1]):
            return False
        return all(map(_ALIGNMENT.fullmatch, _cells(text)))

    def _start_block(self, text: str, indent: int) -> bool:
        if text[0] == ">" and self._depth < MAX_QUOTE_DEPTH:
            if not self._quote:
                self._leave_for(indent)
            self._quote = self._quote or _Blocks(self._clean, self._depth + 1)
            self._draw_quoted(self._quote.add(text[1:].removeprefix(" "), self._width - self._margin - 2))
        elif fence := _FENCE.match(text):
            self._leave_for(indent)
            self._fence = _Fence(fence[1], indent, CodeBlock(fence[2].lower()))
            self._draw([Text(text, "dim")])
        elif heading := _HEADING.match(text):
            self._leave_for(indent)
            title, _, last = heading[2].rpartition(" ")
            self._draw_heading(heading[2] if last.strip("#") or not title else title, len(heading[1]))
        elif text[0] in "-*_" and text.count(text[0]) > 2 and not text.strip(f"{text[0]} "):
            self._leave_for(indent)
            self._draw([Text("─" * min(self._width, 40), "dim")])
        elif item := _ITEM.match(text):
            self._leave_for(indent)
            self._start_item(item[1], text[item.end() :], indent + item.end())
        else:
            return False
        return True

    def _start_item(self, mark: str, text: str, column: int) -> None:
        self._marker = f"{mark} " if mark[0].isdigit() else "• "
        if text[:4] in _BOXES and not mark[0].isdigit():
            self._marker, text = _BOXES[text[:4]], text[4:]
        # Models often nest by two spaces, also below a number.
        self._items += (_Item(column - len(mark) + 1, self._margin + len(self._marker)),)
        self._paragraph = (text,)
        if _FENCE.match(text):
            self._paragraph = ("",)
            self._start_block(text, column)

    def _draw_heading(self, title: str, level: int) -> None:
        style = "bold underline" if level == 1 else "bold"
        self._wants_gap = True
        self._draw(wrapped(Text.assemble(inline(title, self._clean), style=style), self._width))

    def _draw_quoted(self, lines: list[Text]) -> None:
        self._draw(indented(lines, Text(f"{' ' * self._margin}│ ", "dim")))

    def _leave_for(self, indent: int) -> None:
        self._end_block()
        self._items = tuple(item for item in self._items if item.written <= indent)

    def _end_block(self) -> None:
        margin = self._margin
        if self._paragraph:
            text = inline("\n".join(self._paragraph), self._clean)
            self._draw(wrapped(text, self._width, self._marker.rjust(margin)))
        if self._table:
            headings, alignments, *rows = map(_cells, self._table)
            drawn = [[inline(cell, self._clean) for cell in row] for row in (headings, *rows)]
            right = [each.endswith(":") and not each.startswith(":") for each in alignments]
            self._draw(indented(table(drawn[0], drawn[1:], self._width - margin, right), " " * margin))
        if self._quote:
            self._draw_quoted(self._quote.close(self._width - margin - 2))
        self._marker, self._paragraph, self._table, self._quote = "", (), (), None


def without_unfinished_key(text: str) -> str:
    """The first half of a secret cannot be redacted, so a word that looks like a key waits for its end."""
    return text[:-200] + _UNFINISHED_KEY.sub("", text[-200:])


class MarkdownStream:
    """Lines of code are left as long as they are; all others fit the width."""

    def __init__(self, clean: Callable[[str], str]) -> None:
        self._clean = clean
        self._blocks = _Blocks(clean)
        self._unfinished: list[str] = []
        self._tail = ""
        self._preview: tuple[int, list[Text]] | None = None

    def feed(self, text: str, width: int) -> list[Text]:
        """The lines that will not change any more."""
        *ends, rest = text.split("\n")
        lines = []
        for end in ends:
            line, self._unfinished, self._tail = "".join([*self._unfinished, end]), [], ""
            lines += self._blocks.add(self._clean(line.removesuffix("\r")), width)
        self._unfinished.append(rest)
        self._tail, self._preview = (self._tail + rest)[-MAX_PREVIEWED:], None
        return lines

    def preview(self, width: int) -> list[Text]:
        """What is still open, as it would look if the text ended here."""
        if self._preview is None or self._preview[0] != width:
            blocks, tail = self._blocks.copy(), without_unfinished_key(self._clean(self._tail.rstrip("\r")))
            lines = blocks.add(tail, width) if tail.strip() else []
            self._preview = (width, lines + blocks.close(width))
        return self._preview[1]

    def close(self, width: int) -> list[Text]:
        return (self.feed("\n", width) if self._tail else []) + self._blocks.close(width)


def markdown(text: str, width: int, clean: Callable[[str], str]) -> list[Text]:
    stream = MarkdownStream(clean)
    return stream.feed(text, width) + stream.close(width)
