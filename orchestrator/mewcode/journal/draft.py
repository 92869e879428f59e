"""Changes to a journal, tried out in memory first."""

from collections.abc import Sequence
from typing import Any

from mewcode.journal.index import Index
from mewcode.journal.journal import Journal
from mewcode.journal.store import Record


class Draft(Index):
    """A dry run reads the draft; a real one commits the very same draft."""

    def __init__(self, records: Sequence[Record]) -> None:
        super().__init__(records)
        self._last = records[-1]
        self._added: list[Record] = []

    def record(self, kind: str, key: str, data: dict[str, Any]) -> Record:
        self._last = self._last._replace(seq=self._last.seq + 1, kind=kind, key=key, data=data)
        self._added.append(self._last)
        self.add(self._last)
        return self._last

    def commit_to(self, journal: Journal) -> None:
        for record in self._added:
            journal.record(record.kind, record.key, record.data)
