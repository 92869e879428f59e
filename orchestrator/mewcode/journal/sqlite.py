"""The journal in one SQLite file under MEWCODE_HOME."""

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

from mewcode.errors import JournalError
from mewcode.journal import codec
from mewcode.journal.inbox import Inbox
from mewcode.journal.lock import RunLock
from mewcode.journal.schema import migrate
from mewcode.journal.store import Record, RunEntry, scope_of_run
from mewcode.paths import private_folder, run_folder

BUSY_TIMEOUT = 60
_RESERVE_BYTES = 500_000
_ROOM_FOR_A_PAGE = 32_000
_ENTRY = "SELECT id, workflow, project, created, updated, status, usage FROM runs"
_UPSERT = """INSERT INTO runs (id, workflow, project, created, updated, status, usage)
    VALUES (?, ?, ?, ?, ?, ?, ?)
    ON CONFLICT (id) DO UPDATE
    SET updated = excluded.updated, status = excluded.status, usage = excluded.usage"""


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
        with (self._home / "journal.lock").open("ab") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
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
            Inbox(run_folder(self._home, run_id) / "inbox").post(ticket, request)

    async def collect(self, run_id: str) -> list[dict[str, Any]]:
        return Inbox(run_folder(self._home, run_id) / "inbox").collect()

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
