"""When a cron expression fires in a time zone, through both clock changes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import cache, lru_cache
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from mewcode.errors import UsageError, suggest

ALIASES = {
    "@hourly": "0 * * * *",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@weekly": "0 0 * * 0",
    "@monthly": "0 0 1 * *",
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
}
_FIELDS = {
    "minute": ("0 to 59", r"\d+"),
    "hour": ("0 to 23", r"\d+"),
    "day of the month": ("1 to 31, or L for the last", r"\d+|l"),
    "month": ("1 to 12, or jan to dec", r"\d+|[a-z]{3}"),
    "day of the week": ("0 to 7, or sun to sat", r"(?:\d+|[a-z]{3})(?:#\d)?"),
}
_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)


@lru_cache(maxsize=256)
def checked_cron(text: str) -> str:
    """Raises ValueError, with a hint after the first sentence."""
    from croniter import croniter

    text = " ".join(text.split())
    if text.startswith("@") and text.lower() not in ALIASES:
        raise ValueError(f"there is no alias '{text[:60]}'. {suggest(text, ALIASES)}")
    fields = _fields(text)
    if len(fields) != len(_FIELDS) or len(text) > 500:
        raise ValueError(
            f"'{text[:60]}' is not five cron fields. Write minute, hour, day, month and weekday, "
            'such as "0 2 * * *", or an alias such as "@daily".'
        )
    for index, (field, (name, (allowed, value))) in enumerate(zip(fields, _FIELDS.items(), strict=True)):
        # croniter also takes random and hashed fields, on which two schedulers would disagree.
        part = rf"(?:\*|(?:{value})(?:-(?:{value}))?)(?:/\d+)?"
        alone = " ".join(field if place == index else "*" for place in range(len(fields)))
        if not re.fullmatch(rf"{part}(?:,{part})*", field, re.A | re.I) or not croniter.is_valid(alone):
            raise ValueError(f"the {name} cannot be '{field[:60]}'. Use {allowed}, with *, commas, - or /.")
    try:
        _day_after(" ".join(fields[2:]), date(2000, 1, 1))
    except ValueError:
        raise ValueError(f"'{text}' never comes. Check its day against its month.") from None
    return text


def checked_zone(name: str) -> str:
    # `localtime` would change its meaning with the machine's setting.
    if re.fullmatch(r"[A-Z][\w+/-]{0,60}", name, re.ASCII):
        with suppress(KeyError, ValueError, OSError):
            return ZoneInfo(name).key
    known = available_timezones() - {"localtime"}
    by_city = [zone for zone in sorted(known) if zone.lower().endswith("/" + name.lower().replace(" ", "_"))]
    close = f"Did you mean '{by_city[0]}'?" if by_city else suggest(name, known)
    hint = close if close.startswith("Did") else "Use a name such as Europe/Berlin or UTC."
    raise ValueError(f"there is no time zone '{name[:60]}'. {hint}")


def machine_zone() -> str:
    if "TZ" in os.environ:
        candidates = [os.environ["TZ"].removeprefix(":") or "UTC"]
    elif not os.path.exists("/etc/localtime"):
        return "UTC"
    else:
        candidates = ["/etc/localtime"]
        with suppress(OSError):
            candidates.append(Path("/etc/timezone").read_text(encoding="utf-8").strip())
    for candidate in candidates:
        name = os.path.realpath(candidate) if candidate.startswith("/") else candidate
        with suppress(ValueError):
            return checked_zone(re.sub(r".*/zoneinfo[^/]*/", "", name))
    raise UsageError("This machine's time zone has no name. Give the schedule one: timezone: Europe/Berlin")


def times_after(cron: str, zone: str, after: datetime) -> Iterator[datetime]:
    """In UTC, strictly increasing.

    croniter sees only dates and fields: given a zone, it fires a fixed time twice in a repeated hour.
    """
    minutes, hours, *days = _fields(cron)
    day, last = after.astimezone(ZoneInfo(zone)).date() - 2 * _DAY, after
    while True:
        day = _day_after(" ".join(days), day)
        for moment in _times_on(minutes, hours, zone, day):
            if moment > last:
                yield (last := moment)


def clock_times(cron: str, zone: str, day: date) -> list[time]:
    """What the zone's clock would show at each firing on that day, whichever days the expression names."""
    minutes, hours, *_ = _fields(cron)
    return [moment.astimezone(ZoneInfo(zone)).time() for moment in _times_on(minutes, hours, zone, day)]


def latest_times(cron: str, zone: str, after: datetime, until: datetime, limit: int) -> list[datetime]:
    """The last `limit` times in (after, until], without walking through all of a long gap."""
    window = _DAY
    while True:
        start, found = max(after, until - window), []
        for moment in times_after(cron, zone, start):
            if moment > until:
                break
            found.append(moment)
        if len(found) >= limit or start == after:
            return found[-limit:]
        window *= 4


def parse_time(text: str, zone: str) -> datetime:
    """In UTC. A time without an offset is read in `zone`."""
    with suppress(ValueError, OverflowError):
        moment = datetime.fromisoformat(text.strip())
        if 1970 <= moment.year <= 3000:
            return (moment if moment.tzinfo else moment.replace(tzinfo=ZoneInfo(zone))).astimezone(UTC)
    raise UsageError(
        f"'{text}' is not a time from 1970 to 3000. Write it as 2027-03-14T02:30, or with Z or +01:00."
    )


def _fields(cron: str) -> list[str]:
    return ALIASES.get(cron.lower(), cron).split()


@lru_cache(maxsize=1024)
def _day_after(days: str, day: date) -> date:
    from croniter import croniter

    found: datetime = croniter(f"0 0 {days}", datetime.combine(day, time())).get_next(datetime)
    return found.date()


@cache
def _clock_times(minutes: str, hours: str) -> list[time]:
    from croniter import croniter

    fields = croniter.expand(f"{minutes} {hours} * * *")[0]
    each_minute, each_hour = (
        range(size) if "*" in values else [int(value) for value in values]
        for values, size in zip(fields, (60, 24), strict=False)
    )
    return [time(hour, minute) for hour in each_hour for minute in each_minute]


@lru_cache(maxsize=256)
def _times_on(minutes: str, hours: str, zone: str, day: date) -> list[datetime]:
    """As in Vixie cron, a job has a fixed time unless its minute or hour starts with `*`."""
    is_fixed, found = "*" not in (minutes[0], hours[0]), set()
    for clock in _clock_times(minutes, hours):
        wall = datetime.combine(day, clock, ZoneInfo(zone))
        while is_fixed and not _instants(wall):
            wall += _MINUTE
        found.update(_instants(wall)[: 1 if is_fixed else 2])
    return sorted(found)


def _instants(wall: datetime) -> list[datetime]:
    """When the clock shows this: never in a skipped hour, and twice in a repeated one."""
    first, second = (wall.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
    return [] if first > second else [first] if first == second else [first, second]
