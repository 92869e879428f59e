"""Where forks live while they are evaluated.

They have a journal of their own, so that nothing lists them as work, counts their spend a second time,
or resumes one without its confinement.
"""

from pathlib import Path

from mewcode.engine.collecting import Wanted, remove_run
from mewcode.errors import MewError
from mewcode.journal.reading import History
from mewcode.journal.sqlite import SqliteStore
from mewcode.paths import run_folder
from mewcode.process.commands import Processes
from mewcode.workspace.cleaning import discard_worktrees
from mewcode.workspace.worktree import remove_folder


class Bench:
    def __init__(self, home: Path, folder: Path) -> None:
        self.store = SqliteStore(folder)
        self._home = home

    async def history(self, run_id: str) -> History | None:
        entry = await self.store.entry(run_id)
        return History(entry, await self.store.read(run_id)) if entry else None

    async def lend(self, source: History) -> None:
        """Copies a run in, so that it can be forked."""
        run_id = source.entry.id
        if not await self.store.acquire(run_id):
            raise MewError(f"The copy of {run_id} is in use.")
        try:
            if await self.store.entry(run_id):
                await self.store.delete(run_id)
            await self.store.append(run_id, source.records, source.entry)
        finally:
            await self.store.release(run_id)

    async def clear(self) -> None:
        """Removes every fork with its worktrees and branches, whatever is in them."""
        if not self.store.path.exists():
            return
        for entry in await self.store.entries():
            history = await self.history(entry.id)
            if history and "fork" in history.header:
                await self._discard_worktrees(entry.id)
                if reason := await remove_run(self._home, self.store, entry.id, Wanted(0, names=(entry.id,))):
                    raise MewError(f"The fork {entry.id} could not be removed: {reason}")
            elif await self.store.acquire(entry.id):
                # Only the copy: the folders of that id belong to the real run.
                try:
                    await self.store.delete(entry.id)
                finally:
                    await self.store.release(entry.id)
        if (locks := self.store.path.parent / "runs").is_dir():
            remove_folder(locks)

    async def _discard_worktrees(self, run_id: str) -> None:
        await Processes(run_folder(self._home, run_id) / "processes").end_leftovers()
        await discard_worktrees(self._home, run_id)
