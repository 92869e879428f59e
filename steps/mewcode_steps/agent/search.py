"""Ranks texts against a query, for memories and for tools."""

import re
import sqlite3
import unicodedata
from collections.abc import Container, Iterator, Sequence

from mewcode.base.errors import MewError

# Han, kana and Hangul: without a dictionary, every two neighbours may be a word.
MAX_QUERY_TERMS = 400
MAX_QUERY_CHARACTERS = 8000
# BM25 gives no weight to a term that half of the rows have, which among three is any term.
_PADDING = 10
UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U000323af"
_RUNS = re.compile(rf"([{UNSPACED}]+)|([^\W_{UNSPACED}]+)")
_HUMPS = re.compile(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_COMMON_WORDS = """
    a about after again all also always am an and any are as at be because been before being both but by
    can could d did do does doing don done each for from get had has have he her here him his how i if in
    into is it its just let like ll m make me more most much must my need never new no not now of on once
    one only or other our out over please re s she should so some such t than that the their them then
    there these they this those to too up us use used uses using ve very want was we were what when where
    which while who why will with would you your
    一个 一下 一些 不要 不能 不是 为什 什么 他们 你们 使用 我们 可以 可能 哪里 哪个 因为 如何 如果 已经
    帮我 应该 必须 怎么 所以 所有 这个 这些 那个 那些 或者 时候 没有 然后 现在 但是 需要 还是 进行 通过
"""
_COMMON = frozenset(_COMMON_WORDS.split())
_PARTICLES = frozenset("的了吗呢吧啊把请和是在")


def terms(text: str, common: Container[str] = _COMMON, *, characters: bool = False) -> Iterator[str]:
    """With `characters`, as for a document, each Chinese character counts by itself too."""
    for unspaced, word in _RUNS.findall(unicodedata.normalize("NFKC", text)):
        if word:
            parts = _HUMPS.split(word)
            found = [word, *parts] if len(parts) > 1 else parts
        else:
            found = [unspaced[i : i + 2] for i in range(len(unspaced) - 1)]
            found += unspaced if characters or len(unspaced) == 1 else ()
        yield from (term for each in found if (term := each.lower()) not in common)


def query_terms(text: str, common: Container[str] = _COMMON) -> list[str]:
    """A pair with a particle in it is seldom a word, so those are tried only when there is nothing else."""
    found = list(dict.fromkeys(terms(text, common)))
    return [term for term in found if _PARTICLES.isdisjoint(term)] or found


def _terms_at_both_ends(query: str, common: Container[str]) -> list[str]:
    """A long prompt says what it wants before or after the material that it quotes."""
    if len(query) > MAX_QUERY_CHARACTERS:
        query = f"{query[: MAX_QUERY_CHARACTERS // 2]} {query[-MAX_QUERY_CHARACTERS // 2 :]}"
    found, half = query_terms(query, common), MAX_QUERY_TERMS // 2
    return found if len(found) <= MAX_QUERY_TERMS else found[:half] + found[-half:]


class TextIndex:
    """BM25 by SQLite, over our own terms, since its tokenizers cannot find a two-character Chinese word."""

    def __init__(
        self, rows: Sequence[Sequence[str]], weights: Sequence[float] = (1,), common: Container[str] = _COMMON
    ) -> None:
        """Each row has a text for each weight. `common` words are not searched for."""
        self._common, self._weights = common, weights
        self._database = sqlite3.connect(":memory:", check_same_thread=False)
        columns = ", ".join(f"c{number}" for number in range(len(weights)))
        try:
            self._database.execute(
                f"CREATE VIRTUAL TABLE texts USING fts5({columns}, content='', tokenize='porter unicode61')"
            )
        except sqlite3.OperationalError as error:
            raise MewError(f"Searching needs a Python whose SQLite has FTS5: {error}") from None
        padded = [*rows, *[[""] * len(weights)] * _PADDING]
        self._database.executemany(
            f"INSERT INTO texts(rowid, {columns}) VALUES (?{', ?' * len(weights)})",
            (
                (number, *(" ".join(terms(text, common, characters=True)) for text in row))
                for number, row in enumerate(padded)
            ),
        )

    def __del__(self) -> None:
        self._database.close()

    def search(self, query: str, limit: int = -1) -> list[tuple[int, float]]:
        """The numbers of the rows that match, with their scores, best first."""
        # Terms hold only letters and digits, so nothing in a query is FTS syntax.
        if not (expression := " OR ".join(f'"{term}"' for term in _terms_at_both_ends(query, self._common))):
            return []
        score = f"-bm25(texts{', ?' * len(self._weights)})"
        sql = f"SELECT rowid, {score} FROM texts WHERE texts MATCH ? ORDER BY 2 DESC, rowid LIMIT ?"
        return self._database.execute(sql, (*self._weights, expression, min(limit, 2**31))).fetchall()
