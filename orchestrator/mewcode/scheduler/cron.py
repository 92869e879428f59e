"""When a cron expression fires in a time zone, through both clock changes."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta
from functools import lru_cache
from itertools import product
from pathlib import Path
from zoneinfo import ZoneInfo, available_timezones

from mewcode.base.errors import UsageError, suggest
from mewcode.scheduler.expression import CronExpression, parse_cron

_MINUTE, _DAY = timedelta(minutes=1), timedelta(days=1)


def checked_cron(text: str) -> str:
    """Raises ValueError, with a hint after the first sentence."""
    expression = parse_cron(text := " ".join(text.split()))
    try:
        expression.day_after(date(2000, 1, 1))
    except ValueError as error:
        raise ValueError(f"'{text}' {error}") from None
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
    """In UTC, strictly increasing."""
    expression = parse_cron(cron)
    day, last = after.astimezone(ZoneInfo(zone)).date() - 2 * _DAY, after
    while True:
        day = expression.day_after(day)
        for moment in _times_on(expression, zone, day):
            if moment > last:
                yield (last := moment)


def clock_times(cron: str, zone: str, day: date) -> list[time]:
    """What the zone's clock would show at each firing on that day, whichever days the expression names."""
    return [moment.astimezone(ZoneInfo(zone)).time() for moment in _times_on(parse_cron(cron), zone, day)]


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


@lru_cache(maxsize=256)
def _times_on(expression: CronExpression, zone: str, day: date) -> list[datetime]:
    """As in Vixie cron, a job with a fixed time fires once, however the clock changes."""
    is_fixed, found = expression.has_fixed_time, set()
    for hour, minute in product(expression.hours, expression.minutes):
        wall = datetime.combine(day, time(hour, minute), ZoneInfo(zone))
        while is_fixed and not _instants(wall):
            wall += _MINUTE
        found.update(_instants(wall)[: 1 if is_fixed else 2])
    return sorted(found)


def _instants(wall: datetime) -> list[datetime]:
    """When the clock shows this: never in a skipped hour, and twice in a repeated one."""
    first, second = (wall.replace(fold=fold).astimezone(UTC) for fold in (0, 1))
    return [] if first > second else [first] if first == second else [first, second]
