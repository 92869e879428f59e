"""The log of changes, which outlives their runs: a JSON file for each, in `$MEWCODE_HOME/harness/`."""

import json
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from mewcode.base import disk, paths
from mewcode.base.errors import MewError
from mewcode_steps.features.harness.change import digest
from mewcode_steps.features.harness.settings_files import text_of

_PUBLIC = ("id", "time", "project", "run_id", "phase", "tool", "summary", "file", "diff", "approver")


class Splice(BaseModel):
    """All that differs between two texts. The rest of the file, which may hold keys, is not kept."""

    at: int
    old: str
    new: str

    @classmethod
    def between(cls, before: str, after: str) -> "Splice":
        at = _common(before, after)
        tail = _common(before[at:][::-1], after[at:][::-1])
        return cls(at=at, old=before[at : len(before) - tail], new=after[at : len(after) - tail])

    def reversed_in(self, after: str) -> str:
        return after[: self.at] + self.old + after[self.at + len(self.new) :]


def _common(one: str, other: str) -> int:
    """How many characters both begin with."""
    differing = (at for at, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


class Logged(BaseModel):
    format: Literal[1] = 1
    id: str
    time: str
    project: str
    run_id: str | None = None
    phase: str | None = None
    tool: str | None = None
    summary: str
    file: str
    diff: str
    approver: str | None = None
    undoes: str | None = None
    state: Literal["writing", "applied", "unknown"] = "writing"
    before: str | None
    after: str | None
    """Hashes of the file's text; None where there is no file."""
    splice: Splice
    edit: list[Any] | None = None
    standings: dict[str, str] = {}
    shelf: tuple[Literal["user", "project"], str] | None = None

    def public(self, undone_by: str | None = None) -> dict[str, Any]:
        state = "undone" if undone_by else self.state
        more = {"state": state, "undoes": self.undoes, "undone_by": undone_by}
        return {name: getattr(self, name) for name in _PUBLIC} | more


class Log:
    """For the holder of the settings' lock, so an entry that is still `writing` was cut short."""

    def __init__(self) -> None:
        self._folder = paths.home() / "harness"
        self.problems: list[str] = []

    def entries(self) -> list[Logged]:
        """The oldest first."""
        found = (self.get(file.stem) for file in self._folder.glob("*.json"))
        return sorted(filter(None, found), key=lambda each: each.time)

    def get(self, name: str) -> Logged | None:
        file = self._file(name)
        try:
            entry = Logged.model_validate_json(file.read_bytes())
        except FileNotFoundError:
            return None
        except (OSError, ValidationError):
            self.problems.append(f"{file} is damaged, or from a later MewCode, and is left out.")
            return None
        return self._settled(entry) if entry.state == "writing" else entry

    def save(self, entry: Logged) -> None:
        paths.private_folder(self._folder)
        disk.replace_file(
            self._file(entry.id), json.dumps(entry.model_dump(), indent=2).encode(), private=True
        )

    def drop(self, entry: Logged) -> None:
        self._file(entry.id).unlink(missing_ok=True)

    def settle(self) -> None:
        """Before the next change, after which a file's hash would no longer tell."""
        self.entries()

    def _settled(self, entry: Logged) -> Logged | None:
        entry.state = "unknown"
        with suppress(MewError):
            present = digest(text_of(Path(entry.file)))
            if present == entry.before:
                self.drop(entry)
                return None
            if present == entry.after:
                entry.state = "applied"
        self.save(entry)
        return entry

    def _file(self, name: str) -> Path:
        return self._folder / f"{name}.json"


def undone_by(entries: list[Logged]) -> dict[str, str]:
    """By a change's id, that of the undo which stands against it."""
    found: dict[str, str] = {}
    for entry in reversed(entries):
        if entry.undoes and entry.id not in found:
            found[entry.undoes] = entry.id
    return found
