"""Reads, compares and builds the trees of a snapshot store."""

import hashlib
import os
import tempfile
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from mewcode.process.git import Git, GitError
from mewcode.process.git_names import quote, readable
from mewcode.workspace.snapshots import RAW, Snapshot, SnapshotStore

LINK, PLAIN, EXECUTABLE = "120000", "100644", "100755"
_FEW = 50
_BATCH_BYTES = 32_000_000


class TreeEntry(NamedTuple):
    mode: str
    blob: str


class Change(NamedTuple):
    """None is no file."""

    name: bytes
    old: TreeEntry | None
    new: TreeEntry | None


def empty_tree(store: SnapshotStore) -> str:
    return hashlib.new(store.object_format, b"tree 0\0").hexdigest()


async def changes_between(store: SnapshotStore, old: str, new: str) -> list[Change]:
    output = await store.compare(Snapshot(old, None), Snapshot(new, None), *RAW)
    fields = output.split(b"\0")[:-1]
    changes = []
    for header, name in zip(fields[::2], fields[1::2], strict=True):
        old_mode, new_mode, old_blob, new_blob, _ = header[1:].decode().split()
        changes.append(Change(name, _entry(old_mode, old_blob), _entry(new_mode, new_blob)))
    return changes


async def entries_of(
    store: SnapshotStore, tree: str, names: Collection[bytes]
) -> dict[bytes, TreeEntry | None]:
    # For many names, the whole tree is quicker, and fits on a command line.
    only = [os.fsdecode(name) for name in names] if len(names) <= _FEW else []
    listing = await store.git.run("ls-tree", "-r", "-z", tree, "--", *only) if names else b""
    entries = {}
    for line in listing.split(b"\0")[:-1]:
        header, _, name = line.partition(b"\t")
        entries[name] = TreeEntry(*header.decode().split()[::2])
    return {name: entries.get(name) for name in names}


def _entry(mode: str, blob: str) -> TreeEntry | None:
    return TreeEntry(mode, blob) if int(mode) else None


async def with_changes(store: SnapshotStore, tree: str, changes: Sequence[Change]) -> str:
    if not changes:
        return tree
    script = [
        b"commit refs/unused\ncommitter MewCode <> 0 +0000\ndata 16\n%b\n" % os.urandom(8).hex().encode()
    ]
    if tree != empty_tree(store):
        script.append(b'M 040000 %b ""\n' % tree.encode())
    script += [b"D %b\n" % quote(name) for name, _, new in changes if not new]
    script += [b"M %b %b\n" % (" ".join(new).encode(), quote(name)) for name, _, new in changes if new]
    script.append(b'ls ""\n\nreset refs/unused\n\ndone\n')
    build = partial(store.git.run, "fast-import", "--quiet", "--done", stdin=b"".join(script))
    answer = await store.remembered((tree, *changes), build)
    return answer.split()[2].decode()


async def read_blobs(store: SnapshotStore, blobs: Iterable[str]) -> AsyncIterator[dict[str, bytes]]:
    """In batches, so that a large project need not fit in memory."""
    wanted = list(dict.fromkeys(blobs))
    if not wanted:
        return
    sizes = await store.git.run("cat-file", "--batch-check=%(objectsize)", stdin=_lines(wanted))
    if b"missing" in sizes:
        raise GitError(f"The snapshots in {store.path} are damaged. Put that folder back or start a new run.")
    batch: dict[str, int] = {}
    total = 0
    for blob, size in zip(wanted, map(int, sizes.split()), strict=True):
        if batch and total + size > _BATCH_BYTES:
            yield await _read_batch(store, batch)
            batch, total = {}, 0
        batch[blob] = size
        total += size
    yield await _read_batch(store, batch)


async def _read_batch(store: SnapshotStore, sizes: dict[str, int]) -> dict[str, bytes]:
    output = await store.git.run("cat-file", "--batch", stdin=_lines(sizes))
    contents, position = {}, 0
    for blob, size in sizes.items():
        start = output.index(b"\n", position) + 1
        contents[blob], position = output[start : start + size], start + size + 1
    return contents


def _lines(words: Iterable[str]) -> bytes:
    return "".join(f"{word}\n" for word in words).encode()


async def true_changes(store: SnapshotStore, root: Path, old: Snapshot, new: Snapshot) -> list[Change]:
    """The changes, except those that only seem deletions because `new` left the file out."""
    changes = await changes_between(store, old.tree, new.tree)
    gone = {change.name for change in changes if not change.new}
    left_out = tuple(f"{name}/" for name in new.left_out)
    unseen = {name for name in gone if f"{readable(name)}/".startswith(left_out)}
    if gone and any(_is_ignore_file(change) for change in changes):
        ignored = await ignored_by(store, root, new.tree, gone) - await ignored_by(
            store, root, old.tree, gone
        )
        if ignored and new.head and await Git(root).commit_of(new.head):
            tracked = await Git(root).run("ls-tree", "-r", "-z", "--name-only", new.head)
            ignored -= set(tracked.split(b"\0"))
        unseen |= ignored
    return [change for change in changes if change.name not in unseen]


def _is_ignore_file(change: Change) -> bool:
    return os.path.basename(change.name) == b".gitignore"


async def ignored_by(store: SnapshotStore, root: Path, tree: str, names: Collection[bytes]) -> set[bytes]:
    """Which of the names the .gitignore files of `tree` would ignore."""
    everything = await changes_between(store, empty_tree(store), tree)
    rules = {each.name: each.new.blob for each in everything if each.new and _is_ignore_file(each)}
    repository = await Git(root).text("rev-parse", "--absolute-git-dir")
    with tempfile.TemporaryDirectory(prefix="mewcode-") as scratch:
        async for contents in read_blobs(store, rules.values()):
            for name in (name for name, blob in rules.items() if blob in contents):
                file = Path(scratch, os.fsdecode(name))
                file.parent.mkdir(parents=True, exist_ok=True)
                file.write_bytes(contents[rules[name]])
        env = {"GIT_DIR": repository, "GIT_WORK_TREE": scratch, "GIT_LITERAL_PATHSPECS": "0"}
        asked = b"".join(b"./%b\0" % name for name in names)
        try:
            answer = await Git(Path(scratch), env, filterless=True).run(
                "check-ignore", "--no-index", "-z", "--stdin", stdin=asked
            )
        except GitError as error:
            if error.exit_code != 1:
                raise
            return set()
    return {name.removeprefix(b"./") for name in answer.split(b"\0")[:-1]}
