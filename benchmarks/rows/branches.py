"""Many agents of one call each, at once, against a model that takes its time."""

import json
import math
import re
import time
from functools import partial
from itertools import accumulate

import wire
from harness import Case, require, sizes
from results import Comparison, Figure
from server import BUDGET, Server

BRANCHES, CONCURRENCY, LATENCY = 1000, 100, 0.2


def workflow(count):
    """The server times the gap between the outer phases' calls. The first of them loads the SDK."""
    branch = {"id": "branch", "agent": "Handle item <{{ item }}>."}
    each = {"items": list(range(count)), "concurrency": CONCURRENCY, "phases": [branch]}
    return {
        "budget": BUDGET,
        "phases": [
            {"id": "before", "agent": "Begin."},
            {"id": "each", "for_each": each},
            {"id": "after", "agent": "End."},
        ],
        "outputs": {"texts": "{{ phases.each.results | map(attribute='branch.text') | list }}"},
    }


def answer(body):
    item = re.search(rb"Handle item <(\d+)>", body)
    if not item:
        return wire.reply("messages", 0, text="Yes.")
    due = time.monotonic() + LATENCY
    response = wire.reply("messages", int(item[1]), text=f"Handled {int(item[1])}.")
    time.sleep(max(0, due - time.monotonic()))
    return response


def fan_out(bench, count):
    with bench.place() as place, Server("messages", answer) as server:
        place.configure(server.provider)
        done = place.run(*place.flow(workflow(count), "--json"))
    texts = json.loads(done.stdout)["outputs"]["texts"]
    require(texts == [f"Handled {item}." for item in range(count)], "A branch lacks its own answer.")
    before, *calls, after = server.exchanges
    require(len(calls) == count, f"{count} branches made {len(calls)} calls.")
    steps = sorted(step for call in calls for step in ((call.arrived, 1), (call.left, -1)))
    in_flight = max(accumulate(change for _, change in steps))
    require(in_flight <= CONCURRENCY, f"{in_flight} calls were in flight at once.")
    return {"seconds": after.arrived - before.left, "memory": done.memory, "in flight": in_flight}


def cases(bench):
    count = bench.size(BRANCHES)
    return [
        Case("MewCode", partial(fan_out, bench, count)),
        *sizes(partial(fan_out, bench), count),
    ]


def lines(results):
    count = results.size(BRANCHES)
    ideal = Figure([math.ceil(count / CONCURRENCY) * LATENCY] * 2, "s")
    work = f"{count:,} agent branches, {CONCURRENCY} at a time"
    yield Comparison(work, results.time("MewCode"), "the ideal schedule", ideal, within=3)
    yield Comparison("Peak memory of those branches", results.memory("MewCode"), limit=400e6)
    (small, large), names = results.step(BRANCHES)
    yield results.growth(f"{small:,} to {large:,} branches", *names)
