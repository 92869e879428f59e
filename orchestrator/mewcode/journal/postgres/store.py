"""The journal in PostgreSQL, shared by a cluster's workers and by whoever looks at their runs."""

import asyncio
import json
import secrets
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple

from mewcode.base.errors import JournalError
from mewcode.journal import codec
from mewcode.journal.postgres import rows, statements
from mewcode.journal.postgres.database import Database, Unreachable
from mewcode.journal.postgres.rows import escaped, hashed, run_key, unescaped
from mewcode.journal.store import LeaseLost, Record, RunEntry, scope_of_run

LARGEST_BLOB = 512 * 2**20
_HALTED = ("paused", "cancelled", "failed", "succeeded")
_PAGE = 2000
# A command that is just recording an answer gets this long to finish.
_COURTESY_PAUSES = (0.05, 0.15, 0.3, 0.5, 1)


class Lease(NamedTuple):
    dispatch: int
    attempt: int
    state: Literal["free", "queued", "held"]


@dataclass
class _Holding:
    holder: str = field(default_factory=lambda: secrets.token_hex(12))
    large_values: set[str] = field(default_factory=set)
    """The hashes of those that need not be sent again."""


class PostgresStore:
    """It owns a run only while no other owner is connected. A worker uses the view from `leased`."""

    patience: float = 30
    """Seconds of outage that a call waits through."""

    def __init__(self, url: str | Database) -> None:
        self._database = Database(url) if isinstance(url, str) else url
        self._held: dict[str, _Holding] = {}

    def leased(self, run_id: str, dispatch: int, attempt: int) -> "LeasedStore":

        return LeasedStore(self._database, run_id, dispatch, attempt)

    async def check(self) -> None:
        """Connects, and brings the format up to date."""
        await self._run("SELECT 1")

    async def _run(self, statement: str, *values: Any) -> list[Any]:
        return await self._database.run(self.patience, statement, *values)

    async def _as_holder(self, statement: str, run_id: str, *values: Any) -> Any:
        found = await self._run(statement, run_key(run_id), self._holding(run_id).holder, *values)
        if not found:
            raise self._lose(run_id)
        return found[0]

    def _holding(self, run_id: str) -> _Holding:
        if (holding := self._held.get(run_key(run_id))) is None:
            raise LeaseLost(f"This process does not own run {run_id}, so it cannot change it.")
        return holding

    def _lose(self, run_id: str) -> LeaseLost:
        return LeaseLost(f"Another process has taken run {run_id} over. See: mewcode flow show {run_id}")

    def _damaged(self, detail: str) -> JournalError:
        return JournalError(
            f"The journal in {self._database.name} is damaged: {detail}. Going on could repeat finished "
            "work. Restore it from a backup, or start a run with a new id."
        )

    async def _lease(self, run_id: str) -> Any:
        return next(iter(await self._run(statements.LEASE, run_key(run_id))), None)

    async def lease(self, run_id: str) -> Lease:
        if (row := await self._lease(run_id)) is None:
            return Lease(0, 0, "free")
        if row["connected"] or (row["holder"] and row["holder_is_worker"]):
            return Lease(row["dispatch"], row["attempt"], "held")
        return Lease(row["dispatch"], row["attempt"], "queued" if row["dispatched"] else "free")

    async def is_owned(self, run_id: str) -> bool:
        """Also while a worker is yet to come for it, or to replace one that died."""
        return (await self.lease(run_id)).state != "free"

    async def acquire(self, run_id: str) -> bool:
        holding = _Holding()
        try:
            if not await self._claim(run_id, holding.holder):
                return False
        except BaseException:
            # It may have been committed all the same.
            self._database.run_later(statements.RELEASE, run_key(run_id), holding.holder, True)
            raise
        self._held[run_key(run_id)] = holding
        return True

    async def _claim(self, run_id: str, holder: str) -> bool:
        row = await self._lease(run_id)
        if row and row["connected"]:
            return False
        gone = row["holder"] if row else None
        return bool(
            await self._run(statements.ACQUIRE, run_key(run_id), holder, self._database.process, gone)
        )

    async def release(self, run_id: str) -> None:
        await self._release(run_id, stays_queued=True)

    async def _release(self, run_id: str, *, stays_queued: bool) -> None:
        if (holding := self._held.pop(run_key(run_id), None)) is None:
            return
        call = (statements.RELEASE, run_key(run_id), holding.holder, stays_queued)
        try:
            await self._database.run(min(self.patience, 5), *call)
        except BaseException as error:
            self._database.run_later(*call)
            if not isinstance(error, Unreachable):
                raise

    async def dispatch(self, run_id: str) -> int:
        """Releases the run to the workers, and voids earlier dispatches. Returns this one's number."""
        holder = self._holding(run_id).holder
        found = await self._run(statements.DISPATCH, run_key(run_id), holder)
        row = found[0] if found else await self._lease(run_id)
        if not found and not (row and row["batch"] == holder):
            raise self._lose(run_id)
        del self._held[run_key(run_id)]
        return int(row["dispatch"])

    async def withdraw(self, run_id: str, dispatch: int) -> None:
        """No worker will come for that dispatch, and one that does is refused."""
        await self._run(statements.WITHDRAW, run_key(run_id), dispatch)

    def _voids_dispatch(self, run_id: str, entry: RunEntry | None) -> bool:
        return entry is not None and entry.status in _HALTED

    async def append(self, run_id: str, records: Sequence[Record], entry: RunEntry | None) -> None:
        holding, batch, before = self._holding(run_id), secrets.token_hex(8), records[0].seq - 1
        columns, large = rows.record_columns(records, holding.large_values)
        about = (run_key(run_id), holding.holder, batch, before, self._voids_dispatch(run_id, entry))
        content = (*columns, list(large), list(large.values()), *rows.entry_values(entry))
        if not await self._run(statements.APPEND, *about, *content):
            row = await self._lease(run_id)
            if row and row["batch"] != batch and row["holder"] != holding.holder:
                raise self._lose(run_id)
            if not row or (row["batch"] != batch and row["seq"] == before):
                raise self._damaged(f"run {run_id} is no longer in it")
            if row["batch"] != batch:
                raise self._damaged(f"run {run_id} should have {before} records, and has {row['seq']}")
        holding.large_values.update(large)

    async def read(self, run_id: str, after: int = 0) -> list[Record]:
        key, records = run_key(run_id), list[Record]()
        found = await self._run("SELECT seq FROM mewcode.leases WHERE run = $1", key)
        last, large = found[0]["seq"] if found else 0, dict[str, str]()
        for start in range(after, last, _PAGE):
            records += await self._read_page(run_id, start, min(start + _PAGE, last), large)
        return records

    async def _read_page(self, run_id: str, after: int, last: int, large: dict[str, str]) -> list[Record]:
        found = await self._run(
            "SELECT seq, kind, key, at, clock, checksum, body FROM mewcode.records "
            "WHERE run = $1 AND seq > $2 AND seq <= $3 ORDER BY seq",
            *(run_key(run_id), after, last),
        )
        sound = {
            row["seq"]: row for row in found if row["checksum"] == codec.checksum(row[1], row[2], row[6])
        }
        packed = {}
        if wanted := {digest for row in sound.values() for digest in codec.hashes_in(row[6])} - large.keys():
            query = "SELECT hash, content FROM mewcode.large_values WHERE run = $1 AND hash = ANY($2)"
            packed = dict(await self._run(query, run_key(run_id), list(wanted)))

        def read_value(digest: str) -> str:
            if digest not in large:
                large[digest] = codec.unpack_blob(packed.pop(digest))
            return large[digest]

        records = []
        for seq in range(after + 1, last + 1):
            try:
                _, kind, key, at, clock, _, body = sound[seq]
                data = codec.decode(body, read_value)
            except (KeyError, ValueError, zlib.error):
                if await self.entry(run_id) is None:
                    raise JournalError(f"Run {run_id} has been deleted.") from None
                raise self._damaged(f"record {seq} of run {run_id} is missing or altered") from None
            records.append(Record(seq, unescaped(kind), unescaped(key), at, clock, data))
        return records

    async def entry(self, run_id: str) -> RunEntry | None:
        query = f"SELECT {rows.ENTRY_COLUMNS} FROM mewcode.runs WHERE run = $1"
        return next(map(rows.entry_of, await self._run(query, run_key(run_id))), None)

    async def entries(
        self, project: str | None = None, limit: int | None = None, *, prefix: str = ""
    ) -> list[RunEntry]:
        conditions, values = ["true"], list[Any]([limit or None])
        if project is not None:
            values.append(escaped(project))
            conditions.append("md5(project) = md5($2::text) AND project = $2")
        if prefix:
            values.append(run_key(prefix))
            conditions.append(f"run >= ${len(values)} AND run < ${len(values)} || chr(127)")
        query = f"SELECT {rows.ENTRY_COLUMNS} FROM mewcode.runs WHERE {' AND '.join(conditions)}"
        return list(map(rows.entry_of, await self._run(f"{query} ORDER BY number DESC LIMIT $1", *values)))

    async def delete(self, run_id: str) -> None:
        await self._as_holder(statements.DELETE, run_id, hashed(scope_of_run(run_id)))
        self._holding(run_id).large_values.clear()

    async def compact(self) -> None:
        """The server's autovacuum does it."""

    async def post(self, run_id: str, ticket: str, request: dict[str, Any] | None) -> None:
        place = (run_key(run_id), escaped(ticket))
        if request is None:
            await self._run("DELETE FROM mewcode.inbox WHERE run = $1 AND ticket = $2", *place)
        else:
            await self._run(statements.POST, *place, json.dumps(request))

    async def collect(self, run_id: str) -> list[dict[str, Any]]:
        return [json.loads(request) for request in (await self._as_holder(statements.COLLECT, run_id))[0]]

    async def read_state(self, scope: str) -> dict[str, Any]:
        query = "SELECT name, value FROM mewcode.state WHERE scope_hash = $1 ORDER BY name"
        return {unescaped(name): json.loads(value) for name, value in await self._run(query, hashed(scope))}

    async def write_state(self, scope: str, values: Mapping[str, Any]) -> None:
        await self._run(statements.WRITE_STATE, None, None, *rows.state_values(scope, values))

    async def put_blob(self, run_id: str, name: str, content: bytes) -> None:
        """Keeps bytes, such as a pack of git objects, with the run. A name keeps its first content."""
        if len(content) > LARGEST_BLOB:
            raise JournalError(
                f"Run {run_id} would store {len(content) >> 20} MB of files at once, and the limit is "
                f"{LARGEST_BLOB >> 20} MB. Add what it builds or downloads to .gitignore."
            )
        await self._as_holder(statements.PUT_BLOB, run_id, escaped(name), content)

    async def blob_names(self, run_id: str) -> list[str]:
        """In the order written."""
        query = "SELECT name FROM mewcode.blobs WHERE run = $1 ORDER BY number"
        return [unescaped(row["name"]) for row in await self._run(query, run_key(run_id))]

    async def read_blob(self, run_id: str, name: str) -> bytes:
        query = "SELECT content FROM mewcode.blobs WHERE run = $1 AND name = $2"
        if not (found := await self._run(query, run_key(run_id), escaped(name))):
            raise self._damaged(f"run {run_id} has no blob '{name}'")
        return bytes(found[0]["content"])

    async def close(self) -> None:
        await self._database.close()


class LeasedStore(PostgresStore):
    """It takes its run from any owner whose (dispatch, attempt) is not higher, however alive.

    The numbers come from outside. With a counter raised at each claim, a frozen worker could wake,
    claim last and lock out the live one. For other runs, this is a plain store.
    """

    patience: float = 600

    def __init__(self, database: Database, run_id: str, dispatch: int, attempt: int) -> None:
        super().__init__(database)
        self._run_id = run_id
        self._fence = (dispatch, attempt)
        self.lost = False
        """It was refused the run, or another has taken it."""
        self.will_retry = False
        """Set it if another attempt will follow: `release` then leaves the run queued."""

    def _is_own(self, run_id: str) -> bool:
        return run_key(run_id) == run_key(self._run_id)

    async def _run(self, statement: str, *values: Any) -> list[Any]:
        try:
            return await super()._run(statement, *values)
        except Unreachable:
            # The run is ending now, and its last calls must not each wait as long again.
            self.patience = 0
            raise

    def _lose(self, run_id: str) -> LeaseLost:
        self.lost |= self._is_own(run_id)
        return super()._lose(run_id)

    async def _claim(self, run_id: str, holder: str) -> bool:
        if not self._is_own(run_id):
            return await super()._claim(run_id, holder)
        for pause in _COURTESY_PAUSES:
            row = await self._lease(run_id)
            if not (row and row["connected"]) or row["holder_is_worker"]:
                break
            await asyncio.sleep(pause)
        claim = (run_key(run_id), holder, self._database.process, *self._fence)
        self.lost = not await self._run(statements.ACQUIRE_FENCED, *claim)
        return not self.lost

    async def release(self, run_id: str) -> None:
        await self._release(run_id, stays_queued=self.will_retry)

    def _voids_dispatch(self, run_id: str, entry: RunEntry | None) -> bool:
        return not self._is_own(run_id) and super()._voids_dispatch(run_id, entry)

    async def write_state(self, scope: str, values: Mapping[str, Any]) -> None:
        await self._as_holder(statements.WRITE_STATE, self._run_id, *rows.state_values(scope, values))

    async def close(self) -> None:
        """The connections belong to the store that this view came from."""
