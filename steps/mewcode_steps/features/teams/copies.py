"""Keeps a teammate's worktree in step with the coordinator's files, one exchange at a time."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from typing import Any, TypedDict

from mewcode.engine.context import Context
from mewcode.engine.replacements import replace_files
from mewcode.engine.stretches import merge
from mewcode.journal.keys import join, parent_of
from mewcode.journal.records import RESULT
from mewcode.journal.store import Kind
from mewcode.workspace.merges import plan_merge
from mewcode.workspace.snapshots import Snapshot
from mewcode.workspace.trees import Change, changes_between, true_changes
from mewcode_steps.features.subagents.family import Family
from mewcode_steps.features.subagents.jobs import Work, listed
from mewcode_steps.features.subagents.records import JOB_END


class Ticket(TypedDict):
    is_open: bool


_EXCHANGE = Kind[Ticket]("exchange")


class SharedFiles(TypedDict):
    child: str
    snapshot: Any


SHARED = Kind[SharedFiles]("shared")


class Turns:
    """The order is journaled, so a merge that a crash cut short is finished before the next begins."""

    def __init__(self, family: Family) -> None:
        self._family = family
        self._waiting: set[asyncio.Event] = set()

    def wake(self) -> None:
        for event in self._waiting:
            event.set()

    @asynccontextmanager
    async def taken(self, key: str) -> AsyncIterator[None]:
        journal, event = self._family.run.journal, asyncio.Event()
        ticket = journal.get(_EXCHANGE, key) or _EXCHANGE.write(journal, key, {"is_open": True})
        self._waiting.add(event)
        try:
            while ticket.data["is_open"] and self._has_any_before(ticket.seq):
                event.clear()
                with suppress(TimeoutError):
                    async with asyncio.timeout(1):
                        await event.wait()
            try:
                yield
            except Exception:
                _EXCHANGE.write(journal, key, {"is_open": False})
                raise
            if ticket.data["is_open"]:
                _EXCHANGE.write(journal, key, {"is_open": False})
        finally:
            self._waiting.discard(event)
            self.wake()

    def _has_any_before(self, seq: int) -> bool:
        """A call that was refused after a resume has its result, and will not come back for its turn."""
        family = self._family
        return any(
            each.data["is_open"]
            and each.seq < seq
            and not family.run.journal.get(RESULT, parent_of(each.key))
            for key, task in family.live.items()
            if not task.done()
            for each in family.run.journal.under(key, _EXCHANGE)
        )


class TeammateWork(Work):
    """Unlike a lone child, a teammate builds on what the others have finished meanwhile."""

    turns: Turns

    async def isolated(self) -> Context:
        self.place = place = await super().isolated()
        journal, key = self.context.journal, join(self.job.key, "@catch-up")
        if self.earlier and not journal.get(RESULT, join(self.job.key, "input")):
            tree, ending = place.workspace.worktree, journal.get(JOB_END, self.earlier[-1])
            was_removed = ending and ending.data["status"] == "completed" and not ending.data["shortfall"]
            if was_removed and tree and not tree.is_ready and not journal.has(key):
                await place.workspace.build(Snapshot(*self.base(place)), exact=True)
            self.preface = await self.catch_up(place, key)
        return place

    def base(self, place: Context) -> Any:
        """The latest snapshot that both sides have."""
        keys = [*self.earlier, self.job.key]
        shared = [each for key in keys for each in self.context.journal.under(key, SHARED)]
        own = [each for each in shared if each.data["child"] == self.job.id]
        return own[-1].data["snapshot"] if own else place.workspace.seed

    def _share(self, key: str, snapshot: Any) -> None:
        if not self.context.journal.get(SHARED, key):
            SHARED.write(self.context.journal, key, {"child": self.job.id, "snapshot": snapshot})

    async def _base_at(self, place: Context, key: str) -> Any:
        async def find() -> Any:
            return self.base(place)

        return await self.context.journal.effect(join(key, "base"), find)

    async def hand_in(self, place: Context, key: str) -> tuple[list[str], str]:
        """Returns the files that it had changed, and why they were not merged, if they were not."""
        journal = self.context.journal
        async with self.turns.taken(key):
            base = await self._base_at(place, key)
            done = await journal.effect(join(key, "done"), place.workspace.snapshot)
            changed = await place.workspace.changed(key, base, done)
            if changed and self.is_read_only and not journal.has(join(key, "merging")):
                return changed, "plan mode is on"
            if changed and (conflicts := await merge(self.context, join(key, "merging"), base, done)):
                return changed, f"they conflict in {listed(conflicts)}"
            self._share(key, done)
            return changed, ""

    async def catch_up(self, place: Context, key: str) -> str:
        """Returns what the teammate must know, if anything. In a conflict the coordinator's files win."""
        journal, store = self.context.journal, place.workspace.require_git("A teammate's copy")
        async with self.turns.taken(key):
            base = Snapshot(*await self._base_at(place, key))
            theirs = Snapshot(*await journal.effect(join(key, "theirs"), self.context.workspace.snapshot))

            async def plan(present: Snapshot) -> tuple[list[Change], dict[str, Any]]:
                changes, conflicts = await plan_merge(store, place.workspace.root, base, present, theirs)
                if not conflicts:
                    return changes, {}
                touched = {each.name for each in await changes_between(store, base.tree, theirs.tree)}
                everything = await true_changes(store, place.workspace.root, present, theirs)
                return [each for each in everything if each.name in touched], {"conflicts": conflicts}

            outcome = await replace_files(place.workspace, store, join(key, "files"), "", plan)
            self._share(key, theirs.stored())
        return await self._set_aside(base, outcome) if "conflicts" in outcome else ""

    async def _set_aside(self, base: Snapshot, outcome: dict[str, Any]) -> str:
        run, store = self.context.run, self.context.workspace.require_git("A teammate's copy")
        saved, goal = Snapshot(*outcome["saved"]), Snapshot(*outcome["goal"])
        undone = sorted({*await store.changed(base, saved)} & {*await store.changed(saved, goal)})
        file = run.scratch / f"{self.job.id}-{outcome.get('number', 0)}.patch"
        patch = await store.compare(base, saved, "-p", "--binary")
        # Commands can write to that folder, so the name may be a link.
        file.unlink(missing_ok=True)
        with file.open("xb") as opened:
            opened.write(patch)
        warning = f"The changes of {self.job.id} to {listed(undone)} met a conflict, and it must redo them."
        run.notify(self.job.key, "warning", f"{warning} They are in {file}.", once=True)
        return (
            f"Your changes conflicted with the team's. Your copy now has the team's version of "
            f"{listed(undone)}: read those again and redo your changes to them. {file} shows what you had."
        )

    async def merged(self, place: Context) -> str:
        changed, refusal = await self.hand_in(place, join(self.job.key, "@hand-in"))
        self.unmerged = bool(refusal)
        if refusal:
            return f"Its changes were not merged, because {refusal}. They are in {place.workspace.root}."
        await place.workspace.remove()
        return f"Its changes are merged into your files: {listed(changed)}." if changed else ""
