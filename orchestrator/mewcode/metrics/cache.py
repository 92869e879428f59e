"""Tallies that were made before. The file may be deleted at any time, and a fault in it costs only time."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from mewcode.metrics.tally import Slice, Tally

# Change the number whenever `tally` counts differently.
FILE = "stats-1.db"
_TABLE = "CREATE TABLE IF NOT EXISTS tallies (run TEXT PRIMARY KEY, project TEXT, stamp TEXT, tally TEXT)"
_OF_PROJECT = "FROM tallies WHERE ?1 = 'null' OR project = ?1"


class Cached(NamedTuple):
    project: str
    stamp: str
    """The run's state when it was counted."""
    stored: str

    @property
    def tally(self) -> Tally:
        seq, seconds, slices = json.loads(self.stored)
        return Tally(seq, seconds, [Slice(*each) for each in slices])


def read_cache(home: Path, project: str | None) -> dict[str, Cached]:
    with suppress(sqlite3.Error, OSError), _opened(home) as db:
        rows = db.execute(f"SELECT * {_OF_PROJECT}", [json.dumps(project)])
        return {run: Cached(json.loads(folder), stamp, stored) for run, folder, stamp, stored in rows}
    return {}


def write_cache(home: Path, new: Mapping[str, Cached], deleted: Collection[str]) -> None:
    if not (new or deleted):
        return
    with suppress(sqlite3.Error, OSError), _opened(home) as db, db:
        db.executemany("DELETE FROM tallies WHERE run = ?", ([run] for run in deleted))
        rows = ((run, json.dumps(each.project), each.stamp, each.stored) for run, each in new.items())
        db.executemany("REPLACE INTO tallies VALUES (?, ?, ?, ?)", rows)


@contextmanager
def _opened(home: Path) -> Iterator[sqlite3.Connection]:
    path = home / "cache" / FILE
    path.parent.mkdir(mode=0o700, exist_ok=True)
    try:
        with closing(sqlite3.connect(path, timeout=1)) as db:
            db.execute(_TABLE)
            yield db
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            path.unlink(missing_ok=True)
        raise
