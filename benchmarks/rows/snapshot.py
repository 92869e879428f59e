"""A snapshot of many files, of which one has changed."""

import time
from functools import cache, partial
from sys import executable

from harness import CLIENTS, Case, require
from results import Comparison

FILES = 5000
# Both git and MewCode read a file again while its timestamp is too recent to trust.
SETTLING_SECONDS = 2


def repository_of(bench, count):
    place = bench.lasting_place()
    for number in range(count):
        file = place.project / f"package{number // 500}" / f"part{number // 50}" / f"file{number}.py"
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(f"NUMBER = {number}\n" * 60)
    time.sleep(SETTLING_SECONDS * min(1, bench.scale * 10))
    place.git("init", "-q")
    # One pack is written much faster than an object a file.
    place.git("-c", "core.bigFileThreshold=1", "add", "-A")
    place.git("commit", "-q", "-m", "Start")
    return place


def cases(bench):
    repository = cache(partial(repository_of, bench))

    def snapshots(who, count):
        prefix = bench.prefix if who == "mewcode" else ()
        command = [*prefix, executable, CLIENTS / "snapshots.py", who, "package0/part0/file0.py"]
        figures = repository(count).run(*command).figures
        require(figures.pop("is_right"), "A change was missed, or the tree is not the one that git makes.")
        return figures

    count = bench.size(FILES)
    return [
        Case("MewCode", partial(snapshots, "mewcode", count)),
        Case("git", partial(snapshots, "git", count)),
        Case("MewCode, large", partial(snapshots, "mewcode", 10 * count), large=True),
    ]


def lines(results):
    count = results.size(FILES)
    work, other = f"Snapshot of {count:,} files, one changed", "`git add -A` and `write-tree`"
    yield Comparison(work, results.time("MewCode"), other, results.time("git"), within=1.5)
    yield results.growth(f"Snapshot of {count:,} to {10 * count:,} files", "MewCode", "MewCode, large")
