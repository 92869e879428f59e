"""What one command would touch."""

from collections.abc import Sequence
from dataclasses import dataclass

from mewcode_steps.permissions.shell.script import Word


@dataclass(frozen=True)
class Walk:
    """A search through the contents of folders."""

    tops: Sequence[Word]
    only: Sequence[str] = ()
    """If there are any, only files whose names match one are read."""
    skip_files: Sequence[str] = ()
    skip_folders: Sequence[str] = ()
    hidden: Sequence[str] = ("*",)
    """Which of the names that start with a dot are included."""
    obeys_gitignore: bool = False
    follows_links: bool = False


@dataclass(frozen=True)
class Effects:
    read_only: bool = False
    reads: Sequence[Word] = ()
    writes: Sequence[Word] = ()
    removes: Sequence[Word] = ()
    """Changed with all that they contain."""
    mentions: Sequence[Word] = ()
    """Arguments of a program that is not known, any of which may be a path."""
    walk: Walk | None = None
    tracked: Sequence[str] | None = None
    """Git pathspecs whose tracked files are printed."""
    in_revisions: Sequence[str] = ()
    """The paths in git arguments such as `HEAD:path`."""
    changes_settings: bool = False
    directory: str = ""
    """Where the paths start, relative to the command's directory."""
