"""Tells the sandbox which files the deny rules keep from being read."""

from collections.abc import Callable, Iterable
from pathlib import Path

from mewcode.config.rules import READING_TOOLS, Rule
from mewcode_steps.agent.permissions.path_patterns import PathPattern


def unreadable(deny: Iterable[Rule], *folders: Path) -> Callable[[str], bool] | None:
    """`folders` are those that patterns start from. None if no rule names a path."""
    tops = [str(folder.resolve()) for folder in folders]
    patterns = [
        PathPattern(rule.pattern, tops, denying=True)
        for rule in deny
        if rule.pattern and rule.tool in READING_TOOLS
    ]
    return (lambda path: any(pattern.matches(path) for pattern in patterns)) if patterns else None
