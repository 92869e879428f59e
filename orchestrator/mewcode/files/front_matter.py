"""Markdown files that may start with a block of YAML between `---` lines."""

import re
from dataclasses import replace
from pathlib import Path

from mewcode.errors import InvalidFile, Problem
from mewcode.files.document import Document
from mewcode.files.loose_yaml import add_missing_quotes
from mewcode.files.text import read_text
from mewcode.files.yaml_file import parse_document

MAX_FRONT_MATTER_CHARACTERS = 64_000
_OPENING = re.compile(r"\s*?^---[^\S\n]*$", re.MULTILINE)
_CLOSING = re.compile(r"^(?:-{3,}|\.\.\.)[^\S\n]*$", re.MULTILINE)


def read_markdown(path: Path, name: str | None = None) -> tuple[Document, str]:
    """The front matter, for `validate_document`, and the body. Raises `InvalidFile`."""
    name = name or str(path)
    return split_front_matter(read_text(path, name), name)


def split_front_matter(text: str, name: str) -> tuple[Document, str]:
    """A value that only lacks quotes, as in `globs: *.py`, is read as if it had them."""
    text = re.sub(r"\r\n?", "\n", text.lstrip("\ufeff"))
    opening = _OPENING.match(text)
    if opening is None:
        return Document(name, ""), text.strip()
    line = opening[0].count("\n") + 1
    closing = _CLOSING.search(text, opening.end())
    if closing is None:
        raise InvalidFile([Problem(name, "the front matter never ends", line, 1, "---", "End it with ---.")])
    if closing.start() - opening.end() > MAX_FRONT_MATTER_CHARACTERS:
        message = f"the front matter is over the limit of {MAX_FRONT_MATTER_CHARACTERS:,} characters"
        raise InvalidFile([Problem(name, message, line, 1, "---", "Move the long text below it.")])
    # Blank lines stand in for the opening, so that errors name the file's own line numbers.
    matter = "\n" * (line - 1) + text[opening.end() : closing.start()]
    document = parse_document(add_missing_quotes(matter), name)
    return replace(document, text=matter), text[closing.end() :].strip()
