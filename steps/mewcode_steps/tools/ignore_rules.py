"""Applies .gitignore files as ripgrep does, for ListDir and for searches without ripgrep."""

import os
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

Scope = Literal["repository", "parents", "folder"]
"""Whose .gitignore files count, besides those in and below the folder that is searched."""

# pathspec also matches all that is below a matching folder, which would hide the content of an
# ignored folder that was asked for by name. With this after pattern and path, only the entry matches.
_END = "\x01"


def scope_of(folder: Path, root: Path) -> Scope:
    in_git = any(os.path.exists(each / ".git") for each in (folder, *folder.parents))
    if root not in folder.parents:
        return "repository" if in_git else "folder"
    scope: Scope = "repository" if in_git else "parents"
    # Under a rule like `scripts/*`, whoever asks for `scripts` by name would find it empty.
    hides_all = IgnoreRules.for_folder(folder.parent, scope).ignores(str(folder / "\x02"), is_folder=False)
    return "folder" if hides_all else scope


@dataclass(frozen=True)
class _Rule:
    base: str
    matches: Callable[[str], object]
    ignores: bool
    folders_only: bool


@dataclass(frozen=True)
class IgnoreRules:
    """The rules for the entries of one folder. Paths are absolute and free of symlinks."""

    rules: tuple[_Rule, ...] = ()
    """In order of precedence."""

    @classmethod
    def for_folder(cls, folder: Path, scope: Scope) -> "IgnoreRules":
        rules = cls()
        for each in (folder,) if scope == "folder" else (*reversed(folder.parents), folder):
            rules = rules.entering(each)
        return rules

    def entering(self, folder: Path) -> "IgnoreRules":
        outer = self.rules
        if os.path.exists(folder / ".git"):
            outer = _read(_git_folder(folder) / "info" / "exclude", folder)
        return IgnoreRules(_read(folder / ".gitignore", folder) + outer)

    def ignores(self, path: str, is_folder: bool) -> bool:
        for rule in self.rules:
            if (is_folder or not rule.folders_only) and rule.matches(path[len(rule.base) :] + _END):
                return rule.ignores
        return False


def _git_folder(top: Path) -> Path:
    """In a linked worktree, `.git` is a file that leads to the folder which all worktrees share."""
    folder = top / ".git"
    if link := _text(folder).strip():
        folder = top / link.removeprefix("gitdir: ")
    return folder / _text(folder / "commondir").strip()


def _text(file: Path) -> str:
    with suppress(OSError):
        if file.is_file():
            return file.read_text("utf-8-sig", "surrogateescape")
    return ""


def _read(file: Path, folder: Path) -> tuple[_Rule, ...]:
    from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

    rules = []
    for line in _text(file).split("\n"):
        line = line if line.endswith("\\ ") else line.rstrip()
        body = line.removesuffix("/")
        if body in ("", "!"):
            continue
        if body.endswith("/**"):
            body += "/*"
        # Git passes over a pattern that it cannot read.
        with suppress(ValueError, re.error):
            pattern = GitIgnoreSpecPattern(body + _END)
            if pattern.include is not None:
                rules.append(
                    _Rule(os.path.join(folder, ""), pattern.match_file, pattern.include, line.endswith("/"))
                )
    return tuple(reversed(rules))
