"""Where instruction files may come from, and what they are called."""

import os
import stat
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import InvalidFile
from mewcode.config import other_agents
from mewcode.files.text import read_text
from mewcode_steps.tools.paths import printable, real


class RefusedFile(Exception):
    """Its text completes "The file is left out: ..."."""


@dataclass(frozen=True)
class Places:
    """All paths are free of symlinks."""

    home: Path
    root: Path
    """The top of the workspace."""
    directory: Path
    checkout: Path | None = None
    """Set in a worktree, which lacks the files that git ignores."""
    may_read: Callable[[Path], bool] = lambda path: True
    with_others: bool = False
    """Whether other agents' rules and instructions are read too."""
    system: Path = field(default_factory=lambda: real(paths.system_folder()))

    def project_folders(self) -> list[Path]:
        """From the project's top down to `directory`."""
        return [*reversed(self._above_root()), *(self.way_to(self.directory) or [self.root])]

    def way_to(self, folder: Path) -> list[Path]:
        """From `root` down to `folder`. Empty if that lies elsewhere."""
        depth = len(self.root.parts)
        if folder.parts[:depth] != self.root.parts:
            return []
        return list(accumulate(folder.parts[depth:], Path.joinpath, initial=self.root))

    def _above_root(self) -> list[Path]:
        """Outside git nothing marks the top, so the search goes on through the user's own folders."""
        found: list[Path] = []
        if self.checkout or os.path.lexists(self.root / ".git"):
            return found
        for folder in takewhile(_is_own_folder, self.root.parents):
            if _is_top(found[-1] if found else self.root):
                break
            found.append(folder)
        return found

    def on_disk(self, path: Path) -> Path:
        """The checkout supplies what a worktree lacks."""
        if self.checkout and path.is_relative_to(self.root) and not os.path.lexists(path):
            return self.checkout / path.relative_to(self.root)
        return path

    def resolve(self, path: Path) -> Path:
        """Follows links. A file of the checkout gets the path that it would have in the worktree."""
        target = real(self.on_disk(path))
        if self.checkout and target.is_relative_to(self.checkout) and not self._is_users(target):
            return (
                target if target.is_relative_to(self.root) else self.root / target.relative_to(self.checkout)
            )
        return target

    def _is_users(self, path: Path) -> bool:
        """Worktrees lie in the user's folder, and the user's folder may lie in a project."""
        in_worktree = self.root.is_relative_to(self.home) and path.is_relative_to(self.root)
        return path.is_relative_to(self.home) and not in_worktree

    def label(self, path: Path) -> str:
        """The same in every worktree, so that their agents share a cached prefix."""
        if self._is_users(path):
            return printable(f"$MEWCODE_HOME/{path.relative_to(self.home)}")
        if path.is_relative_to(self.system) and not path.is_relative_to(self.root):
            return printable(str(path))
        named = other_agents.label(path, self.root)
        if named.startswith(("~/.claude/", "~/.codex/", "~/.gemini/")):
            return printable(named)
        is_near = path.is_relative_to(self.root) or not self.checkout
        return printable(os.path.relpath(path, self.root) if is_near else str(path))

    def check_project_file(self, path: Path, top: Path) -> None:
        target = self.resolve(path)
        if not target.is_relative_to(top) or self._is_users(target):
            raise RefusedFile("it leads outside the project")
        if ".git" in (part.lower() for part in target.relative_to(top).parts):
            raise RefusedFile("it is one of git's own files")
        if not all(map(self.may_read, {path, target, real(self.on_disk(path))})):
            raise RefusedFile("a deny rule forbids reading it")

    def check_user_include(self, path: Path, top: Path) -> None:
        """`top` is where the including file really is, since dotfiles are often links."""
        target = real(path)
        if not (self._is_users(target) or target.is_relative_to(top)):
            raise RefusedFile("it leads outside your MewCode folder")
        # An agent that works above the user's folder may read nothing in it, whatever the rules say.
        if not (self.may_read(target) or (self._is_users(target) and self.home.is_relative_to(self.root))):
            raise RefusedFile("a deny rule forbids reading it")

    def read(self, path: Path) -> str:
        file = self.on_disk(path)
        if not os.path.isfile(file):
            raise RefusedFile("it is not a regular file" if os.path.exists(file) else "there is no such file")
        try:
            text = read_text(file, "it")
        except InvalidFile as error:
            problem = error.problems[0]
            hint = f" on line {problem.line}; save it as UTF-8" if problem.line else ""
            raise RefusedFile(f"it {problem.message}{hint}") from None
        if "\0" in text:
            raise RefusedFile("it is not text")
        return text


def _is_top(folder: Path) -> bool:
    """A run that learns something makes `.mewcode/memory` where it works, which must hide no instructions."""
    try:
        return os.listdir(folder / ".mewcode") != ["memory"]
    except OSError:
        return False


def _is_own_folder(folder: Path) -> bool:
    """Not the home directory, nor a place like /tmp where others can leave a file."""
    try:
        status = folder.stat()
    except OSError:
        return False
    is_private = status.st_uid == os.getuid() and not status.st_mode & stat.S_IWOTH
    return is_private and folder not in (folder.parent, real(Path(os.path.expanduser("~"))))
