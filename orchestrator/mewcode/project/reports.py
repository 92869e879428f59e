"""Reads what test runners, linters and build tools print."""

import math
import re
from collections import Counter
from collections.abc import Collection

from mewcode.project.folders import Folders, read_data, table
from mewcode.project.toolchains import python_manifests

MAX_LINE = 400
_FAILURE = re.compile(
    r"^E {3}|^\s*(not ok|--- FAIL|FAIL|ERROR\b|error(\[\w+\])?:|panic:|Traceback|[✕✖✗×●] |\d+\) \S|_{3,} \S)"
    r"|(Error|Exception)[:\[ ]|panicked at|\.\.\. FAILED|\d\W+error\b|\[ERROR\]"
)
_PASS = re.compile(r"^\s*([✓✔√] |ok \d|--- PASS|=== RUN|PASS )|(\.\.\. ok|PASSED)\b")
_BEFORE, _AFTER = 6, 14
# Once a test has failed, whatever else was printed may have come from the tests.
_TESTS_FAILED = re.compile(
    r"(?m)\b[1-9]\d* (failed|failing)\b|^\s*(--- FAIL|FAILED\b|not ok )|^[#ℹ] fail [1-9]"
)
_MISSING = "a program that it needs is not installed"
_OBSTACLES = {
    _MISSING: (
        r": (command )?not found$|Command not found: |Failed to spawn|\bError 127$|no such command: "
        r"|is not installed for the toolchain|^\S*python\S*: No module named|^env: .*No such file"
        r"|spawn \S+ ENOENT|requires cgo|C compiler .* not found|linker .* not found"
        r"|: error: unrecognized arguments: -|^ERROR: Missing required plugins"
    ),
    "there are no such tests": (
        r"Missing script|Couldn't find a script|No rule to make target .test|^no tests ran in"
        r"|^No test(s| files) found|^NO TESTS RAN"
    ),
    "its dependencies are not installed, and could not be fetched": (
        r"Network connectivity is disabled|ENOTCACHED|ERR_PNPM_NO_OFFLINE|Network access disabled"
        r"|Failed to (download|fetch)|failed to download|offline mode|--offline was specified"
        r"|\.go:\d+:\d+: .*dial tcp|^go: .*dial tcp|Could not resolve (all )?(dependencies|files)"
        r"|Could not transfer artifact|Couldn't find the node_modules state|unable to access 'http"
    ),
}
_UNKNOWN_MODULE = re.compile(
    r"No module named '([\w-]+)'|Cannot find (?:module|package) '((?:@[\w.-]+/)?\w[\w.-]*)'"
)
_PLACE = re.compile(r"\d[:,]\d|\.\w+:\d|\.{3}Failed$|^Traceback|panicked at")
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?%?", re.ASCII)


def excerpt(text: str, limit: int) -> str:
    """At most about `limit` characters: the end, then what stands around each failure, then the start."""
    if len(text) <= limit:
        return text
    lines = [line if len(line) <= MAX_LINE else f"{line[:MAX_LINE]} [...]" for line in text.split("\n")]
    kept: set[int] = set()
    room = limit

    def keep(numbers: Collection[int], share: float = 1) -> None:
        nonlocal room
        floor = room - limit * share
        for number in numbers:
            if 0 <= number < len(lines) and number not in kept:
                # A line with no neighbour brings a note of the gap with it.
                cost = len(lines[number]) + 1 + (0 if {number - 1, number + 1} & kept else 32)
                if room - cost < max(floor, 0):
                    return
                room -= cost
                kept.add(number)

    backward = range(len(lines) - 1, -1, -1)
    failures = [
        number for number, line in enumerate(lines) if _FAILURE.search(line) and not _PASS.search(line)
    ]
    keep(backward, 0.2)
    keep(failures, 0.3)
    around = (each for at in failures for each in (*range(at, at + _AFTER), *range(at, at - _BEFORE, -1)))
    keep([each for each in around if 0 <= each < len(lines) and not _PASS.search(lines[each])])
    keep(range(len(lines)), 0.05 if failures else 0)
    keep(backward)
    shown, last = [], -1
    for number in sorted(kept):
        if number > last + 1:
            shown.append(f"[... {number - last - 1:,} line(s) left out]")
        shown.append(lines[last := number])
    return "\n".join(shown) or lines[-1][-limit:]


def is_worse(report: str, other: str) -> bool:
    """Of two runs that failed: whether more tests fail in the first, or it did not get as far as any."""

    def count(pattern: str, text: str) -> int:
        return sum(int(number or 1) for number in re.findall(pattern, text, re.MULTILINE))

    failed = r"\b(\d{1,9}) (?:failed|failing|errors?)\b|^\s*(?:--- FAIL|FAIL:|ERROR:|not ok )"
    passed = r"\b(\d{1,9}) (?:passed|passing)\b"
    return count(failed, report) > count(failed, other) or count(passed, report) == 0 < count(passed, other)


def why_not_run(exit_code: int, text: str, folders: Folders) -> str | None:
    """For a command that did not succeed: why it never got to judge the code. None if it did."""
    if _TESTS_FAILED.search(text) and exit_code not in (126, 127):
        return None
    end = "\n".join(line[:2000] for line in text.split("\n")[-60:])
    for found in _UNKNOWN_MODULE.finditer(text):
        if _is_dependency(name := found[1] or found[2], folders):
            return f"the dependency {name} is not installed"
    if exit_code in (126, 127):
        return _MISSING if exit_code == 127 else "a program that it needs is not executable"
    return next((why for why, signs in _OBSTACLES.items() if re.search(signs, end, re.MULTILINE)), None)


def _is_dependency(name: str, folders: Folders) -> bool:
    """Any other module that is missing may be a slip in the code."""
    spelt = re.sub("[-_]", "[-_.]", re.escape(name).replace(r"\-", "-"))
    requirement = re.compile(rf"""(?im)(^\s*|["'])(py|python-)?{spelt}(\[.*\])?\s*([<>=~!;"']|$)""")
    for folder in folders.upward():
        package = read_data(folder / "package.json")
        if name in table(package, "dependencies") | table(package, "devDependencies"):
            return True
        is_own = any(
            (folder / place / f"{name}{end}").exists() for place in (".", "src") for end in ("", ".py")
        )
        if not is_own and requirement.search(python_manifests(folder)):
            return True
    return False


def new_findings(before: str, after: str, changed: Collection[str]) -> list[str]:
    """The lines of a linter's report that an earlier one lacks. Numbers may differ.

    Of a report in which no finding can be made out, as after a crash, every line counts.
    """
    names = {path.rpartition("/")[2] for path in changed}

    def findings(report: str) -> list[tuple[str, str]]:
        # Some put a finding's place on the line below its message.
        lines = re.sub(r"\n *(?=--> |╭─)", " ", report).split("\n")
        lines = [line for line in lines if not re.match(r"\s*\d*\s*[|│]", line)]
        placed = [line for line in lines if _PLACE.search(line) or any(name in line for name in names)]
        return [
            (" ".join(re.sub(r"\d+", "0", line).split()), line) for line in placed or lines if line.strip()
        ]

    known, new = Counter(shape for shape, _ in findings(before)), []
    for shape, line in findings(after):
        known[shape] -= 1
        if known[shape] < 0:
            new.append(line.strip())
    return new


def last_number(text: str) -> float:
    """The one word on the last line that is a number. Raises ValueError, with what follows "as"."""
    line = text.strip().rpartition("\n")[2].rpartition("\r")[2]
    words = [word for word in line.split() if _NUMBER.fullmatch(word)]
    if len(words) != 1 or not math.isfinite(number := float(words[0].rstrip("%"))):
        raise ValueError(f"it must print one number on its last line. Its last line was: {line[:200]}")
    return int(number) if number.is_integer() and abs(number) < 2**53 else number
