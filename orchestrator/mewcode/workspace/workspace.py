"""The files that a run works on, and what it has changed in them."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from mewcode.spec.loader import Definition
from mewcode.workspace.diffs import FileDiff, diff_texts
from mewcode.workspace.git import Git, find_root
from mewcode.workspace.snapshots import Snapshot, SnapshotStore

if TYPE_CHECKING:
    from mewcode.engine.run import Run

Stored = Any
"""A snapshot as the journal holds it, or None outside git."""


@dataclass(frozen=True)
class Workspace:
    """In git, changes are read from snapshots. Outside, only the file tools' edits are known."""

    run: "Run"
    directory: Path
    root: Path
    store: SnapshotStore | None = None
    base: Stored = None
    """The files as the run found them; None if none of its phases can change any."""
    branch: str | None = None

    async def snapshot(self) -> Stored:
        if self.store is None:
            return None
        snapshot = await self.store.take(self.root)
        for reason, names in (
            ("are over 50 MB", self.store.too_large),
            ("are unreadable", self.store.unreadable),
        ):
            if names:
                message = f"Snapshots leave out files that {reason}: {', '.join(sorted(names)[:10])}"
                self.run.notify("", "warning", message, once=True)
        return list(snapshot)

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
        return (
            await self.store.diff(Snapshot(*self.base), Snapshot(*await self.snapshot())) if self.base else []
        )

    def note_edit(self, key: str, path: Path, before: bytes | None) -> None:
        """Outside git, the only record of what a file was."""
        if self.store is None and path.is_relative_to(self.root):
            edit = {"path": str(path.relative_to(self.root)), "before": _text(before), "by": key}
            # Kept apart from its phase, because a retry does not undo the edit.
            self.run.journal.record("edit", f"@edits/{self.run.journal.next_seq}", edit)

    def _edits(self, key: str) -> list[FileDiff]:
        start = self.run.journal.get("start", key)
        originals: dict[str, str | None] = {}
        for record in self.run.journal.under("@edits", "edit"):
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


async def open_workspace(run: "Run", definition: Definition) -> Workspace:
    directory = Path(run.header["directory"])
    root = await find_root(directory)
    if root is None:
        return Workspace(run, directory, directory)
    store = await SnapshotStore.open(run.host.home / "snapshots", root)

    async def observe() -> dict[str, Any]:
        writes = any(phase.writes for phase in definition.phases.values())
        return {
            "base": await Workspace(run, directory, root, store).snapshot() if writes else None,
            "branch": await Git(root).ask("symbolic-ref", "--quiet", "--short", "HEAD"),
        }

    return Workspace(run, directory, root, store, **await run.journal.effect("@workspace", observe))
