"""A parsed YAML file that can say on which line any of its values stands."""

from dataclasses import dataclass, field
from typing import Any

from mewcode.base.errors import Problem
from mewcode.files.redaction import credentials_in, masked

Location = tuple[str | int, ...]


@dataclass(slots=True)
class Place:
    line: int
    column: int
    last_line: int = 0
    children: dict[str | int, "Place"] = field(default_factory=dict)


@dataclass
class Document:
    name: str
    text: str
    data: Any = None
    root: Place = field(default_factory=lambda: Place(1, 1))
    problems: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)

    def __post_init__(self) -> None:
        self.lines = self.text.split("\n")

    def place(self, location: Location) -> Place:
        """Steps that the file lacks are passed over: a short form, or a key that is missing."""
        place = self.root
        for step in location:
            place = place.children.get(step, place)
        return place

    def problem(self, location: Location, message: str, hint: str = "", *, near: str = "") -> Problem:
        """`near` picks the line within a value that spans several."""
        place = self.place(location)
        for line in range(place.line, min(place.last_line, len(self.lines)) + 1) if near else ():
            if near in self.lines[line - 1]:
                return self.problem_at(line, self.lines[line - 1].index(near) + 1, message, hint)
        return self.problem_at(place.line, place.column, message, hint)

    def problem_at(self, line: int, column: int, message: str, hint: str = "") -> Problem:
        text = self.lines[line - 1].strip() if 0 < line <= len(self.lines) else ""
        # The message may quote a value that stands on the line below its key.
        hidden = (*self._credentials_at(line), *self._credentials_at(line + 1))
        text, message, hint = (masked(each, hidden) for each in (text, message, hint))
        return Problem(self.name, message, line, column, text[:200], hint)

    def _credentials_at(self, line: int) -> tuple[str, ...]:
        if not 0 < line <= len(self.lines):
            return ()
        return credentials_in(self.lines[line - 1], self.lines[line - 2] if line > 1 else "")
