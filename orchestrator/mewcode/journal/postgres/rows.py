"""Records and entries as PostgreSQL holds them."""

import hashlib
import json
from collections.abc import Container, Mapping, Sequence
from typing import Any

from mewcode.journal import codec
from mewcode.journal.store import Record, RunEntry

ENTRY_COLUMNS = "id, workflow, project, created, updated, status, usage"


def escaped(text: str) -> str:
    """ASCII without NUL, which a database of any encoding takes."""
    return text.encode("unicode_escape").decode()


def unescaped(text: str) -> str:
    return text.encode().decode("unicode_escape") if "\\" in text else text


def run_key(run_id: str) -> str:
    return escaped(run_id.lower())


def hashed(text: str) -> bytes:
    return hashlib.sha256(escaped(text).encode()).digest()


def entry_values(entry: RunEntry | None) -> list[Any]:
    if entry is None:
        return [None] * 7
    names = map(escaped, (entry.id, entry.workflow, entry.project))
    return [*names, entry.created, entry.updated, entry.status, json.dumps(entry.usage)]


def entry_of(row: Any) -> RunEntry:
    run_id, workflow, project, created, updated, status, usage = row
    return RunEntry(
        unescaped(run_id),
        unescaped(workflow),
        unescaped(project),
        created,
        updated,
        status,
        json.loads(usage),
    )


def record_columns(
    records: Sequence[Record], stored: Container[str]
) -> tuple[list[tuple[Any, ...]], dict[str, bytes]]:
    """Also the large values, packed, whose hashes are not among those `stored`."""
    rows, large = [], {}
    for record in records:
        body, values = codec.encode(record.data)
        for digest, content in values.items():
            if digest not in stored and digest not in large:
                large[digest] = codec.pack_blob(content)
        kind, key = escaped(record.kind), escaped(record.key)
        rows.append((kind, key, record.at, record.clock, codec.checksum(kind, key, body), body))
    return list(zip(*rows, strict=True)), large


def state_values(scope: str, values: Mapping[str, Any]) -> list[Any]:
    encoded = [json.dumps(value) for value in values.values()]
    return [hashed(scope), escaped(scope), list(map(hashed, values)), list(map(escaped, values)), encoded]
