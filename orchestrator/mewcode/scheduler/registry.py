"""One user's schedules and their slots, in `$MEWCODE_HOME/schedules.db`."""

import json
import math
import os
import sqlite3
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import fields
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

from mewcode.base import disk, paths
from mewcode.base.errors import JournalError, UsageError, suggest
from mewcode.scheduler.records import OPEN, Attempts, Registered, Slot

T = TypeVar("T")

# `user_version` counts these. Add a step for each change; never edit a released one.
MIGRATIONS = [
    """
    CREATE TABLE schedules (
        name TEXT PRIMARY KEY COLLATE NOCASE, project TEXT, directory TEXT, written TEXT,
        workflow_file TEXT, accepted TEXT, search_path TEXT, programs TEXT, served_until REAL,
        paused TEXT, failures INTEGER, removed INTEGER
    );
    CREATE TABLE slots (
        schedule TEXT COLLATE NOCASE, at INTEGER, status TEXT, reason TEXT, run_id TEXT, recorded REAL,
        caps TEXT, spent TEXT, seen REAL, PRIMARY KEY (schedule, at)
    );
    CREATE INDEX slots_by_status ON slots (status);
    CREATE INDEX slots_by_time ON slots (schedule, recorded);
    CREATE TABLE attempts (
        run_id TEXT PRIMARY KEY, seen REAL, tries INTEGER, resumes INTEGER, last REAL, error TEXT
    );
    """
]
_TABLES: dict[type, str] = {Registered: "schedules", Slot: "slots", Attempts: "attempts"}
CLOCK_SLACK = 3600
"""What lies more seconds than this in the future was written by a wrong clock."""
_MAPPINGS = ("written", "accepted", "caps", "spent")


class Registry:
    """Use it in a `with` block. Methods raise `JournalError` when the database fails."""

    def __init__(self, home: Path | None = None) -> None:
        self.home = home or paths.home()
        self.path = self.home / "schedules.db"

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if db := self.__dict__.pop("_db", None):
            db.close()

    def schedules(self, *, removed_too: bool = False) -> list[Registered]:
        return self._select(Registered, "WHERE removed <= ? ORDER BY name", removed_too)

    def find(self, name: str) -> Registered | None:
        """Also one that was removed."""
        return next(iter(self._select(Registered, "WHERE name = ?", name)), None)

    def get(self, name: str) -> Registered:
        found = self.find(name)
        if found is None or found.removed:
            hint = suggest(name, [each.name for each in self.schedules()])
            hint = hint or "Add one with: mewcode schedule add"
            raise UsageError(f"There is no schedule '{name}'. {hint}")
        return found

    def slots(self, name: str, since: datetime | None = None) -> list[Slot]:
        """Those recorded since then, oldest first, as the last scheduler left them."""
        return self._past(name, "AND recorded >= ? ORDER BY recorded, at", since.timestamp() if since else 0)

    def latest_slots(self, name: str, count: int) -> list[Slot]:
        return self._past(name, "ORDER BY recorded DESC, at DESC LIMIT ?", count)

    def latest_runs(self, name: str, count: int) -> list[Slot]:
        return self._past(name, "AND run_id IS NOT NULL ORDER BY recorded DESC LIMIT ?", count)

    def _past(self, name: str, clause: str, value: float) -> list[Slot]:
        where = f"WHERE schedule = ? AND recorded <= ? {clause}"
        return self._select(Slot, where, name, time.time() + CLOCK_SLACK, value)

    def slot(self, name: str, at: int) -> Slot | None:
        return next(iter(self._select(Slot, "WHERE schedule = ? AND at = ?", name, at)), None)

    def open_slots(self, name: str | None = None) -> list[Slot]:
        """Going or queued, oldest first."""
        found = self._select(Slot, f"WHERE status IN ({', '.join('?' * len(OPEN))}) ORDER BY at", *OPEN)
        return [slot for slot in found if name is None or slot.schedule == name]

    def attempts(self, run_id: str) -> Attempts:
        return next(iter(self._select(Attempts, "WHERE run_id = ?", run_id)), Attempts(run_id))

    def save(self, *rows: Registered | Slot | Attempts) -> None:
        """All or none, durably. Read and save within one `turn`."""
        with self._explained(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            for row in rows:
                names = [each.name for each in fields(row)]
                db.execute(
                    f"REPLACE INTO {_TABLES[type(row)]} ({', '.join(names)}) "
                    f"VALUES ({', '.join('?' * len(names))})",
                    _encoded([getattr(row, name) for name in names]),
                )

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Keeps every other process from deciding anything, until this one is done or dead."""
        with self._lock("schedules.lock"):
            yield

    @contextmanager
    def _lock(self, name: str) -> Iterator[None]:
        with disk.locked(paths.private_folder(self.home) / name, patience=math.inf):
            yield

    @cached_property
    def _db(self) -> sqlite3.Connection:
        # Switching to WAL does not wait for other connections, so first openers take turns.
        with self._lock("schedules.db.lock"):
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            db = sqlite3.connect(self.path, timeout=60, isolation_level=None)
            try:
                self._prepare(db)
            except BaseException:
                db.close()
                raise
        return db

    def _prepare(self, db: sqlite3.Connection) -> None:
        version = db.execute("PRAGMA user_version").fetchone()[0]
        if version > len(MIGRATIONS):
            raise JournalError(f"{self.path} was written by a newer MewCode. Upgrade this one.")
        for pragma in ("journal_mode = WAL", "synchronous = FULL", "fullfsync = ON"):
            db.execute(f"PRAGMA {pragma}")
        for number, script in enumerate(MIGRATIONS[version:], version + 1):
            db.executescript(f"BEGIN IMMEDIATE; {script} PRAGMA user_version = {number}; COMMIT;")

    def _select(self, kind: type[T], clause: str, *values: Any) -> list[T]:
        if "_db" not in self.__dict__ and not self.path.exists():
            return []
        with self._explained():
            cursor = self._db.execute(f"SELECT * FROM {_TABLES[kind]} {clause}", _encoded(values))
            names = [column[0] for column in cursor.description]
            return [
                kind(**{name: _decoded(name, value) for name, value in zip(names, row, strict=True)})
                for row in cursor
            ]

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            raise JournalError(
                f"Cannot use the schedules in {self.path}: {error}. Check that its disk has free space. "
                "If the file is damaged, restore it, or move it away and add the schedules again."
            ) from error


def _encoded(values: Sequence[Any]) -> list[Any]:
    def encode(value: Any) -> Any:
        if isinstance(value, str) and any("\ud800" <= character <= "\udfff" for character in value):
            return value.encode(errors="surrogatepass")  # A folder's name need not be UTF-8.
        return json.dumps(value) if isinstance(value, dict) else value

    return [encode(value) for value in values]


def _decoded(name: str, value: Any) -> Any:
    if name not in _MAPPINGS:
        return value.decode(errors="surrogatepass") if isinstance(value, bytes) else value
    # One damaged schedule must not hide the others. It shows as `Registered.problem`.
    try:
        mapping = json.loads(value)
    except (ValueError, TypeError):
        return {}
    return mapping if isinstance(mapping, dict) else {}
