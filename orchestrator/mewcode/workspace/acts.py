"""What a run declares before it changes files."""

import os
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from mewcode.process.git_names import readable


@dataclass(eq=False)
class Act:
    """Something that the run does to its files."""

    paths: Collection[str] | None = None
    """All that it can change, from the top of the repository. None for any file."""
    moves_head: bool = True
    """It may, by other means than a `git` that has the run's environment."""

    @classmethod
    def command(cls) -> "Act":
        return cls(None, False)

    @classmethod
    def on(cls, paths: Collection[str]) -> "Act":
        return cls(paths, False)

    @classmethod
    def on_files(cls, root: Path, *files: Path) -> "Act":
        inside = (each.relative_to(root) for each in files if each.is_relative_to(root))
        return cls.on([readable(os.fsencode(each)) for each in inside])
