"""The records that are in force, by key."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal, overload

from mewcode.journal.records import SUPERSEDE
from mewcode.journal.store import DataT, Kind, Record


class Node:
    __slots__ = ("children", "records")

    def __init__(self) -> None:
        self.children: dict[str, Node] = {}
        self.records: dict[str, Record] = {}

    def get(self, kind: Kind[DataT]) -> Record[DataT] | None:
        return self.records.get(kind)


class Index:
    """A key holds its latest record of each kind, until a `supersede` record takes that away."""

    def __init__(self, records: Iterable[Record] = ()) -> None:
        self.root = Node()
        self.supersessions: list[Record] = []
        """For caches, which hold as long as none of these touches what they were built from."""
        for record in records:
            self.add(record)

    def add(self, record: Record) -> None:
        node = self.root
        for step in record.key.split("/") if record.key else ():
            if (child := node.children.get(step)) is None:
                child = node.children[step] = Node()
            node = child
        if not SUPERSEDE.holds(record):
            node.records[record.kind] = record
            return
        self.supersessions.append(record)
        for kind in record.data.get("kinds", list(node.records)):
            node.records.pop(kind, None)
        if record.data["children"]:
            node.children.clear()

    def record(self, kind: str, key: str, data: dict[str, Any]) -> Record:
        raise NotImplementedError("This view of the journal is read-only.")

    def supersede(self, key: str, *, kinds: Sequence[str] | None = None, children: bool = True) -> None:
        """Takes records out of force: those of `kinds` (default all) at `key`, and all below it."""
        SUPERSEDE.write(
            self,
            key,
            {"children": children} if kinds is None else {"children": children, "kinds": kinds},
        )

    def node(self, key: str) -> Node | None:
        node = self.root
        for step in key.split("/") if key else ():
            if step not in node.children:
                return None
            node = node.children[step]
        return node

    @overload
    def get(self, kind: Kind[DataT], key: str) -> Record[DataT] | None: ...

    @overload
    def get(self, kind: Literal["intent", "result"], key: str) -> Record | None:
        """As plugins ask."""

    def get(self, kind: str, key: str) -> Record | None:
        node = self.node(key)
        return node.records.get(kind) if node else None

    def first(self, key: str, *kinds: Kind[Any]) -> Record | None:
        """The record of the first of these kinds that the key has."""
        return next(filter(None, (self.get(kind, key) for kind in kinds)), None)

    def need(self, kind: Kind[DataT]) -> Record[DataT]:
        """One that every run has at its root."""
        return self.root.records[kind]

    def has(self, key: str) -> bool:
        """Whether anything is recorded at or below `key`."""
        return any(node.records for node in self._nodes(key))

    def under(self, key: str, kind: Kind[DataT] | None = None) -> list[Record[DataT]]:
        """At or below `key`, oldest first."""
        if kind is None:
            return sorted(record for node in self._nodes(key) for record in node.records.values())
        return sorted(node.records[kind] for node in self._nodes(key) if kind in node.records)

    def _nodes(self, key: str) -> Iterator[Node]:
        pending = [node] if (node := self.node(key)) else []
        while pending:
            yield (node := pending.pop())
            pending += node.children.values()
