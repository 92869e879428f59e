"""A review's findings, checked and put in order for display."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

MAX_NAMED = 20
SEVERITIES = ("critical", "high", "medium", "low")

_SHAPE = (
    "Give the `findings` filter a review's `output` or `output.findings`: "
    "a list of objects with file, line, severity, title and detail."
)


class ReviewFinding(NamedTuple):
    file: str
    line: int | None
    severity: str
    title: str
    detail: str
    extra: dict[str, Any]
    """Any other keys that it came with."""

    @property
    def place(self) -> str:
        return f"{self.file}:{self.line}" if self.file and self.line else self.file


def read_findings(value: object) -> tuple[str, list[ReviewFinding]]:
    """The summary, if `value` has one, and its findings with the most severe first."""
    summary = ""
    if value and isinstance(value, Mapping):
        if "findings" not in value:
            raise ValueError(f"This object has no `findings`. {_SHAPE}")
        summary = f"{value.get('summary') or ''}\n\n{left_out_note(value.get('left_out') or [])}".strip()
        value = value["findings"]
    value = value or []
    if not isinstance(value, list | tuple):
        raise ValueError(f"Expected a list of findings, not {type(value).__name__}. {_SHAPE}")
    findings = [_read(item, f"Finding {position}") for position, item in enumerate(value, 1)]
    return summary, sorted(findings, key=lambda f: (SEVERITIES.index(f.severity), f.file, f.line or 0))


def left_out_note(left_out: Sequence[Mapping[str, str]]) -> str:
    named = [f"{each['file']} ({each['why']})" for each in left_out[:MAX_NAMED]]
    more = f", and {len(left_out) - MAX_NAMED} more" if len(left_out) > MAX_NAMED else ""
    return f"Not reviewed: {', '.join(named)}{more}." if named else ""


def _read(item: object, name: str) -> ReviewFinding:
    if not isinstance(item, Mapping):
        remedy = "Pass nested lists through `flatten` first." if isinstance(item, list) else _SHAPE
        raise ValueError(f"{name} is {type(item).__name__}, not an object. {remedy}")
    extra = dict(item)
    file, line, severity, title, detail = (extra.pop(key, None) for key in ReviewFinding._fields[:-1])
    if str(severity).lower() not in SEVERITIES:
        raise ValueError(f"{name} has the severity {severity!r}. Use one of: {', '.join(SEVERITIES)}.")
    if line is not None and not str(line).isdecimal():
        raise ValueError(f"{name} has the line {line!r}. Use a whole number from 1, or null.")
    if not (isinstance(title, str) and isinstance(file or "", str) and isinstance(detail or "", str)):
        raise ValueError(f"{name} needs a title, and its title, file and detail must be text. {_SHAPE}")
    return ReviewFinding(
        file or "", int(line or 0) or None, str(severity).lower(), title, detail or "", extra
    )
