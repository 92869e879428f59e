"""Ranks memories with SQLite's full-text search. It is built from the files, so it cannot go stale."""

import sqlite3
from collections.abc import Sequence
from contextlib import closing
from typing import NamedTuple

from mewcode.errors import MewError
from mewcode_steps.agent.memory.entry import Entry
from mewcode_steps.agent.memory.words import query_terms, terms

MAX_QUERY_TERMS = 400
MAX_QUERY_CHARACTERS = 8000
# BM25 gives no weight to a term that half of the rows have, which among three memories is any term.
_PADDING = 10


class Match(NamedTuple):
    entry: Entry
    score: float


class SearchIndex:
    def __init__(self, entries: Sequence[Entry]) -> None:
        self._entries = entries
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        try:
            self._database.execute(
                "CREATE VIRTUAL TABLE memories USING fts5(terms, content='', tokenize='porter unicode61')"
            )
        except sqlite3.OperationalError as error:
            raise MewError(f"Searching memory needs a Python whose SQLite has FTS5: {error}") from None
        rows = [_document(entry) for entry in entries] + [""] * _PADDING
        self._database.executemany("INSERT INTO memories(rowid, terms) VALUES (?, ?)", enumerate(rows))

    def __del__(self) -> None:
        self._database.close()

    def search(self, query: str, limit: int) -> list[Match]:
        # Terms hold only letters and digits, so nothing in a query is FTS syntax.
        if not (expression := " OR ".join(f'"{term}"' for term in _terms_at_both_ends(query))):
            return []
        sql = "SELECT rowid, -rank FROM memories WHERE memories MATCH ? ORDER BY rank, rowid LIMIT ?"
        with closing(self._database.execute(sql, (expression, min(limit, len(self._entries))))) as rows:
            return [Match(self._entries[row], score) for row, score in rows]


def _document(entry: Entry) -> str:
    return " ".join(terms(" ".join([entry.text, *entry.keywords]), characters=True))


def _terms_at_both_ends(query: str) -> list[str]:
    """A long prompt says what it wants before or after the material that it quotes."""
    if len(query) > MAX_QUERY_CHARACTERS:
        query = f"{query[: MAX_QUERY_CHARACTERS // 2]} {query[-MAX_QUERY_CHARACTERS // 2 :]}"
    found, half = query_terms(query), MAX_QUERY_TERMS // 2
    return found if len(found) <= MAX_QUERY_TERMS else found[:half] + found[-half:]
