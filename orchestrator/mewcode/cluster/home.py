"""Brings a cluster run's snapshots to the machine that submitted it."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from mewcode.cluster.connections import open_database
from mewcode.cluster.objects import add_pack, load_packs, make_pack
from mewcode.cluster.origin import Origin
from mewcode.journal.history import History
from mewcode.process.git import Git
from mewcode.workspace.snapshots import SnapshotStore

_FETCH_SECONDS = 600


async def fetch_snapshots(history: History, root: Path, snapshots: SnapshotStore) -> None:
    """Into the snapshot store. The user's repository gets at most the commits that the run began at."""
    origin, repository = Origin.of(history.header), Git(root, filterless=True)
    if missing := [commit for commit in origin.basis if not await repository.commit_of(commit)]:
        async with asyncio.timeout(_FETCH_SECONDS):
            await repository.run("fetch", "--no-tags", "--no-write-fetch-head", "--", origin.url, *missing)
    async with snapshots.in_use():
        # `--local` leaves out what the store has already.
        both = borrowing(repository, snapshots.path / "objects")
        if pack := await make_pack(both, [f"{commit}^{{tree}}" for commit in origin.basis], [], "--local"):
            await add_pack(snapshots.git, pack)
        async with open_database(root) as store:
            await load_packs(store, history.entry.id, snapshots.git)


def borrowing(git: Git, objects: Path) -> Git:
    """`git`, also seeing the objects of another repository."""
    quoted = '"{}"'.format(os.fspath(objects).replace("\\", "\\\\").replace('"', '\\"'))
    return replace(git, env={**git.env, "GIT_ALTERNATE_OBJECT_DIRECTORIES": quoted})
