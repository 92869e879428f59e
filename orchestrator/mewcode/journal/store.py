"""What the journal asks of a database."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, Protocol, TypedDict, TypeGuard, cast

from typing_extensions import TypeVar

from mewcode.base.errors import JournalError

if TYPE_CHECKING:
    from mewcode.journal.index import Index

DataT = TypeVar("DataT", default=Any)


class Record(NamedTuple, Generic[DataT]):
    seq: int
    """From 1, with no gaps."""
    kind: str
    key: str
    at: float
    """Unix time."""
    clock: float
    """Seconds that the run had been running, over all its sessions."""
    data: DataT


class Kind(str, Generic[DataT]):
    """A kind of record, with the type of its data. Each is declared by the part that writes it."""

    __slots__ = ()

    def write(self, journal: "Index", key: str, data: DataT) -> Record[DataT]:
        """Returns the record as stored, which is what the caller must go on with."""
        return journal.record(str(self), key, cast(dict[str, Any], data))

    def holds(self, record: Record) -> TypeGuard[Record[DataT]]:
        return record.kind == self

    def among(self, records: Iterable[Record]) -> Iterator[Record[DataT]]:
        return (record for record in records if record.kind == self)


class Nothing(TypedDict):
    """The data of a record that only marks a moment."""


@dataclass(frozen=True)
class RunEntry:
    """A run's row in the index. All of it can also be read from the run's records."""

    id: str
    workflow: str
    project: str
    created: float
    updated: float
    status: str = "running"
    usage: dict[str, Any] | None = None


class LeaseLost(JournalError):
    """Another process has taken the run over."""


def scope_of_run(run_id: str) -> str:
    """State that describes one run, such as the `name` that it is saved under, and is deleted with it."""
    return f"@run {run_id.lower()}"


def run_of_scope(scope: str) -> str | None:
    return scope.removeprefix("@run ") if scope.startswith("@run ") else None


class Store(Protocol):
    """Every method raises `JournalError` when the database fails or is damaged."""

    async def acquire(self, run_id: str) -> bool:
        """Takes ownership until `release` or the death of this process. False if another has it."""

    async def release(self, run_id: str) -> None: ...

    async def is_owned(self, run_id: str) -> bool: ...

    async def append(self, run_id: str, records: Sequence[Record], entry: RunEntry | None) -> None:
        """Commits all or nothing, durably. A run comes to exist with its first `entry`."""

    async def read(self, run_id: str, after: int = 0) -> list[Record]: ...

    async def entry(self, run_id: str) -> RunEntry | None: ...

    async def entries(
        self, project: str | None = None, limit: int | None = None, *, prefix: str = ""
    ) -> list[RunEntry]:
        """Newest first. `prefix` is how the id begins, in any case."""

    async def delete(self, run_id: str) -> None:
        """Removes a run that this process owns. Its id may then be used again."""

    async def compact(self) -> None:
        """Gives the space of deleted runs back."""

    async def post(self, run_id: str, ticket: str, request: dict[str, Any] | None) -> None:
        """Leaves a request for the run's owner, or with None takes it back."""

    async def collect(self, run_id: str) -> list[dict[str, Any]]:
        """Removes and returns the requests that were left."""

    async def read_state(self, scope: str) -> dict[str, Any]:
        """What runs have remembered. It outlives them, unless it is in their `scope_of_run`."""

    async def write_state(self, scope: str, values: Mapping[str, Any]) -> None:
        """Sets these names, durably, and leaves the others."""

    async def close(self) -> None: ...
