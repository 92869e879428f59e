"""Recognises the images that models accept. One that a provider refuses would fail every later request."""

import struct
from dataclasses import dataclass

MAX_IMAGE_BYTES = 3_750_000  # 5 MB in base64
MAX_IMAGE_SIDE = 8000
_JPEG_FRAMES = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}


@dataclass(frozen=True)
class Dimensions:
    width: int
    height: int


def image_type(data: bytes) -> str | None:
    if data.startswith(b"\x89PNG\r\n\x1a\n"):
        return "image/png"
    if data.startswith(b"\xff\xd8\xff"):
        return "image/jpeg"
    if data.startswith((b"GIF87a", b"GIF89a")) and b"\0" in data:
        return "image/gif"
    if data.startswith(b"RIFF") and data[8:12] == b"WEBP":
        return "image/webp"
    return None


def dimensions(data: bytes, media_type: str) -> Dimensions | None:
    """None if the header is damaged or the end is missing."""
    read = {"image/png": _png, "image/jpeg": _jpeg, "image/gif": _gif, "image/webp": _webp}[media_type]
    try:
        size = read(data)
    except (struct.error, IndexError):
        return None
    return Dimensions(*size) if size and all(size) else None


def _png(data: bytes) -> tuple[int, ...] | None:
    whole = data[12:16] == b"IHDR" and b"IEND\xaeB`\x82" in data
    return struct.unpack_from(">II", data, 16) if whole else None


def _gif(data: bytes) -> tuple[int, ...] | None:
    return struct.unpack_from("<HH", data, 6) if data.rstrip(b"\0\r\n").endswith(b";") else None


def _jpeg(data: bytes) -> tuple[int, ...] | None:
    position = 2
    while data[position] == 0xFF:
        marker = data[position + 1]
        if marker in _JPEG_FRAMES:
            height, width = struct.unpack_from(">HH", data, position + 5)
            return (width, height) if data.rfind(b"\xff\xd9") > position else None
        position += 1 if marker == 0xFF else 2 + struct.unpack_from(">H", data, position + 2)[0]
    return None


def _webp(data: bytes) -> tuple[int, ...] | None:
    if len(data) < int.from_bytes(data[4:8], "little") + 8:
        return None
    match data[12:16]:
        case b"VP8 ":
            return tuple(side & 0x3FFF for side in struct.unpack_from("<HH", data, 26))
        case b"VP8L":
            (bits,) = struct.unpack_from("<I", data, 21)
            return (bits & 0x3FFF) + 1, (bits >> 14 & 0x3FFF) + 1
        case b"VP8X":
            return tuple(int.from_bytes(side, "little") + 1 for side in struct.unpack_from("3s3s", data, 24))
    return None
