"""Durations, token counts and dollars, as people write and read them."""

import math
import re
import sys
from datetime import UTC, datetime, tzinfo
from typing import Annotated

from pydantic import BeforeValidator, WithJsonSchema

_NUMBER = r"(?:\d+(?:\.\d*)?|\.\d+)"
_SECONDS = {
    unit: seconds
    for units, seconds in [
        ("ms", 0.001),
        ("s sec secs second seconds", 1),
        ("m min mins minute minutes", 60),
        ("h hr hrs hour hours", 3600),
        ("d day days", 86400),
    ]
    for unit in units.split()
}
_DURATION_PART = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
_GROUPED = re.compile(r"\d{1,3}(?:[,_ ]\d{3})+")


def _amount(value: object) -> float | None:
    """A plain number that is not negative, or None."""
    if isinstance(value, str) and re.fullmatch(rf"{_NUMBER}(?:[eE][-+]?\d+)?", value.strip()):
        value = float(value)
    if isinstance(value, bool) or not isinstance(value, int | float):
        return None
    return float(value) if 0 <= value <= sys.float_info.max else None


def parse_duration(value: object) -> float:
    if (seconds := _amount(value)) is not None:
        return seconds
    text = str(value).strip().lower()
    parts = _DURATION_PART.findall(text) if len(text) < 100 else []
    if parts and not _DURATION_PART.sub("", text) and all(unit in _SECONDS for _, unit in parts):
        return float(sum(float(number) * _SECONDS[unit] for number, unit in parts))
    raise ValueError(f"'{value}' is not a duration. Write it with units, such as 30s, 45m or 1h30m.")


def parse_tokens(value: object) -> int:
    text = str(value).strip().lower()
    if _GROUPED.fullmatch(text):
        return int(re.sub(r"\D", "", text))
    scale = {"k": 10**3, "m": 10**6, "b": 10**9}.get(text[-1:], 1)
    number = _amount(text[:-1] if scale > 1 else text)
    # "200.000" is two hundred thousand in much of the world, so a bare fraction is refused.
    fraction = scale == 1 and isinstance(value, str) and re.fullmatch(r"\d*\.\d+", text)
    if number is None or fraction or math.isinf(number * scale):
        raise ValueError(f"'{value}' is not a token count. Write it as 20000, 500k or 4M.")
    return round(number * scale)


def parse_dollars(value: object) -> float:
    amount = _amount(value.strip().removeprefix("$") if isinstance(value, str) else value)
    if amount is None:
        raise ValueError(f"'{value}' is not an amount of dollars. Write it as 5 or 0.50.")
    return amount


_NUMBER_OR_TEXT = WithJsonSchema({"type": ["number", "string"]})
Duration = Annotated[float, BeforeValidator(parse_duration), _NUMBER_OR_TEXT]
Tokens = Annotated[int, BeforeValidator(parse_tokens), _NUMBER_OR_TEXT]
Dollars = Annotated[float, BeforeValidator(parse_dollars), _NUMBER_OR_TEXT]


def format_duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f}s".replace(".0s", "s")
    minutes, rest = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    parts = [(days, "d"), (hours, "h"), (minutes, "m"), (0 if days or hours else rest, "s")]
    return "".join(f"{count}{unit}" for count, unit in parts if count)


def format_tokens(tokens: float) -> str:
    for scale, suffix in ((10**6, "M"), (10**3, "k")):
        if tokens >= max(1000, scale - 50):
            return f"{tokens / scale:.1f}".removesuffix(".0") + suffix
    return str(int(tokens))


def format_dollars(usd: float) -> str:
    # Rounded first as in JSON, and half a cent up, so that the web view shows the same cent.
    return f"${round(usd, 8) + 1e-9:.{4 if 0 < usd < 0.1 else 2}f}"


def format_cost(usd: float, *, is_whole: bool, unknown: str = "price unknown") -> str:
    """`usd` leaves out the calls that have no price."""
    if is_whole:
        return format_dollars(usd)
    return f"at least {format_dollars(usd)}" if usd else unknown


def format_time(moment: datetime | float, zone: tzinfo | None = None) -> str:
    """For people: in this machine's zone, unless another is given."""
    aware = moment if isinstance(moment, datetime) else datetime.fromtimestamp(moment, UTC)
    return f"{aware.astimezone(zone):%a %Y-%m-%d %H:%M %Z}"
