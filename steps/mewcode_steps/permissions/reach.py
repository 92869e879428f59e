"""Finds out whether a recursive command would reach a file that it must not."""

import os
import re
import struct
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from pathspec import GitIgnoreSpec

from mewcode_steps.permissions.path_patterns import below
from mewcode_steps.permissions.programs.effects import Walk
from mewcode_steps.permissions.shell.expansion import expand

MAX_ENTRIES = 100_000
IGNORE_FILES = (".gitignore", ".ignore", ".rgignore")


class CannotTell(Exception):
    """There are too many files to check, or their list cannot be read."""


def _lineage(folder: str) -> list[Path]:
    return [Path(folder), *Path(folder).parents]


def repository_top(folder: str) -> Path | None:
    return next((path for path in _lineage(folder) if os.path.lexists(path / ".git")), None)


def in_planted_repository(folder: str) -> bool:
    """Whether git would take ordinary files for a repository, and run what their `config` names."""
    for path in _lineage(folder):
        if os.path.exists(path / ".git/HEAD") or os.path.isfile(path / ".git"):
            return False
        if os.path.lexists(path / "HEAD") and path.name != ".git":
            return True
    return False


def _may_match(name: str, globs: Sequence[str]) -> bool:
    """Errs towards yes."""
    for glob in globs:
        choices = expand(re.sub(r"([*?\[~])", r"\\\1", glob), None)
        if {*glob} & {*"[\\"} or any(not word.known or fnmatchcase(name, word.text) for word in choices):
            return True
    return False


class _Ignores:
    """What ripgrep is sure to skip. Any `!` line that might apply brings a name back."""

    def __init__(self) -> None:
        self.specs: list[tuple[str, GitIgnoreSpec]] = []
        self.restored: list[str] = []

    def load(self, folder: Path) -> None:
        if os.path.lexists(folder / ".git"):
            self.specs = []  # A repository is not subject to the ignore files around it.
        for name in IGNORE_FILES:
            try:
                lines = (
                    (folder / name).read_text(errors="replace").splitlines()
                    if (folder / name).is_file()
                    else []
                )
                self.restored += [
                    line[1:].rstrip("/ ").rpartition("/")[2] for line in lines if line[:1] == "!"
                ]
                if lines and name == ".gitignore" and repository_top(str(folder)):
                    self.specs.append((str(folder), GitIgnoreSpec.from_lines(lines)))
            except (OSError, ValueError, re.error):
                continue

    def skips(self, entry: os.DirEntry[str]) -> bool:
        suffix = "/" if entry.is_dir(follow_symlinks=False) else ""
        return any(
            spec.match_file(rest + suffix) and not spec.match_file(os.path.dirname(rest) + "/")
            for folder, spec in self.specs
            if (rest := below(entry.path, folder))
        )


def walked(top: str, walk: Walk) -> Iterator[os.DirEntry[str]]:
    """The files under `top` that the search may open, and the links that it follows."""
    ignores = _Ignores()
    ignores.restored += walk.only
    selective = walk.obeys_gitignore or "*" not in walk.hidden
    for parent in reversed(_lineage(top)[1:]) if selective else ():
        ignores.load(parent)
    pending, seen, budget = [top], {top}, MAX_ENTRIES
    while pending:
        folder = pending.pop()
        if selective:
            ignores.load(Path(folder))
        try:
            entries = list(os.scandir(folder))
        except OSError:
            continue
        if (budget := budget - len(entries)) < 0:
            raise CannotTell
        for entry in entries:
            name = entry.name
            skipped = (name.startswith(".") and not _may_match(name, walk.hidden)) or (
                walk.obeys_gitignore and ignores.skips(entry)
            )
            if (skipped and not _may_match(name, ignores.restored)) or (
                entry.is_symlink() and not walk.follows_links
            ):
                continue
            is_folder = os.path.isdir(entry) if entry.is_symlink() else entry.is_dir()
            if any(fnmatchcase(name, glob) for glob in (walk.skip_folders if is_folder else walk.skip_files)):
                continue
            if entry.is_symlink() or (not is_folder and (not walk.only or _may_match(name, walk.only))):
                yield entry
            if (
                is_folder
                and (real := os.path.realpath(entry) if walk.follows_links else entry.path) not in seen
            ):
                seen.add(real)
                pending.append(entry.path)


def tracked(directory: str, arguments: Sequence[str]) -> Iterator[str]:
    """The files in git's index that these arguments select: all, unless some are plainly paths."""
    if (top := repository_top(directory)) is None:
        return
    tops = [os.path.normpath(os.path.join(directory, text)) for text in arguments]
    tops = [path for path in tops if os.path.lexists(path)]
    if any(re.search(r"^:(?![!^])|[*?[\\]", text) for text in arguments):
        endings = [text[1:] for text in arguments if re.fullmatch(r"\*\.\w+", text)]
        narrow = len(endings) + len(tops) == len(arguments)
    else:
        endings, narrow = [], bool(tops)
    excluded = [
        os.path.join(directory, text[2:]) for text in arguments if re.fullmatch(r":[!^][\w./-]+", text)
    ]
    for name in _index_names(top):
        path = os.path.join(top, name)
        selected = (
            not narrow or path.endswith(tuple(endings)) or any(below(path, t) is not None for t in tops)
        )
        if selected and all(below(path, folder) is None for folder in excluded):
            yield path


def _index_names(top: Path) -> list[str]:
    folder = top / ".git"
    try:
        if folder.is_file():
            folder = top / folder.read_text().removeprefix("gitdir:").strip()
        files = [path for path in (folder / "index", *folder.glob("sharedindex.*")) if path.is_file()]
        return [name for path in files for name in _parse_index(path.read_bytes())]
    except (OSError, ValueError, IndexError, struct.error):
        raise CannotTell from None


def _parse_index(data: bytes) -> Iterator[str]:
    """Versions 2 to 4 of the format, with SHA-1 object names."""
    _, version, count = struct.unpack_from(">4sII", data)
    position, name = 12, b""
    for _ in range(count):
        (flags,) = struct.unpack_from(">H", data, position + 60)
        start = position + (64 if flags & 0x4000 else 62)
        dropped = len(name)
        if version == 4:
            dropped = data[start] & 0x7F
            while data[start] & 0x80:
                start += 1
                dropped = (dropped + 1) << 7 | data[start] & 0x7F
            start += 1
        end = data.index(b"\0", start)
        name = name[: len(name) - dropped] + data[start:end]
        if min(len(name), 0xFFF) != flags & 0xFFF:
            raise ValueError("not the index format that was expected")
        position = end + 1 if version == 4 else position + (end - position + 8) // 8 * 8
        yield os.fsdecode(name)
