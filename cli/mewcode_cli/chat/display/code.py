"""Highlights code, also as it arrives. Lines get no border, padding or breaks, so that they copy cleanly."""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

from rich.text import Text

BATCH = 12
USUAL_CONTEXT = 60
MAX_CONTEXT = 300
# Some lexers take quadratic time on a long line.
MAX_HIGHLIGHTED_LINE = 1000
_STYLES = {
    "Comment": "dim",
    "Comment.Preproc": "magenta",
    "Keyword": "magenta",
    "Keyword.Type": "cyan",
    "Operator.Word": "magenta",
    "Literal.String": "green",
    "Literal.Number": "cyan",
    "Name.Builtin": "cyan",
    "Name.Attribute": "cyan",
    "Name.Variable": "cyan",
    "Name.Decorator": "cyan",
    "Name.Tag": "cyan",
    "Name.Class": "bold",
    "Name.Function": "bold",
    "Generic.Heading": "bold",
    "Generic.Subheading": "cyan",
    "Generic.Prompt": "dim",
    "Generic.Inserted": "green",
    "Generic.Deleted": "red",
}


@lru_cache(maxsize=64)
def _lexer(language: str) -> Any:
    """None for an unknown language. It leaves tabs as they are."""
    from rich.syntax import Syntax

    return Syntax("", language, tab_size=0).lexer


@lru_cache(maxsize=512)
def _style(token: tuple[str, ...]) -> str:
    return (_STYLES.get(".".join(token)) or _style(token[:-1])) if token else ""


def _lexed(lines: list[str], language: str) -> tuple[list[Text], list[bool]]:
    """The lines, and for each whether a string or a comment goes on after it."""
    texts, goes_on = [Text()], []
    if lexer := language and _lexer(language):
        source = "".join(f"{line if len(line) <= MAX_HIGHLIGHTED_LINE else ''}\n" for line in lines)
        for token, value in lexer.get_tokens(source):
            for index, part in enumerate(value.split("\n")):
                if index:
                    texts.append(Text())
                    goes_on.append("String" in token or "Multiline" in token)
                texts[-1].append(part, _style(token) or None)
    # The code is shown as it was written, whatever a lexer made of it.
    if len(goes_on) != len(lines):
        return [Text(line) for line in lines], [False] * len(lines)
    pairs = zip(texts, lines, strict=False)
    return [text if text.plain == line else Text(line) for text, line in pairs], goes_on


def highlighted(code: str, language: str) -> list[Text]:
    return _lexed(code.split("\n"), language)[0]


@dataclass
class CodeBlock:
    """A lexer cannot be resumed, so each batch is read along with a bounded number of earlier lines."""

    language: str
    _context: tuple[str, ...] = ()
    _pending: tuple[str, ...] = ()

    def copy(self) -> "CodeBlock":
        return replace(self)

    def add(self, line: str) -> list[Text]:
        self._pending += (line,)
        if len(self._pending) % BATCH:
            return []
        # Many lexers know a comment only once they see its end.
        source = "\n".join(self._pending)
        in_comment = source.rfind("/*") > source.rfind("*/") or source.rfind("<!--") > source.rfind("-->")
        return [] if in_comment and len(self._pending) < USUAL_CONTEXT else self.flush()

    def flush(self) -> list[Text]:
        lines, known = [*self._context, *self._pending], len(self._context)
        texts, goes_on = _lexed(lines, self.language)
        tops = (at for at in range(len(lines) - 1, 0, -1) if lines[at][:1].strip() and not lines[at - 1])
        context = lines[next((at for at in tops if not goes_on[at - 1]), 0) :]
        limit = MAX_CONTEXT if any(goes_on[-1:]) else USUAL_CONTEXT
        self._context, self._pending = tuple(context) if len(context) <= limit else (), ()
        return texts[known:]
