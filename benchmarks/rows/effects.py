"""One durable no-op effect, many times in a row. The `resume` row shows how that grows."""

import json
import shutil
from functools import partial
from sys import executable

import peers
from harness import CLIENTS, Case, require
from results import Comparison

EFFECTS = 10_000
TRACED = 100
# The interpreter, the client, and how many effects it is timed for.
OTHERS = {
    "LangGraph": (peers.PYTHON, "langgraph_effects.py", EFFECTS),
    "DBOS": (peers.PYTHON, "dbos_effects.py", EFFECTS // 10),
    "SQLite commit": (executable, "sqlite_effects.py", EFFECTS),
}


def noop_flow(place, count, *flags, crash=False):
    """Installs the `noop` kind for this place alone."""
    plugins = place.home.parent / "plugins"
    (about := plugins / "noop_kind-1.dist-info").mkdir(parents=True)
    (about / "METADATA").write_text("Metadata-Version: 2.1\nName: noop-kind\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[mewcode.kinds]\nnoop = noop_kind:NoopPhase\n")
    shutil.copy(CLIENTS / "noop_kind.py", plugins)
    place.environment["PYTHONPATH"] = str(plugins)
    return place.flow({"phases": [{"id": "effects", "noop": count, "crash": crash}]}, *flags)


def checked_seconds(place, count, performed):
    figures = json.loads((file := place.project / "figures.json").read_text())
    file.unlink()
    require(figures["performed"] == performed, f"{figures['performed']} effects ran, not {performed}.")
    require(figures["total"] == sum(range(count)), "The effects' results are wrong.")
    return figures["seconds"]


def timed(bench, command, count):
    with bench.place() as place:
        done = place.run(*command(place, count))
        seconds = checked_seconds(place, count, count)
    return {"each": seconds / count, "seconds": seconds, "memory": done.memory}


def syncs(bench, command, count):
    """The difference between two runs, which leaves out what starting and ending cost."""
    counted = []
    for effects in (count, 2 * count):
        with bench.place() as place:
            counted.append(place.syncs(*command(place, effects)))
            checked_seconds(place, effects, effects)
    each = (counted[1] - counted[0]) / count
    require(each >= 0.9, f"With {each} syncs each, the effects are not durable.")
    return {"syncs": round(each, 1)}


def client(python, script):
    return lambda place, count: [python, CLIENTS / script, place.home / "effects.db", count]


def cases(bench):
    count, traced = bench.size(EFFECTS), max(20, bench.size(TRACED))
    found = [
        Case("MewCode", partial(timed, bench, noop_flow, count)),
        Case("MewCode, syncs", partial(syncs, bench, noop_flow, traced), once=True),
    ]
    for name, (python, script, effects) in OTHERS.items():
        command, peer = client(python, script), peers.install if python == peers.PYTHON else None
        found.append(Case(name, partial(timed, bench, command, bench.size(effects)), peer, once=True))
        if peer:
            found.append(Case(f"{name}, syncs", partial(syncs, bench, command, traced), peer, once=True))
    return found


def lines(results):
    count, ours = results.size(EFFECTS), results.time("MewCode", "each")
    for name, (*_, effects) in OTHERS.items():
        other = name if effects == EFFECTS else f"{name}, {results.size(effects):,} in a row"
        work, faster = f"One durable effect, {count:,} in a row", 3 if name == "LangGraph" else None
        yield Comparison(work, ours, other, results.time(name, "each"), faster=faster)
    for name, limit in (("LangGraph", 1), ("DBOS", None)):
        ours, theirs = (results.figure(f"{each}, syncs", "syncs") for each in ("MewCode", name))
        yield Comparison("Syncs per effect", ours, name, theirs, limit=limit)
