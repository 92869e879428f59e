"""Markdown files that may start with a block of YAML between `---` lines."""

import re
from pathlib import Path

from mewcode.errors import InvalidFile, Problem
from mewcode.files.document import Document
from mewcode.files.text import read_text
from mewcode.files.yaml_file import parse_document

_OPENING = re.compile(r"\s*?^---[ \t]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---|\.\.\.)[ \t]*$", re.MULTILINE)


def read_markdown(path: Path, name: str | None = None) -> tuple[Document, str]:
    """The front matter, for `validate_document`, and the body. Raises `InvalidFile`."""
    name = name or str(path)
    return split_front_matter(read_text(path, name), name)


def split_front_matter(text: str, name: str) -> tuple[Document, str]:
    opening = _OPENING.match(text)
    if opening is None:
        return Document(name, ""), text.strip()
    closing = _CLOSING.search(text, opening.end())
    if closing is None:
        line = opening[0].count("\n") + 1
        raise InvalidFile([Problem(name, "the front matter never ends", line, 1, "---", "End it with ---.")])
    # Blank lines stand in for the opening, so that errors name the file's own line numbers.
    matter = "\n" * opening[0].count("\n") + text[opening.end() : closing.start()]
    return parse_document(matter, name), text[closing.end() :].strip()
