"""Tells the sandbox which files the deny rules keep from being read."""

from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from mewcode.config.rules import READING_TOOLS, Rule
from mewcode_steps.permissions.path_patterns import PathPattern


def unreadable(deny: Iterable[Rule], *folders: Path) -> Callable[[str], bool] | None:
    """`folders` are those that patterns start from. None if no rule names a path."""
    written = [rule.pattern for rule in deny if rule.pattern and rule.tool in READING_TOOLS]

    @cache
    def patterns() -> list[PathPattern]:
        """On first use, since many agents run no command."""
        tops = [str(folder.resolve()) for folder in folders]
        return [PathPattern(each, tops, denying=True) for each in written]

    return (lambda path: any(pattern.matches(path) for pattern in patterns())) if written else None
