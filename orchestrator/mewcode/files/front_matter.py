"""Markdown files that may start with a block of YAML between `---` lines."""

import json
import re
from dataclasses import replace
from pathlib import Path

from mewcode.base.errors import InvalidFile, Problem
from mewcode.files.document import Document
from mewcode.files.text import read_text
from mewcode.files.yaml_file import parse_document

PROSE_KEYS = frozenset({"description", "argument-hint", "argument_hint", "when-to-use", "when_to_use"})
"""Their values are text even where YAML sees more, as in `argument-hint: [file]`."""
_ENTRY = re.compile(r"(?P<key>[^\W\d][\w.-]*) *[:\uff1a](?P<value>.*)")
_NESTED = re.compile(r"(?P<head> *- +| +[\w.-]+: +)(?P<value>\S.*)")
_BLOCK_HEADER = re.compile(r"[|>][-+\d]{0,2}(?:\s+#.*)?")
_MISREAD_PROSE = re.compile(r"""[\[{]|[^"'#|>](?s:.*?)\S +#\w""")
"""YAML would take `[file]` for a list, and end `Fix #12` at the hash."""
_PAIRS = {"[": "]", "{": "}", "(": ")"}
MAX_FRONT_MATTER_CHARACTERS = 64_000
_OPENING = re.compile(r"\s*?^---[^\S\n]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[^\S\n]*$", re.MULTILINE)


def add_missing_quotes(text: str) -> str:
    """Every line keeps its number. What is valid keeps its meaning, and what is unfinished stays so."""
    lines, anchors = text.split("\n"), set(re.findall(r"&([\w-]+)", text))
    starts = [number for number, line in enumerate(lines) if line[:1] not in ("", " ", "\t", "-", "#")]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        if entry := _ENTRY.fullmatch(lines[start]):
            lines[start:end] = _mend_entry(
                entry["key"], entry["value"].strip(), lines[start + 1 : end], anchors
            )
    return "\n".join(lines)


def split_list(text: str) -> list[str]:
    """Splits at the commas that stand outside brackets, so that `*.{ts,tsx}` stays whole."""
    items, depth, start = [], 0, 0
    for index, character in enumerate(text):
        depth += (character in _PAIRS) - (character in _PAIRS.values() and depth > 0)
        if character in ",\uff0c" and depth == 0:
            items.append(text[start:index])
            start = index + 1
    return [_unquoted(item.strip()) for item in (*items, text[start:]) if item.strip()]


def _mend_entry(key: str, value: str, rest: list[str], anchors: set[str]) -> list[str]:
    lines = [f"{key}: {value}", *rest]
    is_prose = key in PROSE_KEYS
    if _BLOCK_HEADER.fullmatch(value) or _is_alias(value, anchors):
        return lines
    if not (is_prose and _MISREAD_PROSE.match("\n".join([value, *rest]).lstrip())) and _is_valid(
        "\n".join(lines)
    ):
        return lines
    if not value and not is_prose:
        return [lines[0], *_mend_nested(rest, anchors)]
    continued = [line for line in rest if line.strip() and not line.lstrip().startswith("#")]
    if any(not line.startswith(" ") for line in continued):
        return lines
    # Under a key that takes no prose, an indented `key: value` is a slip, not more of the sentence.
    if not is_prose and any(re.match(r" +[\w-]+: ", line) for line in continued):
        return lines
    quoted = _quoted(" ".join([value, *map(str.strip, continued)]).strip(), is_prose=is_prose)
    return [f"{key}: {quoted}", *[""] * len(rest)] if quoted else lines


def _mend_nested(lines: list[str], anchors: set[str]) -> list[str]:
    mended, block_indent = [], None
    for line in lines:
        indent = len(line) - len(line.lstrip())
        if block_indent is not None and line.strip() and indent <= block_indent:
            block_indent = None
        if block_indent is None and (nested := _NESTED.fullmatch(line.rstrip())):
            head, value = nested["head"], nested["value"]
            if _BLOCK_HEADER.fullmatch(value.rpartition(": ")[2]):
                block_indent = indent
            elif not (_is_alias(value, anchors) or _is_valid(line.strip())):
                line = head + (_quoted(value, is_prose=False) or value)
        mended.append(line)
    return mended


def _is_alias(value: str, anchors: set[str]) -> bool:
    return value.startswith("*") and value[1:] in anchors


def _is_valid(text: str) -> bool:
    try:
        return not parse_document(text, "").problems
    except InvalidFile:
        return False


def _quoted(value: str, *, is_prose: bool) -> str:
    """Empty for a bracket or quote that never closes: that is a mistake, and reported as one."""
    opener = value[:1]
    closer = _PAIRS[opener] if opener in ("[", "{") else opener if opener in ("'", '"') else ""
    if closer and closer not in value[1:]:
        return ""
    if not value.endswith(("'", '"')):
        value = re.sub(r"\s#\s.*", "", value).rstrip()
    if not is_prose and opener == "[" and value.endswith("]") and not re.search(r"\]\s+\[", value):
        return json.dumps(split_list(value[1:-1]), ensure_ascii=False)
    return json.dumps(_unquoted(value), ensure_ascii=False)


def _unquoted(value: str) -> str:
    """Takes off quotes that enclose all of it. An apostrophe within a word closes nothing."""
    quote, inner = value[:1], value[1:-1]
    if len(value) < 2 or quote not in ("'", '"') or not value.endswith(quote):
        return value
    return value if quote in re.sub(r"(?<=\w)'(?=\w)", "", inner) else inner


def read_markdown(path: Path, name: str | None = None) -> tuple[Document, str]:
    """The front matter, for `validate_document`, and the body. Raises `InvalidFile`."""
    name = name or str(path)
    return split_front_matter(read_text(path, name), name)


def split_front_matter(text: str, name: str) -> tuple[Document, str]:
    """A value that only lacks quotes, as in `globs: *.py`, is read as if it had them."""
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))
    opening = _OPENING.match(text)
    if opening is None:
        return Document(name, ""), text.strip()
    line = opening[0].count("\n") + 1
    closing = _CLOSING.search(text, opening.end())
    if closing is None:
        raise InvalidFile([Problem(name, "the front matter never ends", line, 1, "---", "End it with ---.")])
    if closing.start() - opening.end() > MAX_FRONT_MATTER_CHARACTERS:
        message = f"the front matter is over the limit of {MAX_FRONT_MATTER_CHARACTERS:,} characters"
        raise InvalidFile([Problem(name, message, line, 1, "---", "Move the long text below it.")])
    # Blank lines stand in for the opening, so that errors name the file's own line numbers.
    matter = "\n" * (line - 1) + text[opening.end() : closing.start()]
    document = parse_document(add_missing_quotes(matter), name)
    return replace(document, text=matter), text[closing.end() :].strip()
