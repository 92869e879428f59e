"""The files that a run works on, and what it has changed in them."""

import asyncio
import os
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode.base.errors import PhaseFailure
from mewcode.base.locks import SharedLock, uninterrupted
from mewcode.engine import replacements
from mewcode.engine.authorship import OPENED, Authorship, without_others
from mewcode.engine.records import EDIT, FILES, FileEdit, Stored
from mewcode.engine.worktree_setup import furnish, set_up
from mewcode.journal.index import Index
from mewcode.journal.records import INTENT, RESULT, START
from mewcode.process.git import current_branch
from mewcode.project.editable import redirect_imports
from mewcode.project.folders import Folders
from mewcode.project.project import Project
from mewcode.spec.workflow import WorkspaceSettings
from mewcode.workspace.acts import Act
from mewcode.workspace.diffs import FileDiff, diff_texts
from mewcode.workspace.merges import Span
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.worktree import Worktree, worktrees_folder

if TYPE_CHECKING:
    from mewcode.engine.run import Run

WORKTREE = "@worktree"
_CHECKOUT = "@checkout"


@dataclass(frozen=True)
class Workspace:
    """In git, changes are read from snapshots. Outside, only the file tools' edits are known."""

    run: "Run"
    directory: Path
    root: Path
    store: SnapshotStore | None = None
    found: Stored = None
    """The files as the run found them; None if none of its phases can change any."""
    branch: str | None = None
    settings: WorkspaceSettings = field(default_factory=WorkspaceSettings)
    worktree: Worktree | None = None
    """None in the user's checkout."""
    seed: Stored = None
    """What an isolated branch began with."""
    own_base: Stored = None
    """Of a branch that began at a commit, and not with the run's files."""
    is_the_runs: bool = True
    """False when a command works on the checkout, so that its files are not taken for the run's."""
    is_open_ended: bool = False
    """The run goes on for as long as a person likes, who is free to discard what it has changed."""

    @property
    def base(self) -> Stored:
        """What the run's change is measured from: the files as found, with what it has disowned."""
        opened = self.found and self.run.journal.get(RESULT, OPENED)
        return self.own_base or (opened and opened.data["value"]["base"]) or self.found

    @property
    def project(self) -> Project:
        return Project(Folders(self.directory, self.root, self.checkout), self.run.config)

    @property
    def checkout(self) -> Path:
        """The root of the user's own files, which a remote's relative path starts from."""
        return self.worktree.origin if self.worktree else self.root

    @property
    def linked(self) -> tuple[Path, ...]:
        """Where MewCode's own symlinks lead."""
        tree = self.worktree
        return tuple((tree.origin / name).resolve() for name in tree.layout.links) if tree else ()

    @property
    def turn(self) -> asyncio.Lock:
        return self.run.shared(("workspace turn", self.root), asyncio.Lock)

    @property
    def authorship(self) -> Authorship | None:
        """None where nobody else works: on a worker, in an isolated branch, or in an agent's worktree."""
        if not (self.found and self.is_the_runs) or self.seed or self.run.host.may_lose_files:
            return None
        return self.run.shared(Authorship, lambda: Authorship(self))

    def environment(self, env: dict[str, str]) -> dict[str, str]:
        """`env` for a command that runs here."""
        if self.authorship:
            env = env | {"GIT_TRACE2": str(self.authorship.git_log)}
        return redirect_imports(env, self.worktree.origin, self.root, self.linked) if self.worktree else env

    def require_git(self, feature: str) -> SnapshotStore:
        if self.store is None:
            message = f"{feature} needs a git repository, and {self.directory} is not in one."
            raise PhaseFailure("environment", f"{message} Run `git init` there.", keep_progress=True)
        return self.store

    async def snapshot(self) -> Stored:
        if self.store is None:
            return None
        await self.ensure()
        async with self.turn:
            return (await self.look()).stored()

    @asynccontextmanager
    async def acting(self, act: Act) -> AsyncIterator[None]:
        """What changes during the block, within the act's reach, is the run's own. Snapshots both ends."""
        if self.store is None:
            yield
            return
        async with AsyncExitStack() as stack:
            if act.paths is None or act.paths:
                # Another run's edit during a command would be rolled back with it.
                await stack.enter_async_context(self.access(alone=act.paths is None and bool(self.run.undo)))
                if self.authorship:
                    await self.authorship.prepare(act)
            await self.snapshot()
            self.run.stop_at_obstacle()
            with self.authorship.doing(act) if self.authorship else nullcontext():
                try:
                    yield
                finally:
                    await uninterrupted(self.snapshot())

    def own_act(self, act: Act | None) -> AbstractAsyncContextManager[None]:
        """Like `acting`, but takes no snapshots where they would decide nothing."""
        return self.acting(act) if act and self.authorship else nullcontext()

    def access(self, *, alone: bool = False) -> AbstractAsyncContextManager[None]:
        """The right to change the checkout's files, beside other runs or alone."""
        return self._lock("files", "is changing", alone)

    async def reserve_rollbacks(self) -> None:
        """Until the session ends, since two runs would each judge the other's unverified changes."""
        await self.run.cleanup.enter_async_context(self._lock("rollbacks", "may roll back", alone=True))

    def _lock(self, name: str, deed: str, alone: bool) -> AbstractAsyncContextManager[None]:
        # A run that another's command has started works within that command's turn.
        if self.worktree or "MEWCODE_RUN_ID" in os.environ:
            return nullcontext()
        path = self.require_git("A lock").lock_of(self.root, name)
        message = f"Waiting for another run, which {deed} files in {self.root}."
        lock = self.run.shared(path, lambda: SharedLock(path))
        return lock.held(alone=alone, on_wait=lambda: self.run.notify("", "info", message, once=True))

    async def secure(self) -> None:
        """Call before recording the result of what may have changed files, since that is never run again."""
        if self.run.host.may_lose_files:
            await self.snapshot()
        elif self.authorship:
            self.authorship.mark_alive()

    async def look(self) -> Snapshot:
        """Takes a snapshot and records it. For whoever holds `turn`."""
        if not self.authorship:
            present = await self.take()
        else:
            present, branch = await asyncio.gather(self.take(), current_branch(self.root))
            await self.authorship.attribute(Snapshot(*self.latest), present, branch)
        self.note_files(present)
        return present

    async def take(self) -> Snapshot:
        """For whoever holds `turn`."""
        store = self.require_git("A snapshot")
        snapshot = await (self.worktree.take() if self.worktree else store.take(self.root))
        for reason, names in (("are over 50 MB", store.too_large), ("are unreadable", store.unreadable)):
            if names:
                message = f"Snapshots leave out files that {reason}: {', '.join(sorted(names)[:10])}"
                self.run.notify("", "warning", message, once=True)
        return snapshot

    def note_files(self, snapshot: Snapshot) -> None:
        """The latest snapshot of each workspace is kept apart from the phases, which can be superseded."""
        if self.is_the_runs and snapshot.stored() != self.latest:
            FILES.write(self.run.journal, self.files_key, {"snapshot": snapshot.stored()})

    @property
    def files_key(self) -> str:
        return f"@files/{self.root.name if self.worktree else _CHECKOUT}"

    @property
    def latest(self) -> Stored:
        record = self.run.journal.get(FILES, self.files_key)
        return record.data["snapshot"] if record else self.seed or self.base

    async def finish(self) -> None:
        """Records a worktree's files as the session leaves them."""
        if self.store and self.worktree and self.worktree.is_ready:
            async with self.store.in_use():
                await self.snapshot()
                await self.run.journal.flush()
        if self.authorship:
            self.authorship.report("by others while the run was at work")

    async def undo(self, key: str, spans: Sequence[Span]) -> dict[str, Any]:
        return await replacements.undo(self, self.require_git("Undoing changes"), key, spans)

    async def merge(self, key: str, base: Stored, theirs: Stored) -> dict[str, Any]:
        """Brings in what changed from `base` to `theirs`; or changes nothing and names the `conflicts`."""
        store = self.require_git("Merging files")
        return await replacements.merge(self, store, key, Snapshot(*base), Snapshot(*theirs))

    async def isolate(self, key: str, base: Stored | str) -> "Workspace":
        """A worktree that holds `base`, a snapshot or a commit, with a detached HEAD."""
        self.require_git("isolate")
        journal = self.run.journal
        # The number keeps a second attempt from overwriting the work that a first one left.
        name = f"{folder_name(key.replace('@', ''))}-{journal.next_seq}"
        intent = journal.get(INTENT, key) or INTENT.write(journal, key, {"name": name, "source": base})
        path = worktrees_folder(self.run.host.home, self.run.id) / intent.data["name"]
        branch = replace(self.moved_to(path, None), seed=intent.data["source"])

        async def create() -> Stored:
            await journal.flush()
            if isinstance(branch.seed, str):
                return (await branch.build(branch.seed, exact=False)).stored()
            await branch.build(Snapshot(*branch.seed), exact=True)
            return None

        return replace(branch, seed=await journal.effect(key, create) or branch.seed)

    async def remove(self) -> None:
        """Deletes an isolated branch's worktree, unless it has files that no merge can carry."""
        if not (self.worktree and self.seed):
            return
        if self.worktree.is_ready and (left_out := Snapshot(*self.latest).left_out):
            message = (
                f"Kept {self.root}, which has files that snapshots leave out: {', '.join(left_out[:10])}"
            )
            self.run.notify("", "warning", message, once=True)
            return
        await self.run.journal.flush()
        async with self.turn:
            await self.worktree.discard()

    async def ensure(self) -> None:
        """Rebuilds a worktree that has gone. Call it before new work; replay needs no files."""
        if self.worktree and not self.worktree.is_ready:
            async with self.turn:
                if not self.worktree.is_ready:
                    await self._build(Snapshot(*self.latest), exact=True)
                    if self.authorship:
                        self.authorship.keep("branch", self.branch, self.branch)
                    await self.look()
                    self.run.notify("", "info", f"Rebuilt {self.root} from its latest snapshot.")

    def moved_to(self, path: Path, branch: str | None) -> "Workspace":
        """The same place in the worktree at `path`, which need not exist yet."""
        worktree = Worktree(path, self.require_git("A worktree"), self.checkout, branch)
        return replace(self, directory=path / self._subfolder, root=path, branch=branch, worktree=worktree)

    @property
    def _subfolder(self) -> Path:
        return (self.directory if self.worktree else self.directory.resolve()).relative_to(self.root)

    async def build(self, source: Snapshot | str, *, exact: bool) -> Snapshot:
        self.note_files(start := await self._build(source, exact=exact))
        return start

    async def _build(self, source: Snapshot | str, *, exact: bool) -> Snapshot:
        assert self.worktree
        return await self.worktree.build(source, lambda: furnish(self), lambda: set_up(self), exact=exact)

    async def changed(self, key: str, before: Stored, after: Stored) -> list[str]:
        """What the phase at `key` changed, given the snapshots around it. Paths start at `root`."""
        if self.store is None:
            return [diff.path for diff in self._edits(key)]
        return await self.store.changed(Snapshot(*before), Snapshot(*after))

    async def changed_since(self, key: str, before: Stored) -> list[str]:
        return await self.changed(key, before, await self.snapshot())

    async def changed_in_run(self) -> list[str]:
        return [] if self.store and not self.base else await self.changed_since("", self.base)

    async def diff_of_run(self) -> list[FileDiff]:
        if self.store is None:
            return self._edits("")
        if not self.base:
            return []
        present = await self.snapshot()
        own = await without_others(self.store, self.run.journal, present) if self.authorship else present
        return await self.store.diff(Snapshot(*self.base), Snapshot(*own))

    def note_edit(self, key: str, path: Path, before: bytes | None) -> None:
        """Outside git, the only record of what a file was."""
        if self.store is None and path.is_relative_to(self.root):
            edit: FileEdit = {"path": str(path.relative_to(self.root)), "before": _text(before), "by": key}
            # Kept apart from its phase, because a retry does not undo the edit.
            EDIT.write(self.run.journal, f"@edits/{self.run.journal.next_seq}", edit)

    def _edits(self, key: str) -> list[FileDiff]:
        start = self.run.journal.get(START, key)
        originals: dict[str, str | None] = {}
        for record in self.run.journal.under("@edits", EDIT):
            if not key or (record.data["by"].startswith(f"{key}/") and (not start or record.seq > start.seq)):
                originals.setdefault(record.data["path"], record.data["before"])
        diffs = []
        for name, before in sorted(originals.items()):
            path = self.root / name
            after = self.run.secrets.redact(_text(path.read_bytes() if path.is_file() else None))
            if after != before:
                diffs.append(diff_texts(name, before, after))
        return diffs


def _text(content: bytes | None) -> str | None:
    return None if content is None else content.decode(errors="surrogateescape")


def folder_name(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_]+", "-", text)[-60:].strip("-") or "files"


def files_key_of_run(journal: Index) -> str:
    worktree = journal.get(INTENT, WORKTREE)
    return f"@files/{worktree.data['name'] if worktree else _CHECKOUT}"


def latest_files(journal: Index) -> Stored:
    """The last that is known of the run's own workspace; None if nothing is."""
    record, opened = journal.get(FILES, files_key_of_run(journal)), journal.get(RESULT, OPENED)
    return record.data["snapshot"] if record else opened and opened.data["value"]["base"]
