"""`/rewind`: back to before a message, with the conversation, the files or both.

An undoing goes on record as one more change, so that it can be undone in its turn.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol, TypedDict

from mewcode.base import disk
from mewcode.base.errors import UsageError
from mewcode.base.locks import uninterrupted
from mewcode.engine.context import Context
from mewcode.engine.records import EDIT
from mewcode.engine.replacements import replace_files
from mewcode.engine.resume import Resume
from mewcode.engine.stretches import note_stretch, spans, stretches_under
from mewcode.journal.records import INTENT
from mewcode.journal.store import Kind
from mewcode.process.git_names import listed, readable
from mewcode.workspace.merges import plan_undo
from mewcode.workspace.snapshots import Snapshot
from mewcode.workspace.trees import Change, changes_between, true_changes, with_changes
from mewcode_cli.chat.catalogue import MOST_TO_PICK, TITLE_WIDTH
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.chat.frontend import Cleared, Dialog, Drafted, Option
from mewcode_cli.chat.messages import Sent, messages_in
from mewcode_cli.chat.sessions import continuing
from mewcode_cli.common.display.text import one_line
from mewcode_steps.tools.files import digest

Chosen = Callable[[int, str], bool]
"""Whether to take back a change, given the number of its record and the key that it was made at."""
USAGE = "[N] [both|conversation|files] | undo"
_PARTS = {"both": "Conversation and files", "conversation": "Conversation only", "files": "Files only"}
# Not below a prompt, whose records a later rewind takes back.
_UNDOINGS = "@undoings"


class UndoingKey(TypedDict):
    key: str


UNDOING = Kind[UndoingKey]("undoing")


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
            if kind == EDIT and chosen(seq, data["by"]):
                open_edits[data["by"]] = data
            elif kind == INTENT and "after" in data and (edit := open_edits.pop(key, None)):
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
    disk.replace_file(path, content)


def commands(chat: Chat) -> Iterator[Command]:
    description = "Go back to before a message: the conversation, the files or both"
    yield Command("rewind", description, rewind, USAGE, complete=_complete)


def _complete(chat: Chat, typed: str) -> Iterable[tuple[str, str]]:
    return [*_PARTS.items(), *([] if " " in typed else [("undo", "Get back the files of the last rewind")])]


async def rewind(chat: Chat, arguments: str) -> None:
    words = arguments.lower().split()
    if words == ["undo"]:
        return await _undo(chat)
    numbers, parts = [each for each in words if each.isdecimal()], [each for each in words if each in _PARTS]
    if len(numbers) > 1 or len(parts) > 1 or len(numbers + parts) < len(words):
        raise UsageError(f"Write: /rewind {USAGE}")
    if (message := await _message(chat, numbers[0] if numbers else None)) is None:
        return None
    undoing = await plan_undoing(chat.context, lambda seq, key: seq > message.seq)
    if (part := parts[0] if parts else await _part(chat, message, undoing)) is None:
        return None
    restored = [] if part == "conversation" else await _restore(chat, undoing)
    if restored is None:
        return None
    left = [name for name in (*undoing.names, *undoing.lost) if name not in restored]
    report = _report(restored, left)
    if part == "files":
        _tell_model(chat, restored)
        return chat.say(report or "The chat has changed no files since that message.", "info")

    def arrived() -> None:
        chat.say(f"Rewound to before: {one_line(message.text, TITLE_WIDTH)}\n{report}".strip(), "info")
        if left:
            chat.notes.append(f"The user took back later messages, but their changes stay in: {listed(left)}")
        chat.frontend.show(Drafted("", message.text))

    how = Resume(start_at=message.key, past_stop=True, keep_files=True)
    chat.frontend.show(Cleared(""))
    return chat.leave(continuing(chat.run.id, how), arrived, learns=False)


async def _message(chat: Chat, number: str | None) -> Sent | None:
    messages = {str(place): each for place, each in enumerate(reversed(messages_in(chat.run.journal)), 1)}
    if not messages:
        raise UsageError("There is no message to go back to yet.")
    if number is None:
        options = [Option(place, one_line(each.text, TITLE_WIDTH)) for place, each in messages.items()]
        choice = await chat.decide(Dialog("pick", "Go back to before which message?", options[:MOST_TO_PICK]))
        return messages[choice.value] if choice else None
    if number not in messages:
        raise UsageError(f"Say how many messages to go back, from 1 to {len(messages)}.")
    return messages[number]


async def _part(chat: Chat, message: Sent, undoing: Undoing) -> str | None:
    if not undoing.names:
        return "conversation"
    options = [Option(value, label) for value, label in _PARTS.items()]
    body = f"Changed since: {listed(undoing.names)}"
    if chat.context.workspace.store is None:
        body += "\nOutside git, what commands changed cannot be undone."
    choice = await chat.decide(Dialog("pick", "Restore what?", options, body))
    return choice.value if choice else None


async def _restore(chat: Chat, undoing: Undoing) -> list[str] | None:
    """None if the person thought better of it."""
    names = undoing.names
    if undoing.touched:
        options = [
            Option("keep", "Leave them, and restore the others"),
            Option("overwrite", "Restore them too", "/rewind undo gets them back"),
        ]
        title = "These files also have changes that are not the chat's."
        if (choice := await chat.decide(Dialog("pick", title, options, listed(undoing.touched)))) is None:
            chat.say("Nothing was rewound.", "info")
            return None
        if choice.value != "overwrite":
            names = [name for name in names if name not in undoing.touched]
    if not names:
        return []
    key = f"{_UNDOINGS}/{chat.run.journal.next_seq}"
    UNDOING.write(chat.run.journal, _UNDOINGS, {"key": key})
    return await undoing.carry_out(key, names)


async def _undo(chat: Chat) -> None:
    if (last := chat.run.journal.get(UNDOING, _UNDOINGS)) is None:
        raise UsageError("No rewind has changed files in this chat.")
    undoing = await plan_undoing(chat.context, lambda seq, key: f"{last.data['key']}/" in key)
    if (restored := await _restore(chat, undoing)) is not None:
        _tell_model(chat, restored)
        left = [name for name in (*undoing.names, *undoing.lost) if name not in restored]
        chat.say(_report(restored, left) or "The files are as they were before that rewind.", "info")


def _tell_model(chat: Chat, restored: Sequence[str]) -> None:
    if restored:
        chat.notes.append(
            f"The user restored other versions of these files. Read them again: {listed(restored)}"
        )


def _report(restored: Sequence[str], left: Sequence[str]) -> str:
    # Not "restored": a file that the chat made is now gone.
    lines = [f"Undid the changes to {listed(restored)}. To get them back: /rewind undo"] if restored else []
    return "\n".join(lines + ([f"Not restored: {listed(left)}"] if left else []))
