from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

import pytest
from cronsim import CronSim
from hypothesis import example, given
from hypothesis import strategies as st

from mewcode.base.errors import InvalidFile
from mewcode.scheduler.cron import checked_cron, machine_zone, times_after
from mewcode.scheduler.expression import parse_cron
from mewcode.scheduler.schedule_file import builtin_schedules, read_schedule

START, END = datetime(2027, 1, 1, tzinfo=UTC), datetime(2028, 1, 1, tzinfo=UTC)


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/Berlin", "Australia/Lord_Howe", "Asia/Kolkata"])
@pytest.mark.parametrize(
    "cron", ["0 0 * * *", "30 1 * * *", "15 2 * * *", "30 2 * * *", "0 */6 * * 0", "0 9 13 * 5", "0 9 L * *"]
)
def test_a_year_agrees_with_another_library(zone, cron):
    if "Howe" in zone and "*/6" in cron:
        cron = "0 0,6,12,18 * * 0"  # With `*`, cronsim loses 06:00 after a change of half an hour.
    theirs = (each.astimezone(UTC) for each in CronSim(cron, START.astimezone(ZoneInfo(zone))))
    ours = list(takewhile(END.__gt__, times_after(cron, zone, START)))
    assert ours == list(takewhile(END.__gt__, theirs))


@pytest.mark.parametrize(
    ("cron", "after", "expected"),
    [
        ("30 2 * * *", "2027-03-27T12:00Z", ["03-28 03:00+0200", "03-29 02:30+0200"]),
        ("0,30 2,3 * * *", "2027-03-27T12:00Z", ["03-28 03:00+0200", "03-28 03:30+0200"]),
        ("30 2 * * *", "2027-10-30T12:00Z", ["10-31 02:30+0200", "11-01 02:30+0100"]),
        ("30 2 * * *", "2027-10-31T02:10+01:00", ["11-01 02:30+0100"]),
        ("@hourly", "2027-10-30T23:30Z", ["10-31 02:00+0200", "10-31 02:00+0100", "10-31 03:00+0100"]),
        ("@hourly", "2027-03-27T23:30Z", ["03-28 01:00+0100", "03-28 03:00+0200"]),
        ("0 0 29 FEB *", "2027-01-01T00:00Z", ["02-29 00:00+0100"]),
    ],
)
def test_berlins_clock_changes(cron, after, expected):
    times = islice(times_after(cron, "Europe/Berlin", datetime.fromisoformat(after)), len(expected))
    assert [f"{each.astimezone(ZoneInfo('Europe/Berlin')):%m-%d %H:%M%z}" for each in times] == expected


def test_lord_howes_repeated_half_hour():
    times = islice(times_after("30 * * * *", "Australia/Lord_Howe", datetime(2027, 4, 3, 14, tzinfo=UTC)), 3)
    assert [f"{each:%R}" for each in times] == ["14:30", "15:00", "16:00"]
    six = next(times_after("0 */6 * * *", "Australia/Lord_Howe", datetime(2027, 4, 3, 14, tzinfo=UTC)))
    assert f"{six:%R}" == "19:30"


def fields_from(low, high):
    number = st.integers(low, high)
    span = st.tuples(number, number).map(lambda ends: "{}-{}".format(*sorted(ends)))
    stepped = st.builds(
        "{}/{}".format, span.filter(lambda it: len(set(it.split("-"))) > 1) | st.just("*"), st.integers(1, 13)
    )
    return st.just("*") | st.lists(number.map(str) | span | stepped, min_size=1, max_size=3).map(",".join)


@given(
    st.tuples(*(fields_from(*ends) for ends in [(0, 59), (0, 23), (1, 28), (1, 12), (0, 7)])).map(" ".join)
)
@example("0 9-9 * * *")
@example("5-5 * * * *")
@example("0 0 */2 * 1")
@example("0 0 1-31 * 1")
@example("0 0 L * *")
@example("0 0 * Jan-MAR fri#2")
def test_any_expression_agrees_with_another_library(cron):
    assert list(islice(times_after(checked_cron(cron), "UTC", START), 8)) == list(
        islice(CronSim(cron, START), 8)
    )


@pytest.mark.parametrize(
    ("cron", "plain"),
    [
        ("0 22-1 * * *", "0 22,23,0,1 * * *"),
        ("0 0 * * sat-mon", "0 0 * * 6,0,1"),
        ("0 0 * * 1/2", "0 0 * * 1,3,5"),
    ],
)
def test_forms_that_vixie_cron_lacks(cron, plain):
    assert parse_cron(cron) == parse_cron(plain)


FIELD = st.sampled_from(
    ["*", "*/2", "*/0", "0", "1-3", "5-1", "7", "31", "2,4", "L", "R", "mon", "1#2", "99", "-", "2/3", "٣"]
)


@given(st.lists(FIELD, min_size=5, max_size=5))
def test_an_expression_is_refused_or_fires_in_order(fields):
    try:
        cron = checked_cron(" ".join(fields))
    except ValueError:
        return
    times = [START, *islice(times_after(cron, "Australia/Lord_Howe", START), 4)]
    assert all(later - earlier >= timedelta(minutes=1) for earlier, later in pairwise(times))


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("cron: 0 0 30 2 *", "never comes"),
        ("cron: 0 0 0 * * *", "not five cron fields"),
        ("cron: 0 24 * * *", "the hour cannot be '24'"),
        ("cron: R 2 * * *", "the minute cannot be 'R'"),
        ("cron: '@dayly'", "Did you mean '@daily'?"),
        ("cron: */5 * * * *", "needs quotes"),
        ("timezone: berlin", "Did you mean 'Europe/Berlin'?"),
        ("timezone: ../../etc/passwd", "there is no time zone"),
        ("overlap: que", "Did you mean 'queue'?"),
        ("daily_budgt: {usd: 1}", "Did you mean 'daily_budget'?"),
        ("name: a/b", "cannot be a schedule's name"),
    ],
)
def test_a_fault_names_its_line(project, line, said):
    rest = "" if line.startswith("cron") else "cron: 0 2 * * *\n"
    with pytest.raises(InvalidFile) as raised:
        read_schedule(project.write("s.yaml", f"workflow: w\n{line}\n{rest}"))
    assert [problem.line for problem in raised.value.problems] == [2]
    assert said in str(raised.value)


def test_the_built_in_schedules_load():
    assert read_schedule(builtin_schedules()["fix-tests"]).workflow == "fix-tests"
    assert all(read_schedule(path).name == name for name, path in builtin_schedules().items())


def test_the_machines_zone(monkeypatch):
    monkeypatch.setenv("TZ", ":Asia/Kolkata")
    assert machine_zone() == "Asia/Kolkata"
