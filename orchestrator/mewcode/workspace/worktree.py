"""A git worktree of MewCode's own."""

import asyncio
import json
import os
import shutil
import stat
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from mewcode.base import disk, paths
from mewcode.base.errors import MewError
from mewcode.base.locks import locked, uninterrupted
from mewcode.process.git import Git
from mewcode.process.git_names import readable
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.trees import changes_between, empty_tree
from mewcode.workspace.writer import write_changes

_AUTHOR = {
    f"GIT_{role}_{what}": value
    for role in ("AUTHOR", "COMMITTER")
    for what, value in (("NAME", "MewCode"), ("EMAIL", "mewcode@localhost"), ("DATE", "@0 +0000"))
}
CACHES = ".caches"
UNDONE = "refs/mewcode/undone"


def worktrees_folder(home: Path, run_id: str) -> Path:
    return home.resolve() / "worktrees" / run_id.lower()


@dataclass
class Layout:
    """Kept in a file beside the worktree. Without `start`, the worktree is not complete."""

    origin: str
    """The top of the user's checkout."""
    branch: str | None = None
    start: Any = None
    """The snapshot that it held when it was built."""
    links: list[str] = field(default_factory=list)
    generated: list[str] = field(default_factory=list)
    """What `setup` added, which is no one's change."""
    pinned: list[str] = field(default_factory=list)
    """Files that it was given but git would not list here, such as a submodule's ignored ones."""
    setup: str | None = None
    """Once the project's set-up has been tried here: why it failed, or empty."""


class Worktree:
    def __init__(self, path: Path, store: SnapshotStore, origin: Path, branch: str | None) -> None:
        self.path = path
        self.store = store
        self.origin = origin
        self.branch = branch
        self.caches = path.with_name(f"{path.name}{CACHES}")
        """What was installed for this worktree into tools' caches, and kept out of the user's own."""
        self.layout = read_layout(path) or Layout(str(origin), branch)
        self.git = Git(path, {"GIT_CEILING_DIRECTORIES": str(path.parent)})

    @property
    def is_ready(self) -> bool:
        return self.layout.start is not None and self.path.is_dir()

    @property
    def is_orphan(self) -> bool:
        """Its repository has been replaced, as by a new clone."""
        with suppress(OSError):
            pointer = os.fsdecode((self.path / ".git").read_bytes()).removesuffix("\n")
            return not (self.path / pointer.removeprefix("gitdir: ")).is_dir()
        return False

    async def take(self) -> Snapshot:
        if self.is_orphan:
            raise MewError(
                f"The repository at {self.origin} has been replaced, and does not know the worktree "
                f"{self.path}. Put the old one back. Or move that worktree away, and a resume rebuilds it."
            )
        layout = self.layout
        return await self.store.take(self.path, [*layout.links, *layout.generated], layout.pinned)

    async def ignored_files(self) -> list[str]:
        """What has been made here that no snapshot holds."""
        given = {*self.layout.links, *self.layout.generated, *self.layout.pinned}
        return [
            readable(os.fsencode(name))
            for name in await ignored_in(self.path)
            if name.rstrip("/") not in given
        ]

    async def build(
        self,
        source: Snapshot | str,
        furnish: Callable[[], Awaitable[None]],
        set_up: Callable[[], Awaitable[bool]],
        *,
        exact: bool,
    ) -> Snapshot:
        """From a snapshot or a commit. With `exact`, snapshots do not show what `set_up` did."""
        if self.path.exists() and not read_layout(self.path):
            # Not a build that was cut short, so it may hold work.
            self.path.rename(f"{self.path}-found-{os.urandom(3).hex()}")
        await self.discard()
        self.layout = Layout(str(self.origin), self.branch)
        self.save_layout()
        await uninterrupted(self._register(source if isinstance(source, str) else source.head))
        if isinstance(source, str):
            await self.git.run("reset", "--quiet", "--hard", "--no-recurse-submodules")
        else:
            files = await changes_between(self.store, empty_tree(self.store), source.tree)
            await uninterrupted(write_changes(self.store, self.path, files, self.path))
            await self._reset_index()
        await furnish()
        start = await self.take()
        if not isinstance(source, str) and start.tree != source.tree:
            missing = await changes_between(self.store, source.tree, start.tree)
            self.layout.pinned = [os.fsdecode(each.name) for each in missing if not each.new]
            start = await self.take()
        if await set_up():
            if exact:
                made = await changes_between(self.store, (await self.take()).tree, start.tree)
                self.layout.generated = [os.fsdecode(each.name) for each in made if not each.new]
                undoing = [each for each in made if each.new]
                await uninterrupted(write_changes(self.store, self.path, undoing, self.path))
            start = await self.take()
        self.layout.start = start.stored()
        self.save_layout()
        return start

    @asynccontextmanager
    async def holding(self, tree: str) -> AsyncIterator[None]:
        """Has only those files for a while. Of what happens meanwhile new files stay, as no one's change.

        Until it ends the worktree counts as incomplete, so that it is rebuilt after a kill.
        """
        start, present = self.layout.start, await self.take()
        own = await changes_between(self.store, present.tree, tree)
        unlisted = [*self.layout.links, *self.layout.generated, *await ignored_in(self.path)]
        aside = self.caches / "aside"

        async def put_back() -> None:
            made = await changes_between(self.store, tree, (await self.take()).tree)
            known = {each.name for each in own}
            self.layout.generated += [
                os.fsdecode(name) for name, old, _ in made if not old and name not in known
            ]
            changes = await changes_between(self.store, (await self.take()).tree, present.tree)
            await write_changes(self.store, self.path, changes, self.path)
            for number, name in enumerate(unlisted):
                if os.path.lexists(aside / str(number)) and is_free(place := self.path / name):
                    place.parent.mkdir(parents=True, exist_ok=True)
                    (aside / str(number)).rename(place)
            await asyncio.to_thread(remove_folder, aside)
            self.layout.start = start
            self.save_layout()

        self.layout.start = None
        self.save_layout()
        aside.mkdir(parents=True)
        try:
            for number, name in enumerate(unlisted):
                if os.path.lexists(place := self.path / name) and place.parent.resolve() == place.parent:
                    place.rename(aside / str(number))
            await uninterrupted(write_changes(self.store, self.path, own, self.path))
            yield
        finally:
            await uninterrupted(put_back())

    async def reset(self, head: str | None) -> None:
        """Moves HEAD and the index. A branch that someone checked out here is left where it is."""
        for old in {await self.git.commit_of(each) for each in ("HEAD", f"refs/heads/{self.branch}")}:
            # Who made a commit during one of the run's commands cannot be known.
            if old and old != head:
                await self.git.run("update-ref", f"{UNDONE}/{old[:12]}", old)
        if self.branch:
            ref = f"refs/heads/{self.branch}"
            await self.git.run(
                "update-ref", "-m", "MewCode: restore", *((ref, head) if head else ("-d", ref))
            )
            await self.git.run("symbolic-ref", "HEAD", ref)
        elif head:
            await self.git.run("update-ref", "--no-deref", "HEAD", head)
        await self._reset_index()

    async def discard(self) -> None:
        """Deletes the folder and git's record of it, but not its branch."""
        if self.path.exists():
            self.layout.start = None
            self.save_layout()
            await uninterrupted(asyncio.to_thread(remove_folder, self.path))
        self.store.forget(self.path)
        if self.caches.exists():
            await uninterrupted(asyncio.to_thread(remove_folder, self.caches))
        if self.origin.is_dir():
            async with locked(self.store.path / "worktrees.lock"):
                await self._unregister()
        layout_file(self.path).unlink(missing_ok=True)

    async def _unregister(self) -> None:
        """`git worktree prune` would also forget the user's own worktrees on a disk that is unplugged."""
        common = self.origin / await Git(self.origin).text("rev-parse", "--git-common-dir")
        for pointer in common.glob("worktrees/*/gitdir"):
            with suppress(FileNotFoundError):
                target = pointer.parent / os.fsdecode(pointer.read_bytes()).removesuffix("\n")
                if target.resolve() == self.path / ".git":
                    shutil.rmtree(pointer.parent)

    async def _register(self, head: str | None) -> None:
        origin = Git(self.origin, _AUTHOR, filterless=True)
        # Before the first commit there is nothing to attach a worktree to, so it gets an empty one.
        anchor = head or await origin.text(
            "commit-tree", "--no-gpg-sign", "-m", "Empty start", empty_tree(self.store)
        )
        async with locked(self.store.path / "worktrees.lock"):
            await origin.run(
                "worktree", "add", "--quiet", "--detach", "--no-checkout", str(self.path), anchor
            )
        if self.branch:
            ref = f"refs/heads/{self.branch}"
            if head and not await origin.commit_of(ref):
                await origin.run("update-ref", ref, head, "")
            await self.git.run("symbolic-ref", "HEAD", ref)

    async def _reset_index(self) -> None:
        # A command that was killed in this worktree may have left its lock.
        (self.path / await self.git.text("rev-parse", "--git-path", "index.lock")).unlink(missing_ok=True)
        await self.git.run("reset", "--quiet", "--mixed")

    def save_layout(self) -> None:
        paths.private_folder(self.path.parent)
        file = layout_file(self.path)
        disk.replace_file(file, json.dumps(asdict(self.layout)).encode(), draft=f"{file.stem}.draft")


async def ignored_in(root: Path) -> list[str]:
    """An ignored folder counts as one, and its name ends with a slash."""
    options = ("-z", "--others", "--ignored", "--exclude-standard", "--directory", "--no-empty-directory")
    git = Git(root, {"GIT_CEILING_DIRECTORIES": str(root.parent)}, filterless=True)
    return os.fsdecode(await git.run("ls-files", *options)).split("\0")[:-1]


def is_free(path: Path) -> bool:
    """Nothing is there, and no link leads there."""
    return not os.path.lexists(path) and path.parent.resolve() == path.parent


def layout_file(worktree: Path) -> Path:
    return worktree.with_name(f"{worktree.name}.json")


def read_layout(worktree: Path) -> Layout | None:
    try:
        return Layout(**json.loads(layout_file(worktree).read_bytes()))
    except (FileNotFoundError, ValueError, TypeError):
        return None


def remove_folder(path: Path) -> None:
    try:
        shutil.rmtree(path)
    except PermissionError:  # some package caches make their folders read-only
        for folder, inner, _ in os.walk(path):
            for each in (Path(folder, name) for name in inner):
                if not each.is_symlink():
                    each.chmod(stat.S_IRWXU)
        shutil.rmtree(path)
