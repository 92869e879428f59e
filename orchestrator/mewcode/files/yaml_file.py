"""Parses YAML with none of YAML 1.1's guesses and within fixed limits, and explains its syntax errors."""

import copy
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from mewcode.base.errors import InvalidFile, Problem, suggest
from mewcode.files.document import Document, Place
from mewcode.files.model import Unquoted
from mewcode.files.text import read_text

MAX_DEPTH = 64
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"
MAX_VALUES = 100_000
MAX_EXPANDED_CHARACTERS = 4 * 1024 * 1024
# No leading zeros, base 60, hex or dates; `123e45` is more often a commit than a number.
_TYPED = re.compile(
    r"true|True|TRUE|false|False|FALSE"
    r"|[-+]?(?:0|[1-9][0-9]{0,30})(?:\.[0-9]+(?:[eE][-+]?[0-9]{1,2})?|[eE][-+][0-9]{1,2})?|[-+]?\.[0-9]+"
)
_NULLS = ("", "~", "null", "Null", "NULL")
_STRING_TAG = "tag:yaml.org,2002:str"
_STANDARD_TAGS = {
    f"tag:yaml.org,2002:{name}" for name in ("str", "int", "float", "bool", "map", "seq", "null")
}
# YAML 1.1 breaks lines at these, though no editor does. Noncharacters stand in while parsing.
HIDE_BREAKS = {0x85: 0xFDD0, 0x2028: 0xFDD1, 0x2029: 0xFDD2}
_SHOW_BREAKS = {hidden: shown for shown, hidden in HIDE_BREAKS.items()} | {0xFDD3: 9}
MAX_SYNTAX_ERRORS = 20
_LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_VALUE = re.compile(r"(?P<head>\s*(?:- +)*(?:[\w.-]+: +|(?<=- )))(?P<value>\S.*?)\s*")
_IN_BRACKETS = re.compile(
    r"""(?:"[^"]*"|'[^']*')|(?:(?<=: )|(?<=, )|(?<=\[))(\{\{[^{}]*\}\}|\$\{\w+\})(?= *[,}\]])"""
)
_SURROGATE_PAIR = re.compile(r"(\\\\)|\\u[dD][89abAB][0-9a-fA-F]{2}\\u[dD][c-fC-F][0-9a-fA-F]{2}")
_UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x84\x86-\x9f\ufffe\uffff]")


class YamlFault(Exception):
    """Ends parsing. With `needs_quotes`, quoting the line's value would mend it."""

    def __init__(self, mark: Any, message: str, hint: str = "", *, needs_quotes: bool = False) -> None:
        self.line: int = mark.line + 1
        self.column: int = mark.column + 1
        self.message = message
        self.hint = hint
        self.needs_quotes = needs_quotes


class _Anchored(NamedTuple):
    value: Any
    place: Place
    values: int
    characters: int
    depth: int


class TreeBuilder:
    def __init__(self, document: Document, events: Iterator[Any]) -> None:
        self._document = document
        self._events = events
        self._anchors: dict[str, _Anchored] = {}
        self._values = self._characters = self._deepest = 0

    def build(self) -> None:
        for event in self._events:
            if isinstance(event, yaml.DocumentStartEvent):
                value, place = self._node(next(self._events), 0)
                if value is not None and self._document.data is not None:
                    raise YamlFault(
                        event.start_mark, "a second YAML document starts here", "Keep one per file."
                    )
                if value is not None:
                    self._document.data, self._document.root = value, place

    def _node(self, event: Any, depth: int) -> tuple[Any, Place]:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag and event.tag not in _STANDARD_TAGS:
            raise YamlFault(event.start_mark, "a leading '!' makes a YAML tag", needs_quotes=True)
        values, characters, deepest_outside = self._values, self._characters, self._deepest
        self._deepest = 0
        self._count(event, 1, len(getattr(event, "value", "")), depth)
        place = Place(event.start_mark.line + 1, event.start_mark.column + 1, event.end_mark.line + 1)
        if isinstance(event, yaml.ScalarEvent):
            value = self._scalar(event)
        elif isinstance(event, yaml.SequenceStartEvent):
            value = self._sequence(place, depth + 1)
        else:
            value = self._mapping(place, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(
                value, place, self._values - values, self._characters - characters, self._deepest - depth
            )
        self._deepest = max(self._deepest, deepest_outside)
        return value, place

    def _count(self, event: Any, values: int, characters: int, depth: int) -> None:
        self._values += values
        self._characters += characters
        self._deepest = max(self._deepest, depth)
        if depth > MAX_DEPTH:
            raise YamlFault(event.start_mark, TOO_DEEP, "Flatten it.")
        if self._values > MAX_VALUES or self._characters > MAX_EXPANDED_CHARACTERS:
            message = f"holds more than {MAX_VALUES:,} values or 4 MiB of text, with aliases expanded"
            raise YamlFault(event.start_mark, message, "Use fewer aliases, or split the file.")

    def _alias(self, event: Any, depth: int) -> tuple[Any, Place]:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            message = f"'*{event.anchor}' is an alias, but no finished anchor has that name"
            hint = suggest(event.anchor, self._anchors)
            if hint.startswith("Did"):
                raise YamlFault(event.start_mark, message, hint)
            raise YamlFault(
                event.start_mark, message, "Define it above, or quote the value.", needs_quotes=True
            )
        self._count(event, anchored.values, anchored.characters, depth + anchored.depth)
        return copy.deepcopy(anchored.value), copy.copy(anchored.place)

    def _scalar(self, event: Any) -> Any:
        text: str = event.value if event.value.isascii() else event.value.translate(_SHOW_BREAKS)
        if event.style or event.tag == _STRING_TAG:
            return text
        end = event.end_mark
        rest = "".join(self._document.lines[end.line : end.line + 1])[end.column :]
        if lost := re.match(r"\s+(#\w.*)" if not text else r" (#\d.*)", rest):
            self._document.warnings.append(
                self._document.problem_at(
                    end.line + 1,
                    end.column + 2,
                    f"'{lost[1][:40]}' is read as a comment",
                    "Put the value in quotes if that is part of it.",
                )
            )
        if text in _NULLS:
            return None
        return Unquoted(text) if _TYPED.fullmatch(text) else text

    def _sequence(self, place: Place, depth: int) -> list[Any]:
        items: list[Any] = []
        while not isinstance(event := next(self._events), yaml.SequenceEndEvent):
            value, place.children[len(items)] = self._node(event, depth)
            items.append(value)
        return items

    def _mapping(self, place: Place, depth: int) -> dict[str, Any]:
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        lines: dict[str, int] = {}
        while not isinstance(event := next(self._events), yaml.MappingEndEvent):
            key = self._key(event, depth)
            value, child = self._node(next(self._events), depth)
            child.line, child.column = event.start_mark.line + 1, event.start_mark.column + 1
            if key in lines:
                message = f"'{key}' is given twice, on lines {lines[key]} and {child.line}"
                self._document.problems.append(
                    self._document.problem_at(child.line, child.column, message, "Remove one of them.")
                )
            elif key == "<<" and not getattr(event, "style", None):
                self._merge(event, value, child, merged, place)
            else:
                own[key], place.children[key] = value, child
            lines.setdefault(key, child.line)
        return merged | own

    def _merge(self, event: Any, value: Any, source: Place, merged: dict[str, Any], place: Place) -> None:
        """The mapping's own keys win, then those of the earlier source."""
        sources = zip(value, source.children.values(), strict=True) if isinstance(value, list) else None
        for mapping, origin in sources or [(value, source)]:
            if not isinstance(mapping, dict):
                raise YamlFault(event.start_mark, "'<<' merges mappings only", "Write it as <<: *anchor.")
            for key, item in mapping.items():
                merged.setdefault(key, item)
                place.children.setdefault(key, origin.children[key])

    def _key(self, event: Any, depth: int) -> str:
        if not isinstance(event, yaml.ScalarEvent):
            raise YamlFault(event.start_mark, "a key must be plain text", needs_quotes=True)
        self._count(event, 1, len(event.value), depth)
        key: str = event.value.translate(_SHOW_BREAKS)
        if not event.style and key[:1].isspace():
            message = f"the line is indented with a special space (U+{ord(key[0]):04X})"
            raise YamlFault(event.start_mark, message, "Indent with ordinary spaces.")
        return key


def read_document(path: Path, name: str | None = None) -> Document:
    name = name or str(path)
    return parse_document(read_text(path, name), name)


def _join_surrogates(lines: list[str], mark: Any) -> bool:
    """JSON writes a character beyond the first plane as two escapes, which YAML does not know."""
    before: str = lines[mark.line]
    lines[mark.line] = _SURROGATE_PAIR.sub(lambda pair: pair[1] or json.loads(f'"{pair[0]}"'), before)
    return bool(lines[mark.line] != before)


def _mend_tab(lines: list[str], error: yaml.MarkedYAMLError) -> bool:
    """The parser refuses two tabs that YAML allows: on a blank line, and at the start of a block's text."""
    number = error.problem_mark.line if error.problem_mark else len(lines)
    before = lines[number] if number < len(lines) else ""
    if "\t" in before and not before.strip():
        lines[number] = ""
    elif "block scalar" in (error.context or "") and _opens_block(lines[:number], before):
        lines[number] = re.sub(r"^( +)\t", "\\1\ufdd3", before)
    return number < len(lines) and lines[number] != before


def _opens_block(above: list[str], line: str) -> bool:
    header = next((each for each in reversed(above) if each.strip()), "")
    is_deeper = len(line) - len(line.lstrip(" ")) > len(header) - len(header.lstrip(" -"))
    return is_deeper and bool(re.search(r"[|>][-+]?\s*(#.*)?$", header))


def parse_document(text: str, name: str) -> Document:
    """Raises `InvalidFile` if there is no data to check further; else leaves faults in `problems`.

    A value that only lacks quotes is reported and then read as if it had them, so that one
    pass shows the file's other errors too.
    """
    original = Document(name, text)
    if control := _UNPRINTABLE.search(text):
        line = text.count("\n", 0, control.start()) + 1
        message = f"contains the control character U+{ord(control[0]):04X}"
        raise InvalidFile([original.problem_at(line, 1, message, "Remove it.")])
    lines = _unfenced(text).translate(HIDE_BREAKS).split("\n")
    problems: list[Problem] = []
    for _ in range(MAX_SYNTAX_ERRORS + min(text.lower().count("\\ud8") + text.count("\t"), 200)):
        document = Document(name, text, problems=list(problems))
        try:
            TreeBuilder(document, yaml.parse("\n".join(lines), Loader=_LOADER)).build()
            return document
        except yaml.MarkedYAMLError as error:
            if "Unicode character escape" in (error.problem or "") and _join_surrogates(
                lines, error.problem_mark
            ):
                continue
            if _mend_tab(lines, error):
                continue
            fault = YamlFault(error.problem_mark, f"invalid YAML: {error.problem}", needs_quotes=True)
            opened = error.context_mark.line + 1 if error.context_mark else fault.line
            if re.search("flow|quoted|simple key", error.context or "") and opened != fault.line:
                fault.line, fault.column = opened, 1
            if "nesting depth" in (error.problem or ""):  # The scanner looks ahead, and may get there first.
                fault = YamlFault(error.problem_mark, TOO_DEEP, "Flatten it.")
        except YamlFault as error:
            fault = error
        problem, mended = _explain(original, lines, fault)
        if problems and problems[-1].line == problem.line:
            problems.pop()  # Quotes did not mend the line, so they were not what it lacked.
        problems.append(problem)
        if not mended:
            break
    raise InvalidFile(problems)


def _unfenced(text: str) -> str:
    """Blanks the Markdown fence around a file that was copied from a page. Lines keep their numbers."""
    fenced = re.fullmatch(r"(\s*)```(?:ya?ml)? *(\n.*\n)```\s*", text, re.DOTALL)
    return fenced[1] + fenced[2] if fenced else text


def _explain(document: Document, lines: list[str], fault: YamlFault) -> tuple[Problem, bool]:
    """Also mends the line in `lines`, if it can."""
    number = min(fault.line, len(lines))
    line = lines[number - 1]
    message, hint, mended = fault.message, fault.hint, False
    if not fault.needs_quotes:
        pass
    elif "\t" in line[: len(line) - len(line.lstrip())]:
        message, hint = "the line is indented with a tab", "YAML is indented with spaces. Replace the tab."
    elif (match := _VALUE.fullmatch(line)) and (reason := _why_quotes(match["value"])):
        quoted = _quote(match["value"])
        message, hint, mended = reason, f"Put it in quotes: {match['head'].strip()} {quoted}", True
        lines[number - 1] = match["head"] + quoted
    elif (requoted := _IN_BRACKETS.sub(_quote_match, line)) != line:
        message, hint = "inside brackets, a value with braces needs quotes", f"Write: {requoted.strip()}"
        lines[number - 1], mended = requoted, True
    elif odd := re.search("[\uff1a\u00a0\u3000]", "\n".join(lines[max(0, number - 2) : number])):
        hint = f"This line or the one above has U+{ord(odd[0]):04X}; YAML needs an ASCII colon and spaces."
    else:
        hint = (
            hint
            or "Check the indentation here and above, and quote values that have {{, @, * or ': ' in them."
        )
    return document.problem_at(number, fault.column, message, hint), mended


def _why_quotes(value: str) -> str:
    if re.fullmatch(r"""(?:'(?:[^']|'')*'|"(?:[^"\\]|\\["\\nt/])*")\s*(?:#.*)?""", value):
        return ""
    if value.startswith("{{"):
        return "a value that starts with '{{' needs quotes"
    if value[0] in "@*`%!" or re.match(r"&(?![\w-]+ )|\[ .* \]|\[\[ |[|>]\s*[^\s#+\d-]", value):
        return f"a value that starts with '{value[0]}' needs quotes"
    if re.fullmatch(r'"[^"]*\\[^"]*"', value):
        return "a backslash in double quotes starts an escape"
    if re.fullmatch(r"""(["']).*\1.+""", value):
        return "text follows the closing quote"
    if value[0] not in "{[\"'" and re.search(r":(\s|$)", value):
        return "a value that contains ': ' needs quotes"
    return ""


def _quote_match(match: re.Match[str]) -> str:
    return _quote(match[1]) if match[1] else match[0]


def _quote(value: str) -> str:
    if re.fullmatch(r'"[^"]*\\[^"]*"', value):
        value = value[1:-1]
    if '"' in value or "\\" in value:
        return "'" + value.replace("'", "''") + "'"
    return json.dumps(value, ensure_ascii=False)
