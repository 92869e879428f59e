"""Turns what the run changed into trees of the user's repository, through an index of its own."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mewcode.journal.records import EffectResult
from mewcode.journal.store import Kind
from mewcode.process.git import Git, GitError
from mewcode.process.git_names import listed, readable
from mewcode.workspace.snapshots import Snapshot, SnapshotStore
from mewcode.workspace.trees import (
    EXECUTABLE,
    LINK,
    PLAIN,
    Change,
    TreeEntry,
    empty_tree,
    ignored_by,
    read_blobs,
    true_changes,
)
from mewcode_steps.kinds.publish.publication import Publication, refusal_of_files

# A sparse checkout would hide paths from the private index, and a split one would write beside the user's.
_PLAIN_INDEX = ("core.sparseCheckout=false", "core.splitIndex=false", "index.sparse=false")
_OURS, _THEIRS = "2", "3"


PUBLISHED_BASE = Kind[EffectResult]("base")


@dataclass(frozen=True)
class RunChanges:
    """`before` and `after` are trees that differ by the run's own work alone."""

    root: Path
    head: str | None
    before: str
    after: str
    empty: str
    snapshot: str
    present_head: str | None = None
    """Someone may have pulled since the run began at `head`."""

    async def tree_of(self, commit: str | None) -> str:
        return await Git(self.root).text("rev-parse", f"{commit}^{{tree}}") if commit else self.empty

    async def onto(
        self, commit: str | None, built_on: Collection[tuple[bytes, TreeEntry]] = ()
    ) -> tuple[str, list[str]]:
        """The commit's tree with these changes; or else the paths that conflict.

        Where the commit has a version that the run `built_on`, the run's version is its successor.
        """
        ours = await self.tree_of(commit)
        if ours in (self.before, self.after):
            return self.after, []
        with _private_index(self.root) as git:
            await git.run("read-tree", "-i", "-m", "--aggressive", self.before, ours, self.after)
            stages: dict[bytes, dict[str, TreeEntry]] = defaultdict(dict)
            for line in (await git.run("ls-files", "-z", "--unmerged")).split(b"\0")[:-1]:
                entry, _, name = line.partition(b"\t")
                mode, blob, stage = entry.decode().split()
                stages[name][stage] = TreeEntry(mode, blob)
            merged = {
                name: entries.get(_THEIRS)
                if (name, entries.get(_OURS)) in built_on
                else await _merge_file(git, list(entries.values()))
                for name, entries in stages.items()
            }
            if conflicts := [readable(name) for name, entry in merged.items() if entry is None]:
                return ours, conflicts
            lines = [
                b"%b\t%b\0" % (" ".join(entry).encode(), name) for name, entry in merged.items() if entry
            ]
            await git.run("update-index", "-z", "--index-info", stdin=b"".join(lines))
            return await git.text("write-tree"), []


async def changes_of_run(publication: Publication, *, even_if_none: bool = False) -> RunChanges | None:
    """None if there are none. Refuses changes that must not leave this machine."""
    context, workspace = publication.context, publication.context.workspace
    store = workspace.require_git("Publishing changes")
    if not workspace.base:
        return None

    async def look() -> Any:
        files = await workspace.snapshot()
        context.run.stop_at_obstacle(context.key)
        PUBLISHED_BASE.write(context.journal, context.path("files"), {"value": workspace.base})
        return files

    # Recorded, so that a resumed run publishes the same files, whatever was edited meanwhile.
    now = Snapshot(*await context.journal.effect(context.path("files"), look))
    then = context.journal.get(PUBLISHED_BASE, context.path("files"))
    base = Snapshot(*(then.data["value"] if then else workspace.base))
    if left_out := sorted(set(now.left_out) - set(base.left_out)):
        publication.tell(f"Not published, as too large or unreadable: {listed(left_out)}", "warning")
    changes = await true_changes(store, workspace.root, base, now)
    if not (changes := await _without_private(publication, store, changes)) and not even_if_none:
        return None
    shared = workspace.authorship.mixed if workspace.authorship else {}
    if mixed := [name for each in changes if (name := readable(each.name)) in shared]:
        raise refusal_of_files(
            f"Nothing was published, as someone else has changed the run's own lines in: {listed(mixed)}. "
            "Undo that edit and resume, or commit the files yourself."
        )
    _refuse_protected(publication, changes)
    await _refuse_secrets(publication, store, changes)
    with _private_index(workspace.root) as git:
        await git.run("read-tree", base.head or empty_tree(store))
        await _refuse_unstorable(git, changes)
        before = await _stage(git, store, {each.name: each.old for each in changes})
    with _private_index(workspace.root) as git:
        await git.run("read-tree", before)
        after = await _stage(git, store, {each.name: each.new for each in changes})
    if before == after and not even_if_none:
        return None
    return RunChanges(workspace.root, base.head, before, after, empty_tree(store), now.tree, now.head)


async def _without_private(
    publication: Publication, store: SnapshotStore, changes: list[Change]
) -> list[Change]:
    """What git ignored at the start stays private, whatever the run has done to the rules or the index."""
    workspace = publication.context.workspace
    if not (added := [each.name for each in changes if not each.old]):
        return changes
    if private := await ignored_by(store, workspace.root, workspace.base[0], added):
        names = listed(sorted(map(readable, private)))
        publication.tell(f"Not published, as git ignored them when the run began: {names}", "warning")
    return [each for each in changes if each.name not in private]


async def versions_held(publication: Publication) -> set[tuple[bytes, TreeEntry]]:
    """The versions that files took on during the run, such as those that it fetched from its branch."""
    run, workspace = publication.context.run, publication.context.workspace
    store, base = workspace.require_git("Publishing changes"), Snapshot(*workspace.base)
    await run.journal.flush()
    # The journal in memory keeps only the latest record at a key.
    records, own = await run.host.store.read(run.id), ("files", workspace.files_key)
    snapshots = [Snapshot(*each.data["snapshot"]) for each in records if (each.kind, each.key) == own]
    return {
        (change.name, change.new)
        for snapshot in {each.tree: each for each in snapshots}.values()
        for change in await true_changes(store, workspace.root, base, snapshot)
        if change.new
    }


@contextmanager
def _private_index(root: Path) -> Iterator[Git]:
    """git on the repository's objects and settings, with an empty index and work tree."""
    with tempfile.TemporaryDirectory(prefix="mewcode-") as scratch:
        files = Path(scratch, "files")
        files.mkdir()
        env = {
            "GIT_DIR": str(root / ".git"),
            "GIT_WORK_TREE": str(files),
            "GIT_INDEX_FILE": f"{scratch}/index",
        }
        yield Git(files, env, _PLAIN_INDEX)


async def _stage(git: Git, store: SnapshotStore, files: dict[bytes, TreeEntry | None]) -> str:
    """Snapshots hold the bytes on disk. Adding those as files lets git convert line endings as usual."""
    present = {name: entry for name, entry in files.items() if entry}
    async for contents in read_blobs(store, (entry.blob for entry in present.values())):
        for name, entry in present.items():
            if entry.blob in contents:
                file = git.directory / os.fsdecode(name)
                file.parent.mkdir(parents=True, exist_ok=True)
                if entry.mode == LINK:
                    file.symlink_to(os.fsdecode(contents[entry.blob]))
                else:
                    file.write_bytes(contents[entry.blob])
                    file.chmod(0o755 if entry.mode == EXECUTABLE else 0o644)
    if gone := files.keys() - present.keys():
        await git.run("update-index", "-z", "--force-remove", "--stdin", stdin=b"\0".join(gone))
    await git.run("update-index", "-z", "--add", "--replace", "--stdin", stdin=b"\0".join(present))
    return await git.text("write-tree")


async def _merge_file(git: Git, entries: Sequence[TreeEntry]) -> TreeEntry | None:
    if len(entries) != 3 or any(entry.mode not in (PLAIN, EXECUTABLE) for entry in entries):
        return None
    base, ours, theirs = entries
    mode = theirs.mode if ours.mode == base.mode else ours.mode
    for entry in entries:
        (git.directory / entry.blob).write_bytes(await git.run("cat-file", "blob", entry.blob))
    try:
        merged = await git.run("merge-file", "--stdout", ours.blob, base.blob, theirs.blob)
    except GitError as error:
        # The exit code counts the conflicts, up to 127; binary files get 255.
        if error.exit_code in (*range(1, 128), 255):
            return None
        raise
    return TreeEntry(
        mode, (await git.run("hash-object", "-w", "--no-filters", "--stdin", stdin=merged)).decode().strip()
    )


def _invite(publication: Publication, names: list[str]) -> None:
    """A person is asked to mend these files, so their edits there join the run's change."""
    if authorship := publication.context.workspace.authorship:
        authorship.keep("invited", names)


def _refuse_protected(publication: Publication, changes: Sequence[Change]) -> None:
    if names := publication.protected(readable(each.name) for each in changes):
        _invite(publication, names)
        raise refusal_of_files(
            f"Nothing was published, as the run changed protected paths: {listed(names)}. "
            "Look at them with `mewcode flow diff`; to allow them, set github.protected_paths.",
            "blocked",
        )


async def _refuse_secrets(publication: Publication, store: SnapshotStore, changes: Sequence[Change]) -> None:
    def has_secret(content: bytes) -> bool:
        text = content.decode(errors="surrogateescape")
        return publication.redacted(text) != text

    leaking: set[str] = set()
    async for contents in read_blobs(store, (each.new.blob for each in changes if each.new)):
        leaking.update(blob for blob, content in contents.items() if has_secret(content))
    if names := [
        readable(name) for name, _, new in changes if new and (new.blob in leaking or has_secret(name))
    ]:
        _invite(publication, names)
        raise refusal_of_files(
            f"Nothing was published, as a key or token stands in: {listed(names)}. Take it out and resume.",
            "secret",
        )


async def _refuse_unstorable(git: Git, changes: Sequence[Change]) -> None:
    entries = (await git.run("ls-files", "-z", "--stage")).split(b"\0")
    submodules = tuple(each.partition(b"\t")[2] + b"/" for each in entries if each.startswith(b"160000"))
    if names := [readable(each.name) for each in changes if each.name.startswith(submodules)]:
        raise refusal_of_files(
            f"Changes in a submodule cannot be published: {listed(names)}. Use `mewcode flow apply`."
        )
    if not (filters := await git.filters()):
        return
    # Without its filter, a file that git-crypt guards would be published in the clear.
    asked = b"\0".join(each.name for each in changes if each.new)
    fields = (await git.run("check-attr", "-z", "--stdin", "filter", stdin=asked)).split(b"\0")[:-1]
    pairs = zip(fields[::3], fields[2::3], strict=True)
    if names := [readable(name) for name, value in pairs if os.fsdecode(value) in filters]:
        raise refusal_of_files(
            f"Files that go through a git filter, such as LFS, cannot be published: {listed(names)}. "
            "Use `mewcode flow apply` and commit them yourself."
        )
