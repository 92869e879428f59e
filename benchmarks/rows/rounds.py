"""A `keep_if` round that changes one file, and is rolled back."""

from functools import cache, partial

from harness import Case, require
from results import Comparison

from rows.snapshot import repository_of

SIZES = {100: 20, 50_000: 4}
"""By files, the rounds that are timed."""
FILE = "package0/part0/file0.py"
# Each round notes when it begins, outside the repository.
ROUND = f'date +%s.%N >> "$HOME/times"; echo changed > {FILE}'
BY_GIT = f"{ROUND}; git add {FILE}; git write-tree; git checkout HEAD -- {FILE}"


def cases(bench):
    repository = cache(partial(repository_of, bench))

    def rounds(who, count, number):
        place = repository(bench.size(count))
        loop = {"max": number + 2, "keep_if": "false", "phases": [{"id": "edit", "run": ROUND}]}
        if who == "git":
            place.run("bash", "-ec", f"for each in $(seq {number + 2}); do bash -ec '{BY_GIT}'; done")
        else:
            place.run(*place.flow({"phases": [{"id": "rounds", "loop": loop}]}))
        times = list(map(float, (log := place.home.parent / "times").read_text().split()))
        log.unlink()
        require(
            len(times) == number + 2 and not place.git("status", "--porcelain"), "A round was not undone."
        )
        return {"seconds": (times[-1] - times[1]) / number}

    return [
        Case(f"{who}, {count}", partial(rounds, who, count, number))
        for count, number in SIZES.items()
        for who in ("MewCode", "git")
    ]


def lines(results):
    for count in SIZES:
        work, other = (
            f"A `keep_if` round, {results.size(count):,} files",
            "git's add, write-tree and checkout",
        )
        yield Comparison(
            work, results.time(f"MewCode, {count}"), other, results.time(f"git, {count}"), within=3
        )
