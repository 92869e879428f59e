"""The `findings` template filter. What a model wrote stays text in every format."""

import json
import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import quote

from mewcode.base.text import backticks
from mewcode_steps.kinds.review.findings import ReviewFinding, read_findings

_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}
# One for all. An alert is closed and opened anew when its rule changes, and a model's wording always does.
_RULE = {
    "id": "mewcode/review",
    "shortDescription": {"text": "Review finding"},
    "fullDescription": {"text": "Reported by a model in a MewCode review."},
    "help": {"text": "Check it against the code."},
}
# Controls other than tab and newline, marks that break or reorder a line, and lone surrogates.
_UNSAFE = r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
_FENCED = r"(?ms)^ *```[\w+#-]* *\n(.*?)\n *``` *$"
_CODE_SPAN = r"(?<!`)`([^`]+)`(?!`)"
# Markup anywhere, list and heading marks at the start, and what makes a bare address a link.
_MARKUP = r"[\\`*_\[\]<>&|~#$]|^[-+=:]|(?<=\d)[.)](?= |$)|:(?=//)|(?<=[wW]{3})\."


def as_sarif(findings: list[ReviewFinding], notes: Sequence[str] = ()) -> str:
    run: dict[str, Any] = {
        "tool": {"driver": {"name": "MewCode", "rules": [_RULE]}},
        "results": [_result(finding) for finding in findings],
    }
    if notes:
        told = [{"level": "note", "message": {"text": _unlinked(note)}} for note in notes]
        run["invocations"] = [{"executionSuccessful": True, "toolExecutionNotifications": told}]
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _result(finding: ReviewFinding) -> dict[str, Any]:
    # Code scanning needs a file and a line for every result.
    location = {
        "artifactLocation": {"uri": quote(finding.file.removeprefix("./") or ".", errors="replace")},
        "region": {"startLine": finding.line or 1},
    }
    return {
        "ruleId": _RULE["id"],
        "level": _LEVELS[finding.severity],
        "message": {"text": _unlinked(f"{finding.title}\n\n{finding.detail}".strip() or "Review finding")},
        "locations": [{"physicalLocation": location}],
        "properties": {"severity": finding.severity},
    }


def _unlinked(text: str) -> str:
    """Even SARIF's plain text reads `[words](target)` as a link."""
    return text.replace("](", "] (")


def format_findings(findings: object, format: str = "text") -> str:
    """Takes a list of findings or a review's whole output, whose summary text and Markdown show too."""
    if not isinstance(format, str) or format not in _FORMATS:
        raise ValueError(f"Unknown format for findings: {format!r}. Use one of: {', '.join(_FORMATS)}.")
    summary, listed = read_findings(findings)
    left_out = findings.get("left_out") or () if isinstance(findings, Mapping) else ()
    if format == "sarif":
        return as_sarif(listed, [f"Not reviewed: {each['file']} ({each['why']})" for each in left_out])
    return _FORMATS[format](summary, listed)


def _tally(findings: list[ReviewFinding]) -> str:
    if not findings:
        return "No findings."
    counts = Counter(finding.severity for finding in findings)
    kinds = ", ".join(f"{count} {severity}" for severity, count in counts.items())
    return f"{len(findings)} finding{'s' if len(findings) > 1 else ''}: {kinds}."


def _visible(text: str) -> str:
    text = text.replace("\r\n", "\n")
    return re.sub(_UNSAFE, lambda found: found[0].encode("unicode_escape").decode(), text).strip()


def _one_line(text: str) -> str:
    return re.sub(r"[\n\t]+", " ", _visible(text))


def _as_text(summary: str, findings: list[ReviewFinding]) -> str:
    blocks = [_visible(summary)]
    for finding in findings:
        place = f"{_one_line(finding.place)}: " if finding.place else ""
        lines = [f"{place}[{finding.severity}] {_one_line(finding.title)}"]
        lines += [f"    {line}" for line in _visible(finding.detail).split("\n")]
        blocks.append("\n".join(line.rstrip() for line in lines).rstrip())
    return "\n\n".join(filter(None, [*blocks, _tally(findings)]))


def _as_markdown(summary: str, findings: list[ReviewFinding]) -> str:
    blocks = [*_prose(summary), _tally(findings)]
    for finding in findings:
        blocks.append(f"### {finding.severity.capitalize()}: {_inline(_one_line(finding.title))}")
        if place := _one_line(finding.place):
            ticks = backticks(place, 1)
            blocks.append(f"In {ticks} {place} {ticks}" if "`" in place else f"In `{place}`")
        blocks += _prose(finding.detail)
    return "\n\n".join(filter(None, blocks))


def _prose(text: str) -> list[str]:
    """Markdown blocks in which only code keeps its formatting."""
    blocks = []
    for position, piece in enumerate(re.split(_FENCED, _visible(text))):
        if position % 2:
            fence = backticks(piece, 3)
            blocks.append(f"{fence}\n{piece}\n{fence}")
        else:
            blocks.append("\n".join(_inline(line.strip()) for line in piece.strip().split("\n")))
    return blocks


def _inline(line: str) -> str:
    pieces = re.split(_CODE_SPAN, line)
    return "".join(f"`{piece}`" if position % 2 else _escaped(piece) for position, piece in enumerate(pieces))


def _escaped(text: str) -> str:
    # No backslash stops GitHub from mentioning a user or linking an issue; a zero-width space does.
    return re.sub(r"[@#](?=\w)", r"\g<0>&#8203;", re.sub(_MARKUP, r"\\\g<0>", text))


def _as_json(summary: str, findings: list[ReviewFinding]) -> str:
    rows = [
        dict(zip(finding._fields[:-1], finding[:-1], strict=True)) | finding.extra for finding in findings
    ]
    return json.dumps(rows, indent=2, default=str)


_FORMATS: dict[str, Callable[[str, list[ReviewFinding]], str]] = {
    "text": _as_text,
    "markdown": _as_markdown,
    "json": _as_json,
    "sarif": lambda summary, findings: as_sarif(findings),
}
