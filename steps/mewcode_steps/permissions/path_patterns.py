"""Matches paths against gitignore-style patterns."""

import os
import re
import unicodedata
from collections.abc import Iterable

from mewcode.config.rules import literal_path


def folded(text: str) -> str:
    """One spelling for all the names that a file system such as macOS's takes for the same."""
    if text.isascii():
        return text.lower()
    visible = "".join(char for char in text if unicodedata.category(char) != "Cf")
    return unicodedata.normalize("NFC", visible.casefold())


def below(path: str, folder: str) -> str | None:
    """`path` relative to `folder`, empty for the folder itself, or None if it lies elsewhere."""
    if path == folder:
        return ""
    prefix = folder.rstrip("/") + "/"
    return path[len(prefix) :] if path.startswith(prefix) else None


def is_absolute(pattern: str) -> bool:
    return pattern == "~" or pattern.startswith(("/", "~/"))


class PathPattern:
    """A pattern with the folders it is read from. For deny rules, every plausible reading counts."""

    def __init__(self, pattern: str, tops: Iterable[str], *, denying: bool) -> None:
        self.denying = denying
        self.readings: list[tuple[str, re.Pattern[str]]] = []
        self.tops = list(dict.fromkeys(tops))
        self.elsewhere: re.Pattern[str] | None = None
        if pattern == "~" or pattern.startswith("~/"):
            self._add_absolute(literal_path(os.path.expanduser("~")) + pattern[1:])
        elif pattern.startswith("/"):
            self._add_absolute(pattern)
        if is_absolute(pattern) and not (denying and pattern.startswith("/")):
            return
        floating = pattern.startswith("**/") or (pattern != "." and "/" not in pattern.rstrip("/"))
        relative = "**/" + pattern if floating else "/" + pattern
        for top in self.tops:
            self._add(top, relative)
            if denying:
                self._add_absolute(f"{literal_path(top)}/{pattern.removeprefix('**/')}")
        if denying and floating:
            self.elsewhere = self._compile(relative)

    def _add_absolute(self, pattern: str) -> None:
        """Adds the pattern as written, and with the links in its fixed beginning resolved."""
        self._add("/", pattern)
        parts = pattern.split("/")
        wild = (index for index, part in enumerate(parts) if re.search(r"[*?[]", re.sub(r"\\.", "", part)))
        fixed = next(wild, len(parts))
        start = os.path.normpath(re.sub(r"\\(.)", r"\1", "/".join(parts[:fixed])) or "/")
        real = os.path.realpath(start)
        for top in () if self.denying else self.tops:
            # A link in the workspace may come from a stranger, and must not widen an allow rule.
            if (rest := below(start, top)) is not None:
                real = os.path.join(os.path.realpath(top), rest)
        if real != start:
            self._add("/", "/".join([literal_path(real), *parts[fixed:]]))

    def _add(self, top: str, pattern: str) -> None:
        self.readings.append((folded(top) if self.denying else top, self._compile(pattern)))

    def _compile(self, pattern: str) -> re.Pattern[str]:
        from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

        pattern = re.sub(r"/+(\.(/+|$))*", "/", folded(pattern) if self.denying else pattern)
        try:
            regex, _ = GitIgnoreSpecPattern.pattern_to_regex("**" if pattern == "/" else pattern)
            return re.compile("(?!)" if regex is None else regex, re.DOTALL)
        except (ValueError, re.error):
            return re.compile("(?!)")

    def matches(self, path: str) -> bool:
        """`path` is absolute and normalised. A folder matches a pattern for everything in it."""
        name = folded(path) if self.denying else path
        candidates = [(below(name, top), regex) for top, regex in self.readings]
        # Only outside: the names of the folders above the workspace say nothing about its files.
        if self.elsewhere and all(below(path, top) is None for top in self.tops):
            candidates.append((name[1:], self.elsewhere))
        return any(
            regex.search(rest or ".") or (rest and regex.search(rest + "/") and os.path.isdir(path))
            for rest, regex in candidates
            if rest is not None
        )
