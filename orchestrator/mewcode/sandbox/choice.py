"""Decides whether a phase's commands are confined."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mewcode.base.errors import UsageError
from mewcode.config.sandbox import Mode
from mewcode.config.settings import Settings
from mewcode.sandbox.bubblewrap import Bubblewrap, Unavailable, find_bubblewrap


def configured_mode(settings: Settings, run_options: Mapping[str, Any]) -> Mode:
    """`--sandbox` replaces the setting, unless that is `required`."""
    return "required" if settings.sandbox == "required" else run_options.get("sandbox", settings.sandbox)


def choose(own: Mode | bool | None, configured: Mode, directory: Path) -> Bubblewrap | Unavailable | None:
    """None if the sandbox is off. Raises `UsageError` where one is required and there would be none."""
    mode = own if isinstance(own, str) else configured
    if mode == "off" and configured == "required":
        raise UsageError(
            "A phase turns the sandbox off, but the configuration says `sandbox: required`. "
            "Remove the phase's `sandbox`, or configure `sandbox: auto`."
        )
    if mode == "off":
        return None
    found = find_bubblewrap(directory)
    if isinstance(found, Unavailable) and "required" in (mode, configured):
        raise UsageError(
            f"The sandbox is required, but {found.reason}. {found.remedy} "
            "To rely on permission rules alone, set `sandbox: auto`."
        )
    return found


def describe(own: Mode | bool | None, configured: Mode, directory: Path) -> str:
    """For people: `on`, `off`, or why there is none."""
    try:
        found = choose(own, configured, directory)
    except UsageError:
        return "required, and the phase would not start"
    return f"unavailable, as {found.reason}" if isinstance(found, Unavailable) else "on" if found else "off"
