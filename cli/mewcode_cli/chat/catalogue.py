"""Lists, names and discards sessions. Each has a small summary beside its run, so no journal is read."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.base.errors import JournalError, UsageError
from mewcode.engine.gc import Wanted, remove_run
from mewcode.engine.stretches import stretches_under
from mewcode.journal.history import History, find_run
from mewcode.journal.index import Index
from mewcode.journal.store import RunEntry, Store, scope_of_run
from mewcode_cli.chat.frontend import Option
from mewcode_cli.chat.messages import messages_in
from mewcode_cli.common.display.text import one_line
from mewcode_cli.common.options import CHAT

TITLE_WIDTH = 100
MOST_TO_PICK = 200
# A live chat lets go of its run for a moment when it rewinds.
_ABANDONED_AFTER_SECONDS = 60


@dataclass(frozen=True)
class Summary:
    entry: RunEntry
    title: str = ""
    messages: int = 0
    name: str = ""
    is_used: bool = False
    """Something was said, spent or changed in it."""
    is_passing: bool = False
    """It was started with --no-session."""

    @property
    def id(self) -> str:
        return self.entry.id

    @property
    def is_kept(self) -> bool:
        return bool(self.name) or (self.is_used and not self.is_passing)

    @property
    def label(self) -> str:
        return ": ".join(filter(None, (self.name, self.title))) or "(no messages)"

    @property
    def age(self) -> str:
        seconds = time.time() - self.entry.updated
        for size, unit in ((86400, "d"), (3600, "h"), (60, "m")):
            if seconds >= size:
                return f"{int(seconds // size)}{unit} ago"
        return "just now"

    @property
    def option(self) -> Option:
        count = f"{self.messages} message{'' if self.messages == 1 else 's'}"
        return Option(self.id, self.label, f"{self.age}, {count}, {self.id}")


async def describe(store: Store, run_id: str, **facts: Any) -> None:
    """`facts` are fields of `Summary`."""
    await store.write_state(scope_of_run(run_id), facts)


def facts_in(journal: Index) -> dict[str, Any]:
    said = messages_in(journal)
    title = one_line(said[0].text, TITLE_WIDTH) if said else ""
    return {"title": title, "messages": len(said)} | ({"is_used": True} if said else {})


def has_changed_files(journal: Index) -> bool:
    return journal.has("@edits") or any(each.before != each.after for each in stretches_under(journal, ""))


async def summary_of(store: Store, entry: RunEntry) -> Summary:
    facts = await store.read_state(scope_of_run(entry.id))
    if "messages" not in facts:
        # No chat has opened this run: `flow run` made it, away from a terminal.
        try:
            facts |= facts_in(await History.load(store, entry.id))
        except JournalError:
            return Summary(entry, "(damaged)", is_used=True)
        if facts["messages"]:
            await describe(store, entry.id, **facts)
    return Summary(entry, **{name: facts[name] for name in facts.keys() & Summary.__annotations__})


async def _entries(store: Store, directory: Path) -> Iterator[RunEntry]:
    entries = await store.entries(str(paths.project_root(directory)))
    return iter(sorted((each for each in entries if each.workflow == CHAT), key=lambda each: -each.updated))


async def sessions_of(store: Store, directory: Path, limit: int | None = None) -> list[Summary]:
    """The project's, the last used first."""
    found: list[Summary] = []
    for entry in await _entries(store, directory):
        if len(found) == limit:
            break
        if (summary := await summary_of(store, entry)).is_kept:
            found.append(summary)
    return found


async def find_session(store: Store, directory: Path, wanted: str) -> str:
    """By its id, the name that it was saved under, or the start of its id."""
    if not await store.entry(wanted) and (saved := await saved_as(store, directory, wanted)):
        return saved.id
    try:
        entry = await find_run(store, wanted)
    except UsageError as error:
        if str(error).startswith("Several"):
            raise
        raise UsageError(
            f"There is no chat '{wanted}'. Pick one with `mewcode --resume` or /resume."
        ) from None
    if entry.workflow != CHAT:
        raise UsageError(
            f"{entry.id} is a run of {entry.workflow}, not a chat. See: mewcode flow show {entry.id}"
        )
    return entry.id


async def saved_as(store: Store, directory: Path, name: str) -> Summary | None:
    sessions = await sessions_of(store, directory) if name else []
    return next((each for each in sessions if each.name.casefold() == name.casefold()), None)


async def require_free(store: Store, run_id: str) -> None:
    if await store.is_owned(run_id):
        raise UsageError(
            f"The chat {run_id} is open in another process. Close it there, "
            f"or go on with a copy: mewcode --fork {run_id}"
        )


async def discard_unwanted(store: Store, run_ids: Sequence[str]) -> set[str]:
    """Returns those that are gone. One whose worktree holds unsaved work stays."""
    gone = set()
    for run_id in run_ids:
        entry = await store.entry(run_id)
        if entry is None or (summary := await summary_of(store, entry)).is_kept:
            continue
        if not await remove_run(paths.home(), store, run_id, Wanted(0, names=(run_id,))):
            gone.add(run_id)
            if summary.is_passing:
                await store.compact()
    return gone


async def discard_abandoned(store: Store, directory: Path) -> None:
    """What killed processes could not discard themselves."""
    cutoff = time.time() - _ABANDONED_AFTER_SECONDS
    latest = islice(await _entries(store, directory), MOST_TO_PICK)
    suspects = [each.id for each in latest if each.updated < cutoff and each.status == "running"]
    await discard_unwanted(store, [each for each in suspects if not await store.is_owned(each)])
