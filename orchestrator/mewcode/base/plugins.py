"""Finds what installed packages add through `mewcode.*` entry points. The built-ins use them too."""

from functools import cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from mewcode.base.errors import UsageError


@cache
def _installed() -> dict[str, dict[str, list[EntryPoint]]]:
    groups: dict[str, dict[str, list[EntryPoint]]] = {}
    everything = entry_points()
    for group in everything.groups:
        if group.startswith("mewcode."):
            for entry in everything.select(group=group):
                groups.setdefault(group, {}).setdefault(entry.name, []).append(entry)
    return groups


def names(group: str) -> list[str]:
    return sorted(_installed().get(group, {}))


@cache
def load(group: str, name: str) -> Any:
    entries = _installed()[group][name]
    if len(targets := sorted({entry.value for entry in entries})) > 1:
        raise UsageError(f"'{name}' in {group} is defined by {' and '.join(targets)}. Uninstall one of them.")
    try:
        return entries[0].load()
    except Exception as error:
        raise UsageError(
            f"Could not load '{name}' in {group} from {entries[0].value}: {error}. "
            "Repair or uninstall the package that provides it."
        ) from error
