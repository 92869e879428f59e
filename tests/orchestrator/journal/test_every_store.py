"""What the journal asks of a database, on SQLite and on PostgreSQL."""

import asyncio
from dataclasses import replace

import pytest

from mewcode.base.errors import JournalError, UsageError
from mewcode.base.secrets import Secrets
from mewcode.journal.history import find_run
from mewcode.journal.journal import Journal
from mewcode.journal.postgres import PostgresStore
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import Record, RunEntry, scope_of_run
from support.postgres import database_url, postgres  # noqa: F401

ENTRY = RunEntry("Run", "test", "/project", 1.5, 2.5)
TEXTS = ["", "nul\0here", "猫 🐈", "\\u0041 \\", "'; --%_", "\r\n", "".join(map(chr, range(0x4E00, 0x6E00)))]


def record(seq, value="é猫"):
    return Record(seq, "result", f"step/{seq}", 1_800_000_000.123, seq / 1000, {"value": value})


@pytest.fixture(params=["sqlite", pytest.param("postgres", marks=pytest.mark.cluster)])
async def connect(request, tmp_path):
    """Each call gives the store as another process would open it."""
    url = request.getfixturevalue("database_url") if request.param == "postgres" else None
    opened = []

    def connect():
        opened.append(PostgresStore(url) if url else SqliteStore(tmp_path / "home"))
        return opened[-1]

    yield connect
    for store in opened:
        await store.close()


@pytest.fixture
async def store(connect):
    store = connect()
    assert await store.acquire("Run")
    await store.append("Run", [record(1)], ENTRY)
    return store


async def add(store, run_id, project="/project"):
    assert await store.acquire(run_id)
    await store.append(run_id, [record(1)], replace(ENTRY, id=run_id, project=project))
    await store.release(run_id)


async def test_records_come_back_in_order_for_anyone(store, connect):
    records = [record(seq, [seq, None, {"a": 1e300}]) for seq in range(2, 2500)]
    await store.append("Run", records, None)
    other = connect()
    assert await other.read("run") == [record(1), *records]
    assert await other.read("RUN", after=2497) == records[-2:]
    assert await other.read("run", after=2499) == await other.read("unknown") == []


async def test_any_text_is_kept(store):
    for seq, text in enumerate(TEXTS, 2):
        values = {text: text, "large": [f"{text}\udcff\0" * (5000 // (len(text) + 2) + 1)], "lone": "\ud83d"}
        written = Record(seq, "result", text, 0, 0, values)
        await store.append("Run", [written], None)
        assert await store.read("Run", seq - 1) == [written]
        await store.write_state(text, {text: values})
        assert await store.read_state(text) == {text: values}
        await store.post("Run", "ticket", values)
        assert await store.collect("Run") == [values]
        await add(store, f"in-{seq}", project=text)
        assert [(each.id, each.project) for each in await store.entries(text)] == [(f"in-{seq}", text)]
        assert await store.entry(text) is None


async def test_a_folder_whose_name_is_not_utf8_finds_its_runs(store):
    await add(store, "odd", project="/caf\udce9")
    assert [each.id for each in await store.entries("/caf\udce9")] == ["odd"]


async def test_an_entry_changes_with_its_records(store):
    ended = replace(ENTRY, status="succeeded", updated=9.0, usage={"usd": 0.25})
    await store.append("Run", [record(2)], ended)
    assert await store.entry("rUN") == ended


async def test_a_refused_append_leaves_nothing(store):
    with pytest.raises(JournalError):
        await store.append("Run", [record(1, "again"), record(2)], replace(ENTRY, status="failed"))
    assert (await store.read("Run"), await store.entry("Run")) == ([record(1)], ENTRY)


async def test_records_need_an_entry(store):
    await store.acquire("new")
    with pytest.raises(JournalError, match="no longer in it"):
        await store.append("new", [record(1)], None)


async def test_entries_are_newest_first_by_project_and_prefix(store):
    for run_id, project in [("a_1", "/a"), ("Az2", "/b"), ("a_3", "/a"), ("b", "/a")]:
        await add(store, run_id, project)

    async def ids(*arguments, **named):
        return [each.id for each in await store.entries(*arguments, **named)]

    assert await ids() == ["b", "a_3", "Az2", "a_1", "Run"]
    assert await ids("/a", 2) == ["b", "a_3"]
    assert await ids(prefix="A_") == ["a_3", "a_1"]
    assert await ids("/b", prefix="a") == await ids(prefix="aZ") == ["Az2"]
    assert await ids(prefix="%") == []
    assert (await find_run(store, "az")).status == "interrupted"
    with pytest.raises(UsageError, match="Several runs start with 'a_': a_3, a_1"):
        await find_run(store, "a_")
    with pytest.raises(UsageError, match="Did you mean 'Run'"):
        await find_run(store, "rum")


async def test_one_owner_at_a_time(store, connect):
    rivals = [connect() for _ in range(4)]
    assert await rivals[0].is_owned("run") and not await rivals[0].is_owned("another")
    assert not await store.acquire("Run")
    await store.release("Run")
    assert not await rivals[0].is_owned("run")
    assert sum(await asyncio.gather(*(rival.acquire("RUN") for rival in rivals))) == 1


async def test_requests_are_collected_once_and_can_be_taken_back(store, connect):
    sender = connect()
    for ticket, request in [("b", {"n": 1}), ("a", {"n": 2}), ("b", {"n": 3}), ("c", {}), ("c", None)]:
        await sender.post("run", ticket, request)
    await sender.post("another", "a", {"n": 4})
    assert await store.collect("Run") == [{"n": 2}, {"n": 3}]
    assert await store.collect("Run") == []


async def test_state_is_set_name_by_name(store, connect):
    await store.write_state("scope", {"a": 1, "b": None})
    await connect().write_state("scope", {"a": [2]})
    await store.write_state("scope", {})
    assert (await store.read_state("scope"), await store.read_state("Scope")) == ({"a": [2], "b": None}, {})


async def test_a_deleted_run_is_gone_and_its_id_is_free(store):
    large = "x" * 5000
    await add(store, "other")
    await store.append("Run", [record(2, large)], None)
    for scope in (scope_of_run("Run"), "kept"):
        await store.write_state(scope, {"a": 1})
    await store.delete("Run")
    await store.compact()
    assert (await store.entry("Run"), await store.read("Run")) == (None, [])
    assert (await store.read_state(scope_of_run("Run")), await store.read_state("kept")) == ({}, {"a": 1})
    await store.append("Run", [record(1, large)], ENTRY)
    assert (await store.read("Run"), await store.read("other")) == ([record(1, large)], [record(1)])


async def test_a_journal_replays_what_many_branches_recorded(store, connect):
    journal = Journal(store, "Run", await store.read("Run"), Secrets())

    async def branch(key):
        await journal.intend(key, {})
        journal.record("result", key, {"value": key})

    await asyncio.gather(*(branch(f"branch/{number}") for number in range(50)))
    await journal.flush()
    replayed = Journal(store, "Run", await connect().read("Run"), Secrets())
    assert len(replayed.under("branch")) == 100 and replayed.under("") == journal.under("")
