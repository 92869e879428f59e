"""Says how what happened differs from what a case expects."""

import difflib
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any

from mewcode.base.errors import suggest
from mewcode.engine.outcome import Outcome
from mewcode.journal.history import History
from mewcode.spec.loader import Definition
from mewcode.spec.phase import walk_deep
from mewcode_cli.cases.model import Expected, TextMatch
from mewcode_cli.common.display.summary import result_text

MAX_DIFF_LINES = 80


@dataclass(frozen=True)
class Observed:
    status: str
    error: dict[str, str] | None
    outputs: dict[str, Any]
    stdout: str
    phases: dict[str, str]
    """Each status by path, in an order that timing does not affect."""

    @property
    def path(self) -> list[str]:
        return [f"{path} {status}" for path, status in self.phases.items()]


class PathMask:
    """Replaces the folders that differ from run to run with fixed names."""

    def __init__(self, workspace: object, home: object) -> None:
        end = r"(?![\w-])"
        worktree = re.escape(f"{home}/worktrees/") + r"[\w.-]+/[\w-]+"
        places = [(re.escape(str(workspace)) + end, "<workspace>"), (re.escape(str(home)) + end, "<home>")]
        self._places = [(worktree, "<workspace>"), *sorted(places, key=lambda place: -len(place[0]))]
        if str(workspace) == "/":
            self._places.remove(places[0])

    def __call__(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {key: self(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self(item) for item in value]
        for pattern, name in self._places if isinstance(value, str) else ():
            value = re.sub(pattern, name, value)
        return value


def observe(outcome: Outcome, history: History, definition: Definition, places: PathMask) -> Observed:
    ids = [phase.id for phase in walk_deep(definition.top_phases)]
    order = {name: index for index, name in enumerate(dict.fromkeys(ids))}

    def position(path: str) -> list[tuple[int, str]]:
        return [(int(s) if s.isdecimal() else order.get(s, len(order)), s) for s in path.split("/")]

    ended = {phase.path: phase.status for phase in history.phases() if phase.status != "interrupted"}
    phases = {path: ended[path] for path in sorted(ended, key=position)}
    return Observed(
        outcome.status, places(outcome.error), places(outcome.outputs), places(result_text(outcome)), phases
    )


def names_path(pattern: str, path: str) -> bool:
    """Whether the pattern is the path's last steps."""
    return fnmatchcase(f"/{path}", f"*/{pattern}")


def differences(expected: Expected, seen: Observed, files: dict[str, str | None]) -> Iterator[str]:
    status = expected.status or ("failed" if expected.error else "succeeded")
    if seen.status != status:
        why = f"\n{seen.error['phase']}: {seen.error['message']}" if seen.error else ""
        yield f"status: expected {status}, got {seen.status}{why}"
    elif expected.error:
        error = seen.error or {}
        for key in ("kind", "phase"):
            if (wanted := getattr(expected.error, key)) is not None:
                yield from differs(f"the error's {key}", wanted, error.get(key))
        yield from _unmatched("the error's message", expected.error.message, error.get("message", ""))
    if expected.path is not None:
        yield from differs("the path", "\n".join([*expected.path, ""]), "\n".join([*seen.path, ""]))
    for pattern, wanted in expected.phases.items():
        reached = [status for path, status in seen.phases.items() if names_path(pattern, path)]
        if (got := seen.phases.get(pattern) or (reached[-1] if reached else "skipped")) != wanted:
            yield f"phase {pattern}: expected {wanted}, got {got}"
    for name, wanted in expected.outputs.items():
        if name in seen.outputs:
            yield from compare(f"output {name}", wanted, seen.outputs[name])
        else:
            yield f"The workflow has no output '{name}'. {suggest(name, seen.outputs)}"
    yield from _unmatched("stdout", expected.stdout, seen.stdout)
    for name, match in expected.files.items():
        if (content := files[name]) is not None and match is not None:
            yield from _unmatched(f"file {name}", match, content)
        elif content is not None or match is not None:
            yield f"file {name}: " + ("it is missing" if match else "it exists, and should not")


def compare(what: str, wanted: Any, got: Any) -> Iterator[str]:
    """Text may be matched in part; all else is equal or not."""
    if isinstance(got, str) and isinstance(wanted, dict) and wanted and set(wanted) <= {"contains", "lacks"}:
        parts = {key: [*map(str, v)] if isinstance(v, list) else [str(v)] for key, v in wanted.items()}
        return _unmatched(what, TextMatch.model_validate(parts), got)
    return differs(what, wanted, got)


def _unmatched(what: str, match: TextMatch | None, text: str) -> Iterator[str]:
    if match is None:
        return
    if match.equals is not None:
        yield from differs(what, match.equals, text)
    for part in match.contains:
        if part not in text:
            yield f"{what} does not contain {part!r}. It is:\n{_shortened(text.splitlines())}"
    yield from (f"{what} contains {part!r}" for part in match.lacks if part in text)


def differs(what: str, wanted: Any, got: Any) -> Iterator[str]:
    if _typed(wanted) == _typed(got):
        return
    as_text = isinstance(wanted, str) and isinstance(got, str)
    sides = [_lines(each if as_text else _as_json(each)) for each in (wanted, got)]
    diff = difflib.unified_diff(sides[0], sides[1], "expected", "actual", lineterm="")
    yield f"{what} differs:\n{_shortened(list(diff))}"


def _typed(value: Any) -> Any:
    """Python takes true for 1."""
    if isinstance(value, dict):
        return {key: _typed(item) for key, item in value.items()}
    return [_typed(item) for item in value] if isinstance(value, list) else (isinstance(value, bool), value)


def _as_json(value: Any) -> str:
    return json.dumps(value, indent=2, sort_keys=True, ensure_ascii=False) + "\n"


def _lines(text: str) -> list[str]:
    *lines, last = text.replace("\r", "\\r").split("\n")
    return [*lines, last, "(no newline at the end)"] if last else lines


def _shortened(lines: list[str]) -> str:
    more = [f"... and {len(lines) - MAX_DIFF_LINES} more lines"] if len(lines) > MAX_DIFF_LINES else []
    return "\n".join([*(line[:2000] for line in lines[:MAX_DIFF_LINES]), *more])
