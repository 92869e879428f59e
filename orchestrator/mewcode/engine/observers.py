"""The seam for what acts around runs and phases, as hooks do."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeVar

from mewcode.base import plugins

if TYPE_CHECKING:
    from mewcode.base.events import Event
    from mewcode.engine.context import Context
    from mewcode.engine.outcome import Outcome
    from mewcode.engine.run import Run
    from mewcode.engine.workflows import Ending
    from mewcode.journal.store import Record
    from mewcode.spec.phase import Phase

OBSERVERS = "mewcode.observers"


@dataclass
class Activity:
    key: str


@dataclass
class SessionActivity(Activity):
    run: "Run"
    workflow: str
    outcome: "Outcome | None" = None


@dataclass
class PhaseActivity(Activity):
    phase: "Phase"
    ending: "Record | None" = None


ActivityT = TypeVar("ActivityT", bound=Activity)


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

    def heard(self, event: "Event") -> None:
        """Each event that the run shows, with its text not yet redacted. It must be quick."""

    def around(self, activity: Activity) -> AbstractContextManager[object] | None:
        """What to enter for as long as the activity lasts, however it ends. It must not raise."""
        return None

    async def session_ended(self) -> None:
        """Last of all, however it ended. Nothing can be journaled any more."""


def observed(observers: Sequence[Observer], activity: ActivityT) -> AbstractContextManager[ActivityT]:
    managers = [manager for each in observers if (manager := each.around(activity))]
    return _inside(managers, activity) if managers else nullcontext(activity)


@contextmanager
def _inside(managers: Sequence[AbstractContextManager[object]], activity: ActivityT) -> Iterator[ActivityT]:
    with ExitStack() as stack:
        for manager in managers:
            stack.enter_context(manager)
        yield activity


def installed_observers() -> list[Observer]:
    return [plugins.load(OBSERVERS, name)() for name in plugins.names(OBSERVERS)]
