"""Builds data from YAML's events, with none of YAML 1.1's guesses and within fixed limits."""

import copy
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import yaml

from mewcode.errors import suggest
from mewcode.files.document import Document, Place
from mewcode.files.model import Unquoted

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
_SHOW_BREAKS = {hidden: shown for shown, hidden in HIDE_BREAKS.items()}


class Fault(Exception):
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
                    raise Fault(event.start_mark, "a second YAML document starts here", "Keep one per file.")
                if value is not None:
                    self._document.data, self._document.root = value, place

    def _node(self, event: Any, depth: int) -> tuple[Any, Place]:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event, depth)
        if event.tag and event.tag not in _STANDARD_TAGS:
            raise Fault(event.start_mark, "a leading '!' makes a YAML tag", needs_quotes=True)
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
            raise Fault(event.start_mark, TOO_DEEP, "Flatten it.")
        if self._values > MAX_VALUES or self._characters > MAX_EXPANDED_CHARACTERS:
            message = f"holds more than {MAX_VALUES:,} values or 4 MiB of text, with aliases expanded"
            raise Fault(event.start_mark, message, "Use fewer aliases, or split the file.")

    def _alias(self, event: Any, depth: int) -> tuple[Any, Place]:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            message = f"'*{event.anchor}' is an alias, but no finished anchor has that name"
            hint = suggest(event.anchor, self._anchors)
            if hint.startswith("Did"):
                raise Fault(event.start_mark, message, hint)
            raise Fault(event.start_mark, message, "Define it above, or quote the value.", needs_quotes=True)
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
                raise Fault(event.start_mark, "'<<' merges mappings only", "Write it as <<: *anchor.")
            for key, item in mapping.items():
                merged.setdefault(key, item)
                place.children.setdefault(key, origin.children[key])

    def _key(self, event: Any, depth: int) -> str:
        if not isinstance(event, yaml.ScalarEvent):
            raise Fault(event.start_mark, "a key must be plain text", needs_quotes=True)
        self._count(event, 1, len(event.value), depth)
        key: str = event.value.translate(_SHOW_BREAKS)
        if not event.style and key[:1].isspace():
            message = f"the line is indented with a special space (U+{ord(key[0]):04X})"
            raise Fault(event.start_mark, message, "Indent with ordinary spaces.")
        return key
