"""Adds allow rules to the project's personal settings, leaving the rest of the file as it was written."""

import copy
import json
import os
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from mewcode.config.gating import ALLOW, Gated
from mewcode.config.trust import Trust
from mewcode.errors import InvalidFile, MewError
from mewcode.files.document import Document
from mewcode.files.yaml_file import parse_document, read_document

LOCAL_FILE = "config.local.yaml"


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
    folder.mkdir(exist_ok=True)
    if not os.path.lexists(folder / ".gitignore"):
        (folder / ".gitignore").write_text(f"{LOCAL_FILE}\n")
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=folder, delete=False) as draft:
        draft.write(document.text)
    os.replace(draft.name, file)
    return file


def _with_rule(document: Document, rule: str) -> Document:
    """Tries the ways of writing it until the file reads as it did, plus the rule."""
    expected: Any = copy.deepcopy(document.data) or {}
    permissions = expected["permissions"] = expected.get("permissions") or {}
    allowed = permissions.get("allow") or []
    allowed = allowed if isinstance(allowed, list) else [allowed]
    if rule in allowed:
        return document
    permissions["allow"] = [rule, *allowed]
    for lines in _edits(document, json.dumps(rule, ensure_ascii=False)):
        try:
            edited = parse_document("\n".join(lines), document.name)
        except InvalidFile:
            continue
        if edited.data == expected and not edited.problems:
            return edited
    raise MewError(
        f"{document.name} is laid out in an unusual way. Add {rule} under permissions.allow yourself."
    )


def _edits(document: Document, item: str) -> Iterator[list[str]]:
    lines = document.lines
    section = document.root.children.get("permissions")
    if section is None:
        yield [
            *(document.text.rstrip("\n").split("\n") if document.text else []),
            "permissions:",
            "  allow:",
            f"    - {item}",
            "",
        ]
        return
    rules = section.children.get("allow")
    place = rules or section
    before, line, after = lines[: place.line - 1], lines[place.line - 1], lines[place.line :]
    opener, inline = ("[", item) if rules else ("{", f"allow: [{item}]")
    if (at := line.find(opener, place.column - 1) + 1) > 0:
        for separator in ("", ", "):
            yield [*before, line[:at] + inline + separator + line[at:], *after]
    first = next(iter(place.children.values()), None)
    below = lines[first.line - 1] if first else " " * (place.column + 1)
    indent = below[: len(below) - len(below.lstrip(" "))]
    yield [
        *before,
        line,
        *([f"{indent}- {item}"] if rules else [f"{indent}allow:", f"{indent}  - {item}"]),
        *after,
    ]
