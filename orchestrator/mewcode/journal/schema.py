"""The SQLite journal's format, and the way to it from every earlier one."""

import sqlite3

from mewcode.errors import JournalError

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
