"""Reads a cron expression as Vixie cron does."""

import re
from calendar import monthrange
from dataclasses import dataclass
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

from mewcode.base.errors import suggest

ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_LAST = 0
_PART = re.compile(r"(?:\*|(\d+|[a-z]+)(?:-(\d+|[a-z]+))?(?:#([1-5]))?)(?:/(\d+))?", re.ASCII)
# Dates and weekdays repeat within this time, also across the end of a century.
_CYCLE_DAYS = 40 * 366


class _Field(NamedTuple):
    name: str
    low: int
    high: int
    advice: str
    words: str = ""


_DAY = _Field("day of the month", 1, 31, ", or L for the last")
_WEEKDAY = _Field("day of the week", 0, 7, ", or sun to sat", "sun mon tue wed thu fri sat")
_FIELDS = (
    _Field("minute", 0, 59, ""),
    _Field("hour", 0, 23, ""),
    _DAY,
    _Field("month", 1, 12, ", or jan to dec", "jan feb mar apr may jun jul aug sep oct nov dec"),
    _WEEKDAY,
)


@dataclass(frozen=True)
class CronExpression:
    minutes: frozenset[int]
    hours: frozenset[int]
    days: frozenset[int]
    months: frozenset[int]
    weekdays: frozenset[int]
    """From 0 for Sunday. The second Monday is 1 + 2 * 7."""
    has_fixed_time: bool
    takes_either_day: bool

    def day_after(self, day: date) -> date:
        later = (day + timedelta(days=number) for number in range(1, _CYCLE_DAYS))
        if found := next(filter(self._fires_on, later), None):
            return found
        raise ValueError("never comes. Check its day against its month.")

    def _fires_on(self, day: date) -> bool:
        if day.month not in self.months:
            return False
        weekday, is_last = day.isoweekday() % 7, day.day == monthrange(day.year, day.month)[1]
        by_date = day.day in self.days or (is_last and _LAST in self.days)
        by_weekday = not self.weekdays.isdisjoint((weekday, weekday + (day.day + 6) // 7 * 7))
        return (by_date or by_weekday) if self.takes_either_day else (by_date and by_weekday)


@lru_cache(maxsize=256)
def parse_cron(text: str) -> CronExpression:
    """Raises ValueError, with a hint after the first sentence."""
    if text.startswith("@") and text.lower() not in ALIASES:
        raise ValueError(f"there is no alias '{text[:60]}'. {suggest(text, ALIASES)}")
    written = ALIASES.get(text.lower(), text).split()
    if len(written) != len(_FIELDS) or len(text) > 500:
        raise ValueError(
            f"'{text[:60]}' is not five cron fields. Write minute, hour, day, month and weekday, "
            'such as "0 2 * * *", or an alias such as "@daily".'
        )
    minutes, hours, days, months, weekdays = map(_values, _FIELDS, written)
    # Only the first character counts, so `*/2` is a star too.
    stars = [each.startswith("*") for each in written]
    return CronExpression(
        minutes, hours, days, months, weekdays, not any(stars[:2]), not (stars[2] or stars[4])
    )


def _values(field: _Field, text: str) -> frozenset[int]:
    try:
        return frozenset(value for part in text.lower().split(",") for value in _part(field, part))
    except ValueError:
        allowed = f"{field.low} to {field.high}{field.advice}"
        raise ValueError(
            f"the {field.name} cannot be '{text[:60]}'. Use {allowed}, with *, commas, - or /."
        ) from None


def _part(field: _Field, text: str) -> list[int]:
    if field is _DAY and text == "l":
        return [_LAST]
    if not (found := _PART.fullmatch(text)) or (found[3] and field is not _WEEKDAY):
        raise ValueError(text)
    start, end, week, step = found.groups()
    top = 6 if field is _WEEKDAY else field.high
    first = _number(field, start) if start else field.low
    last = _number(field, end) if end else first if start and not step else max(top, first)
    # A range such as 22-2 or fri-mon goes round.
    values = [*range(first, last + 1)] or [*range(first, top + 1), *range(field.low, last + 1)]
    values = values[:: int(step or 1)]
    return [each % 7 + int(week or 0) * 7 for each in values] if field is _WEEKDAY else values


def _number(field: _Field, word: str) -> int:
    if field is _DAY and word == "l":
        return field.high
    number = int(word) if word.isdecimal() else field.low + field.words.split().index(word)
    if not field.low <= number <= field.high:
        raise ValueError(word)
    return number
