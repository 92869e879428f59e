"""`flow runs` with many stored runs."""

from functools import cache, partial
from sys import executable

from harness import CLIENTS, Case, require

RUNS, PAGE = 1000, 20
LISTINGS = {"newest": (), "all": ("--limit", "0")}


def cases(bench):
    @cache
    def stored(count):
        place = bench.lasting_place()
        place.run(*place.flow({"phases": [{"id": "greet", "run": "echo hello"}]}))
        place.run(executable, CLIENTS / "copy_runs.py", count)
        return place

    def listing(count, flags):
        place = stored(count)
        done = place.run(*place.mewcode("flow", "runs", *flags))
        listed, expected = done.stdout.count("succeeded"), count if flags else min(count, PAGE)
        require(listed == expected, f"{listed} runs were listed, not {expected}.")
        return done.cost

    count = bench.size(RUNS)
    return [
        case
        for name, flags in LISTINGS.items()
        for case in (
            Case(f"MewCode, {name}", partial(listing, count, flags)),
            Case(f"MewCode, {name}, large", partial(listing, 10 * count, flags), large=True),
        )
    ]


def lines(results):
    count = results.size(RUNS)
    for name, flags in LISTINGS.items():
        work = f"`{' '.join(['flow runs', *flags])}`, {count:,} to {10 * count:,} stored runs"
        yield results.growth(work, f"MewCode, {name}", f"MewCode, {name}, large")
