"""Whether a change of settings only tightens.

This is an allow-list, so a key that is added later needs a person until someone decides otherwise.
"""

from collections.abc import Callable, Iterator
from typing import Any

from pydantic import BaseModel

from mewcode.config.settings import Settings
from mewcode_steps.features.rate_limit.settings import RateLimitKeys

_NARROW_TO_WIDE = ("plan", "default", "acceptEdits", "bypass")


def _lowered(old: int, new: int) -> bool:
    return new <= old


def _turned_off(old: bool, new: bool) -> bool:
    return not new


_ONLY_TIGHTENS: dict[str, Callable[[Any, Any], bool]] = {
    "permissions.deny": lambda old, new: set(old) <= set(new),
    "permissions.allow": lambda old, new: set(new) <= set(old),
    "permission_mode": lambda old, new: _NARROW_TO_WIDE.index(new) <= _NARROW_TO_WIDE.index(old),
    "rate_limit.enabled": lambda old, new: new,
    "rate_limit.default_max_per_minute": _lowered,
    "subagents.max_depth": _lowered,
    "subagents.max_concurrent": _lowered,
    "github.max_open_pull_requests": _lowered,
    "github.max_open_issues": _lowered,
    "enable_fork": _turned_off,
    "enable_coordinator_mode": _turned_off,
}


def differences(before: BaseModel, after: BaseModel, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Each dotted key whose value differs, with both values."""
    for name, old in before:
        new = getattr(after, name)
        if isinstance(old, BaseModel) and isinstance(new, BaseModel):
            yield from differences(old, new, f"{prefix}{name}.")
        elif old != new:
            yield prefix + name, old, new


def not_tightened(before: Settings, after: Settings) -> list[str]:
    """The keys whose change may widen something."""

    def tightens(key: str, old: Any, new: Any) -> bool:
        if key != "rate_limit.per_tool":
            return key in _ONLY_TIGHTENS and _ONLY_TIGHTENS[key](old, new)
        # A new entry takes the place of the default, or of a pattern that covered the tool.
        lowest = min([RateLimitKeys.of(before).rate_limit.default_max_per_minute, *old.values()])
        return old.keys() <= new.keys() and all(most <= old.get(tool, lowest) for tool, most in new.items())

    return [key for key, old, new in differences(before, after) if not tightens(key, old, new)]
