"""One memory, and its Markdown file."""

import hashlib
import json
import re
import unicodedata
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, get_args

from pydantic import ConfigDict, Field, field_validator

from mewcode.base.errors import InvalidFile, Problem, suggest
from mewcode.files.front_matter import split_front_matter
from mewcode.files.model import FileModel, ListOf
from mewcode.files.validation import validate_document
from mewcode_steps.agent.search import (
    UNSPACED,
)

_FILLERS = frozenset({"a", "an", "the", "please"})
_PIECES = re.compile(rf"[{UNSPACED}]|[^\s,;。、`\"'“”‘’「」{UNSPACED}]+")
Kind = Literal["preference", "correction", "project", "reference"]
Level = Literal["user", "project"]
KINDS: tuple[Kind, ...] = get_args(Kind)
DEFAULT_KINDS: dict[Level, Kind] = {"user": "preference", "project": "project"}
FORMAT = 1


def fingerprint(text: str) -> str:
    """Equal for texts that differ only in case, spacing, punctuation and articles.

    Nothing looser is safe: one word or digit is all that separates a memory from its correction.
    """
    pieces = (piece.rstrip(".!?:") for piece in _PIECES.findall(unicodedata.normalize("NFKC", text)))
    folded = (piece if piece.startswith("-") else piece.casefold() for piece in pieces)
    return " ".join(piece for piece in folded if piece and piece not in _FILLERS) or text


@dataclass(frozen=True)
class Entry:
    level: Level
    kind: Kind
    text: str
    keywords: tuple[str, ...] = ()
    always: bool = False
    replaces: tuple[str, ...] = ()
    """The `version` of each memory that this one corrects."""
    created: str = ""
    source: str = ""
    learnt: bool = False
    """Written by a run rather than by a person."""
    id: str = ""
    path: Path | None = None
    replaced_by: str | None = None

    @cached_property
    def fingerprint(self) -> str:
        return fingerprint(self.text)

    @cached_property
    def version(self) -> str:
        """Changes with the text, so a memory that is edited by hand is no longer the one corrected."""
        return f"{self.id}@{hashlib.sha256(self.text.encode(errors='replace')).hexdigest()[:6]}"

    def public(self) -> dict[str, Any]:
        return {
            "id": self.id,
            "level": self.level,
            "kind": self.kind,
            "text": self.text,
            "keywords": list(self.keywords),
            "always": self.always,
            "learnt": self.learnt,
            "created": self.created or None,
            "source": self.source or None,
            "replaced_by": self.replaced_by,
            "path": str(self.path),
        }


class _FrontMatter(FileModel):
    # A team shares these files across versions, so keys that are added later must not hide a memory.
    model_config = ConfigDict(extra="ignore")

    format: int = FORMAT
    kind: str = ""
    keywords: ListOf[str] = Field(default_factory=list)
    always: bool = False
    replaces: ListOf[str] = Field(default_factory=list)
    created: str = ""
    source: str = ""

    @field_validator("format")
    @classmethod
    def _known_format(cls, value: int) -> int:
        if value > FORMAT:
            raise ValueError(f"this memory is in format {value}. Upgrade MewCode to use it")
        return value

    @field_validator("kind")
    @classmethod
    def _known_kind(cls, value: str) -> str:
        if (kind := value.strip().lower()) and kind not in KINDS:
            raise ValueError(f"there is no kind '{value}'. {suggest(kind, KINDS)}")
        return kind


def parse_entry(content: str, name: str, level: Level) -> Entry:
    """Raises `InvalidFile`."""
    document, text = split_front_matter(content, name)
    if isinstance(document.data, dict):
        document.data = {str(key).lower(): value for key, value in document.data.items() if value is not None}
    matter = validate_document(_FrontMatter, document)
    if not text:
        raise InvalidFile([Problem(name, "has no text", hint="Write the memory below any front matter.")])
    kind = next((each for each in KINDS if each == matter.kind), DEFAULT_KINDS[level])
    entry = Entry(level, kind, text, tuple(matter.keywords), matter.always, tuple(matter.replaces))
    return replace(entry, created=matter.created, source=matter.source)


def write_entry(entry: Entry) -> str:
    optional = {
        name: getattr(entry, name) for name in ("keywords", "always", "replaces", "created", "source")
    }
    lines = [f"{name}: {json.dumps(value, ensure_ascii=False)}" for name, value in optional.items() if value]
    return "\n".join(["---", f"format: {FORMAT}", f"kind: {entry.kind}", *lines, "---", entry.text, ""])
