"""Tells the run's changes to its files from everybody else's.

The run declares each of its acts, such as a command or a file tool's write, between two snapshots. What
differs at any other time, or out of the act's reach, is foreign. A foreign step is journaled, so that
stretches can leave it out, and is moved under the run's own change, into its base.
"""

import asyncio
import os
import re
import time
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode.engine.records import AUTHORSHIP, COMMANDED, FOREIGN, ForeignStep
from mewcode.journal.index import Index
from mewcode.journal.records import RESULT
from mewcode.process.git import Git, GitError
from mewcode.process.git_names import listed, readable
from mewcode.workspace.acts import Act
from mewcode.workspace.merges import merge_entries
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.trees import Change, TreeEntry, changes_between, empty_tree, entries_of, with_changes

if TYPE_CHECKING:
    from mewcode.engine.workspace import Workspace


OPENED = "@workspace"
AUTHORS = "@authors"
_MOVES_HEAD = {
    "am",
    "bisect",
    "checkout",
    "cherry-pick",
    "commit",
    "merge",
    "pull",
    "rebase",
    "reset",
    "revert",
    "switch",
    "symbolic-ref",
    "update-ref",
    "branch",
}


class Authorship:
    """Of the one workspace that a person shares with the run: the checkout, or the run's worktree."""

    def __init__(self, workspace: "Workspace") -> None:
        self._workspace = workspace
        self._run, self._journal = workspace.run, workspace.run.journal
        self._store = workspace.require_git("Snapshots")
        self._acts: list[Act] = []
        self._is_watched = False
        self._stash: str | None = None
        self.git_log = self._run.folder / "git-commands"
        """Where git notes each time that one of the run's commands starts it."""
        self.unreported: set[str] = set()
        """What others have changed, until the user has been told."""

    def recall(self, name: str, default: Any = None) -> Any:
        record = self._journal.get(AUTHORSHIP, f"{AUTHORS}/{name}")
        return record.data["value"] if record else default

    def keep(self, name: str, value: Any, default: Any = ...) -> None:
        if self.recall(name, default) != value:
            AUTHORSHIP.write(self._journal, f"{AUTHORS}/{name}", {"value": value})

    @property
    def mixed(self) -> dict[str, list[str] | None]:
        """The files in which someone has changed or removed the run's lines, each as the run had left it."""
        return dict(self.recall("mixed", {}))

    @property
    def commanded(self) -> set[str]:
        """The files that changed during a command, and so may hold a person's edit."""
        return {name for each in self._journal.under(AUTHORS, COMMANDED) for name in each.data["names"]}

    @contextmanager
    def doing(self, act: Act) -> Iterator[None]:
        """Begin right after a snapshot, and end with one."""
        if not self._acts:
            self.git_log.unlink(missing_ok=True)
        self._acts.append(act)
        self._note_reach()
        try:
            yield
        finally:
            self._acts.remove(act)
            if not self._journal.broken.done():
                self._note_reach()

    def _note_reach(self) -> None:
        """For whoever takes over after a kill."""
        self.keep("reach", _reach(self._acts))

    async def prepare(self, act: Act) -> None:
        """Call before an act. The first call leaves a process that marks the moment of this one's death."""
        if act.paths is None and _reach(self._acts) is not None:
            self._stash = await Git(self._workspace.root).commit_of("refs/stash")
        if not self._is_watched:
            self._is_watched = True
            await self._run.cleanup.enter_async_context(_marking_death(self._run.folder / "alive-until"))

    def mark_alive(self) -> None:
        """For a death that takes the watching process along, such as a power cut."""
        (mark := self._run.folder / "alive-at").touch()
        os.utime(mark, ns=(time.time_ns(),) * 2)

    async def attribute(
        self,
        last: Snapshot,
        present: Snapshot,
        branch: str | None,
        is_own: Callable[[Change], bool] | None = None,
    ) -> Snapshot:
        """Returns `present` without the foreign changes. `is_own` decides in place of the acts."""
        workspace, store = self._workspace, self._store
        ran = set() if is_own or not self._acts else self._git_commands()
        moves_head = bool(ran & _MOVES_HEAD) or (not is_own and any(act.moves_head for act in self._acts))
        changes = await changes_between(store, last.tree, present.tree)
        is_own = is_own or await self._judge(
            changes, last.head, last.head if moves_head else present.head, branch, stashes="stash" in ran
        )
        foreign = [each for each in changes if not is_own(each)]
        own = present
        if foreign or (last.head != present.head and not moves_head):
            back = [Change(name, new, old) for name, old, new in foreign]
            tree = await with_changes(store, present.tree, back)
            own = present._replace(tree=tree, head=present.head if moves_head else last.head)
            await self._disown(foreign, forgives=workspace.is_open_ended)
            step: ForeignStep = {"before": own.stored(), "after": present.stored()}
            FOREIGN.write(self._journal, f"{AUTHORS}/{self._journal.next_seq}", step)
        if _reach(self._acts) is None and own.tree != last.tree:
            self.doubt(readable(each.name) for each in changes if is_own(each))
        await self._follow_mixed([each for each in changes if is_own(each)])
        if moves_head:
            self.keep("branch", branch, workspace.branch)
        self._check(branch)
        return own

    def _git_commands(self) -> set[str]:
        """Those that have run in the workspace since the acts in flight began."""
        if not self.git_log.exists():
            return set()
        place = f" worktree {self._workspace.root}\n"
        calls = os.fsdecode(self.git_log.read_bytes()).split(" start ")
        return {name for call in calls if place in call for name in re.findall(r" cmd_name (\S+)", call)}

    async def _follow_mixed(self, own: Sequence[Change]) -> None:
        mixed = self.mixed
        for name, old, new in (each for each in own if readable(each.name) in mixed):
            left = mixed[path := readable(name)]
            _, merged = await merge_entries(self._store, old, TreeEntry(*left) if left else None, new)
            mixed[path] = list(merged) if merged else None
        self.keep("mixed", mixed, {})

    def doubt(self, names: Iterator[str]) -> None:
        if new := sorted({*names} - self.commanded):
            COMMANDED.write(self._journal, f"{AUTHORS}/{self._journal.next_seq}", {"names": new})

    async def _judge(
        self,
        changes: Sequence[Change],
        old: str | None,
        new: str | None,
        branch: str | None,
        *,
        stashes: bool,
    ) -> Callable[[Change], bool]:
        """What comes with someone else's stash, or move of HEAD from `old` to `new`, is theirs."""
        reach, git = _reach(self._acts), Git(self._workspace.root, filterless=True)
        covers, pairs = covered_by(reach), [(old, new)] if old != new else []
        if reach is None and not stashes and (stash := await git.commit_of("refs/stash")) != self._stash:
            for each in filter(None, (self._stash, stash)):
                # All worktrees share one stash.
                if f"n {branch}:" in await git.text("log", "-1", "--format=%s", each):
                    pairs += [(f"{each}^", each), (None, await git.commit_of(f"{each}^3"))]
            self._stash = stash
        arrived = set[bytes]()
        for pair in pairs if any(map(covers, changes)) else ():
            ends = (each or empty_tree(self._store) for each in pair)
            try:
                arrived.update((await git.run("diff-tree", "-r", "-z", "--name-only", *ends)).split(b"\0"))
            except GitError:  # it is another repository now
                return lambda change: False
        if both := [readable(each.name) for each in changes if each.name in arrived and covers(each)]:
            message = (
                f"Someone's git command changed these during one of the run's commands: {listed(both)}. "
                "They are no part of the run's change, though they may also hold unverified work of its own."
            )
            self._run.notify("", "warning", message)
        return lambda change: change.name not in arrived and covers(change)

    async def _disown(self, changes: Sequence[Change], *, forgives: bool) -> None:
        """Moves them into the base. A file in which they touch the run's lines becomes mixed instead."""
        store, root = self._store, self._workspace.root
        mixed, missing, moved = self.mixed, set(self.recall("missing", ())), []
        entries = await entries_of(store, self._workspace.base[0], [each.name for each in changes])
        for name, old, new in changes:
            path, original = readable(name), entries[name]
            left = TreeEntry(*kept) if (kept := mixed.pop(path, old)) else None
            missing.discard(path)
            if not new and (root / os.fsdecode(name)).is_file():
                # It is only ignored now, or too large.
                moved.append(Change(name, original, None))
                continue
            if new == left:
                continue
            self.unreported.add(path)
            _, with_own = await merge_entries(store, original, new, left) if original != left else (True, new)
            if with_own != new and not (forgives or path in self.recall("unwanted", ())):
                missing.add(path)
            is_clean, without_own = await merge_entries(store, left, original, new)
            if is_clean and path not in missing:
                moved.append(Change(name, original, without_own))
            else:
                mixed[path] = list(left) if left else None
        await self._move_base(moved)
        self.keep("mixed", mixed, {})
        self.keep("missing", sorted(missing), [])

    async def _move_base(self, changes: Sequence[Change]) -> None:
        base, opened = Snapshot(*self._workspace.base), self._journal.get(RESULT, OPENED)
        assert opened
        if changes := [each for each in changes if each.old != each.new]:
            moved = base._replace(tree=await with_changes(self._store, base.tree, changes))
            RESULT.write(self._journal, OPENED, {"value": opened.data["value"] | {"base": moved.stored()}})

    def _check(self, branch: str | None) -> None:
        """Stops the run before it goes on in files that are not what it left."""
        faults, root = [], self._workspace.root
        if branch != (own := self.recall("branch", self._workspace.branch)):
            faults.append(f"{root} is now on {_named(branch)}, and the run was on {_named(own)}.")
        if missing := self.recall("missing"):
            faults.append(f"The run's changes to these files are no longer in {root}: {listed(missing)}.")
        if faults and not self._workspace.is_open_ended:
            self._run.obstacle = self._run.obstacle or (
                f"{' '.join(faults)} Put things back, as with `git switch` or `git stash pop`, and resume. "
                "To go on with the files as they are, only resume."
            )

    async def accept(self, present: Snapshot, branch: str | None) -> None:
        """Goes on without the run's missing changes, on that branch."""
        if missing := self.recall("missing"):
            entries = await entries_of(self._store, present.tree, [os.fsencode(each) for each in missing])
            await self._disown([Change(name, None, new) for name, new in entries.items()], forgives=True)
            self.unreported.clear()
        self.keep("branch", branch, self._workspace.branch)
        self._run.obstacle = None

    def report(self, when: str) -> None:
        names, self.unreported = sorted(self.unreported), set()
        if names and not self._workspace.is_open_ended:
            self._run.notify("", "info", f"Changed {when}, and no part of its change: {listed(names)}")


def _named(branch: str | None) -> str:
    return f"the branch {branch}" if branch else "no branch"


def _reach(acts: Sequence[Act]) -> list[str] | None:
    if any(act.paths is None for act in acts):
        return None
    return sorted({path for act in acts for path in act.paths or ()})


def covered_by(reach: Collection[str] | None) -> Callable[[Change], bool]:
    # Folded, because some file systems ignore case.
    names = {each.casefold() for each in reach or ()}
    return lambda change: reach is None or readable(change.name).casefold() in names


async def without_others(store: SnapshotStore, journal: Index, files: Any) -> Any:
    """The snapshot, with each mixed file as the run alone would have left it."""
    record = journal.get(AUTHORSHIP, f"{AUTHORS}/mixed")
    mixed = record.data["value"] if record else {}
    own = [
        Change(os.fsencode(name), None, TreeEntry(*left) if left else None) for name, left in mixed.items()
    ]
    return [await with_changes(store, files[0], own), *files[1:]] if own else files


def foreign_steps(journal: Index) -> list[tuple[int, Any, Any]]:
    """The number of each one's record, and the snapshots around it. Oldest first."""
    return [(each.seq, each.data["before"], each.data["after"]) for each in journal.under(AUTHORS, FOREIGN)]


@asynccontextmanager
async def _marking_death(file: Path) -> AsyncIterator[None]:
    watcher = await asyncio.create_subprocess_exec(
        *("/bin/sh", "-c", 'read -r _; echo >"$0"', str(file)),
        stdin=asyncio.subprocess.PIPE,
        stdout=asyncio.subprocess.DEVNULL,
        stderr=asyncio.subprocess.DEVNULL,
        cwd="/",
        env={},
        start_new_session=True,
    )
    try:
        yield
    finally:
        await watcher.communicate(b"")
