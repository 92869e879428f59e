"""A worker's copies of repositories: a mirror of each remote, and a checkout for each stretch of a run."""

import asyncio
import hashlib
import time
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

from mewcode.base import paths
from mewcode.base.errors import MewError
from mewcode.cluster.objects import existing, load_packs
from mewcode.cluster.origin import Origin, portable_digest
from mewcode.config.trust import Trust
from mewcode.journal.postgres import PostgresStore
from mewcode.process.commands import Processes
from mewcode.process.git import Git, GitError
from mewcode.workspace.snapshots import SnapshotStore
from mewcode.workspace.worktree import remove_folder, worktrees_folder

FETCH_SECONDS = 1800


class RemoteUnavailable(MewError):
    """Another try, or another worker, may have more luck."""


def run_folders(home: Path, run_id: str) -> list[Path]:
    """Where a worker keeps a run's checkout, its worktrees and its temporary files."""
    own = home / "cluster" / "runs" / run_id.lower()
    return [own, worktrees_folder(home, run_id), paths.scratch_folder(home, run_id)]


class Checkouts:
    def __init__(self, home: Path) -> None:
        self._home = home
        self._turns: defaultdict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._fetched_from: dict[str, float] = {}

    async def build(self, store: PostgresStore, run_id: str, origin: Origin) -> tuple[Path, SnapshotStore]:
        """The submitter's checkout as it was, with every snapshot that the run has taken since."""
        await self.remove(run_id)
        mirror = await self._mirror(origin.url)
        if len(await existing(Git(mirror, filterless=True), origin.basis)) < len(origin.basis):
            raise MewError(
                f"{origin.url} no longer has the commit that this run began at "
                f"({', '.join(origin.basis)}). Push it again, then resume."
            )
        folder = paths.private_folder(run_folders(self._home, run_id)[0])
        root = folder / (Path(origin.root).name or "project")
        options = ("--quiet", "--shared", "--no-checkout", "--template=", f"--origin={origin.remote}")
        await Git(folder, filterless=True).run("clone", *options, "--", str(mirror), str(root))
        git = Git(root, filterless=True)
        await git.run("config", f"remote.{origin.remote}.url", origin.url)
        # Workflows name branches as people do, `main` rather than `origin/main`. Runs' own are made anew.
        branches = ("+refs/heads/*:refs/heads/*", "^refs/heads/mewcode/*")
        await git.run("fetch", "--quiet", "--update-head-ok", "--", str(mirror), *branches)
        await load_packs(store, run_id, git)
        if origin.branch:
            await git.run("symbolic-ref", "HEAD", f"refs/heads/{origin.branch}")
        await git.run("update-ref", *(() if origin.branch else ("--no-deref",)), "HEAD", origin.head)
        await Git(root).run("read-tree", "--reset", "-u", origin.tree or origin.head)
        snapshots = await SnapshotStore.open(self._home / "snapshots", root)
        (folder / ".snapshots").symlink_to(snapshots.path)
        (snapshots.path / "objects" / "info" / "alternates").write_bytes(bytes(root / ".git" / "objects"))
        return root, snapshots

    def trust_as_submitted(self, directory: Path, root: Path, origin: Origin) -> None:
        """What the submitter trusted holds here, as far as it is the same."""
        trust = Trust(directory)
        if same := [item for item in trust.gated if portable_digest(item, root) in origin.trusted]:
            trust.vouch(same)
            (root.parent / ".trusted").symlink_to(trust.root)
        if origin.all_trusted and trust.ignored:
            names = ", ".join(dict.fromkeys(trust.label(item) for item in trust.ignored))
            raise MewError(
                f"These are not as they were trusted when the run or its schedule was added: {names}. "
                "Pull, run `mewcode trust`, and add it again."
            )

    async def remove(self, run_id: str) -> None:
        """All that matters of it is in PostgreSQL."""
        folders, kept = run_folders(self._home, run_id), paths.run_folder(self._home, run_id)
        await Processes(kept / "processes").end_leftovers()
        if (trusted := folders[0] / ".trusted").is_symlink():
            Trust(trusted.readlink()).revoke()
        snapshots = [link.readlink()] if (link := folders[0] / ".snapshots").is_symlink() else []
        for folder in (*snapshots, kept, *reversed(folders)):
            with suppress(FileNotFoundError):
                await asyncio.to_thread(remove_folder, folder)

    async def remove_leftovers(self) -> None:
        """Of a worker that was killed here."""
        for folder in (self._home / "cluster" / "runs").glob("*"):
            await self.remove(folder.name)

    async def _mirror(self, url: str) -> Path:
        """Runs that start together share a fetch."""
        folder, asked = paths.private_folder(self._home / "cluster" / "mirrors"), time.monotonic()
        mirror = folder / f"{hashlib.sha256(url.encode()).hexdigest()[:16]}.git"
        async with self._turns[url]:
            if self._fetched_from.get(url, 0) < asked:
                began = time.monotonic()
                try:
                    async with asyncio.timeout(FETCH_SECONDS):
                        await _fetch(url, mirror)
                except (GitError, TimeoutError) as error:
                    reason = str(error) or "It did not answer in time."
                    raise RemoteUnavailable(
                        f"The worker cannot fetch {url}. Give it credentials that need no prompt. {reason}"
                    ) from None
                self._fetched_from[url] = began
        return mirror


async def _fetch(url: str, mirror: Path) -> None:
    if mirror.is_dir():
        # Only this process writes here, so a lock is one that a kill left.
        for lock in (*mirror.glob("*.lock"), *mirror.glob("refs/**/*.lock")):
            lock.unlink()
        heads, tags = "+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"
        await Git(mirror, filterless=True).run("fetch", "--quiet", "--prune", "--", url, heads, tags)
        return
    draft = mirror.with_suffix(".draft")
    with suppress(FileNotFoundError):
        remove_folder(draft)
    await Git(mirror.parent, filterless=True).run("clone", "--quiet", "--bare", "--", url, str(draft))
    draft.rename(mirror)
