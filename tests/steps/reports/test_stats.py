import json
import sqlite3
import time

import pytest

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.base.usage import Usage
from mewcode.engine.fork import copy_run
from mewcode.engine.resume import Resume
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import Record, RunEntry
from mewcode_cli.common.display.stats import stats_text
from mewcode_cli.common.options import parse_since
from mewcode_steps.reports.metrics import FILE, GROUPS, collect_stats

DAY = 86_400
NOON = 20_000 * DAY + DAY / 2
READ = {"ReadFile": {"file_path": "notes.txt"}}
WRITE = {"WriteFile": {"file_path": "new.txt", "content": "x"}}


def flow(*phases):
    return json.dumps({"name": "job", "budget": {"tokens": "10M"}, "phases": phases})


def priced(engine, *replies, **more):
    return engine.script({"price": {"input": 3, "output": 15}, "replies": replies, **more})


@pytest.fixture
async def store():
    store = SqliteStore(paths.home())
    yield store
    await store.close()


async def stats_of(store, since=0, project=None):
    return await collect_stats(store, since, project, list(GROUPS))


async def stored_run(store, name, *rows, status="succeeded", project="/here", after=0):
    """Each row is a kind, a key, a time and the data."""
    records = [Record(n, kind, key, at, n, data) for n, (kind, key, at, data) in enumerate(rows, after + 1)]
    await store.acquire(name)
    entry = None if after else RunEntry(name, "job", project, records[0].at, records[-1].at, status)
    await store.append(name, records, entry)
    await store.release(name)


def reserve(at, model, **usage):
    return "reserve", "work/turn/1/model", at, {"model": model, "usage": usage}


def settle(at, seq, **usage):
    return "settle", "work/turn/1/model", at, {"reserve": seq, "usage": usage}


async def test_retried_work_and_side_calls_agree_with_the_ledger(engine, project, store):
    project.write("notes.txt", "text")
    first = {"attempt": 1, "turns": [{"calls": [READ, {"ReadFile": {"file_path": "gone.txt"}}]}] * 2}
    model = priced(
        engine,
        {"phase": "~agent", "turns": ["Seen."]},
        first,
        {"turns": [{"calls": [{"Agent": {"description": "Look", "prompt": "Look."}}]}, "Done."]},
    )
    phase = {"id": "work", "agent": "Go.", "max_turns": 2, "retry": 1, "tools": ["ReadFile", "Agent"]}
    outcome = await engine.run(flow(phase), model=model)

    assert outcome.status == "succeeded", outcome.error
    for _ in ("read", "cached"):
        stats = await stats_of(store)
        assert (stats.total.calls, stats.total.usage) == (5, pytest.approx(outcome.usage))
        for group in ("day", "workflow", "model", "phase", "project", "run"):
            assert [row.usage for row in stats.groups[group].values()] == [pytest.approx(outcome.usage)]
        reads = stats.groups["tool"]["ReadFile"].public()["tools"]
        assert (reads["succeeded"], reads["failed"], reads["success_rate"]) == (2, 2, 0.5)
        assert stats.total.public()["runs"]["seconds"] == pytest.approx(outcome.seconds, abs=5)


async def test_approvals_and_what_a_copy_inherited(engine, store):
    model = priced(engine, {"turns": [{"calls": [WRITE]}, {"calls": [WRITE]}, "Done."]})
    work = {"id": "work", "agent": "Go.", "permissions": {"mode": "default", "on_ask": "park"}}
    await engine.run(flow({"id": "approval", "ask": "Well?"}, work), model=model)
    await engine.answer("no")
    await stats_of(store)
    await engine.answer("no")
    source = await engine.answer("yes")
    copy = await engine.session(lambda host: copy_run(source.run_id, Resume(), host, engine.interrupt))

    stats = await stats_of(store)
    total = stats.total.public()
    assert total["approvals"] == {"approved": 1, "declined": 1}
    assert (total["tools"]["succeeded"], total["tools"]["denied"], total["runs"]["count"]) == (1, 1, 2)
    assert stats.total.usage == pytest.approx(source.usage.plus(copy.usage))
    assert stats.groups["run"][copy.run_id].public()["tools"]["count"] == 0


async def test_compactions(engine, project, store):
    for number in range(8):
        project.write(f"{number}.txt", f"words and more words {number}\n" * 400)
    turns = [*({"calls": [{"ReadFile": {"file_path": f"{n}.txt"}}]} for n in range(8)), "Done."]
    replies = [{"phase": "~compact", "turns": ["Notes."]}, {"turns": turns}]
    model = priced(engine, *replies, context_window=20_000, max_output_tokens=1024)
    outcome = await engine.run(flow({"id": "work", "agent": "Go.", "tools": ["ReadFile"]}), model=model)

    restarts = [
        each for each in (await engine.history()).under("", "result") if "restart" in each.data["value"]
    ]
    total = (await stats_of(store)).total
    assert total.public()["compactions"] == len(restarts) > 0
    assert total.usage == pytest.approx(outcome.usage)


async def test_an_unknown_price_is_never_zero_and_a_cut_off_call_counts_in_full(store):
    await stored_run(
        store,
        "a",
        reserve(NOON, "known", input_tokens=999, usd=9),
        settle(NOON, 1, input_tokens=100, cache_read_tokens=80, usd=1.5),
        reserve(NOON, "local", input_tokens=300, unpriced_tokens=300, estimated_tokens=300),
        status="running",
    )
    stats = await stats_of(store)
    total = stats.total.public()
    assert (total["usage"]["usd"], total["usage"]["known_usd"]) == (None, 1.5)
    assert (total["usage"]["cache_hit_rate"], total["runs"]["statuses"]) == (0.2, {"interrupted": 1})
    lines = [" ".join(line.split()) for line in stats_text(stats, 0, None).splitlines()]
    assert "Cost at least $1.50 (300 tokens have no known price)" in lines
    assert "local 1 300 0% 0 unknown 0 -" in lines

    await stored_run(store, "a", settle(NOON, 3, input_tokens=7, unpriced_tokens=7), after=3)
    assert (await stats_of(store)).total.usage.input_tokens == 107


async def test_since_cuts_through_a_run_and_projects_stay_apart(store):
    await stored_run(store, "a", reserve(NOON, "m", usd=1), reserve(NOON + DAY, "m", usd=2))
    await stored_run(store, "b", reserve(NOON + DAY, "m", usd=4), project="/there")
    assert [row.usage.usd for row in (await stats_of(store)).groups["day"].values()] == [1, 6]
    assert (await stats_of(store, NOON + 1, "/here")).total.usage == Usage(usd=2)
    assert (await stats_of(store, project="/here")).total.usage == Usage(usd=3)
    assert not (await stats_of(store, NOON + 2 * DAY)).total.runs


async def test_a_damaged_run_is_named_and_a_damaged_cache_is_replaced(store):
    await stored_run(store, "a", reserve(NOON, "m", usd=1))
    await stored_run(store, "b", reserve(NOON, "m", usd=2))
    await stats_of(store)
    (paths.home() / "cache" / FILE).write_text("not a database" * 100)
    db = sqlite3.connect(store.path, isolation_level=None)
    db.execute("UPDATE records SET checksum = 0 WHERE id = (SELECT min(id) FROM records)")
    db.close()
    stats = await stats_of(store)
    assert (list(stats.unreadable), stats.total.usage.usd) == (["a"], 2)


@pytest.mark.parametrize("since", ["7", "", "soon", "2026-13-01", "9999-01-01", "-3d"])
def test_a_wrong_since(since):
    with pytest.raises(UsageError, match="--since"):
        parse_since(since)


def test_since_as_a_duration_or_a_date():
    assert parse_since("7d") == pytest.approx(time.time() - 7 * DAY, abs=60)
    assert parse_since("2024-10-04T12:00Z") == NOON


async def test_the_command(store, project):
    await stored_run(store, "a", reserve(NOON, "m", usd=1), project=str(project.path.resolve()))
    await stored_run(store, "b", reserve(NOON, "m", usd=2), project="/there")
    printed = project.run("stats", "--by", "day,model", "--json").json
    assert (printed["total"]["usage"]["usd"], list(printed["by"])) == (1, ["day", "model"])
