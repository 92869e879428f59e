"""A DBOS workflow of steps that do nothing, on SQLite as DBOS sets it up. Takes DATABASE COUNT."""

import json
import sys
import time
from pathlib import Path

from dbos import DBOS

database, count = sys.argv[1], int(sys.argv[2])
DBOS(config={"name": "effects", "system_database_url": f"sqlite:///{database}", "enable_otlp": False})


@DBOS.step()
def nothing(number):
    return number


@DBOS.workflow()
def effects():
    started = time.perf_counter()
    results = [nothing(number) for number in range(count)]
    return {"seconds": time.perf_counter() - started, "performed": len(results), "total": sum(results)}


DBOS.launch()
Path("figures.json").write_text(json.dumps(effects()))
DBOS.destroy()
