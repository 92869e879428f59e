"""What the analysis of a script finds."""

import os
from dataclasses import dataclass, field
from itertools import groupby

PIPE = "/dev/fd/63"
"""What `<(...)` and `>(...)` stand for."""


@dataclass(frozen=True)
class Word:
    text: str
    known: bool = True
    """False if the value depends on what runs first. `text` then holds those parts as written."""
    pattern: str | None = None
    """The glob or process substitution that this word came from."""


@dataclass(frozen=True)
class ShellCommand:
    words: tuple[Word, ...]
    directory: str | None
    """None if the `cd` before it could not be followed."""
    assignments: int = 0
    """How many of the first words are `NAME=value`."""
    stdin: Word | None = None
    """A here-document or here-string."""
    upstream: tuple[str, ...] = ()
    """The programs before it in its pipeline."""

    @property
    def name(self) -> str:
        """The program, wherever it is installed."""
        return "" if self.assignments else os.path.basename(self.words[0].text).lower()

    @property
    def is_standard(self) -> bool:
        """Whether `name` is the system's program, rather than a file that shares its name."""
        return self.words[0].known and self.words[0].text in (
            self.name,
            f"/bin/{self.name}",
            f"/usr/bin/{self.name}",
        )

    @property
    def arguments(self) -> tuple[Word, ...]:
        return self.words[1:]

    @property
    def expanded(self) -> list[str]:
        return [word.text for word in self.words]

    @property
    def written(self) -> list[str]:
        """The words with globs left as they were typed."""
        texts: list[str] = []
        for pattern, run in groupby(self.words, lambda word: word.pattern):
            texts += [word.text for word in run] if pattern is None else [pattern]
        return texts


@dataclass(frozen=True)
class Redirect:
    target: Word
    directory: str | None
    writing: bool


@dataclass
class ShellScript:
    commands: list[ShellCommand] = field(default_factory=list)
    redirects: list[Redirect] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    """What was not understood. With any, the lists above may be incomplete."""

    def doubt(self, what: str) -> None:
        if what not in self.doubts:
            self.doubts.append(what)
