"""The real pass, registry and journal under a frozen clock. Runs are written to the journal directly."""

import sqlite3
import time
from collections import Counter
from dataclasses import replace
from datetime import UTC, date, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from freezegun import freeze_time

from mewcode.base import paths
from mewcode.base.errors import JournalError, UsageError
from mewcode.base.units import format_time
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import Record, RunEntry
from mewcode.scheduler.caps import allowance_left
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.schedule_file import schedule_from
from mewcode.scheduler.schedules import add_schedule, pause_schedule, remove_schedule, resume_schedule
from mewcode.scheduler.tick import Scheduler


class Night:
    def __init__(self, project, clock, registry):
        self.project, self.clock, self.registry = project, clock, registry
        self.store = SqliteStore(paths.home())
        # A year of syncs would take minutes.
        for db in (self.store._db, registry._db):
            db.execute("PRAGMA synchronous = OFF")
        self.started, self.news = [], []
        project.write("w.yaml", "phases: [{id: a, run: 'true'}]")

    def start(self, run_id):
        self.started.append(run_id)

    def is_alive(self, run_id):
        return False

    def add(self, cron="* * * * *", name="job", **keys):
        written = {"name": name, "workflow": "w.yaml", "cron": cron, "timezone": "UTC"} | keys
        return add_schedule(self.registry, schedule_from(written), self.project.path)

    async def tick(self, ends=None, usd=0, **later):
        self.clock.tick(timedelta(**later))
        before = len(self.started)
        await Scheduler(self.registry, self.store, self, self.news.append).tick()
        for run_id in self.started[before:] if ends else ():
            await self.end(run_id, ends, usd)
        return self.started[before:]

    async def end(self, run_id, status, usd=0):
        """`running` leaves it without an owner, as a kill does."""
        assert await self.store.acquire(run_id)
        seq, now = len(await self.store.read(run_id)), time.time()
        written = [("session", {"budget": {"usd": 3}})]
        written += [("end", {"status": status})] * (status != "running")
        records = [Record(seq + n, kind, "", now, 0, data) for n, (kind, data) in enumerate(written, 1)]
        await self.store.append(run_id, records, RunEntry(run_id, "w", "", now, now, status))
        await self.store.release(run_id)
        if usd:
            await Scheduler(self.registry, self.store, self, self.news.append).look()
            self.registry.save(replace(self.registry.latest_runs("job", 1)[0], spent={"usd": usd}))

    def statuses(self, name="job"):
        return [slot.status for slot in sorted(self.registry.slots(name), key=lambda slot: slot.at)]


@pytest.fixture
async def night(project):
    with (
        freeze_time("2027-01-01 00:00:30", real_asyncio=True, ignore=["_pytest"]) as clock,
        Registry() as registry,
    ):
        yield (night := Night(project, clock, registry))
        await night.store.close()


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("zone", "at", "skipped"),
    [
        ("America/New_York", ["01:30", "02:30"], date(2027, 3, 14)),
        ("Europe/Berlin", ["00:30", "02:30"], date(2027, 3, 28)),
        ("Australia/Lord_Howe", ["01:45", "02:15"], date(2027, 10, 3)),
        ("Asia/Kolkata", ["00:00"], None),
    ],
)
async def test_a_year_fires_every_slot_once(night, zone, at, skipped):
    local = ZoneInfo(zone)
    night.clock.move_to(datetime(2026, 12, 31, 23, 59, tzinfo=local).astimezone(UTC))
    for index, clock in enumerate(at):
        night.add(f"{clock[3:]} {clock[:2]} * * *", f"job{index}", timezone=zone, missed="skip")
    days = [date(2027, 1, 1) + timedelta(number) for number in range(365)]
    for day in days:
        midnight = datetime(day.year, day.month, day.day, tzinfo=local)
        if midnight.utcoffset() == midnight.replace(hour=12).utcoffset():
            minutes = [int(clock[:2]) * 60 + int(clock[3:]) for clock in at]
        else:
            minutes = range(0, 300, 5)
        for minute in minutes:
            night.clock.move_to(midnight.astimezone(UTC) + timedelta(minutes=minute, seconds=1))
            await night.tick("succeeded")
    await night.tick(minutes=1)
    assert len(night.started) == len(set(night.started)) == 365 * len(at)
    for index, clock in enumerate(at):
        moved = "02:30" if "Howe" in zone else "03:00"
        expected = [f"{day} {moved if day == skipped and clock[:2] == '02' else clock}" for day in days]
        slots = night.registry.slots(f"job{index}")
        assert [f"{slot.time.astimezone(local):%F %R}" for slot in slots] == expected
        assert {slot.status for slot in slots} == {"succeeded"}


@pytest.mark.exhaustive
@pytest.mark.parametrize("day", ["2027-03-27", "2027-10-30"])
async def test_an_hourly_job_fires_every_hour_through_a_change(night, day):
    night.clock.move_to(f"{day} 20:00:01")
    night.add("@hourly", timezone="Europe/Berlin")
    assert [len(await night.tick("succeeded", minutes=30)) for _ in range(20)] == [0, 1] * 10


@pytest.mark.parametrize(("missed", "last"), [("run_once", "starting"), ("skip", "missed")])
async def test_three_days_are_missed(night, missed, last):
    night.add("0 2 * * *", missed=missed)
    await night.tick(days=3)
    assert night.statuses() == ["missed", "missed", last]
    assert night.started == ["job-20270103T0200Z"] * (missed == "run_once")


async def test_a_long_gap_and_a_clock_set_back(night):
    night.add()
    assert len(await night.tick("succeeded", days=900)) == 1
    assert Counter(night.statuses()) == {"missed": 100, "starting": 1}
    assert not await night.tick(minutes=-3) + await night.tick(minutes=3)


@pytest.mark.parametrize("status", ["waiting", "paused"])
async def test_an_overlap_is_skipped(night, status):
    night.add()
    (first,) = await night.tick(status, minutes=1)
    for _ in range(3):
        assert not await night.tick(minutes=1)
    assert night.statuses() == [status, "skipped", "skipped", "skipped"]
    assert night.registry.slots("job")[-1].reason == f"{first} is still {status}."


async def test_the_queue_is_bounded_and_runs_in_order(night):
    night.add(overlap="queue")
    (first,) = await night.tick("waiting", minutes=1)
    for _ in range(4):
        await night.tick(minutes=1)
    assert night.statuses() == ["waiting", "queued", "queued", "queued", "skipped"]
    await night.end(first, "succeeded")
    for minute in (2, 3, 4):
        assert await night.tick("succeeded", seconds=1) == [f"job-20270101T000{minute}Z"]


async def test_caps_shrink_then_refuse_and_outlast_removal(night):
    caps = {"daily_budget": {"usd": 5}, "monthly_budget": {"usd": 6}}
    job = night.add(**caps)
    (first,) = await night.tick("waiting", minutes=1)
    await night.tick(seconds=1)
    assert allowance_left(job, night.registry.slots("job")) == {"usd": 2}
    await night.end(first, "succeeded", usd=5)
    remove_schedule(night.registry, "job")
    night.add(**caps)
    assert not await night.tick(minutes=1)
    assert "daily_budget of $5.00" in night.registry.slots("job")[-1].reason
    await night.tick(days=1)
    assert night.registry.open_slots()[0].caps == {"usd": 1}
    await night.end(night.started[-1], "succeeded", usd=1)
    assert not await night.tick(days=1)
    assert await night.tick(days=30)


async def test_it_pauses_itself_after_failures_in_a_row(night):
    night.add(pause_after_failures=2)
    for status in ("failed", "succeeded", "failed", "out_of_budget"):
        assert await night.tick(status, minutes=1)
    assert not await night.tick(minutes=1) + await night.tick(hours=1)
    assert "Paused itself after 2" in night.registry.get("job").paused
    assert "mewcode schedule resume job" in night.news[-1].text
    resume_schedule(night.registry, "job")
    assert not await night.tick(seconds=1)
    assert await night.tick(minutes=1)


async def test_resumes_are_bounded(night):
    night.add("@daily")
    await night.tick("running", days=1)
    assert [len(await night.tick("running", minutes=1)) for _ in range(5)] == [1, 1, 1, 0, 0]
    assert night.statuses() == ["abandoned"]
    assert await night.tick(days=1) == ["job-20270103T0000Z"]


async def test_a_claim_whose_process_died_is_started_again_but_not_for_ever(night):
    night.add("@daily")
    await night.tick(days=1)
    for _ in range(4):
        await night.tick(seconds=5)
    assert night.started == ["job-20270102T0000Z"] * 3
    assert night.statuses() == ["broken"]


async def test_a_paused_schedule_and_a_cancelled_run_are_left_alone(night):
    night.add()
    await night.tick("cancelled", minutes=1)
    pause_schedule(night.registry, "JOB")
    assert not await night.tick(minutes=5)
    assert night.statuses() == ["cancelled"]


async def test_a_damaged_schedule_stops_no_other(night):
    night.add(name="bad")
    night.add()
    night.registry._db.execute("UPDATE schedules SET written = '{' WHERE name = 'bad'")
    assert await night.tick(minutes=1) == ["job-20270101T0001Z"]
    assert night.statuses("bad") == ["broken"]


async def test_names_are_unique(night):
    night.add()
    with pytest.raises(UsageError, match="already"):
        night.add(name="JOB")


def test_a_newer_format_is_refused():
    db = sqlite3.connect(paths.home() / "schedules.db")
    db.execute("PRAGMA user_version = 99")
    db.close()
    with Registry() as registry, pytest.raises(JournalError, match="newer MewCode"):
        registry.schedules()


async def test_a_pass_with_the_clock_a_year_ahead_costs_only_the_night_that_it_ran(night):
    night.add("0 2 * * *", daily_budget={"usd": 1})
    assert await night.tick("succeeded", usd=1, days=365) == ["job-20271231T0200Z"]
    assert await night.tick(days=-365) == []
    assert f"The clock has gone back from {format_time(datetime(2027, 12, 31, 2, tzinfo=UTC))}" in str(
        night.news[-1]
    )
    assert await night.tick("succeeded", hours=2) == ["job-20270101T0200Z"]
    assert len(night.statuses()) == 1
    assert await night.tick("succeeded", days=360) == ["job-20271227T0200Z"]
