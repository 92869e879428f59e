"""The file behind a library: its format, and transactions on it."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from mewcode import paths
from mewcode.errors import MewError

FORMAT = 1
LOCK_WAIT_SECONDS = 30
_TABLES = (
    "CREATE TABLE skills (name TEXT PRIMARY KEY, description TEXT NOT NULL, path TEXT NOT NULL,"
    " kind TEXT NOT NULL, state TEXT NOT NULL, reason TEXT NOT NULL, sources TEXT NOT NULL,"
    " created REAL NOT NULL, changed REAL NOT NULL)",
    "CREATE TABLE records (id INTEGER PRIMARY KEY AUTOINCREMENT, at REAL NOT NULL, path TEXT NOT NULL,"
    " event TEXT NOT NULL, skill TEXT, run TEXT, cycle TEXT, data TEXT NOT NULL, key TEXT NOT NULL UNIQUE)",
    "CREATE INDEX records_of_skill ON records (skill, event)",
    # `before` is null for a skill that did not exist; `after` is the state it was last given here.
    "CREATE TABLE backups (backup TEXT NOT NULL, skill TEXT NOT NULL, before TEXT, after TEXT NOT NULL,"
    " PRIMARY KEY (backup, skill))",
)


@contextmanager
def transaction(file: Path, *, writes: bool) -> Iterator[sqlite3.Connection]:
    """Reading a library that does not exist finds it empty, and creates nothing."""
    try:
        if writes:
            paths.private_folder(file.parent)
        elif file.exists():
            with closing(_connect(file)) as connection:
                connection.execute("BEGIN")
                if _has_tables(connection, file):
                    yield connection
                    return
        with closing(_connect(file if writes else ":memory:")) as connection:
            connection.execute("BEGIN IMMEDIATE")
            if not _has_tables(connection, file):
                for statement in (*_TABLES, f"PRAGMA user_version = {FORMAT}"):
                    connection.execute(statement)
            yield connection
            connection.execute("COMMIT")
    except (sqlite3.Error, OSError) as error:
        remedy = "If it is damaged, move its folder away to start anew."
        raise MewError(f"Cannot use the generated skills in {file}: {error}. {remedy}") from None


def _connect(file: Path | str) -> sqlite3.Connection:
    return sqlite3.connect(file, timeout=LOCK_WAIT_SECONDS, isolation_level=None)


def _has_tables(connection: sqlite3.Connection, file: Path) -> bool:
    (version,) = connection.execute("PRAGMA user_version").fetchone()
    if version > FORMAT:
        raise MewError(f"{file} has format {version}, from a newer MewCode. Upgrade MewCode to use it.")
    return bool(version)
