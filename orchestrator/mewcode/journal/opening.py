"""Chooses the store: this machine's journal, and behind it the cluster's if the settings name one."""

import os
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

from mewcode.config.cluster import DATABASE_VARIABLE, ClusterSettings
from mewcode.journal.combined import CombinedStore
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import Store

if TYPE_CHECKING:
    from mewcode.journal.postgres import PostgresStore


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
