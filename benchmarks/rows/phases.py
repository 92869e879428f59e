"""Phases that run `true`, outside git."""

import re
from functools import partial
from sys import executable

from harness import Case, require
from results import Comparison

PHASES = 100
SDKS = {"anthropic", "openai", "mcp"}
LOOP = """import subprocess, sys
for _ in range(int(sys.argv[1])):
    subprocess.run(["bash", "-c", "true"], capture_output=True, check=True)
"""


def run_phases(place, count):
    phases = [{"id": f"p{number}", "run": "true"} for number in range(count)]
    done = place.run(*place.flow({"phases": phases}, "--json"))
    succeeded = set(re.findall(r"^\[p(\d+)\] succeeded", done.stderr, re.MULTILINE))
    require(len(succeeded) == count, f"{len(succeeded)} of {count} phases succeeded:\n{done.stdout}")
    return done


def mewcode(bench, count):
    with bench.place() as place:
        return run_phases(place, count).cost


def imported_sdks(bench):
    with bench.place() as place:
        place.environment["PYTHONVERBOSE"] = "1"
        packages = set(re.findall(r"^import '(\w+)", run_phases(place, 2).stderr, re.MULTILINE))
    require("mewcode" in packages, "The imports were not listed.")
    return {"count": len(packages & SDKS)}


def plain_loop(bench, count):
    with bench.place() as place:
        return place.run(executable, "-c", LOOP, count).cost


def cases(bench):
    count = bench.size(PHASES)
    return [
        Case("MewCode", partial(mewcode, bench, count)),
        Case("loop", partial(plain_loop, bench, count)),
        Case("MewCode, imports", partial(imported_sdks, bench), once=True),
        Case("MewCode, large", partial(mewcode, bench, 10 * count), large=True),
    ]


def lines(results):
    count = results.size(PHASES)
    work = f'{count:,} `run: "true"` phases, whole process'
    yield Comparison(work, results.time("MewCode"), "a subprocess loop", results.time("loop"), within=4)
    yield Comparison("SDKs that those phases import", results.figure("MewCode, imports", "count"), limit=0)
    yield results.growth(f"{count:,} to {10 * count:,} phases", "MewCode", "MewCode, large")
