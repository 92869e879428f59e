"""Finds the files that a Markdown text asks for with `@include PATH` or `@PATH`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

MAX_LINE_CHARACTERS = 4000
_LIST_MARK = r"(?:(?:[-*+]|\d{1,9}[.)])\s+)?"
_FENCE = re.compile(rf"[\s>]*{_LIST_MARK}(?P<fence>`{{3,}}+(?!.*`)|~{{3,}})(?P<info>.*)")
_DIRECTIVE = re.compile(rf"\s*{_LIST_MARK}@include\s+(?P<path>\S.*)")
_INDENTED_CODE = re.compile(r"(?: {4}|\t)(?!\s*(?:[-*+]|\d+[.)])\s)")
_CODE_OR_COMMENT = re.compile(r"(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)|<!--.*?(?:-->|$)")
_MENTION = re.compile(r"(?<![^\s(\u3000-\u9fff\uff00-\uffef])@((?:\\ |[^\s\u3001\u3002\uff08-\uff1f])+)")
_SURELY_A_PATH = re.compile(r"(?:\.{0,2}|~)/.+|.+\.(?:mdc?|markdown|txt|rst)", re.IGNORECASE)
_QUOTES = ('""', "''", "``", "<>", "\u201c\u201d", "\u2018\u2019")


class Include(NamedTuple):
    line: int
    """Counted from 1."""
    path: str
    is_certain: bool
    """False for what may be no file at all, such as `@alice`, `@types/node` or `@property`."""


def find_includes(text: str) -> Iterator[Include]:
    for number, line in _prose_lines(text):
        if "@" not in line or len(line) > MAX_LINE_CHARACTERS:
            continue
        if directive := _DIRECTIVE.fullmatch(line):
            path = directive["path"].partition("<!--")[0].strip()
            path = path[1:-1] if path[:1] + path[-1:] in _QUOTES else path.removeprefix("@")
            if path:
                yield Include(number, _as_posix(path), True)
            continue
        for mention in _MENTION.finditer(_CODE_OR_COMMENT.sub(" ", line)):
            if path := _as_posix(mention[1].partition("#")[0].rstrip(".,;:!?)")):
                yield Include(number, path, bool(_SURELY_A_PATH.fullmatch(path)))


def _as_posix(path: str) -> str:
    return path.replace("\\ ", " ").replace("\\", "/")


def _prose_lines(text: str) -> Iterator[tuple[int, str]]:
    """Those outside code blocks and comments."""
    fence, in_comment, may_start_code = "", False, True
    for number, line in enumerate(text.split("\n"), 1):
        marker = _FENCE.fullmatch(line[:MAX_LINE_CHARACTERS])
        if fence:
            if marker and marker["fence"].startswith(fence) and not marker["info"].strip():
                fence = ""
        elif in_comment:
            in_comment = "-->" not in line
        elif marker:
            fence = marker["fence"]
        elif line.lstrip().startswith("<!--") and "-->" not in line:
            in_comment = True
        elif not (may_start_code and _INDENTED_CODE.match(line)):
            may_start_code = not line.strip() or line.startswith("#")
            yield number, line
