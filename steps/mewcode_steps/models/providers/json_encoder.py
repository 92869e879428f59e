"""JSON that every server accepts, whatever a model or a tool wrote."""

import json
from collections.abc import Iterable
from typing import Any

Json = dict[str, Any]

_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def well_formed(text: str) -> str:
    """Joins surrogate pairs that arrived in two pieces, and replaces lone halves."""
    return text if text.isascii() else text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def dump(value: Any) -> bytes:
    text = _encode(value)
    try:
        return text.encode()
    except UnicodeEncodeError:
        return well_formed(text).encode()


def array(items: Iterable[bytes]) -> bytes:
    return b"[%b]" % b",".join(items)


def extend(encoded: bytes, **members: bytes | list[bytes] | None) -> bytes:
    """Adds encoded members to an encoded object that is not empty. A list's items are copied only once."""
    parts = [encoded[:-1]]
    for name, value in members.items():
        if isinstance(value, list):
            with_commas = [b","] * (2 * len(value) - 1)
            with_commas[::2] = value
            parts += (b',"%b":[' % name.encode(), *with_commas, b"]")
        elif value is not None:
            parts += (b',"%b":' % name.encode(), value)
    parts.append(b"}")
    return b"".join(parts)


def parse_object(text: str) -> Json | None:
    """The object that `text` holds, if it is one that can be sent again."""
    try:
        value = json.loads(text)
        _encode(value)
    except (ValueError, RecursionError):
        return None
    return value if isinstance(value, dict) else None


def sendable_arguments(arguments: str) -> str:
    """Servers parse the arguments of past calls, so one bad call would fail every later request."""
    value = parse_object(arguments.strip() or "{}")
    if value is None:
        value = {"invalid_arguments": arguments}
    elif arguments.strip() and "\\ud" not in arguments.lower():
        return arguments
    return dump(value).decode()
