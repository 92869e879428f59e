"""Emphasis, code spans and links within a block of Markdown."""

from collections.abc import Callable
from functools import cache
from typing import TYPE_CHECKING

from rich.text import Text

if TYPE_CHECKING:
    from markdown_it import MarkdownIt

# Parsing is slow on a flood of brackets or stars.
MAX_PARSED = 10_000
_STYLES = {"strong": "bold", "em": "italic", "s": "strike", "link": "underline"}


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
