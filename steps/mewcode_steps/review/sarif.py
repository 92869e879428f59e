"""Findings as SARIF 2.1.0, with the properties that GitHub code scanning requires."""

import hashlib
import json
from typing import Any
from urllib.parse import quote

from mewcode_steps.review.findings import Finding

_LEVELS = {"critical": "error", "high": "error", "medium": "warning", "low": "note"}
_MAX_DESCRIPTION = 1024


def as_sarif(findings: list[Finding]) -> str:
    rules = {_rule_id(finding): _rule(finding) for finding in findings}
    run = {
        "tool": {"driver": {"name": "MewCode", "rules": list(rules.values())}},
        "results": [_result(finding) for finding in findings],
    }
    schema = "https://json.schemastore.org/sarif-2.1.0.json"
    return json.dumps({"$schema": schema, "version": "2.1.0", "runs": [run]}, indent=2)


def _rule_id(finding: Finding) -> str:
    """Code scanning heads an alert with its rule, so each title gets a rule."""
    digest = hashlib.sha256(finding.title.encode(errors="replace")).hexdigest()
    return f"{finding.severity}/{digest[:12]}"


def _rule(finding: Finding) -> dict[str, Any]:
    title = {"text": _unlinked(finding.title.strip() or "Review finding")[:_MAX_DESCRIPTION]}
    return {
        "id": _rule_id(finding),
        "shortDescription": title,
        "fullDescription": title,
        "help": {"text": "Reported by a model in a MewCode review. Check it against the code."},
        "defaultConfiguration": {"level": _LEVELS[finding.severity]},
    }


def _result(finding: Finding) -> dict[str, Any]:
    # Code scanning needs a file and a line for every result.
    location = {
        "artifactLocation": {"uri": quote(finding.file.removeprefix("./") or ".", errors="replace")},
        "region": {"startLine": finding.line or 1},
    }
    return {
        "ruleId": _rule_id(finding),
        "level": _LEVELS[finding.severity],
        "message": {"text": _unlinked(f"{finding.title}\n\n{finding.detail}".strip() or "Review finding")},
        "locations": [{"physicalLocation": location}],
        "properties": {"severity": finding.severity},
    }


def _unlinked(text: str) -> str:
    """Even SARIF's plain text reads `[words](target)` as a link."""
    return text.replace("](", "] (")
