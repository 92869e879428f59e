"""Takes back a chat's own changes to files.

An undoing goes on record as one more change, so that it can be undone in its turn.
"""

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from mewcode.engine.context import Context
from mewcode.engine.stretches import note_stretch, spans, stretches_under
from mewcode.workspace.git_names import readable
from mewcode.workspace.locks import uninterrupted
from mewcode.workspace.replacing import replace_files
from mewcode.workspace.snapshots import Snapshot
from mewcode.workspace.trees import Change, changes_between, true_changes, with_changes
from mewcode.workspace.undoing import plan_undo
from mewcode_steps.agent.tools.files import digest

Chosen = Callable[[int, str], bool]
"""Whether to take back a change, given the number of its record and the key that it was made at."""


class Undoing(Protocol):
    names: list[str]
    """The files that would change."""
    touched: list[str]
    """Those of them that someone else has changed in the same lines."""
    lost: list[str]
    """Files that cannot be restored."""

    async def carry_out(self, key: str, names: list[str]) -> list[str]:
        """Returns the files that it restored."""


async def plan_undoing(context: Context, chosen: Chosen) -> Undoing:
    undoing = _OfSnapshots(context) if context.workspace.store else _OfEdits(context)
    await undoing.plan(chosen)
    return undoing


@dataclass
class _Plan:
    context: Context
    names: list[str] = field(default_factory=list)
    touched: list[str] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)


@dataclass
class _OfSnapshots(_Plan):
    _changes: dict[str, Change] = field(default_factory=dict)

    async def plan(self, chosen: Chosen) -> None:
        context, store = self.context, self.context.workspace.require_git("Undoing changes")
        self._present = present = Snapshot(*await context.workspace.snapshot())
        own = [each for each in stretches_under(context.journal, "") if not each.workspace]
        pairs = spans(context.journal, [each for each in own if chosen(each.order, each.key)])
        undo = await plan_undo(
            store, [(Snapshot(*old), Snapshot(*(new or present))) for old, new in pairs], present
        )
        for change in sorted([*undo.changes, *undo.conflicts]):
            # Absent from a snapshot that left it out, so it would seem to be the chat's own creation.
            if (shown := readable(change.name)) in undo.left_out:
                self.lost.append(shown)
                continue
            self._changes[shown] = change
            self.names.append(shown)
            if change in undo.conflicts:
                self.touched.append(shown)

    async def carry_out(self, key: str, names: list[str]) -> list[str]:
        return await uninterrupted(self._restore(key, names))

    async def _restore(self, key: str, names: list[str]) -> list[str]:
        workspace = self.context.workspace
        store = workspace.require_git("Undoing changes")

        async def plan(present: Snapshot) -> tuple[list[Change], dict[str, Any]]:
            # A file may have been saved while the question was on the screen.
            newer = {each.name for each in await changes_between(store, self._present.tree, present.tree)}
            changes = [self._changes[name] for name in names if self._changes[name].name not in newer]
            target = present._replace(tree=await with_changes(store, present.tree, changes))
            return await true_changes(store, workspace.root, present, target), {}

        done = await replace_files(workspace, store, key, "", plan)
        note_stretch(self.context, key, done["saved"], done["goal"])
        planned = await workspace.changed(key, done["saved"], done["goal"])
        return [name for name in planned if name not in done["skipped"]]


@dataclass
class _OfEdits(_Plan):
    """Outside git, from what the file tools noted."""

    _contents: dict[str, bytes | None] = field(default_factory=dict)
    _found: dict[str, str | None] = field(default_factory=dict)

    async def plan(self, chosen: Chosen) -> None:
        run = self.context.run
        await run.journal.flush()
        first: dict[str, tuple[str | None, str | None]] = {}
        expected: dict[str, set[str | None]] = {}
        foreign, open_edits = set[str](), {}
        # From the store, since a rewound conversation's intents are no longer in force.
        for seq, kind, key, _, _, data in await run.host.store.read(run.id):
            if kind == "edit" and chosen(seq, data["by"]):
                open_edits[data["by"]] = data
            elif kind == "intent" and "after" in data and (edit := open_edits.pop(key, None)):
                name = edit["path"]
                first.setdefault(name, (edit["before"], data["before"]))
                if name in expected and data["before"] not in expected[name]:
                    foreign.add(name)
                # The write may have failed after its intent.
                expected[name] = {data["before"], data["after"]}
        for name, (text, wanted) in sorted(first.items()):
            try:
                found = self._found[name] = digest(self._read(name))
                if found == wanted:
                    continue
                self._contents[name] = self._verified(text, wanted)
            except (OSError, ValueError):
                self.lost.append(name)
                continue
            self.names.append(name)
            if name in foreign or found not in expected[name]:
                self.touched.append(name)

    def _verified(self, text: str | None, wanted: str | None) -> bytes | None:
        """The journal has markers in place of secrets. Only the exact original is ever written."""
        if text is None:
            return None
        for candidate in (text, self.context.run.secrets.reveal(text)):
            if digest(content := candidate.encode(errors="surrogateescape")) == wanted:
                return content
        raise ValueError

    def _read(self, name: str) -> bytes | None:
        path = self.context.workspace.root.resolve() / name
        if path.resolve() != path or (path.exists() and not path.is_file()):
            raise OSError(f"{name} is no longer a plain file.")
        return path.read_bytes() if path.exists() else None

    async def carry_out(self, key: str, names: list[str]) -> list[str]:
        return await uninterrupted(self._restore(key, names))

    async def _restore(self, key: str, names: list[str]) -> list[str]:
        workspace, restored = self.context.workspace, []
        for number, name in enumerate(names):
            path, content, present = workspace.root / name, self._contents[name], self._read(name)
            if digest(present) != self._found[name]:
                continue
            workspace.note_edit(f"{key}/{number}", path, present)
            intent = {"before": digest(present), "after": digest(content)}
            await self.context.journal.intend(f"{key}/{number}", intent)
            _write(path, content)
            restored.append(name)
        return restored


def _write(path: Path, content: bytes | None) -> None:
    if content is None:
        path.unlink()
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".mewcode-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("xb") as file:
            if path.exists():
                draft.chmod(path.stat().st_mode)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)
