"""What all the phases of a run share."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from contextlib import AsyncExitStack
from dataclasses import dataclass
from enum import Flag, auto
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, Protocol, TypeVar, cast

from mewcode.base import paths, plugins
from mewcode.base.events import (
    CallText,
    Event,
    Listener,
    ModelText,
    Notice,
    Output,
    Spent,
    ToolEnded,
    ToolStarted,
)
from mewcode.base.signals import Parked
from mewcode.config.loader import Config
from mewcode.engine.observers import Observer, installed_observers
from mewcode.journal.history import History, notice_of
from mewcode.journal.journal import Journal
from mewcode.journal.keys import is_within
from mewcode.journal.ledger import Ledger
from mewcode.journal.records import NOTICE, RUN, Header
from mewcode.journal.store import Record, Store
from mewcode.process.commands import Processes
from mewcode.workspace.snapshots import SnapshotStore

if TYPE_CHECKING:
    from mewcode.engine.context import Context
    from mewcode.engine.outcome import Outcome
    from mewcode.engine.resume import Resume
    from mewcode.engine.waits import Answer, Question
    from mewcode.spec.phase import Phase

T = TypeVar("T")
# How much running time a crash can hide from a `time` budget.
HEARTBEAT_SECONDS = 15
log = logging.getLogger("mewcode.run")
# Streamed text is never logged: a secret split between two pieces could not be redacted.
_LOG_LEVELS: dict[type[Event], int] = {
    ModelText: logging.NOTSET,
    CallText: logging.NOTSET,
    Output: logging.NOTSET,
    Spent: logging.DEBUG,
    ToolStarted: logging.DEBUG,
    ToolEnded: logging.DEBUG,
    Notice: logging.WARNING,
}


class Person(Protocol):
    async def ask(self, context: "Context", question: "Question") -> "Answer | None":
        """One of the question's choices, if it has any. None once nobody is there any more."""


class Can(Flag):
    """What a host lets a run do."""

    CHECK_MACHINE = auto()
    """Its phases really run here, so preflight asks whether they can."""
    GUARD = auto()
    """Fire the hooks that guard tool calls."""
    HOOK = auto()
    """Fire the other hooks."""
    EXPORT = auto()
    """Send telemetry."""
    LEARN = auto()
    """Change settings or memories by tool, and set off self-evolution."""
    CONVERSE = auto()
    """Have a person watch, who can cancel a phase that takes too long, so that no wait parks the run."""

    NOTHING = 0
    UNATTENDED = CHECK_MACHINE | GUARD | HOOK | EXPORT | LEARN
    ATTENDED = UNATTENDED | CONVERSE


@dataclass(frozen=True)
class Host:
    """Where a run is carried out: the same run may meet a different host on each resume."""

    home: Path
    store: Store
    listener: Listener
    person: Person | None = None
    stand_in: Callable[["Phase", "Context"], Awaitable[Mapping[str, Any]]] | None = None
    """Performs every phase in place of `Phase.perform`, as `flow test` does."""
    observers: Sequence[Observer] = ()
    features: Sequence[type[Any]] = ()
    """What this host adds to the installed observers, and to the features of each agent."""
    can: Can = Can.UNATTENDED
    may_lose_files: bool = False
    """Another machine may have to go on from the snapshots alone."""


class Remote(Protocol):
    """Where runs are carried out by other machines. Registered under `mewcode.remotes`."""

    async def resume(
        self, run_id: str, host: Host, interrupt: asyncio.Event, resume: "Resume"
    ) -> "Outcome": ...

    async def fetch_snapshots(self, history: History, root: Path, store: SnapshotStore) -> None: ...


def remote() -> Remote:
    return cast(Remote, plugins.load("mewcode.remotes", "cluster")())


class Run:
    def __init__(self, run_id: str, host: Host, config: Config, records: Sequence[Record]) -> None:
        self.id = run_id
        self.host = host
        self.config = config
        self.secrets = config.secrets()
        self.journal = Journal(host.store, run_id, records, self.secrets)
        self.ledger = Ledger(self.journal, records, lambda message: self.notify("", "warning", message))
        self.folder = paths.private_folder(paths.run_folder(host.home, run_id))
        self.processes = Processes(self.folder / "processes")
        self.cleanup = AsyncExitStack()
        self.cleanup.enter_context(self.secrets.kept_out_of_logs())
        self.notices = [notice_of(record) for record in records if NOTICE.holds(record)]
        self.observers = [*installed_observers(), *host.observers]
        self.last_written = records[-1].at if records else 0
        """By the previous owner."""
        self.obstacle: str | None = None
        """Why nothing new may start: the run's files are not as it left them."""
        self.pausing = False
        self.parked: dict[str, Record] = {}
        """The questions and timers that branches are parked on, by key."""
        self.undo: dict[str, Callable[[], Awaitable[object]]] = {}
        """By key, what to do if the work there is abandoned rather than interrupted."""
        self.cancellers: dict[str, Callable[[], None]] = {}
        """By key, what ends a phase that is at work as `cancelled`. Only if the host can `CONVERSE`."""
        self.background: set[asyncio.Task[Any]] = set()
        """Work that outlives its phase. It is cancelled before the session's last records."""
        self._shared: dict[Hashable, Any] = {}

    @property
    def header(self) -> Header:
        return self.journal.need(RUN).data

    @property
    def options(self) -> dict[str, Any]:
        """Choices made when the run was started, such as `model`, for the kinds that know them."""
        return self.header["options"]

    def change_options(self, **changes: Any) -> None:
        """For the phases that start from now on, also after a resume."""
        RUN.write(self.journal, "", self.header | {"options": self.options | changes})

    @cached_property
    def scratch(self) -> Path:
        return paths.private_folder(paths.scratch_folder(self.host.home, self.id))

    def shared(self, key: Hashable, create: Callable[[], T]) -> T:
        """One per session, such as a model's client. `cleanup` can close it at the end."""
        if key not in self._shared:
            self._shared[key] = create()
        return cast(T, self._shared[key])

    def checkpoint(self, path: str) -> None:
        """Call before starting anything new."""
        if self.pausing:
            raise Parked("The run was paused.", path)
        self.stop_at_obstacle(path)

    def stop_at_obstacle(self, path: str = "") -> None:
        """As a park, which neither fails a phase nor rolls anything back."""
        if self.obstacle:
            raise Parked(self.obstacle, path)

    async def abandon(self, key: str) -> None:
        for inner in sorted((each for each in self.undo if is_within(each, key)), reverse=True):
            await self.undo.pop(inner)()

    def emit(self, event: Event) -> None:
        level = _LOG_LEVELS.get(type(event), logging.INFO)
        if log.isEnabledFor(level):
            log.log(level, "%s %s", self.id, self.secrets.redact_text(repr(event)))
        try:
            for observer in self.observers:
                observer.heard(event)
            self.host.listener(event)
        except Exception:
            # A closed terminal is no reason to abandon paid work.
            log.warning("%s: the listener failed", self.id, exc_info=True)

    def notify(
        self, path: str, level: Literal["info", "warning", "denied"], message: str, *, once: bool = False
    ) -> None:
        """Tells the user, and keeps it for the run's summary."""
        if once and any(notice.message == message for notice in self.notices):
            return
        record = NOTICE.write(self.journal, path, {"level": level, "message": message})
        self.notices.append(notice_of(record))
        self.emit(self.notices[-1])
