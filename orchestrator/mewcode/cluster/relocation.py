"""The journal as one worker sees it: with its own paths, and no snapshot whose objects are only here."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, TypedDict

from mewcode.base import paths
from mewcode.base.errors import MewError
from mewcode.cluster.checkouts import run_folders
from mewcode.cluster.objects import check_size, existing, make_pack, snapshots_in, store_pack, with_trees
from mewcode.cluster.origin import Origin
from mewcode.journal.history import History
from mewcode.journal.index import Index
from mewcode.journal.postgres import PostgresStore
from mewcode.journal.records import DEFINITION, RESULT, RUN
from mewcode.journal.store import Kind, Record, RunEntry
from mewcode.workspace.snapshots import SnapshotStore

WORKERS = "@workers"
# A conversation is not among them: what a model has been sent must stay as it was.
_HOLD_PATHS = ("phase", "place", "worktree")
_RECENT_OBJECTS = 8


class WorkerStart(TypedDict):
    name: str
    home: str
    dispatch: int
    attempt: int


WORKER = Kind[WorkerStart]("worker")


def moves_to(home: Path, run_id: str, journal: Index) -> dict[str, str]:
    """For each folder that the run had on another worker, the one that it has here."""
    earlier = {Path(record.data["home"]) for record in journal.under(WORKERS, WORKER)} - {home}
    return {
        str(old): str(new)
        for other in earlier
        for old, new in zip(run_folders(other, run_id), run_folders(home, run_id), strict=True)
    }


def moved(value: Any, moves: Mapping[str, str]) -> Any:
    if isinstance(value, str):
        for old, new in moves.items():
            value = value.replace(old, new)
    elif isinstance(value, dict):
        return {key: moved(item, moves) for key, item in value.items()}
    elif isinstance(value, list):
        return [moved(item, moves) for item in value]
    return value


class WorkerStore:
    """A `Store` for one stretch. PostgreSQL keeps the submitter's paths, so its commands need no change."""

    def __init__(
        self, store: PostgresStore, history: History, home: Path, root: Path, snapshots: SnapshotStore
    ) -> None:
        self._store = store
        self._run_id = history.entry.id
        self._origin = origin = Origin.of(history.header)
        self._submitted_in: str = history.header["directory"]
        self._root = root
        self._snapshots = snapshots
        self._moves = moves_to(home, self._run_id, history)
        self._places = {Path(origin.builtin): paths.builtin("workflows"), Path(origin.root): root}
        self._stored = dict.fromkeys(_objects_of(history.records))
        self.directory = root / Path(self._submitted_in).relative_to(origin.root)
        self.unstorable: MewError | None = None
        """Why a snapshot could not be stored, if another try would fail alike."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    async def acquire(self, run_id: str) -> bool:
        """The worker has the run already, and gives it up itself."""
        return run_id == self._run_id or await self._store.acquire(run_id)

    async def release(self, run_id: str) -> None:
        if run_id != self._run_id:
            await self._store.release(run_id)

    async def read(self, run_id: str, after: int = 0) -> list[Record]:
        records = await self._store.read(run_id, after)
        if run_id != self._run_id:
            return records
        return [record._replace(data=self._as_seen_here(record)) for record in records]

    async def append(self, run_id: str, records: Sequence[Record], entry: RunEntry | None) -> None:
        if run_id == self._run_id:
            await self._store_objects(records)
            records = [
                each._replace(data=each.data | {"directory": self._submitted_in}) if RUN.holds(each) else each
                for each in records
            ]
        await self._store.append(run_id, records, entry)

    async def read_state(self, scope: str) -> dict[str, Any]:
        return await self._store.read_state(self._shared_scope(scope))

    async def write_state(self, scope: str, values: Mapping[str, Any]) -> None:
        await self._store.write_state(self._shared_scope(scope), values)

    def _shared_scope(self, scope: str) -> str:
        """A project is known by its remote, since every checkout of it is somewhere else."""
        return scope.replace(str(self._root), self._origin.url)

    async def _store_objects(self, records: Sequence[Record]) -> None:
        if not (new := [name for name in dict.fromkeys(_objects_of(records)) if name not in self._stored]):
            return
        git, recent = self._snapshots.git, list(self._stored)[-_RECENT_OBJECTS:]
        # What only looks like a snapshot, such as a command's output, names no object.
        found = await existing(git, [*new, *recent])
        if wanted := [name for name in found if name in new]:
            had = [*with_trees(self._origin.basis), *(name for name in found if name not in new)]
            if pack := await make_pack(git, wanted, had):
                try:
                    check_size(pack)
                except MewError as error:
                    self.unstorable = error
                    raise
                await store_pack(self._store, self._run_id, pack)
        self._stored.update(dict.fromkeys(wanted))

    def _as_seen_here(self, record: Record) -> dict[str, Any]:
        data: dict[str, Any] = record.data
        if RUN.holds(record):
            return data | {"directory": str(self.directory)}
        if DEFINITION.holds(record):
            return self._definition_here(data)
        if not self._moves:
            return data
        if record.kind in _HOLD_PATHS:
            return dict(moved(data, self._moves))
        step = data.get("value")
        if RESULT.holds(record) and isinstance(step, dict) and "blocks" in step and "state" in step:
            # An agent's state knows the files that it has read by their paths.
            state = {moved(name, self._moves): value for name, value in step["state"].items()}
            return data | {"value": step | {"state": state}}
        return data

    def _definition_here(self, stored: dict[str, Any]) -> dict[str, Any]:
        called = {name: self._definition_here(child) for name, child in stored["called"].items()}
        return stored | {"path": str(self._here(stored["path"])), "called": called}

    def _here(self, name: str) -> Path:
        path = Path(name)
        for there, here in self._places.items():
            if path.is_relative_to(there):
                return here / path.relative_to(there)
        return path


def _objects_of(records: Iterable[Record]) -> Iterable[str]:
    return (name for record in records for name in snapshots_in(record.data))
