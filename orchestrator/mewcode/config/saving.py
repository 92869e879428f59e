"""Writes settings files: one writer at a time, whole or not at all, and as their authors saved them."""

import codecs
import copy
import fcntl
import json
import os
import re
import stat
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from mewcode import paths
from mewcode.config.gating import ALLOW, Gated
from mewcode.config.trust import Trust
from mewcode.errors import InvalidFile, MewError
from mewcode.files.document import Document
from mewcode.files.yaml_file import parse_document, read_document

LOCAL_FILE = "config.local.yaml"
LOCK_SECONDS = 30
_ENCODINGS = (
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_SCALAR = r""""(?:[^"\\]|\\.)*"|'(?:[^']|'')*'|\w+(?:\(.*\))?\*?"""


@contextmanager
def settings_lock() -> Iterator[None]:
    """Held for milliseconds, and never across an `await`. It dies with the process."""
    give_up = time.monotonic() + LOCK_SECONDS
    with (paths.private_folder(paths.home()) / "settings.lock").open("ab") as file:
        while True:
            with suppress(BlockingIOError):
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                break
            if time.monotonic() > give_up:
                raise MewError(f"Another process has held {file.name} for {LOCK_SECONDS}s. Try again.")
            time.sleep(0.01)
        yield


def write_settings(file: Path, text: str | None) -> None:
    """In the file's own encoding and line endings. None deletes it."""
    if text is None:
        file.unlink(missing_ok=True)
        return
    file.parent.mkdir(exist_ok=True)
    if file.name == LOCAL_FILE and not os.path.lexists(file.parent / ".gitignore"):
        (file.parent / ".gitignore").write_text(f"{LOCAL_FILE}\n")
    present = file.read_bytes() if file.exists() else b""
    mark, encoding = next((each for each in _ENCODINGS if present.startswith(each[0])), (b"", "utf-8"))
    ending = next((each for each in ("\r\n", "\n", "\r") if each.encode(encoding) in present), "\n")
    replace_file(file.resolve(), mark + text.replace("\n", ending).encode(encoding))


def replace_file(file: Path, content: bytes) -> None:
    """Keeps the file's mode; a new one is private."""
    with tempfile.NamedTemporaryFile(dir=file.parent, prefix=".", suffix=".draft", delete=False) as draft:
        try:
            draft.write(content)
            draft.flush()
            with suppress(FileNotFoundError):
                os.fchmod(draft.fileno(), stat.S_IMODE(file.stat().st_mode))
            os.fsync(draft.fileno())
            os.replace(draft.name, file)
        except OSError:
            os.unlink(draft.name)
            raise
    folder = os.open(file.parent, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)


@settings_lock()
def save_allow_rules(directory: Path, rules: Sequence[str]) -> Path:
    """These rules need no trust step. Whatever else the file holds still does."""
    trust = Trust(directory)
    folder = trust.folder
    file = folder / LOCAL_FILE
    if folder.is_symlink() or file.is_symlink():
        raise MewError(f"{file} is behind a symbolic link. Add {', '.join(rules)} to it yourself.")
    document = read_document(file) if file.exists() else parse_document("", str(file))
    for rule in rules:
        document = _with_rule(document, rule)
    trust.vouch(Gated(file, ".".join(ALLOW), rule) for rule in rules)
    write_settings(file, document.text)
    return file


def _with_rule(document: Document, rule: str) -> Document:
    """Tries the ways of writing it until the file reads as it did, plus the rule."""
    refusal = MewError(
        f"{document.name} cannot be edited safely. Add {rule} under permissions.allow yourself."
    )
    expected: Any = copy.deepcopy(document.data) or {}
    if not (isinstance(expected, dict) and isinstance(expected.get("permissions") or {}, dict)):
        raise refusal
    permissions = expected["permissions"] = expected.get("permissions") or {}
    allowed = permissions.get("allow") or []
    allowed = allowed if isinstance(allowed, list) else [allowed]
    if rule in allowed:
        return document
    permissions["allow"] = [rule, *allowed]
    for text in _edits(document, json.dumps(rule, ensure_ascii=False)):
        with suppress(InvalidFile):
            edited = parse_document(text, document.name)
            if edited.data == expected and not edited.problems:
                return edited
    raise refusal


def _edits(document: Document, item: str) -> Iterator[str]:
    place, missing = document.root, list(ALLOW)
    while missing and missing[0] in place.children:
        place = place.children[missing.pop(0)]
    lines, is_top = document.lines, place is document.root
    start = sum(len(line) + 1 for line in lines[: place.line - 1]) + place.column - 1
    head, tail = document.text[:start], document.text[start:]
    inline = item
    for depth, key in enumerate(reversed(missing)):
        inline = f'"{key}": {{{inline}}}' if depth else f'"{key}": [{inline}]'
    # Into brackets that are there.
    if opened := re.match(r"(?:[\w\"']+ *:)?(?:\s|#.*\n)*[\[{]", tail):
        for separator in ("", ", "):
            yield head + opened[0] + inline + separator + tail[opened.end() :]
    # A lone rule becomes a list.
    if not missing and (lone := re.match(rf"([\w\"']+ *:(?:\s|#.*\n)+)({_SCALAR})", tail)):
        for value in (f"[{item}, {lone[2]}]", f"[{item}, {json.dumps(lone[2], ensure_ascii=False)}]"):
            yield head + lone[1] + value + tail[lone.end() :]
    # As lines of their own.
    first = next(iter(place.children.values()), None)
    below = lines[first.line - 1] if first else " " * (0 if is_top else place.column + 1)
    indent = below[: len(below) - len(below.lstrip(" "))]
    steps = [*(f"{key}:" for key in missing), f"- {item}"]
    block = [indent + "  " * depth + step for depth, step in enumerate(steps)]
    if is_top:
        end = lines.index("...") if "..." in lines else len(lines) - (not lines[-1])
        yield "\n".join([*lines[:end], *block, *(lines[end:] or [""])])
    else:
        line = re.sub(r"^([^#]*?:) +(?:~|null|Null|NULL)(?= |$)", r"\1", lines[place.line - 1])
        yield "\n".join([*lines[: place.line - 1], line, *block, *lines[place.line :]])
