"""A record's key is a path, such as `fix/2/attempt`. These build keys and take them apart."""

from collections.abc import Container


def join(*parts: object) -> str:
    return "/".join(str(part) for part in parts if part != "")


def is_within(key: str, ancestor: str) -> bool:
    return not ancestor or key == ancestor or key.startswith(f"{ancestor}/")


def parent_of(key: str) -> str:
    return key.rpartition("/")[0]


def last_step(key: str) -> str:
    return key.rpartition("/")[2]


def innermost(key: str, among: Container[str]) -> str:
    """The key itself or its nearest ancestor that is among them; else empty."""
    while key and key not in among:
        key = parent_of(key)
    return key
