"""A change to one file, worked out and validated but not yet written."""

import difflib
import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypedDict

from mewcode.base.errors import MewError
from mewcode.config.loader import Config
from mewcode.config.trust import Trust
from mewcode.journal.store import Kind


class Proposed(TypedDict, total=False):
    """A change that awaits approval, or the `reply` to a call that makes none."""

    reply: str
    is_error: bool
    summary: str
    diff: str
    needs_person: str
    origin: Sequence[str]
    hashes: list[Any]


PROPOSAL = Kind[Proposed]("proposal")


APPLIED = Kind[dict[str, Any]]("applied")
"""The public form of the change's entry in the log."""


class NothingToChange(MewError):
    """Things are already as they were asked to be."""


class Edit(NamedTuple):
    """Of a setting. None stands for no value, so swapping `old` and `new` reverses an edit."""

    key: str
    of: Literal["value", "item"]
    """Whether `old` and `new` are the key's whole value, or one item of its list."""
    old: Any
    new: Any


class Reloaded(NamedTuple):
    """The merged configuration on either side of a change."""

    before: Config
    after: Config


@dataclass(frozen=True)
class SettingsChange:
    summary: str
    file: Path
    before: str | None
    after: str | None
    """None if there is no file."""
    diff: str
    needs_person: str = ""
    """Why only a person can approve it."""
    edit: Edit | None = None
    configs: Reloaded | None = None
    trust: tuple[Trust, Trust] | None = None
    standings: dict[str, str] = field(default_factory=dict)
    """By key, how the settings that it takes away were trusted."""
    shelf: tuple[str, str] | None = None
    """For a memory, its level and that level's folder."""


def digest(text: str | None) -> str | None:
    return None if text is None else hashlib.sha256(text.encode()).hexdigest()


def diff_of(file: Path, before: str | None, after: str | None) -> str:
    names = [str(file) if text is not None else "/dev/null" for text in (before, after)]
    old, new = ([] if not text else text.removesuffix("\n").split("\n") for text in (before, after))
    return "\n".join(difflib.unified_diff(old, new, names[0], names[1], lineterm=""))
