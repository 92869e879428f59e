"""Resuming a run that was killed after its last effect."""

import signal
from functools import partial

from harness import Case, sizes
from results import Comparison, Growth

from rows.effects import EFFECTS, checked_seconds, noop_flow


def crash_and_resume(bench, count):
    with bench.place() as place:
        command = noop_flow(place, count, "--run-id", "crashed", crash=True)
        writing = place.run(*command, exit_code=-signal.SIGKILL)
        seconds = checked_seconds(place, count, performed=count)
        resuming = place.run(*place.mewcode("flow", "resume", "crashed"))
        checked_seconds(place, count, performed=0)
    return resuming.cost | {"writing": writing.seconds, "effects": seconds, "writing memory": writing.memory}


def cases(bench):
    count = bench.size(EFFECTS)
    return [
        Case("MewCode", partial(crash_and_resume, bench, count)),
        Case("MewCode, one effect", partial(crash_and_resume, bench, 1), once=True),
        *sizes(partial(crash_and_resume, bench), count),
    ]


def lines(results):
    count, ours, writing = results.size(EFFECTS), results.time("MewCode"), results.time("MewCode", "writing")
    yield Comparison(f"Resume after {count:,} effects, whole process", ours, "writing", writing, within=0.25)
    yield Comparison("Resume after one effect, whole process", results.time("MewCode, one effect"))
    (small, large), names = results.step(EFFECTS)
    times = tuple(results.time(case, "effects") for case in names)
    memories = tuple(results.figure(case, "writing memory", "B") for case in names)
    yield Growth(f"Writing {small:,} to {large:,} effects", times, memories)
    yield results.growth(f"Resume after {small:,} to {large:,} effects", *names)
