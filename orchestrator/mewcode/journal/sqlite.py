"""The journal in one SQLite file under MEWCODE_HOME."""

import asyncio
import fcntl
import json
import math
import os
import shutil
import sqlite3
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import astuple
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from mewcode.base import disk
from mewcode.base.errors import JournalError
from mewcode.base.paths import private_folder, run_folder
from mewcode.journal import codec
from mewcode.journal.inbox import RequestInbox
from mewcode.journal.store import Record, RunEntry, scope_of_run

# Entry N takes the format from version N to N + 1. Released entries never change.
MIGRATIONS: list[list[str]] = [
    [
        """CREATE TABLE runs (
            number INTEGER PRIMARY KEY AUTOINCREMENT,
            id TEXT NOT NULL UNIQUE COLLATE NOCASE,
            workflow TEXT NOT NULL,
            project TEXT NOT NULL,
            created REAL NOT NULL,
            updated REAL NOT NULL,
            status TEXT NOT NULL,
            usage TEXT NOT NULL
        )""",
        "CREATE INDEX runs_by_project ON runs (project, number)",
        # The id is the run's number in the high 32 bits and the record's below. One integer key
        # keeps a run's records together with no second index to write at each commit.
        """CREATE TABLE records (
            id INTEGER PRIMARY KEY,
            kind TEXT NOT NULL,
            key TEXT NOT NULL,
            at REAL NOT NULL,
            clock REAL NOT NULL,
            checksum INTEGER NOT NULL,
            body BLOB NOT NULL
        )""",
        """CREATE TABLE blobs (
            run INTEGER NOT NULL,
            hash TEXT NOT NULL,
            content BLOB NOT NULL,
            PRIMARY KEY (run, hash)
        )""",
        """CREATE TABLE state (
            scope TEXT NOT NULL,
            name TEXT NOT NULL,
            value TEXT NOT NULL,
            PRIMARY KEY (scope, name)
        )""",
    ],
]
FORMAT_VERSION = len(MIGRATIONS)
BUSY_TIMEOUT = 60
_RESERVE_BYTES = 500_000
_ROOM_FOR_A_PAGE = 32_000
_ENTRY = "SELECT id, workflow, project, created, updated, status, usage FROM runs"
_UPSERT = """INSERT INTO runs (id, workflow, project, created, updated, status, usage)
    VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE
    SET updated = excluded.updated, status = excluded.status, usage = excluded.usage"""


class RunLock:
    """The file also holds a record number known to be committed.

    SQLite takes damage in its write-ahead log for the log's end. Without this second witness, the
    work recorded after the damage would silently be done again.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._descriptor: int | None = None

    async def acquire(self) -> bool:
        # Someone who only asks whether the run is alive holds the lock for an instant.
        for pause in (0.01, 0.05, 0.2, 0):
            private_folder(self._path.parent)
            descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o600)
            # A lock on a file that `gc` has just removed would exclude nobody.
            if disk.try_lock(descriptor, fcntl.LOCK_EX) and os.fstat(descriptor).st_nlink:
                self._descriptor = descriptor
                return True
            os.close(descriptor)
            await asyncio.sleep(pause)
        return False

    def release(self) -> None:
        if self._descriptor is not None:
            os.close(self._descriptor)
            self._descriptor = None

    def is_held(self) -> bool:
        try:
            with self._path.open("rb") as file:
                return not disk.try_lock(file.fileno(), fcntl.LOCK_SH)
        except FileNotFoundError:
            return False

    def witness(self, seq: int) -> None:
        assert self._descriptor is not None
        os.pwrite(self._descriptor, b"%020d" % seq, 0)

    def witnessed(self) -> int:
        try:
            return int(self._path.read_bytes())
        except (OSError, ValueError):
            return 0


def migrate(connection: sqlite3.Connection) -> None:
    if _version(connection) == FORMAT_VERSION:
        return
    with connection:
        connection.execute("BEGIN IMMEDIATE")
        for statements in MIGRATIONS[_version(connection) :]:
            for statement in statements:
                connection.execute(statement)
        connection.execute(f"PRAGMA user_version = {FORMAT_VERSION}")


def _version(connection: sqlite3.Connection) -> int:
    version: int = connection.execute("PRAGMA user_version").fetchone()[0]
    if version > FORMAT_VERSION:
        raise JournalError(
            f"The journal has format {version}, but this MewCode knows formats up to {FORMAT_VERSION}. "
            "Upgrade MewCode."
        )
    return version


class SqliteStore:
    """Calls block the event loop for one commit, which is quicker than a hop to a thread."""

    def __init__(self, home: Path) -> None:
        self.path = home / "journal.db"
        self._home = home
        self._locks: dict[str, RunLock] = {}

    @cached_property
    def _db(self) -> sqlite3.Connection:
        private_folder(self._home)
        # Switching to WAL does not wait for other connections, so first openers take turns.
        with disk.locked(self._home / "journal.lock", patience=math.inf):
            if not self.path.exists():
                os.close(os.open(self.path, os.O_CREAT | os.O_WRONLY, 0o600))
            db = sqlite3.connect(self.path, timeout=BUSY_TIMEOUT, isolation_level=None)
            try:
                if db.execute("PRAGMA journal_mode").fetchone()[0] != "wal":
                    db.execute("PRAGMA auto_vacuum = INCREMENTAL")
                    db.execute("PRAGMA journal_mode = WAL")
                db.execute("PRAGMA synchronous = FULL")
                db.execute("PRAGMA fullfsync = ON")
                migrate(db)
            except BaseException:
                db.close()
                raise
        return db

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, OSError) as error:
            if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
                raise self._damaged(str(error)) from error
            raise JournalError(
                f"Cannot use the journal {self.path}: {error}. Check that its disk has free space and "
                "that you may write there. What was committed before is safe."
            ) from error

    def _damaged(self, detail: str) -> JournalError:
        return JournalError(
            f"The journal {self.path} is damaged: {detail}. Going on could repeat finished work. "
            "Restore it from a backup, or start a run with a new id. If all fail, move the file away."
        )

    def _lock(self, run_id: str) -> RunLock:
        return self._locks.get(run_id) or RunLock(run_folder(self._home, run_id) / "lock")

    def _number(self, run_id: str) -> int | None:
        row = self._db.execute("SELECT number FROM runs WHERE id = ?", (run_id,)).fetchone()
        return int(row[0]) if row else None

    async def acquire(self, run_id: str) -> bool:
        with self._explained():
            lock = self._lock(run_id)
            if run_id in self._locks or not await lock.acquire():
                return False
        self._locks[run_id] = lock
        return True

    async def release(self, run_id: str) -> None:
        self._locks.pop(run_id).release()

    async def is_owned(self, run_id: str) -> bool:
        with self._explained():
            return self._lock(run_id).is_held()

    async def append(self, run_id: str, records: Sequence[Record], entry: RunEntry | None) -> None:
        with self._explained(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            if entry:
                db.execute(_UPSERT, (entry.id, *_encodable(astuple(entry)[1:-1]), json.dumps(entry.usage)))
            number = self._number(run_id)
            if number is None:
                raise self._damaged(f"run {run_id} is no longer in it")
            for seq, kind, key, at, clock, data in records:
                body, blobs = codec.encode(data)
                for digest, content in blobs.items():
                    if not db.execute(
                        "SELECT 1 FROM blobs WHERE run = ? AND hash = ?", (number, digest)
                    ).fetchone():
                        db.execute(
                            "INSERT INTO blobs VALUES (?, ?, ?)", (number, digest, codec.pack_blob(content))
                        )
                row = (number << 32 | seq, kind, key, at, clock, codec.checksum(kind, key, body), body)
                db.execute("INSERT INTO records VALUES (?, ?, ?, ?, ?, ?, ?)", row)
        # One commit behind, because a torn last write is normal and loses only itself.
        with suppress(OSError):
            self._locks[run_id].witness(records[0].seq - 1)

    async def read(self, run_id: str, after: int = 0) -> list[Record]:
        witnessed = self._lock(run_id).witnessed()
        with self._explained():
            number = self._number(run_id)
            records = [] if number is None else list(self._records(run_id, number, after))
        if after + len(records) < witnessed:
            raise self._damaged(
                f"run {run_id} had {witnessed} records or more, and has {after + len(records)}"
            )
        return records

    def _records(self, run_id: str, number: int, after: int) -> Iterator[Record]:
        @cache
        def read_blob(digest: str) -> str:
            query = "SELECT content FROM blobs WHERE run = ? AND hash = ?"
            return codec.unpack_blob(self._db.execute(query, (number, digest)).fetchone()[0])

        first = number << 32
        rows = self._db.execute(
            "SELECT * FROM records WHERE id > ? AND id < ? ORDER BY id", (first + after, first + (1 << 32))
        )
        for seq, (row_id, kind, key, at, clock, checksum, body) in enumerate(rows, after + 1):
            try:
                if row_id != first + seq or checksum != codec.checksum(kind, key, body):
                    raise ValueError
                yield Record(seq, kind, key, at, clock, codec.decode(body, read_blob))
            except (ValueError, TypeError, zlib.error):
                raise self._damaged(f"record {seq} of run {run_id} is missing or altered") from None

    async def entry(self, run_id: str) -> RunEntry | None:
        return next(iter(self._entries("WHERE id = ?", run_id)), None)

    async def entries(
        self, project: str | None = None, limit: int | None = None, *, prefix: str = ""
    ) -> list[RunEntry]:
        where, values = ("true", []) if project is None else ("project = ?", [project])
        if prefix:
            where, values = f"{where} AND id >= ? AND id < ?", [*values, prefix, f"{prefix}\U0010ffff"]
        return self._entries(f"WHERE {where} ORDER BY number DESC LIMIT ?", *values, limit or -1)

    def _entries(self, clause: str, *values: Any) -> list[RunEntry]:
        with self._explained():
            rows = self._db.execute(f"{_ENTRY} {clause}", _encodable(values)).fetchall()
        return [RunEntry(*row[:-1], usage=json.loads(row[-1])) for row in rows]  # type: ignore[misc]

    async def delete(self, run_id: str) -> None:
        with self._explained(), self._db as db:
            # First, or a new run with this id would seem to have lost records.
            self._locks[run_id].witness(0)
            # Zeroing would write the whole run once more, and `compact` cuts its pages off anyway.
            db.executescript("PRAGMA secure_delete = FAST; PRAGMA wal_checkpoint(TRUNCATE);")
            db.execute("BEGIN IMMEDIATE")
            if (number := self._number(run_id)) is not None:
                db.execute("DELETE FROM records WHERE id > ? AND id < ?", (number << 32, number + 1 << 32))
                db.execute("DELETE FROM blobs WHERE run = ?", (number,))
                db.execute("DELETE FROM runs WHERE number = ?", (number,))
                db.execute("DELETE FROM state WHERE scope = ?", (scope_of_run(run_id),))

    async def compact(self) -> None:
        with self._explained():
            left = math.inf
            while left > (left := self._db.execute("PRAGMA freelist_count").fetchone()[0]):
                # Each page that moves passes through the log, which must fit on the disk.
                pages = max(1, shutil.disk_usage(self._home).free // _ROOM_FOR_A_PAGE)
                # As a script, because `execute` would stop after the first page.
                self._db.executescript(
                    f"PRAGMA wal_checkpoint(TRUNCATE); PRAGMA incremental_vacuum({min(pages, left + 1)});"
                )
            self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)")

    async def post(self, run_id: str, ticket: str, request: dict[str, Any] | None) -> None:
        with self._explained():
            RequestInbox(run_folder(self._home, run_id) / "inbox").post(ticket, request)

    async def collect(self, run_id: str) -> list[dict[str, Any]]:
        return RequestInbox(run_folder(self._home, run_id) / "inbox").collect()

    async def read_state(self, scope: str) -> dict[str, Any]:
        with self._explained():
            rows = self._db.execute("SELECT name, value FROM state WHERE scope = ?", _encodable([scope]))
            return {name: json.loads(value) for name, value in rows}

    async def write_state(self, scope: str, values: Mapping[str, Any]) -> None:
        with self._explained(), self._db as db:
            db.execute("BEGIN IMMEDIATE")
            for name, value in values.items():
                db.execute(
                    "REPLACE INTO state VALUES (?, ?, ?)", _encodable([scope, name, json.dumps(value)])
                )

    async def close(self) -> None:
        if db := self.__dict__.pop("_db", None):
            db.close()
            # `gc` deletes the cache first, and so has room to open the journal on a full disk.
            with suppress(OSError):
                reserve = self._home / "cache" / "reserve"
                if self.path.stat().st_size > _RESERVE_BYTES and not reserve.exists():
                    private_folder(reserve.parent)
                    reserve.write_bytes(os.urandom(_RESERVE_BYTES))


def _encodable(values: Sequence[Any]) -> list[Any]:
    """SQLite takes only valid UTF-8, which a folder's name need not be."""
    return [value.encode(errors="replace").decode() if isinstance(value, str) else value for value in values]
