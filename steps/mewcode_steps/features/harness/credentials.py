"""Keeps the credentials in a settings file out of diffs, listings and the log."""

import re
from collections.abc import Iterator
from typing import Any

import yaml

from mewcode.base.secrets import Secrets
from mewcode_steps.features.memory.screen import holds_secret

HIDDEN = "(hidden)"
_NAMES_ONE = re.compile(
    r"(?:apikey|(?:^|[_-])key|token|secret|passw\w*|auth|authorization|credentials?|cookie|dsn)$", re.I
)


def without_credentials(value: Any, secrets: Secrets, key: str = "") -> Any:
    if isinstance(value, dict):
        return {
            without_credentials(name, secrets): without_credentials(item, secrets, name)
            for name, item in value.items()
        }
    if isinstance(value, list):
        return [without_credentials(item, secrets) for item in value]
    return HIDDEN if isinstance(value, str) and _is_credential(key, value, secrets) else value


def holds_credential(value: Any, secrets: Secrets) -> bool:
    return bool(without_credentials(value, secrets) != value)


def masked(text: str | None, secrets: Secrets) -> str | None:
    """Valid YAML, with each credential replaced where it stands, in comments too."""
    if text is None:
        return None
    scalars = sorted(set(_scalars(text)))
    pieces, position = [], 0
    for start, end, key, value in scalars:
        shown = HIDDEN if _is_credential(key, value, secrets) else text[start:end]
        pieces += [_masked_comments(text[position:start], secrets), shown]
        position = end
    return "".join([*pieces, _masked_comments(text[position:], secrets)])


def _scalars(text: str) -> Iterator[tuple[int, int, str, str]]:
    """Where each stands, the key whose value it is, and its text."""
    latest, key = "", ""
    for token in yaml.scan(text, yaml.SafeLoader):
        if isinstance(token, yaml.ScalarToken):
            yield token.start_mark.index, len(text[: token.end_mark.index].rstrip()), key, token.value
            latest = token.value
        if not isinstance(token, yaml.AnchorToken | yaml.TagToken):
            key = latest if isinstance(token, yaml.ValueToken) else ""


def _masked_comments(between: str, secrets: Secrets) -> str:
    return re.sub("#.*", lambda note: f"# {HIDDEN}" if holds_secret(note[0], secrets) else note[0], between)


def _is_credential(key: str, value: str, secrets: Secrets) -> bool:
    is_literal = bool(value) and "${" not in value
    return (is_literal and bool(_NAMES_ONE.search(key))) or holds_secret(value, secrets)
