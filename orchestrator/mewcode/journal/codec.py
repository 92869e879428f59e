"""A record's stored form: checksummed JSON, with each large string kept apart under its hash."""

import hashlib
import json
import math
import zlib
from collections.abc import Callable
from typing import Any

BLOB_THRESHOLD = 4096
_ONLY_TEXT = frozenset({str})
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def normalized(data: dict[str, Any]) -> dict[str, Any]:
    """The value as it will be read back, so that a live run and its replay see the same."""
    copy: dict[str, Any] = _copy(data)
    return copy


def _copy(value: Any) -> Any:
    """A trip through JSON, which strings are spared: they may be large, and would come back the same."""
    kind = type(value)
    if kind is str or kind is bool or value is None or (kind is int and value.bit_length() < 64):
        return value
    if kind is float and math.isfinite(value):
        return value
    if kind is dict and _ONLY_TEXT.issuperset(map(type, value)):
        return dict(zip(value, map(_copy, value.values()), strict=True))
    if kind is list or kind is tuple:
        return list(map(_copy, value))
    return json.loads(_encode(value))


def _bytes(text: str) -> bytes:
    # File names that are not UTF-8 arrive as lone surrogates.
    return text.encode("utf-8", "surrogatepass")


def encode(data: dict[str, Any]) -> tuple[bytes, dict[str, bytes]]:
    """The body, `[data, [[hash, *path], ...]]`, and the blobs that it refers to."""
    if not _has_blob(data):
        return _bytes(_encode([data, []])), {}
    blobs: dict[str, bytes] = {}
    references: list[list[Any]] = []

    def lift(value: Any, path: tuple[Any, ...]) -> Any:
        if isinstance(value, dict):
            return {key: lift(item, (*path, key)) for key, item in value.items()}
        if isinstance(value, list):
            return [lift(item, (*path, index)) for index, item in enumerate(value)]
        if not isinstance(value, str) or len(value) < BLOB_THRESHOLD:
            return value
        digest = hashlib.sha256(content := _bytes(value)).hexdigest()
        blobs[digest] = content
        references.append([digest, *path])
        return None

    return _bytes(_encode([lift(data, ()), references])), blobs


def _has_blob(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) >= BLOB_THRESHOLD
    if isinstance(value, dict):
        return any(map(_has_blob, value.values()))
    return isinstance(value, list) and any(map(_has_blob, value))


def decode(body: bytes, read_blob: Callable[[str], str]) -> dict[str, Any]:
    stored: tuple[dict[str, Any], list[list[Any]]] = json.loads(body.decode("utf-8", "surrogatepass"))
    data, references = stored
    for digest, *path, last in references:
        holder: Any = data
        for step in path:
            holder = holder[step]
        holder[last] = read_blob(digest)
    return data


def hashes_in(body: bytes) -> list[str]:
    """Of the blobs that `decode` will ask for."""
    if body.endswith(b",[]]"):
        return []
    return [digest for digest, *_ in json.loads(body.decode("utf-8", "surrogatepass"))[1]]


def checksum(kind: str, key: str, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(f"{kind} {key}".encode()))


def pack_blob(content: bytes) -> bytes:
    return zlib.compress(content, 1)


def unpack_blob(packed: bytes) -> str:
    """Raises `zlib.error` on damage: the format has its own checksum."""
    return zlib.decompress(packed).decode("utf-8", "surrogatepass")
