"""Measures MewCode beside its peers. Exits with 1 if a target is missed, and 2 if a measurement failed."""

import argparse
import os
import shlex
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

import report
from harness import CACHE, Bench, Invalid
from results import Results

ROWS = ("turns", "effects", "phases", "startup", "resume", "snapshot", "branches", "output")
ROWS += ("runs", "chat", "budget", "agents", "rounds", "bill")


def measure(name, options, earlier):
    results = Results(options.scale, report.setting())
    with Bench(options.scale, shlex.split(options.prefix)) as bench:
        cases = import_module(f"rows.{name}").cases(bench)
        if options.no_peers and earlier and earlier.scale == options.scale:
            results.borrowed = [case.name for case in cases if case.peer and case.name in earlier.samples]
            results.samples = {case: earlier.samples[case] for case in results.borrowed}
        cases = [case for case in cases if is_wanted(case, options)]
        for install in {case.peer for case in cases if case.peer}:
            install()
        for case in interleaved(cases, options.rounds, options.thorough):
            if case.name in results.errors:
                continue
            # Otherwise this case's syncs would wait for what the last one left unwritten.
            os.sync()
            started = time.monotonic()
            try:
                results.samples.setdefault(case.name, []).append(case.measure())
            except Exception as error:
                # One broken case must not cost the minutes that the others took.
                results.errors[case.name] = (
                    str(error) if isinstance(error, Invalid) else traceback.format_exc()
                )
                del results.samples[case.name]
                print(f"{name}, {case.name}: {results.errors[case.name]}", file=sys.stderr)
            print(f"{time.monotonic() - started:6.1f} s  {name}, {case.name}", file=sys.stderr)
    return results


def is_wanted(case, options):
    is_left_out = (case.peer and options.no_peers) or (case.large and options.no_large)
    return not is_left_out and (options.huge or not case.huge) and options.case in case.name


def interleaved(cases, rounds, thorough):
    """Every other round runs backwards. What is taken once is spread over the rounds."""
    single = [case for case in cases if (case.once or case.large) and not thorough]
    for number in range(rounds):
        due = [case for case in cases if case not in single or single.index(case) % rounds == number]
        yield from reversed(due) if number % 2 else due


def write(saved):
    for name, results in saved.items():
        is_whole = results and results.scale == 1 and not (results.errors or results.borrowed)
        if not is_whole or any("not measured" in " ".join(line.cells) for line in lines_of({name: results})):
            print(f"Nothing was written. First measure in full: benchmarks/run.py {name}", file=sys.stderr)
            return False
    tables = report.tables(lines_of(saved), saved.values())
    report.PAGE.write_text(report.rewritten(report.PAGE.read_text(), tables))
    return True


def lines_of(saved):
    return [line for name, results in saved.items() for line in import_module(f"rows.{name}").lines(results)]


def parse():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("rows", nargs="*", metavar="ROW", help=f"all by default: {', '.join(ROWS)}")
    add("--rounds", type=int, default=3, metavar="N", help="3 by default")
    add("--no-peers", action="store_true", help="use the peers' saved figures, if there are any")
    add("--no-large", action="store_true", help="leave out the runs at ten times the size")
    add("--huge", action="store_true", help="add 100,000 effects, 10,000 branches and 10 GB of output")
    add("--thorough", action="store_true", help="take even the slow cases in every round")
    add("--scale", type=float, default=1.0, metavar="X", help="multiply every size, as by 0.1")
    add("--case", default="", metavar="TEXT", help="only the cases with this in their name")
    add("--prefix", default="", metavar="COMMAND", help="start MewCode through this, as for a profiler")
    add("--saved", action="store_true", help="measure nothing, and report the saved results")
    add("--write", action="store_true", help="put the saved results of all rows in docs/performance.md")
    add("--results", type=Path, default=CACHE / "bench", metavar="FOLDER", help="where results are saved")
    options = parser.parse_args()
    if unknown := [name for name in options.rows if name not in ROWS]:
        parser.error(f"there is no row '{unknown[0]}'. Choose from: {', '.join(ROWS)}")
    if options.rounds < 1 or not 0 < options.scale <= 100:
        parser.error("--rounds must be 1 or more, and --scale above 0 and at most 100")
    return options


def main():
    options = parse()
    # Trials at another size do not replace the full figures.
    folder = options.results if options.scale == 1 else options.results / f"scale-{options.scale:g}"
    chosen, started = {}, time.monotonic()
    for name in options.rows or ROWS:
        results = Results.load(folder / f"{name}.json")
        if not options.saved:
            results = measure(name, options, results)
            if not (options.case or options.prefix):
                results.save(folder / f"{name}.json")
        chosen[name] = results or Results(options.scale, {})
    lines = lines_of(chosen)
    print("", *report.tables(lines, chosen.values()).values(), sep="\n\n")
    if borrowed := [name for name, results in chosen.items() if results.borrowed]:
        print(f"- The peers' figures are from an earlier run in: {', '.join(borrowed)}.")
    failed = [f"{name}, {case}" for name, results in chosen.items() for case in results.errors]
    missed = [line.work for line in lines if line.holds is False]
    print(f"\nTook {time.monotonic() - started:.0f} s.", file=sys.stderr)
    for problem in (*(f"Missed: {each}" for each in missed), *(f"Failed: {each}" for each in failed)):
        print(problem, file=sys.stderr)
    if options.write and not write({name: Results.load(folder / f"{name}.json") for name in ROWS}):
        return 2
    return 2 if failed else 1 if missed else 0


if __name__ == "__main__":
    sys.exit(main())
