"""One run's journal, as its owner reads and extends it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from typing import Any

from mewcode.base.errors import JournalError
from mewcode.base.secrets import Secrets
from mewcode.journal import codec
from mewcode.journal.index import Index
from mewcode.journal.records import INTENT, RESULT
from mewcode.journal.store import Record, RunEntry, Store


class Journal(Index):
    """`record` does not wait. The commit happens when the event loop next gets control, so what
    is recorded without an `await` in between is committed together: a result and the next intent,
    or the intents of many branches.
    """

    def __init__(self, store: Store, run_id: str, records: Sequence[Record], secrets: Secrets) -> None:
        super().__init__(records)
        self.broken: asyncio.Future[JournalError] = asyncio.get_running_loop().create_future()
        self._store = store
        self._run_id = run_id
        self._secrets = secrets
        self._seq = records[-1].seq if records else 0
        self._clock_zero = time.monotonic() - (records[-1].clock if records else 0)
        self._pending: list[Record] = []
        self._entry: RunEntry | None = None
        self._commit: asyncio.Task[None] | None = None

    @property
    def clock(self) -> float:
        """Seconds of running time, over all sessions."""
        return time.monotonic() - self._clock_zero

    @property
    def next_seq(self) -> int:
        return self._seq + 1

    def record(self, kind: str, key: str, data: dict[str, Any], *, redact: bool = True) -> Record:
        """Returns the record as stored, which is what the caller must go on with."""
        self._raise_if_broken()
        data = codec.normalized(self._secrets.redact(data) if redact else data)
        self._seq += 1
        record = Record(self._seq, kind, key, round(time.time(), 3), round(self.clock, 3), data)
        self.add(record)
        if not self._pending:
            self._commit = asyncio.create_task(self._commit_after(self._commit))
        self._pending.append(record)
        return record

    def update_entry(self, entry: RunEntry) -> None:
        """Commits `entry` with the records that are pending."""
        self._entry = entry

    async def flush(self) -> None:
        """Returns once everything recorded so far is on disk."""
        if self._commit:
            await asyncio.shield(self._commit)
        self._raise_if_broken()

    async def intend(self, key: str, data: dict[str, Any]) -> None:
        """Call before changing the world. An intent without a result is how resume sees a crash."""
        INTENT.write(self, key, data)
        await self.flush()

    async def effect(self, key: str, perform: Callable[[], Awaitable[Any]]) -> Any:
        """The recorded result; or else `perform`'s, which is then recorded."""
        record = self.get(RESULT, key) or RESULT.write(self, key, {"value": await perform()})
        return record.data["value"]

    async def _commit_after(self, previous: asyncio.Task[None] | None) -> None:
        if previous and not previous.done():
            await previous
        records, entry, self._pending, self._entry = self._pending, self._entry, [], None
        if self.broken.done():
            return
        try:
            await self._store.append(self._run_id, records, entry)
        except Exception as error:
            known = isinstance(error, JournalError)
            self.broken.set_result(
                JournalError(str(error) if known else f"Cannot write the journal: {error!r}")
            )

    def _raise_if_broken(self) -> None:
        if self.broken.done():
            raise self.broken.result()
