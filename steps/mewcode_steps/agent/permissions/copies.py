"""Keeps deny rules in force for an agent that works on a copy of the files."""

from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from mewcode.config.rules import PATH_TOOLS, Rule, literal_path


def rules_for_copy(rules: Iterable[Rule], origin: Path) -> list[str]:
    """Further deny rules, so that each of `rules` covers a file both in `origin` and in its copy."""
    return list(
        dict.fromkeys(
            str(Rule(rule.tool, pattern))
            for rule in rules
            if rule.pattern and rule.tool in PATH_TOOLS
            for pattern in _counterparts(rule.pattern, origin)
        )
    )


def _counterparts(pattern: str, origin: Path) -> Iterator[str]:
    if pattern == "~" or pattern.startswith("~/"):
        pattern = literal_path(str(Path.home())) + pattern[1:]
    elif "/" in pattern.rstrip("/"):  # a bare name matches anywhere already
        yield f"{literal_path(str(origin))}/{pattern.removeprefix('./').lstrip('/')}"
    if pattern.startswith("/"):
        for written in (Path(pattern), Path(pattern).resolve()):
            if (rest := _below(written.parts, origin.resolve().parts)) is not None:
                yield "./" + ("/".join(rest) or "**")


def _below(pattern: tuple[str, ...], folder: tuple[str, ...]) -> tuple[str, ...] | None:
    for index, (wanted, name) in enumerate(zip(pattern, folder, strict=False)):
        if wanted == "**":
            return pattern[index:]
        if wanted != literal_path(name) and not fnmatchcase(name.lower(), wanted.lower()):
            return None
    return pattern[len(folder) :]
