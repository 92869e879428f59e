"""Finds what in a project's `.mewcode` folder needs trust."""

import hashlib
import json
import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from mewcode.base.errors import InvalidFile, UsageError
from mewcode.config.settings import settings_parts
from mewcode.files.document import Location
from mewcode.files.model import plain_data
from mewcode.files.text import MAX_FILE_BYTES
from mewcode.files.yaml_file import read_document

SUFFIXES = (".yaml", ".yml")
MAX_FILES = 2000
ALLOW = ("permissions", "allow")
# Stands in for an ignored item, so that the others keep the index by which their line is found.
LEFT_OUT = object()
# A scripted model, alone or at the end of a fallback list.
_SCRIPT = re.compile(r"(?:\A|,)\s*script:")
_POWERS = (
    "run",
    "check",
    "install",
    "outdated",
    "env",
    "setup",
    "call",
    "extends",
    "github",
    "permissions",
    "model",
    "sandbox",
    "network",
    "publish",
)


@dataclass(frozen=True)
class Gated:
    """A setting, an allow rule or a file."""

    file: Path
    key: str
    """Empty for a whole file."""
    value: Any
    """For a file, the hash of each file that it draws on, by path."""

    @cached_property
    def digest(self) -> str:
        return _hash([str(self.file), self.key, self.value])


def _hash(data: Any) -> str:
    # Both readings, since `true` and "true" differ only in the second.
    return hashlib.sha256(json.dumps([data, plain_data(data)]).encode()).hexdigest()


def without_empty(value: Any) -> Any:
    """A key with nothing after it, as when its entries are commented out, counts as absent."""
    if isinstance(value, dict):
        return {key: without_empty(item) for key, item in value.items() if item is not None}
    return [without_empty(item) for item in value] if isinstance(value, list) else value


def split_settings(file: Path, data: Any, is_own: Callable[[Gated], bool]) -> tuple[Any, list[Gated]]:
    """What takes effect without trust, and the rest."""
    gated: list[Gated] = []
    tightens = {where: test for part in settings_parts() for where, test in part.only_tightens.items()}

    def sift(mapping: dict[str, Any], location: Location) -> dict[str, Any]:
        kept: dict[str, Any] = {}
        for key, value in mapping.items():
            where = (*location, key)
            name = ".".join(map(str, where))
            if where == ("permissions",) and isinstance(value, dict):
                kept[key] = sift(value, where)
            elif where == ALLOW:
                rules = [Gated(file, name, rule) for rule in (value if isinstance(value, list) else [value])]
                gated.extend(rules)
                kept[key] = [rule.value if is_own(rule) else LEFT_OUT for rule in rules]
            elif where in tightens and tightens[where](value):
                kept[key] = value
            else:
                gated.append(Gated(file, name, value))
                if is_own(gated[-1]):
                    kept[key] = value
        return kept

    return (sift(data, ()) if isinstance(data, dict) else data), gated


def workflow_files(folder: Path, root: Path) -> list[Gated]:
    """Helper scripts count too, since `$MEWCODE_WORKFLOW_DIR` leads to them. Test cases do not."""
    found: list[Gated] = []
    for count, (parent, folders, names) in enumerate(os.walk(folder)):
        skipped = ("__pycache__", "tests") if count == 0 else ("__pycache__",)
        folders[:] = sorted(name for name in folders if name not in skipped)
        links = [name for name in folders if os.path.islink(Path(parent, name))]
        if count + len(found) + len(names) > MAX_FILES:
            raise UsageError(f"{folder} holds over {MAX_FILES:,} files. Keep only workflows in it.")
        found += [
            gated_file(Path(parent, name), root)
            for name in sorted([*names, *links])
            if name.endswith(SUFFIXES) or not (name.startswith(".") or name.endswith("~"))
        ]
    return found


def gated_file(file: Path, root: Path) -> Gated:
    """With the files that it includes and the workflows that it calls."""
    hashes: dict[str, str] = {}
    pending = [(file, file.suffix in (*SUFFIXES, ""))]
    seen: set[tuple[str, bool]] = set()
    while pending and len(seen) < MAX_FILES:
        path, is_workflow = pending.pop()
        if (identity := (os.path.realpath(path), is_workflow)) in seen:
            continue
        seen.add(identity)
        data = _workflow_data(path) if is_workflow else None
        name = os.path.normpath(path)
        hashes[name] = hashes.get(name, "") + (_content_hash(path) if data is None else _hash(data))
        pending += [each for each in _drawn_on(data, path.parent, root) if os.path.isfile(each[0])]
    if pending:
        raise UsageError(f"{file} draws on over {MAX_FILES:,} files. Merge some of them.")
    return Gated(file, "", hashes)


def powers_of(file: Path) -> Iterator[tuple[str, Any]]:
    """The parts of a workflow that a person should see before trusting it."""

    def within(value: Any) -> Iterator[tuple[str, Any]]:
        for key, item in value.items() if isinstance(value, dict) else ():
            yield from [(key, item)] if key in _POWERS else within(item)
        for item in value if isinstance(value, list) else ():
            yield from within(item)

    return within(_workflow_data(file))


def _workflow_data(path: Path) -> Any:
    """Its meaning without comments and layout. None if it is no workflow."""
    with suppress(InvalidFile):
        document = read_document(path) if os.path.isfile(path) else None
        if document and not document.problems and isinstance(document.data, dict):
            return document.data if {"phases", "extends"} & document.data.keys() else None
    return None


def _content_hash(path: Path) -> str:
    """A device or a pipe is never opened."""
    with suppress(OSError):
        if os.path.isfile(path):
            with path.open("rb") as file:
                return hashlib.sha256(file.read(64 * MAX_FILE_BYTES)).hexdigest()
    return os.path.realpath(path)


def _drawn_on(value: Any, folder: Path, root: Path) -> Iterator[tuple[Path, bool]]:
    """Every path that could be meant, each with whether it would be read as a workflow."""
    for script in _SCRIPT.finditer(value) if isinstance(value, str) else ():
        yield root / value[script.end() :], False
        yield root / value[script.end() :].strip(), False
    for key, item in value.items() if isinstance(value, dict) else ():
        if key == "file" and isinstance(item, str):
            yield folder / item, False
        elif key in ("call", "extends") and isinstance(item, str):
            yield from ((folder / f"{item}{suffix}", True) for suffix in ("", *SUFFIXES))
            yield root / item, True
        else:
            yield from _drawn_on(item, folder, root)
    for item in value if isinstance(value, list) else ():
        yield from _drawn_on(item, folder, root)
