"""Writes settings files: one writer at a time, whole or not at all, and as their authors saved them."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

from mewcode.base import disk, paths
from mewcode.base.errors import MewError
from mewcode.config.gates import ALLOW, Gated
from mewcode.config.trust import Trust
from mewcode.config.yaml_edits import appended
from mewcode.files.document import Document
from mewcode.files.encodings import unicode_encoding
from mewcode.files.model import plain_data
from mewcode.files.yaml_file import parse_document, read_document

LOCAL_FILE = "config.local.yaml"


@contextmanager
def settings_lock() -> Iterator[None]:
    """Held for milliseconds, and never across an `await`. It dies with the process."""
    with disk.locked(paths.private_folder(paths.home()) / "settings.lock"):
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
    encoding = unicode_encoding(present)
    ending = next((each for each in ("\r\n", "\n", "\r") if each.encode(encoding.name) in present), "\n")
    disk.replace_file(file.resolve(), encoding.encode(text.replace("\n", ending)), private=True)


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
    present = plain_data(document.data)
    for key in ALLOW:
        if document.problems or not isinstance(present or {}, dict):
            break
        present = (present or {}).get(key)
    else:
        allowed = present if isinstance(present, list) else ([present] if present is not None else [])
        if rule in allowed:
            return document
        with suppress(MewError):
            return parse_document(appended(document.text, document.name, ALLOW, present, rule), document.name)
    raise MewError(f"{document.name} cannot be edited safely. Add {rule} under permissions.allow yourself.")
