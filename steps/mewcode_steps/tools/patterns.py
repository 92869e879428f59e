"""Glob patterns. They only select among files already listed, so none can lead out of a folder."""

import fnmatch
import re
from collections.abc import Callable
from pathlib import Path

from mewcode_steps.agent.tool import ToolError
from mewcode_steps.tools.lookalikes import typed_name

MAX_ALTERNATIVES = 256
MAX_PATTERN_CHARACTERS = 2000
_INNERMOST_BRACES = re.compile(r"\{([^{}]*,[^{}]*)\}")

Segment = Callable[[str], object] | None
"""Matches one name. None is `**`."""


class GlobPattern:
    def __init__(self, pattern: str, folder: Path) -> None:
        if len(pattern) > MAX_PATTERN_CHARACTERS:
            raise ToolError(f"The glob is over {MAX_PATTERN_CHARACTERS} characters. Use a simpler one.")
        self._negated = pattern.startswith("!")
        pattern = pattern.removeprefix("!")
        if pattern.startswith(inside := f"{str(folder).rstrip('/')}/"):
            pattern = "./" + pattern.removeprefix(inside)
        if ",*" in pattern and "{" not in pattern:  # as in *.py,*.md
            pattern = f"{{{pattern}}}"
        self._alternatives = [_segments(each) for each in _expand_braces(pattern)]
        extension = re.search(r"\.[A-Za-z0-9]+\Z", pattern)
        self.suffix = extension[0] if extension and not self._negated else ""
        """What every matching name ends with, which spares a search from opening other files."""

    def matches(self, path: str) -> bool:
        names = path.split("/")
        return any(_matches(segments, names) for segments in self._alternatives) != self._negated


def _expand_braces(pattern: str) -> set[str]:
    pending, expanded = [pattern], set()
    for _ in range(4 * MAX_ALTERNATIVES):
        text = pending.pop()
        if braces := _INNERMOST_BRACES.search(text):
            pending += [text[: braces.start()] + each + text[braces.end() :] for each in braces[1].split(",")]
        else:
            expanded.add(text)
        if not pending and len(expanded) <= MAX_ALTERNATIVES:
            return expanded
        if not pending:
            break
    raise ToolError(f"The glob's braces give over {MAX_ALTERNATIVES} alternatives. Use a simpler one.")


def _segments(pattern: str) -> list[Segment]:
    names = pattern.split("/")
    if pattern.startswith(("/", "~/")) or ".." in names:
        raise ToolError("A glob cannot lead out of path. Give the folder as path, and a glob relative to it.")
    if len(names) == 1:
        names.insert(0, "**")
    if names[-1] == "":
        names.append("**")
    if names[-1] == "**":
        names.append("*")
    return [None if name == "**" else _name_matcher(name) for name in names if name not in ("", ".")]


def _name_matcher(name: str) -> Callable[[str], object]:
    unescaped = re.sub(r"\\(.)", lambda match: f"[{match[1]}]" if match[1] in "*?[" else match[1], name)
    # fnmatch's expressions do not backtrack without bound, whatever the pattern.
    match = re.compile(fnmatch.translate(unescaped.replace("[^", "[!"))).match

    def matches(candidate: str) -> object:
        # Web frameworks have folders named like `[id]`.
        return (
            match(candidate)
            or candidate == name
            or (not candidate.isascii() and match(typed_name(candidate)))
        )

    return matches


def _matches(segments: list[Segment], names: list[str]) -> bool:
    if not segments or not (last := segments[-1]) or not last(names[-1]):
        return False
    reached = {0}
    for segment in segments:
        if segment is None:
            reached = set(range(min(reached), len(names) + 1))
        else:
            reached = {index + 1 for index in reached if index < len(names) and segment(names[index])}
        if not reached:
            return False
    return len(names) in reached
