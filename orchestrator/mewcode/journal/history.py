"""Reads a run from its journal, for anyone but its owner."""

from collections.abc import Sequence
from dataclasses import replace

from mewcode.base.errors import UsageError, suggest
from mewcode.base.events import Notice, PhaseEnded
from mewcode.base.usage import Usage
from mewcode.journal.index import Index
from mewcode.journal.keys import last_step
from mewcode.journal.ledger import Spending
from mewcode.journal.records import PHASE, RUN, SESSION, START, UNWOUND, Header
from mewcode.journal.store import DataT, Kind, Record, RunEntry, Store


def phase_ended(record: Record, start: Record | None, spent: Usage, *, reused: bool = False) -> PhaseEnded:
    result = record.data["result"]
    allowed = PHASE.holds(record) and result["status"] == "failed" and "on_resume" not in record.data
    message = result["error"]["message"] if result["error"] else ""
    seconds = record.clock - start.clock if start else 0
    return PhaseEnded(
        record.key, record.data["kind"], result["status"], message, seconds, spent, allowed, reused
    )


def notice_of(record: Record) -> Notice:
    return Notice(record.key, record.data["level"], record.data["message"])


class History(Index):
    def __init__(self, entry: RunEntry, records: Sequence[Record]) -> None:
        super().__init__(records)
        self.entry = entry
        self.records = records
        self.spending = Spending(records)

    @classmethod
    async def load(cls, store: Store, run_id: str) -> "History":
        entry = await find_run(store, run_id)
        return cls(entry, await store.read(entry.id))

    @property
    def header(self) -> Header:
        return self.need(RUN).data

    def phases(self) -> list[PhaseEnded]:
        """Each phase in force, parents first. One without an ending has the status of the run."""
        first: dict[str, Record] = {}
        for record in _phase_records(self):
            first.setdefault(record.key, record)
        listed = []
        for key, record in first.items():
            start, spent = self.get(START, key), self.spending.spent(key)
            if ending := self.get(PHASE, key) or last_session(self, UNWOUND, key):
                listed.append(phase_ended(ending, start, spent))
            else:
                status = "running" if self.entry.status == "running" else "interrupted"
                seconds = self.records[-1].clock - record.clock
                listed.append(PhaseEnded(key, record.data["kind"], status, "", seconds, spent))
        return in_tree_order(listed)


def _phase_records(index: Index) -> list[Record]:
    found: list[Record] = [*index.under("", START), *index.under("", PHASE)]
    return sorted(found)


def in_tree_order(phases: Sequence[PhaseEnded]) -> list[PhaseEnded]:
    """Siblings stay in order of appearance; items and iterations go by number."""
    seen: dict[str, int] = {}

    def position(path: str) -> list[int]:
        steps = path.split("/")
        return [
            int(step) if step.isdecimal() else seen.setdefault("/".join(steps[: depth + 1]), len(seen))
            for depth, step in enumerate(steps)
        ]

    return sorted(phases, key=lambda phase: position(phase.path))


def last_session(index: Index, kind: Kind[DataT], key: str = "") -> Record[DataT] | None:
    """A record that only describes the session that wrote it, if that session is the latest."""
    record, session = index.get(kind, key), index.get(SESSION, "")
    return record if record and session and record.seq > session.seq else None


async def with_true_status(store: Store, entry: RunEntry) -> RunEntry:
    """A run that says it is running but has no owner was interrupted."""
    if entry.status != "running" or await store.is_owned(entry.id):
        return entry
    latest = await store.entry(entry.id) or entry
    return replace(latest, status="interrupted") if latest.status == "running" else latest


async def find_run(store: Store, name: str) -> RunEntry:
    """By its id, or by a beginning that only one id has."""
    entry = await store.entry(name)
    if entry is None:
        matches = await store.entries(limit=5, prefix=name) if name else []
        if len(matches) > 1:
            raise UsageError(f"Several runs start with '{name}': {', '.join(each.id for each in matches)}.")
        if not matches:
            close = suggest(name, [each.id for each in await store.entries(limit=200)])
            hint = close if close.startswith("Did") else "List them with: mewcode flow runs --all"
            raise UsageError(f"There is no run '{name}'. {hint}")
        entry = matches[0]
    return await with_true_status(store, entry)


def find_phase(index: Index, name: str) -> str:
    """The path of a phase, given that or its id. An id means the last time that the phase ran."""
    keys = [record.key for record in _phase_records(index)]
    wanted = name.strip("/").replace("@", "")
    exact = [key for key in keys if key.replace("@", "") == wanted]
    if matches := exact or [key for key in keys if last_step(key) == wanted]:
        return matches[-1]
    known = {last_step(key) for key in keys}
    raise UsageError(f"The run has not reached a phase '{name}'. {suggest(name, known)}")
