"""The benchmarks run, check their work and judge rightly. No test looks at a measured time."""

import shutil
import sys
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

import pytest

FOLDER = Path(__file__).parents[2] / "benchmarks"
SLOW_ROWS = (
    "turns",
    "effects",
    "startup",
    "resume",
    "branches",
    "output",
    "runs",
    "chat",
    "budget",
    "agents",
    "rounds",
    "bill",
)


@pytest.fixture
def code(monkeypatch):
    """The benchmarks' modules, whose short names must not outlive the test."""
    monkeypatch.syspath_prepend(FOLDER)
    modules = {name: import_module(name) for name in ("run", "harness", "results", "report")}
    yield SimpleNamespace(**modules, row=lambda name: import_module(f"rows.{name}"))
    for name, module in list(sys.modules.items()):
        if str(vars(module).get("__file__")).startswith(f"{FOLDER}/"):
            del sys.modules[name]


@pytest.fixture
def bench(code, tmp_path):
    with code.harness.Bench(disk=tmp_path) as bench:
        yield bench


@pytest.fixture
def command(code, tmp_path, monkeypatch):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["run.py", "--results", str(tmp_path / "results"), *arguments])
        return code.run.main()

    return run


@pytest.mark.parametrize(
    "row", ["phases", "snapshot", *(pytest.param(row, marks=pytest.mark.exhaustive) for row in SLOW_ROWS)]
)
def test_a_row_does_its_work_at_a_tiny_size(code, command, tmp_path, capsys, request, row):
    if row == "effects" and not shutil.which("strace"):
        pytest.skip("needs strace")
    if row == "agents":
        request.getfixturevalue("bubblewrap")
    assert command(row, "--scale", "0.001", "--rounds", "1", "--no-peers", "--huge") in (0, 1), (
        capsys.readouterr().err
    )
    printed = capsys.readouterr().out
    saved = code.results.Results.load(tmp_path / "results" / "scale-0.001" / f"{row}.json")
    assert any(name.startswith("MewCode") for name in saved.samples) and not saved.errors
    assert "not measured" not in printed or row in ("turns", "effects", "agents")
    command(row, "--scale", "0.001", "--saved")
    assert capsys.readouterr().out == printed


def test_every_row_is_run_and_tested(code):
    modules = {file.stem for file in (FOLDER / "rows").glob("[a-z]*.py")}
    assert modules == set(code.run.ROWS) == {"phases", "snapshot", *SLOW_ROWS}


def test_a_client_that_skips_the_work_does_not_count(code, bench):
    turns = code.row("turns")
    with pytest.raises(code.harness.Invalid, match="0 of 4 requests"):
        turns.converse(bench, "messages", lambda *_: ["echo", turns.ANSWER], 2)


def test_a_command_that_fails_does_not_count(code, bench):
    with bench.place() as place, pytest.raises(code.harness.Invalid, match="exited with 3"):
        place.run("sh", "-c", "exit 3")


def test_peak_memory_is_the_commands_own(bench):
    ballast = b"x" * 60_000_000
    with bench.place() as place:
        assert (
            place.run("true").memory
            < len(ballast)
            < place.run(sys.executable, "-c", "b'x' * 60_000_000").memory
        )


@pytest.mark.parametrize(
    ("target", "holds"),
    [
        ({"faster": 3}, True),
        ({"faster": 4}, False),
        ({"within": 0.4}, True),
        ({"within": 0.25}, False),
        ({"limit": 2}, True),
        ({"limit": 0}, False),
        ({}, None),
    ],
)
def test_medians_decide_a_target(code, target, holds):
    figure = code.results.Figure
    line = code.results.Comparison("work", figure([1, 50, 2], "s"), "peer", figure([7], "s"), **target)
    assert line.holds is holds
    assert line.cells[1:3] == ("2 s (1 to 50)", "peer: 7 s (once)")


@pytest.mark.parametrize(("seconds", "memory", "holds"), [(10, 10, True), (12, 1, False), (1, 11, False)])
def test_growth_is_judged_on_time_and_memory(code, seconds, memory, holds):
    samples = {"small": [{"seconds": 1, "memory": 1}], "large": [{"seconds": seconds, "memory": memory}]}
    assert code.results.Results(1, {}, samples).growth("work", "small", "large").holds is holds


def test_growth_is_shown_for_the_largest_step_that_was_measured(code):
    results = code.results.Results(1, {}, {"MewCode": [], "MewCode, small": []})
    assert results.step(1000) == ((100, 1000), ("MewCode, small", "MewCode"))
    results.samples["MewCode, large"] = []
    assert results.step(1000) == ((1000, 10_000), ("MewCode", "MewCode, large"))


def test_cases_take_turns_and_slow_ones_run_once(code):
    cases = [code.harness.Case(name, dict, once=name == "c", large=name == "d") for name in "abcd"]
    assert "".join(case.name for case in code.run.interleaved(cases, 3, False)) == "abcdbaab"
    assert "".join(case.name for case in code.run.interleaved(cases, 2, True)) == "abcddcba"


def test_the_manual_has_a_place_for_every_table(code):
    empty = {name: code.results.Results(1, {"Hardware": "a test"}) for name in code.run.ROWS}
    tables = code.report.tables(code.run.lines_of(empty), empty.values())
    page = code.report.rewritten(code.report.PAGE.read_text(), tables)
    assert all(page.count(table) == 1 for table in tables.values())
    assert code.report.rewritten(page, tables) == page


def test_partial_results_are_not_written(code, command, tmp_path, monkeypatch, capsys):
    (page := tmp_path / "page.md").write_text(before := code.report.PAGE.read_text())
    monkeypatch.setattr(code.report, "PAGE", page)
    for name in code.run.ROWS:
        code.results.Results(1, {}).save(tmp_path / "results" / f"{name}.json")
    assert command("--saved", "--write") == 2
    assert "Nothing was written" in capsys.readouterr().err and page.read_text() == before
