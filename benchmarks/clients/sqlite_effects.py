"""The floor: one synced commit an effect. Takes DATABASE COUNT."""

import json
import sqlite3
import sys
import time
from pathlib import Path

database, count = sqlite3.connect(sys.argv[1], isolation_level=None), int(sys.argv[2])
database.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; CREATE TABLE effects (value)")
started = time.perf_counter()
for number in range(count):
    database.execute("INSERT INTO effects VALUES (?)", (number,))
seconds = time.perf_counter() - started
performed, total = database.execute("SELECT count(*), sum(value) FROM effects").fetchone()
Path("figures.json").write_text(json.dumps({"seconds": seconds, "performed": performed, "total": total}))
