"""JSON that any client can parse, whatever text and numbers a run has recorded."""

import json
from typing import Any


def to_json(value: Any) -> str:
    """In ASCII, so that half a surrogate pair survives. NaN and the infinities become null."""
    try:
        return json.dumps(value, separators=(",", ":"), allow_nan=False)
    except ValueError:
        return to_json(json.loads(json.dumps(value), parse_constant=lambda _: None))
