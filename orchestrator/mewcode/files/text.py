"""Turns a file into text, however an editor saved it."""

import json
import re
from pathlib import Path

from mewcode.base.errors import InvalidFile, Problem
from mewcode.files.redaction import credentials_in, masked

MAX_FILE_BYTES = 1024 * 1024


def read_text(path: Path, name: str) -> str:
    """`name` is what messages call the file. Line endings become LF."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise InvalidFile([Problem(name, f"cannot be read: {error.strerror}")]) from error
    if len(content) > MAX_FILE_BYTES:
        hint = "Split it, or let a `run` phase read the large part."
        raise InvalidFile([Problem(name, "is larger than the limit of 1 MiB", hint=hint)])
    text = _decode(content, name).lstrip("\ufeff").rstrip("\x1a\0")
    return re.sub(r"\r+\n|\r", "\n", text)


def _decode(content: bytes, name: str) -> str:
    encoding = json.detect_encoding(content).removesuffix("-sig")
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        # Legacy code pages cannot be told apart, and a wrong guess would change a prompt or a path.
        before = content[: error.start].decode(encoding, "replace")
        line = before.count("\n") + 1
        quoted = content.decode(encoding, "replace").split("\n")[line - 1].strip()
        raise InvalidFile(
            [
                Problem(
                    name,
                    f"is not valid {encoding.upper()} (byte 0x{content[error.start]:02x})",
                    line,
                    len(before.rpartition("\n")[2]) + 1,
                    masked(quoted, credentials_in(quoted))[:200],
                    "It seems to be saved in a legacy encoding. Save it as UTF-8.",
                )
            ]
        ) from error
