"""The store as one attempt of one dispatch sees it."""

import asyncio
from collections.abc import Mapping
from typing import Any

from mewcode.journal.postgres import rows, statements
from mewcode.journal.postgres.database import Database, Unreachable
from mewcode.journal.postgres.rows import run_key
from mewcode.journal.postgres.store import PostgresStore
from mewcode.journal.store import LeaseLost, RunEntry

# A command that is just recording an answer gets this long to finish.
_COURTESY_PAUSES = (0.05, 0.15, 0.3, 0.5, 1)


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
