"""The PostgreSQL journal's format, and the way to it from every earlier one."""

from typing import TYPE_CHECKING

from mewcode.base.errors import JournalError

if TYPE_CHECKING:
    from asyncpg import Connection

# Entry N takes the format from version N to N + 1. Released entries never change.
# Text is stored with Python's backslash escapes, since PostgreSQL refuses NUL and lone surrogates.
MIGRATIONS = [
    """
    CREATE TABLE mewcode.runs (
        run text COLLATE "C" PRIMARY KEY,  -- The id in lower case.
        number bigint GENERATED ALWAYS AS IDENTITY UNIQUE,
        id text NOT NULL,
        workflow text NOT NULL,
        project text NOT NULL,
        created float8 NOT NULL,
        updated float8 NOT NULL,
        status text NOT NULL,
        usage text NOT NULL
    );
    CREATE INDEX runs_by_project ON mewcode.runs (md5(project), number);

    CREATE SEQUENCE mewcode.dispatches;
    -- A row outlives its run, so that a worker from before a deletion stays fenced off.
    CREATE TABLE mewcode.leases (
        run text COLLATE "C" PRIMARY KEY,
        dispatch bigint NOT NULL DEFAULT 0,
        attempt bigint NOT NULL DEFAULT 0,
        dispatched boolean NOT NULL DEFAULT false,  -- A worker has the run, or will come for it.
        holder text,  -- New at each acquisition.
        holder_is_worker boolean NOT NULL DEFAULT false,
        process text,  -- The application_name of the holder's connections.
        seq bigint NOT NULL DEFAULT 0,  -- Of the last record.
        batch text  -- Of the last append, by which a retry knows that it was committed.
    ) WITH (fillfactor = 50);

    CREATE TABLE mewcode.records (
        run text COLLATE "C",
        seq bigint,
        kind text NOT NULL,
        key text NOT NULL,
        at float8 NOT NULL,
        clock float8 NOT NULL,
        checksum bigint NOT NULL,
        body bytea NOT NULL,
        PRIMARY KEY (run, seq)
    );
    CREATE TABLE mewcode.large_values (
        run text COLLATE "C", hash text, content bytea NOT NULL, PRIMARY KEY (run, hash)
    );
    CREATE TABLE mewcode.blobs (
        run text COLLATE "C",
        name text,
        number bigint GENERATED ALWAYS AS IDENTITY,
        content bytea NOT NULL,
        PRIMARY KEY (run, name)
    );
    -- Both arrive compressed.
    ALTER TABLE mewcode.large_values ALTER content SET STORAGE EXTERNAL;
    ALTER TABLE mewcode.blobs ALTER content SET STORAGE EXTERNAL;

    CREATE TABLE mewcode.inbox (
        run text COLLATE "C", ticket text COLLATE "C", request text NOT NULL, PRIMARY KEY (run, ticket)
    );
    -- Keyed by hashes, because an index entry holds only about 2,700 bytes.
    CREATE TABLE mewcode.state (
        scope_hash bytea,
        name_hash bytea,
        scope text NOT NULL,
        name text NOT NULL,
        value text NOT NULL,
        PRIMARY KEY (scope_hash, name_hash)
    );
    """,
]
_TURN = int.from_bytes(b"mewcode", "big")


async def migrate(connection: "Connection") -> None:
    """One message and one transaction, so a client that freezes in it holds nobody up."""
    version = await _version(connection)
    if version == len(MIGRATIONS):
        return
    steps = "".join(
        f"""IF (SELECT version FROM mewcode.format) = {number} THEN
            EXECUTE $step${statements}$step$;
            UPDATE mewcode.format SET version = {number + 1};
        END IF;"""
        for number, statements in list(enumerate(MIGRATIONS))[version:]
    )
    await connection.execute(
        f"""SELECT pg_advisory_xact_lock({_TURN});
        DO $$ BEGIN
            -- IF NOT EXISTS would ask for the right to create even what exists.
            IF NOT EXISTS (SELECT FROM pg_namespace WHERE nspname = 'mewcode') THEN
                CREATE SCHEMA mewcode;
            END IF;
            IF NOT EXISTS ({_FORMAT_TABLE}) THEN
                CREATE TABLE mewcode.format AS SELECT 0 AS version;
            END IF;
            {steps}
        END $$"""
    )
    await _version(connection)


_FORMAT_TABLE = "SELECT FROM pg_tables WHERE schemaname = 'mewcode' AND tablename = 'format'"


async def _version(connection: "Connection") -> int:
    if not await connection.fetchval(f"SELECT EXISTS ({_FORMAT_TABLE})"):
        return 0
    version: int = await connection.fetchval("SELECT version FROM mewcode.format")
    if version > len(MIGRATIONS):
        raise JournalError(
            f"The cluster's journal has format {version}, but this MewCode knows formats up to "
            f"{len(MIGRATIONS)}. Upgrade MewCode."
        )
    return version
