"""The seam for what acts around runs and phases, as hooks do."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from mewcode import plugins

if TYPE_CHECKING:
    from mewcode.engine.context import Context
    from mewcode.engine.workflows import Ending
    from mewcode.spec.phase import Phase

OBSERVERS = "mewcode.observers"


class Observer:
    """Subclass this and register it under `mewcode.observers`. Each session gets its own instance.

    A callback comes before the record that would keep it from being called again, so after a crash it
    may be repeated: whatever touches the world goes through the journal.
    """

    async def run_started(self, context: "Context", *, resumed: bool) -> None:
        """Once a session."""

    async def phase_started(self, phase: "Phase", context: "Context") -> None:
        """Each time that an unfinished phase is entered. Not for a skipped one."""

    async def phase_ended(self, phase: "Phase", context: "Context", result: Mapping[str, Any]) -> None:
        """Not when the phase is only parked or interrupted."""

    async def run_ended(self, context: "Context", ending: "Ending") -> None:
        """Also when the run parks, but not when it is interrupted or cancelled."""


def installed_observers() -> list[Observer]:
    return [plugins.load(OBSERVERS, name)() for name in plugins.names(OBSERVERS)]
