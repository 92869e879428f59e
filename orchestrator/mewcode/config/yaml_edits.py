"""Changes one value in YAML text, and leaves every other character as it was written.

A library that loads and dumps would lay the whole file out anew. So the text is spliced at the
parser's marks, and an edit counts only if the result reads as it should.
"""

import copy
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from mewcode.base.errors import InvalidFile, MewError
from mewcode.files.document import Location
from mewcode.files.model import plain_data
from mewcode.files.yaml_file import parse_document

_PLAIN = re.compile(r"(?!(?:true|false|null|yes|no|on|off)\Z)[a-z][\w./-]*", re.ASCII | re.IGNORECASE)


def edited(text: str, name: str, location: Location, value: Any) -> str:
    """None removes the value. An index one past a list's end appends, and missing mappings are made."""
    expected = _pruned(_with(plain_data(parse_document(text, name).data), location, value))
    with suppress(yaml.YAMLError):
        for candidate in _Splicer(text).candidates(location, value):
            with suppress(InvalidFile):
                document = parse_document(candidate, name)
                if not document.problems and _pruned(plain_data(document.data)) == expected:
                    return candidate
    raise MewError(
        f"{name} is written in a way that cannot be edited safely, as with a Markdown fence, or an anchor "
        f"or alias at {'.'.join(map(str, location))}. A person must make this change."
    )


def appended(text: str, name: str, location: Location, present: Any, item: Any) -> str:
    """To the list that is `present` at `location`. A lone value there becomes a list."""
    if present is None or isinstance(present, list):
        return edited(text, name, (*location, len(present or ())), item)
    return edited(text, name, location, [present, item])


def _with(data: Any, location: Location, value: Any) -> Any:
    if not location:
        return value
    step, rest = location[0], location[1:]
    if isinstance(step, str):
        mapping = dict(data) if isinstance(data, dict) else {}
        return mapping | {step: _with(mapping.get(step), rest, value)}
    items = copy.copy(data) if isinstance(data, list) else []
    items[step : step + 1] = [_with(items[step] if step < len(items) else None, rest, value)]
    return [item for item in items if item is not None]


def _pruned(data: Any) -> Any:
    """A key whose last entry has gone reads as absent."""
    if isinstance(data, dict):
        return {key: kept for key, item in data.items() if (kept := _pruned(item)) is not None} or None
    return ([_pruned(item) for item in data] or None) if isinstance(data, list) else data


class _Splicer:
    def __init__(self, text: str) -> None:
        self._text = text
        self._is_json = bool(re.match(r'\s*\{\s*["}]', text))

    def candidates(self, location: Location, value: Any) -> Iterator[str]:
        node, entry, parent = yaml.compose(self._text, yaml.SafeLoader), None, None
        if node is None or isinstance(node, yaml.ScalarNode):
            yield self._with_lines(len(self._text.rstrip()), 0, _with(None, location, value))
            return
        for depth, step in enumerate(location):
            if isinstance(node, yaml.ScalarNode):
                location, value = location[:depth], _with(None, location[depth:], value)
                break
            entries = _entries(node)
            if step not in entries:
                yield self._added(node, _with(None, location[depth:], value))
                return
            parent, entry = node, entries[step]
            node = entry[1]
        assert entry
        yield from self._removed(parent, *entry) if value is None else self._replaced(parent, *entry, value)

    def _added(self, node: Any, addition: Any) -> str:
        if not node.flow_style:
            return self._with_lines(self._end(node), node.start_mark.column, addition)
        inner = self._inline(addition)[1:-1]
        if not node.value:
            return self._spliced(node.start_mark.index + 1, node.start_mark.index + 1, inner)
        first, last = list(_entries(node).values())[-1]
        lead = self._text[self._line_start(first.start_mark.index) : first.start_mark.index]
        gap = " " if lead.strip() else f"\n{lead}"
        return self._spliced(self._end(last), self._end(last), f",{gap}{inner}")

    def _replaced(self, parent: Any, first: Any, node: Any, value: Any) -> Iterator[str]:
        start, end = node.start_mark.index, self._end(node)
        if not parent.flow_style and first is not node and (start >= end or _is_block(node)):
            colon = self._text.index(":", first.end_mark.index) + 1
            if value and isinstance(value, dict | list):
                emptied = _Splicer(self._spliced(colon, max(colon, end), ""))
                yield emptied._with_lines(colon, first.start_mark.column + 2, value)
            yield self._spliced(colon, max(colon, end), f" {self._inline(value)}")
        yield self._spliced(start, end, self._inline(value))

    def _removed(self, parent: Any, first: Any, node: Any) -> Iterator[str]:
        text, start, end = self._text, first.start_mark.index, self._end(node)
        line_start, line_end = self._line_start(start), self._line_end(end)
        if not parent.flow_style:
            yield self._spliced(line_start, line_end + 1, "")
            # The dash may stand on a line of its own.
            yield self._spliced(self._line_start(max(0, text.rfind("-", 0, start))), line_end + 1, "")
        elif comma := re.match(r"\s*, *", text[end:]):
            is_alone = not (text[line_start:start].strip() or text[end + comma.end() : line_end].strip())
            start, end = (line_start, line_end + 1) if is_alone else (start, end + comma.end())
            yield self._spliced(start, end, "")
        else:
            if (before := text[:start].rstrip()).endswith(","):
                yield self._spliced(len(before) - 1, end, "")
            yield self._spliced(start, end, "")

    def _with_lines(self, after: int, indent: int, value: Any) -> str:
        """Below the line that holds the position `after`."""
        lines = [" " * indent + line for line in self._block(value)]
        if not self._text.strip():
            return "\n".join([*lines, ""])
        end = self._line_end(after)
        return self._spliced(end, end, "\n".join(["", *lines]))

    def _block(self, value: Any) -> Iterator[str]:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            lead = "-" if isinstance(key, int) else f"{self._inline(key)}:"
            if not (item and isinstance(item, dict | list)):
                yield f"{lead} {self._inline(item)}"
                continue
            lines = [f"  {line}" for line in self._block(item)]
            yield from [f"-{lines[0][1:]}", *lines[1:]] if lead == "-" else [lead, *lines]

    def _inline(self, value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{self._inline(k)}: {self._inline(v)}" for k, v in value.items()) + "}"
        if isinstance(value, list):
            return "[" + ", ".join(map(self._inline, value)) + "]"
        if isinstance(value, str) and not self._is_json and _PLAIN.fullmatch(value):
            return value
        # What cannot be seen is written as an escape, so that a diff shows it.
        return "".join(map(_visible, json.dumps(value, ensure_ascii=False)))

    def _end(self, node: Any) -> int:
        """A block's own end mark lies past the comments that follow it."""
        if _is_block(node):
            first, last = list(_entries(node).values())[-1]
            # An alias has the marks of its anchor.
            return max(self._end(last), 0 if first is last else self._end(first), int(node.start_mark.index))
        return len(self._text[: node.end_mark.index].rstrip())

    def _line_start(self, position: int) -> int:
        return self._text.rfind("\n", 0, position) + 1

    def _line_end(self, position: int) -> int:
        return f"{self._text}\n".index("\n", position)

    def _spliced(self, start: int, end: int, new: str) -> str:
        return self._text[:start] + new + self._text[end:]


def _entries(node: Any) -> dict[str | int, tuple[Any, Any]]:
    """By key or index, the node that an entry starts with and that of its value."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: (key, value) for key, value in node.value}
    return {index: (item, item) for index, item in enumerate(node.value)}


def _is_block(node: Any) -> bool:
    return isinstance(node, yaml.CollectionNode) and not node.flow_style


def _visible(char: str) -> str:
    if char.isprintable():
        return char
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"
