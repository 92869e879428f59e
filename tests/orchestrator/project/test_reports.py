import pyte
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.process.terminal import as_shown
from mewcode.project.folders import Folders
from mewcode.project.reports import excerpt, is_worse, last_number, new_findings, why_not_run

PIECES = [
    "ab",
    "c",
    " ",
    "\n",
    "\r",
    "\b",
    "\x1b[K",
    "\x1b[2K",
    "\x1b[1A",
    "\x1b[G",
    "\x1b[31m",
    "\x1b[0m",
    "\x1b]0;t\x07",
]


@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_output_reads_as_a_terminal_emulator_shows_it(output):
    screen = pyte.Screen(80, 30)
    pyte.Stream(screen).feed(output.replace("\n", "\r\n"))
    assert as_shown(output) == "\n".join(line.rstrip() for line in screen.display).strip("\n")


@given(st.text(st.sampled_from("\x1b[]0;9?mAKJ\x07\x00\r\nx"), max_size=30))
def test_no_control_character_is_left(output):
    assert as_shown(output).replace("\n", "").isprintable()


def test_a_failure_in_the_middle_survives_the_cut():
    passing = [f"  ✓ case {number}" for number in range(5000)]
    text = excerpt(
        "\n".join([*passing, "--- FAIL: TestSum", "    got 3, want 4", *passing, "FAIL app"]), 1500
    )
    assert "--- FAIL: TestSum\n    got 3, want 4\n" in text and text.endswith("FAIL app") and len(text) < 1600


@given(st.lists(st.sampled_from(["", "ok", "E   boom", "x" * 3000]), max_size=200), st.integers(500, 3000))
def test_an_excerpt_keeps_to_its_limit_and_its_last_line(lines, limit):
    text = excerpt("\n".join([*lines, "end"]), limit)
    assert len(text) <= limit + 40 and text.endswith("end")


@pytest.mark.parametrize(
    ("code", "text", "why"),
    [
        (127, "bash: line 1: vitest: command not found", "not installed"),
        (1, "sh: 1: vitest: not found\n ELIFECYCLE  Test failed.", "not installed"),
        (2, "make: *** [Makefile:2: test] Error 127", "not installed"),
        (1, "/app/.venv/bin/python: No module named pytest", "not installed"),
        (5, "no tests ran in 0.01s", "no such tests"),
        (2, "E   ModuleNotFoundError: No module named 'yaml'\n1 error in 0.1s", "dependency yaml"),
        (1, "Error: Cannot find module '@a/b'", "dependency @a/b"),
        (101, "error: failed to download `x v1`", "could not be fetched"),
        (2, "E   ModuleNotFoundError: No module named 'yamll'", None),
        (2, "E   ModuleNotFoundError: No module named 'app'", None),
        (1, "Error: Cannot find module './sum'", None),
        (1, "Error: Cannot find module '@a/b/typo'", None),
        (4, "pytest: error: unrecognized arguments: --cov", "not installed"),
        (1, "E   sh: 1: tool: not found\n1 failed, 3 passed", None),
        (2, "SyntaxError: invalid syntax", None),
    ],
)
def test_could_not_run_is_told_from_failed(project, code, text, why):
    project.write("pyproject.toml", '[project]\nname = "app"\ndependencies = ["PyYAML>=6"]')
    project.write("src/app/__init__.py", "")
    project.write("package.json", '{"devDependencies": {"@a/b": "1"}}')
    found = why_not_run(code, text, Folders(project.path, project.path, project.path))
    assert found is None if why is None else why in found


def test_findings_that_only_moved_are_not_new():
    before = "F401 unused\n --> a.py:1:8\n  |\n1 | import os\nFound 1 error in 0.2s."
    moved = "F401 unused\n --> a.py:14:8\n   |\n13 | x = a.py[1:2]\nFound 1 error in 0.31s."
    assert new_findings(before, moved, ["a.py"]) == []
    more = f"{moved}\nE711 compared\n --> a.py:20:1\n[warn] src/b.js"
    assert new_findings(before, more, ["src/b.js"]) == ["E711 compared --> a.py:20:1", "[warn] src/b.js"]


@pytest.mark.parametrize("after", ["F821 undefined name\n --> a.py:1:8", "error: bad configuration"])
def test_an_old_finding_hides_no_other_and_no_crash(after):
    assert new_findings("F401 unused import\n --> a.py:1:8", after, ["a.py"])


def test_one_failing_run_can_be_worse_than_another():
    assert is_worse("9 failed, 1 passed", "2 failed, 8 passed") and is_worse(
        "ImportError", "1 failed, 8 passed"
    )
    assert not is_worse("2 failed, 8 passed in 3s", "2 failed, 8 passed in 1s")


@given(
    st.floats(allow_nan=False, allow_infinity=False),
    st.sampled_from(["{}", "1 2\np95: {} ms\n\n", "9\rTOTAL {}%"]),
)
def test_a_number_is_read_back(number, line):
    assert last_number(line.format(repr(number))) == number
