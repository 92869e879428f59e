"""A record's stored form: checksummed JSON, with each large string kept apart under its hash."""

import hashlib
import json
import zlib
from collections.abc import Callable
from typing import Any

BLOB_THRESHOLD = 4096
_encode = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False).encode


def normalized(data: dict[str, Any]) -> dict[str, Any]:
    """The value as it will be read back, so that a live run and its replay see the same."""
    copy: dict[str, Any] = json.loads(_encode(data))
    return copy


def _bytes(text: str) -> bytes:
    # File names that are not UTF-8 arrive as lone surrogates.
    return text.encode("utf-8", "surrogatepass")


def encode(data: dict[str, Any]) -> tuple[bytes, dict[str, bytes]]:
    """The body, `[data, [[hash, *path], ...]]`, and the blobs that it refers to."""
    text = _encode([data, []])
    if len(text) < BLOB_THRESHOLD:
        return _bytes(text), {}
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


def decode(body: bytes, read_blob: Callable[[str], str]) -> dict[str, Any]:
    stored: tuple[dict[str, Any], list[list[Any]]] = json.loads(body.decode("utf-8", "surrogatepass"))
    data, references = stored
    for digest, *path, last in references:
        holder: Any = data
        for step in path:
            holder = holder[step]
        holder[last] = read_blob(digest)
    return data


def checksum(kind: str, key: str, body: bytes) -> int:
    return zlib.crc32(body, zlib.crc32(f"{kind} {key}".encode()))


def pack_blob(content: bytes) -> bytes:
    return zlib.compress(content, 1)


def unpack_blob(packed: bytes) -> str:
    """Raises `zlib.error` on damage: the format has its own checksum."""
    return zlib.decompress(packed).decode("utf-8", "surrogatepass")
