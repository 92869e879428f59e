"""The statements that change a run. Each is atomic, and harmless if it arrives twice or late.

$1 is the run's id in lower case, and $2 is the holder, wherever there is one.
"""

# For a while after a restart, a holder counts as connected though it may not be back yet.
_CONNECTED = """(lease.holder IS NOT NULL AND (
    EXISTS (SELECT FROM pg_stat_activity WHERE application_name = lease.process)
    OR lease.holder_is_worker AND now() < pg_postmaster_start_time() + interval '15 seconds'))"""
# The lock makes a takeover wait for the statement, or the statement see the takeover.
_HELD = "SELECT FROM mewcode.leases WHERE run = $1 AND holder = $2 FOR SHARE"

_NEXT = "nextval('mewcode.dispatches')"

LEASE = f"SELECT *, {_CONNECTED} AS connected FROM mewcode.leases lease WHERE run = $1"

# It names the holder that was seen to be gone, since the list of sessions does not follow a wait for the row.
ACQUIRE = """
    INSERT INTO mewcode.leases AS lease (run, holder, process) VALUES ($1, $2, $3)
    ON CONFLICT (run) DO UPDATE SET holder = $2, process = $3, holder_is_worker = false
    WHERE lease.holder IS NULL OR lease.holder IN ($2, $4)
    RETURNING 1"""

ACQUIRE_FENCED = """
    INSERT INTO mewcode.leases AS lease
        (run, holder, process, dispatch, attempt, dispatched, holder_is_worker)
    VALUES ($1, $2, $3, $4, $5, true, true)
    ON CONFLICT (run) DO UPDATE
    SET holder = $2, process = $3, dispatch = $4, attempt = $5, dispatched = true, holder_is_worker = true
    WHERE (lease.dispatch, lease.attempt) <= ($4, $5)
    RETURNING 1"""

RELEASE = """
    UPDATE mewcode.leases SET holder = NULL, dispatched = dispatched AND ($3 OR NOT holder_is_worker)
    WHERE run = $1 AND holder = $2"""

# The holder stays behind as the batch, for a retry to recognize.
DISPATCH = f"""
    UPDATE mewcode.leases
    SET dispatch = {_NEXT}, attempt = 0, dispatched = true, holder = NULL, batch = $2
    WHERE run = $1 AND holder = $2
    RETURNING dispatch"""

WITHDRAW = f"""
    UPDATE mewcode.leases
    SET dispatch = {_NEXT}, attempt = 0, dispatched = false,
        holder = CASE WHEN NOT holder_is_worker THEN holder END
    WHERE run = $1 AND dispatch = $2 AND dispatched"""

# $3 is the batch, $4 the record before it, and $5 whether the append makes the dispatch void.
APPEND = f"""
    WITH lease AS (
        UPDATE mewcode.leases
        SET batch = $3, seq = seq + cardinality($6::text[]),
            dispatch = CASE WHEN $5 THEN {_NEXT} ELSE dispatch END,
            attempt = CASE WHEN $5 THEN 0 ELSE attempt END, dispatched = dispatched AND NOT $5
        WHERE run = $1 AND holder = $2 AND seq = $4
            AND ($14::text IS NOT NULL OR EXISTS (SELECT FROM mewcode.runs WHERE run = $1))
        RETURNING run
    ), records AS (
        INSERT INTO mewcode.records
        SELECT run, $4 + position, kind, key, at, clock, checksum, body
        FROM lease, unnest($6::text[], $7::text[], $8::float8[], $9::float8[], $10::bigint[], $11::bytea[])
            WITH ORDINALITY AS given (kind, key, at, clock, checksum, body, position)
    ), large_values AS (
        INSERT INTO mewcode.large_values
        SELECT run, hash, content FROM lease, unnest($12::text[], $13::bytea[]) AS given (hash, content)
        ON CONFLICT DO NOTHING
    ), entry AS (
        INSERT INTO mewcode.runs (run, id, workflow, project, created, updated, status, usage)
        SELECT run, $14, $15, $16, $17, $18, $19, $20 FROM lease WHERE $14 IS NOT NULL
        ON CONFLICT (run) DO UPDATE
        SET updated = excluded.updated, status = excluded.status, usage = excluded.usage
    )
    SELECT FROM lease"""

DELETE = f"""
    WITH lease AS (
        UPDATE mewcode.leases
        SET seq = 0, batch = NULL, dispatch = {_NEXT}, attempt = 0, dispatched = false
        WHERE run = $1 AND holder = $2
        RETURNING run
    ), runs AS (DELETE FROM mewcode.runs WHERE run IN (TABLE lease)),
    records AS (DELETE FROM mewcode.records WHERE run IN (TABLE lease)),
    large_values AS (DELETE FROM mewcode.large_values WHERE run IN (TABLE lease)),
    blobs AS (DELETE FROM mewcode.blobs WHERE run IN (TABLE lease)),
    inbox AS (DELETE FROM mewcode.inbox WHERE run IN (TABLE lease)),
    state AS (DELETE FROM mewcode.state WHERE scope_hash = $3 AND EXISTS (TABLE lease))
    SELECT FROM lease"""

PUT_BLOB = f"""
    WITH lease AS ({_HELD}), blob AS (
        INSERT INTO mewcode.blobs (run, name, content) SELECT $1, $3, $4 FROM lease ON CONFLICT DO NOTHING
    )
    SELECT FROM lease"""

# Asked five times a second, so it takes no lock, which would be a write. A sender asks again anyway.
COLLECT = """
    WITH lease AS (SELECT FROM mewcode.leases WHERE run = $1 AND holder = $2), taken AS (
        DELETE FROM mewcode.inbox WHERE run = $1 AND EXISTS (TABLE lease) RETURNING ticket, request
    )
    SELECT ARRAY(SELECT request FROM taken ORDER BY ticket) FROM lease"""

POST = """
    INSERT INTO mewcode.inbox VALUES ($1, $2, $3)
    ON CONFLICT (run, ticket) DO UPDATE SET request = excluded.request"""

# With no run, it is not fenced. Rows are written in one order, so that two writers cannot deadlock.
WRITE_STATE = f"""
    WITH lease AS ({_HELD}), allowed AS (SELECT WHERE $1::text IS NULL OR EXISTS (TABLE lease)), state AS (
        INSERT INTO mewcode.state
        SELECT $3, name_hash, $4, name, value
        FROM allowed, unnest($5::bytea[], $6::text[], $7::text[]) AS given (name_hash, name, value)
        ORDER BY name_hash
        ON CONFLICT (scope_hash, name_hash) DO UPDATE SET value = excluded.value
    )
    SELECT FROM allowed"""
