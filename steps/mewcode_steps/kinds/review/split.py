"""Lays a diff out for a model, in as many parts as it takes."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from mewcode.process.git_names import quote_if_needed
from mewcode.workspace.diffs import FileDiff, split_lines

GUTTER_LEGEND = (
    "The number before a line is its line number in the new file; removed lines have none. "
    "A ~ after that number marks the continuation of a line that was too long for one part."
)
"""For the prompt that presents the parts."""

_HUNK_START = re.compile(r"@@ -\d+(?:,\d+)? \+(\d+)")
_MIN_ROOM = 32


class _Row(NamedTuple):
    number: int | None
    text: bytes

    def drawn(self, joint: bytes = b" ") -> bytes:
        return b"%5b%b%b\n" % (b"" if self.number is None else b"%d" % self.number, joint, self.text)


def sift(files: Sequence[FileDiff], made: Mapping[str, str]) -> tuple[list[FileDiff], dict[str, str]]:
    """Files that are `made` by tools are only named. Also returns what is left out, and why."""
    shown, left_out = [], {}
    for file in files:
        header, _, hunks = file.patch.partition("\n@@ ")
        if file.binary:
            left_out[file.path] = (
                "stored by a git filter" if "git filter" in header else "binary or too large"
            )
        elif hunks and (why := made.get(file.path)):
            added, removed = (hunks.count(f"\n{sign}") for sign in "+-")
            note = f"Not shown, as it is {why}: {added:,} lines added, {removed:,} removed\n"
            left_out[file.path], file = why, replace(file, patch=f"{header.splitlines()[0]}\n{note}")
        shown.append(file)
    return shown, left_out


def split_diff(files: Sequence[FileDiff], max_bytes: int) -> list[str]:
    """Parts of at most `max_bytes` of UTF-8 that together hold every line, in order.

    Raises ValueError if the limit leaves no room beside a file's header.
    """
    blocks = (block for file in files for block in _blocks(file, max_bytes))
    return [part.decode() for part in _packed(blocks, max_bytes)]


def _blocks(file: FileDiff, max_bytes: int) -> list[bytes]:
    """The file in as few pieces as fit, each under its header."""
    header, hunks = _parse(file)
    drawn = [b"".join(row.drawn() for row in hunk) for hunk in hunks]
    room = max_bytes - len(header)
    if sum(map(len, drawn)) <= room:
        return [header + b"".join(drawn)]
    if room < _MIN_ROOM:
        raise ValueError(
            f"Parts of {max_bytes} bytes are too small for the diff of {file.path}. "
            f"Allow at least {len(header) + _MIN_ROOM}."
        )
    units: list[bytes] = []
    for hunk, whole in zip(hunks, drawn, strict=True):
        units += [whole] if len(whole) <= room else (piece for row in hunk for piece in _pieces(row, room))
    return [header + body for body in _packed(units, room)]


def _parse(file: FileDiff) -> tuple[bytes, list[list[_Row]]]:
    header = b""
    hunks: list[list[_Row]] = []
    number: int | None = None
    for line in split_lines(file.patch):
        text = line.removesuffix("\n").encode(errors="replace")
        if start := _HUNK_START.match(line):
            number = int(start[1])
            hunks.append([_Row(None, text)])
        elif not hunks:
            header += text + b"\n"
        elif number is not None and line[0] in " +":
            hunks[-1].append(_Row(number, text))
            number += 1
        else:
            if line.startswith("diff --git "):  # a file whose type changed has a second header
                number = None
            hunks[-1].append(_Row(None, text))
    if not header and (hunks or file.binary):
        header = f"{'Binary file' if file.binary else 'File'} {quote_if_needed(file.path)}\n".encode()
    return header, hunks


def _pieces(row: _Row, room: int) -> Iterator[bytes]:
    width = room - len(_Row(row.number, b"").drawn())
    start = 0
    while True:
        end = start + width
        while end < len(row.text) and row.text[end] & 0xC0 == 0x80:  # inside a character
            end -= 1
        yield _Row(row.number, row.text[start:end]).drawn(b"~" if start else b" ")
        if end >= len(row.text):
            return
        start = end


def _packed(units: Iterable[bytes], room: int) -> Iterator[bytes]:
    part = bytearray()
    for unit in units:
        if len(part) + len(unit) > room:
            yield bytes(part)
            part.clear()
        part += unit
    if part:
        yield bytes(part)
