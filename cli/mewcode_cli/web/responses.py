"""Refusals that have an HTTP status of their own, and JSON that any client can parse."""

import json
from typing import Any

from mewcode.base.errors import UsageError


class NotFound(UsageError):
    pass


class Conflict(UsageError):
    """The request is well formed, but the state of things does not allow it."""


def to_json(value: Any) -> str:
    """In ASCII, so that half a surrogate pair survives. NaN and the infinities become null."""
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    except ValueError:
        return to_json(json.loads(json.dumps(value), parse_constant=lambda _: None))
