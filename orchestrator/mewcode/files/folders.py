"""Lists the Markdown files of a folder that people fill: commands, sub-agents and rules."""

import math
import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from mewcode.base.errors import InvalidFile, Problem


@dataclass
class MarkdownFolder:
    top: Path
    suffixes: tuple[str, ...] = (".md",)
    hidden: str = "."
    """Names that begin with one of these are passed over."""
    follows_links: bool = True
    """To folders. A link to a file is always listed."""
    confined_to: Path | None = None
    """A checkout, so that its links cannot bring in the user's other files."""
    max_depth: float = math.inf
    max_entries: int = 5000
    _seen: set[str] = field(default_factory=set)

    def __iter__(self) -> Iterator[Path | InvalidFile]:
        """In the order of their names, with a fault for whatever cannot be listed."""
        self._seen.clear()
        entries = list(islice(self._walk(self.top, 0), self.max_entries + 1))
        for entry in entries[: self.max_entries]:
            if isinstance(entry, InvalidFile) or (entry and entry.name.lower().endswith(self.suffixes)):
                yield entry
        if len(entries) > self.max_entries:
            yield fault(self.top, f"only its first {self.max_entries:,} files and folders are read")

    def files(self) -> list[Path]:
        return [each for each in self if isinstance(each, Path)]

    def _walk(self, folder: Path, depth: int) -> Iterator[Path | InvalidFile | None]:
        """None stands for a folder, which counts towards the limit too."""
        try:
            with os.scandir(folder) as scan:
                entries = sorted(
                    (each for each in scan if each.name[0] not in self.hidden), key=lambda each: each.name
                )
        except (FileNotFoundError, NotADirectoryError):
            return
        except OSError as error:
            yield fault(folder, f"cannot be listed: {error.strerror}")
            return
        if self._leads_out(folder):
            yield fault(folder, "links out of the project. Copy its files instead")
            return
        self._seen.add(os.path.realpath(folder))
        for entry in entries:
            path, is_link = Path(entry.path), entry.is_symlink()
            if is_link and self._leads_out(path):
                yield fault(path, "links out of the project. Copy it instead")
            elif not os.path.isdir(path):
                yield path
            elif depth < self.max_depth and (not is_link or self._may_follow(path)):
                yield None
                yield from self._walk(path, depth + 1)

    def _may_follow(self, link: Path) -> bool:
        return self.follows_links and os.path.realpath(link) not in self._seen

    def _leads_out(self, path: Path) -> bool:
        return self.confined_to is not None and not Path(os.path.realpath(path)).is_relative_to(
            self.confined_to
        )


def fault(path: Path, message: str) -> InvalidFile:
    return InvalidFile([Problem(str(path), message)])
