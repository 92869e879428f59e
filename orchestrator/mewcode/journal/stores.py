"""Chooses the store: this machine's journal, and behind it the cluster's if the settings name one."""

import heapq
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode.base.errors import JournalError, MewError, UsageError
from mewcode.config.cluster import DATABASE_VARIABLE, ClusterSettings
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import Record, RunEntry, Store, run_of_scope

if TYPE_CHECKING:
    from mewcode.journal.postgres import PostgresStore


def local_part(store: Store) -> Store:
    """For upkeep, which must neither touch a shared cluster's runs nor depend on its being up."""
    return store.local if isinstance(store, CombinedStore) else store


class CombinedStore:
    """New runs are local, and a local run never waits for the cluster. Where an id is in both, it wins."""

    def __init__(self, local: Store, open_cluster: Callable[[], "PostgresStore | None"]) -> None:
        self.local = local
        self._open_cluster = open_cluster
        self._held: dict[str, Store] = {}
        self._seen_in_cluster: set[str] = set()

    @cached_property
    def cluster(self) -> "PostgresStore | None":
        return self._open_cluster()

    async def store_of(self, run_id: str) -> Store:
        if held := self._held.get(run_id.lower()):
            return held
        if run_id.lower() not in self._seen_in_cluster:
            await self.entry(run_id)
        return await self._known_store_of(run_id)

    async def _known_store_of(self, run_id: str) -> Store:
        if run_id.lower() in self._seen_in_cluster and self.cluster and not await self.local.entry(run_id):
            return self.cluster
        return self.local

    async def entry(self, run_id: str) -> RunEntry | None:
        if held := self._held.get(run_id.lower()):
            return await held.entry(run_id)
        if entry := await self.local.entry(run_id):
            return entry
        with way_round():
            entry = await self.cluster.entry(run_id) if self.cluster else None
        (self._seen_in_cluster.add if entry else self._seen_in_cluster.discard)(run_id.lower())
        return entry

    async def entries(
        self, project: str | None = None, limit: int | None = None, *, prefix: str = ""
    ) -> list[RunEntry]:
        here = await self.local.entries(project, limit, prefix=prefix)
        with way_round():
            if not self.cluster:
                return here
            there = await self.cluster.entries(project, limit, prefix=prefix)
        taken = {entry.id.lower() for entry in here}
        there = [entry for entry in there if entry.id.lower() not in taken]
        self._seen_in_cluster.update(entry.id.lower() for entry in there)
        return list(heapq.merge(here, there, key=lambda entry: -entry.created))[: limit or None]

    async def acquire(self, run_id: str) -> bool:
        """An id that was never looked up is a new run's."""
        store = await self._known_store_of(run_id)
        if acquired := await store.acquire(run_id):
            self._held[run_id.lower()] = store
        return acquired

    async def release(self, run_id: str) -> None:
        await self._held.pop(run_id.lower()).release(run_id)

    async def is_owned(self, run_id: str) -> bool:
        return await (await self.store_of(run_id)).is_owned(run_id)

    async def append(self, run_id: str, records: Sequence[Record], entry: RunEntry | None) -> None:
        await (await self.store_of(run_id)).append(run_id, records, entry)

    async def read(self, run_id: str, after: int = 0) -> list[Record]:
        return await (await self.store_of(run_id)).read(run_id, after)

    async def delete(self, run_id: str) -> None:
        await (await self.store_of(run_id)).delete(run_id)
        self._seen_in_cluster.discard(run_id.lower())

    async def compact(self) -> None:
        await self.local.compact()

    async def post(self, run_id: str, ticket: str, request: dict[str, Any] | None) -> None:
        await (await self.store_of(run_id)).post(run_id, ticket, request)

    async def collect(self, run_id: str) -> list[dict[str, Any]]:
        return await (await self.store_of(run_id)).collect(run_id)

    async def _store_of_scope(self, scope: str) -> Store:
        return await self._known_store_of(run_id) if (run_id := run_of_scope(scope)) else self.local

    async def read_state(self, scope: str) -> dict[str, Any]:
        return await (await self._store_of_scope(scope)).read_state(scope)

    async def write_state(self, scope: str, values: Mapping[str, Any]) -> None:
        await (await self._store_of_scope(scope)).write_state(scope, values)

    async def close(self) -> None:
        await self.local.close()
        if cluster := self.__dict__.get("cluster"):
            await cluster.close()


@contextmanager
def way_round() -> Iterator[None]:
    try:
        yield
    except MewError as error:
        kind = JournalError if isinstance(error, JournalError) else UsageError
        raise kind(f"{error}\nFor this machine's runs alone, set MEWCODE_DATABASE_URL to nothing.") from None


def open_store(home: Path, directory: Path | None = None) -> Store:
    """The settings are those of `directory`, by default the current one. They are read at first need."""
    return CombinedStore(SqliteStore(home), lambda: _configured_cluster(directory or _current_or(home)))


def _store_of(settings: ClusterSettings) -> "PostgresStore | None":
    if not (url := settings.database()):
        return None
    from mewcode.journal.postgres import PostgresStore

    return PostgresStore(url)


async def cluster_of(store: Store, run_id: str) -> "PostgresStore | None":
    """Where the run is, if it is the cluster's. Such a run is dispatched, never carried out here."""
    if isinstance(store, CombinedStore) and await store.store_of(run_id) is not store.local:
        return store.cluster
    return None


def _current_or(fallback: Path) -> Path:
    with suppress(FileNotFoundError):
        return Path.cwd()
    return fallback


def _configured_cluster(directory: Path) -> "PostgresStore | None":
    from mewcode.config.loader import config_files, load_config

    if DATABASE_VARIABLE in os.environ:
        return _store_of(ClusterSettings.model_validate({}))
    # Without this look, listing local runs would wait for the settings, and fail on any mistake in them.
    if not any(map(_mentions_cluster, config_files(directory))):
        return None
    return _store_of(load_config(directory).settings.cluster)


def _mentions_cluster(path: Path) -> bool:
    with suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                # UTF-16 has a zero beside each of these letters.
                text = file.read(2**24).replace(b"\0", b"")
            return b"database_url" in text
    return False
