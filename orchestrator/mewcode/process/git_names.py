"""File names, which are bytes, as git quotes them and as people read them."""

import re
from collections.abc import Sequence

_ESCAPED = dict(zip(b"abtnvfr", b"\a\b\t\n\v\f\r", strict=True))


def readable(name: bytes) -> str:
    r"""Text that any journal or terminal can hold: a byte that is not UTF-8 becomes `\xNN`."""
    return name.decode(errors="backslashreplace")


def quote(name: bytes) -> bytes:
    return b'"%b"' % re.sub(rb'[\x00-\x1f\x7f"\\]', lambda found: b"\\%03o" % found[0][0], name)


def quote_if_needed(name: str) -> str:
    raw = name.encode(errors="surrogateescape")
    quoted = quote(raw)
    return readable(raw if quoted[1:-1] == raw else quoted)


def unquote(name: bytes) -> bytes:
    def unescape(found: re.Match[bytes]) -> bytes:
        code = found[1]
        return bytes([int(code, 8) if len(code) == 3 else _ESCAPED.get(code[0], code[0])])

    return re.sub(rb"\\([0-3][0-7]{2}|.)", unescape, name[1:-1]) if name.startswith(b'"') else name


def listed(names: Sequence[str]) -> str:
    return ", ".join(names[:10]) + (f" and {len(names) - 10} more" if len(names) > 10 else "")
