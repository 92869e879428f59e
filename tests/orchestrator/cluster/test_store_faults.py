"""The PostgreSQL store under takeovers, lost connections, restarts and damage."""

import asyncio
import os
import random
from dataclasses import replace

import pytest

from mewcode.base.errors import JournalError
from mewcode.journal.postgres import PostgresStore, schema
from mewcode.journal.store import LeaseLost, Record, RunEntry
from support.postgres import PASSWORD
from support.relay import Relay

pytestmark = pytest.mark.cluster
ENTRY = RunEntry("run", "test", "/project", 0, 0)


def record(seq, value="value"):
    return Record(seq, "result", f"step/{seq}", 0, 0, {"value": value})


@pytest.fixture
async def connect(database_url):
    opened = []

    def connect(url=database_url):
        opened.append(PostgresStore(url))
        return opened[-1]

    yield connect
    for store in opened:
        await store.close()


@pytest.fixture
async def client(connect):
    """It has queued the run as dispatch 1."""
    client = connect()
    await client.acquire("run")
    await client.append("run", [record(1)], ENTRY)
    assert await client.dispatch("run") == 1
    return client


@pytest.fixture
async def relay(postgres, database_url):
    async with Relay(postgres.port) as relay:
        relay.url = database_url.replace(f":{postgres.port}/", f":{relay.port}/")
        yield relay


async def working(store, dispatch=1, attempt=1):
    worker = store.leased("run", dispatch, attempt)
    assert await worker.acquire("run")
    return worker


async def eventually(ask):
    async with asyncio.timeout(60):
        while not await ask():
            await asyncio.sleep(0.05)


@pytest.mark.parametrize("fence", [(1, 3), (2, 1)])
async def test_a_replaced_worker_changes_nothing_and_cannot_come_back(client, connect, fence):
    old = await working(connect(), 1, 2)
    new = await working(connect(), *fence)
    await client.post("run", "ticket", {"kind": "paused"})
    for change in (
        old.append("run", [record(2, "stale")], replace(ENTRY, status="failed")),
        old.write_state("scope", {"a": 1}),
        old.put_blob("run", "pack", b"stale"),
        old.collect("run"),
        old.delete("run"),
    ):
        with pytest.raises(LeaseLost):
            await change
    assert old.lost
    await old.release("run")
    assert not await old.acquire("run")
    assert await client.lease("run") == (*fence, "held")
    await new.append("run", [record(2)], None)
    assert (await new.read("run"), await new.entry("run")) == ([record(1), record(2)], ENTRY)
    assert (await new.read_state("scope"), await new.blob_names("run")) == ({}, [])
    assert await new.collect("run") == [{"kind": "paused"}]


async def test_what_a_successor_reads_is_all_that_was_written(client, connect):
    """Each worker writes flat out while the next takes over."""

    async def write(worker, seq):
        with pytest.raises(LeaseLost):
            while True:
                await worker.append("run", [record(seq := seq + 1)], None)
        return seq - 1

    stores, writing = [connect(), connect()], None
    for attempt in range(1, 30):
        worker = await working(stores[attempt % 2], 1, attempt)
        seen = len(await worker.read("run"))
        assert writing is None or await writing == seen
        writing = asyncio.create_task(write(worker, seen))
        await asyncio.sleep(random.Random(attempt).random() / 100)
    await working(client, 2, 1)
    assert await writing == len(await client.read("run"))


async def test_a_run_is_owned_from_its_dispatch_until_a_worker_halts_it(client, connect):
    assert await client.is_owned("run")
    first = await working(connect())
    assert not await client.acquire("run")
    first.will_retry = True
    await first.release("run")
    assert await client.is_owned("run")
    second = await working(connect(), 1, 2)
    await second.append("run", [record(2)], replace(ENTRY, status="waiting"))
    await second.release("run")
    assert not await client.is_owned("run")


async def test_a_look_keeps_a_dispatch_and_a_cancellation_voids_it(client, connect):
    assert await client.acquire("run")
    await client.release("run")
    assert await client.is_owned("run")
    await client.acquire("run")
    await client.append("run", [record(2)], replace(ENTRY, status="cancelled"))
    await client.release("run")
    assert not await connect().leased("run", 1, 7).acquire("run")
    assert not await client.is_owned("run")


async def test_a_withdrawn_dispatch_is_refused_and_a_later_one_stands(client, connect):
    await client.withdraw("run", 1)
    assert not await client.is_owned("run") and not await connect().leased("run", 1, 1).acquire("run")
    await client.acquire("run")
    later = await client.dispatch("run")
    await client.withdraw("run", 1)
    assert await client.lease("run") == (later, 0, "queued")


async def test_a_dispatch_whose_reply_is_lost_counts_once(client, connect, relay):
    command = connect(relay.url)
    await command.acquire("run")
    relay.arm("lose reply", command._held["run"].holder.encode())
    assert await command.dispatch("run") == 2 and relay.struck.is_set()


async def test_a_dispatch_from_before_a_deletion_is_refused(client, connect):
    await client.acquire("run")
    await client.delete("run")
    await client.append("run", [record(1)], ENTRY)
    await client.release("run")
    assert not await connect().leased("run", 1, 9).acquire("run")
    await client.acquire("run")
    await working(connect(), await client.dispatch("run"))


async def test_a_worker_takes_no_run_but_its_own(client, connect):
    await client.acquire("other")
    assert not await (await working(connect())).acquire("other")


async def test_an_owner_that_is_gone_keeps_nobody_out(client, connect):
    command, other = connect(), connect()
    await command.acquire("other")
    await working(other)
    for gone in (command, other):
        await gone.close()
    await eventually(lambda: client.acquire("other"))
    assert await client.is_owned("run")
    await eventually(lambda: client.acquire("run"))


async def test_a_frozen_command_does_not_keep_the_worker_out(client, connect):
    await client.acquire("run")
    await working(connect())
    with pytest.raises(LeaseLost):
        await client.append("run", [record(2)], None)


@pytest.mark.parametrize("fault", ["lose request", "lose reply", "delay"])
async def test_an_append_with_an_unknown_outcome_is_written_once(client, connect, relay, fault):
    worker = await working(connect(relay.url))
    relay.arm(fault, b"step/2")
    records = [record(2, "x" * 5000), record(3)]
    await worker.append("run", records, None)
    await worker.append("run", [record(4)], None)
    assert relay.struck.is_set()
    if fault == "delay":
        await relay.deliver_late()
    assert await client.read("run") == [record(1), *records, record(4)]


@pytest.mark.parametrize(("fault", "written"), [("stall", 1), ("stall at the end", 1), ("deafen", 2)])
async def test_a_worker_frozen_in_an_append_holds_nobody_up(client, connect, relay, fault, written):
    frozen = await working(connect(relay.url))
    relay.arm(fault, b"step/2")
    stuck = asyncio.create_task(frozen.append("run", [record(2)], None))
    await relay.struck.wait()
    if fault == "stall at the end":
        writing = "SELECT FROM pg_stat_activity WHERE backend_xid IS NOT NULL AND wait_event = 'ClientRead'"
        await eventually(lambda: client._run(writing))
    async with asyncio.timeout(60):
        live = await working(connect(), 1, 2)
        assert len(await live.read("run")) == written
        await live.append("run", [record(written + 1)], None)
    assert not stuck.done()
    stuck.cancel()


@pytest.mark.parametrize("mode", ["fast", "immediate"])
async def test_a_restart_loses_nothing(client, connect, postgres, mode):
    worker, seq = await working(connect()), 1
    restart = asyncio.create_task(asyncio.to_thread(postgres.restart, mode))
    while not restart.done():
        await worker.append("run", [record(seq := seq + 1)], None)
    assert not await client.acquire("run")
    await worker.append("run", [record(seq + 1)], None)
    assert await client.read("run") == [record(each) for each in range(1, seq + 2)]


async def test_a_long_outage_is_given_up_and_the_run_stays_queued(client, connect, postgres):
    shared = connect()
    worker = await working(shared)
    worker.patience, worker.will_retry = 0.2, True
    postgres.stop()
    with pytest.raises(JournalError, match="Cannot reach the cluster's database"):
        await worker.append("run", [record(2)], None)
    await worker.release("run")
    assert not worker.lost
    postgres.start()
    assert await shared.lease("run") == (1, 1, "queued")


async def test_large_values_and_blobs_are_written_once(client, connect, relay, postgres, database_url):
    worker, large, pack = await working(connect(relay.url)), os.urandom(2**19).hex(), os.urandom(2**20)
    for seq in (2, 3, 4):
        await worker.append("run", [record(seq, [large, large])], None)
    assert relay.bytes_sent < len(large)
    successor = await working(connect(), 1, 2)
    await successor.append("run", [record(5, large)], None)
    assert postgres.sql(database_url, "SELECT count(*) FROM mewcode.large_values") == "1"
    for name, content in [("z\0", pack), ("a", b""), ("z\0", b"again")]:
        await successor.put_blob("run", name, content)
    assert (await client.blob_names("run"), await client.read_blob("run", "z\0")) == (["z\0", "a"], pack)
    await successor.delete("run")
    for table in ("runs", "records", "large_values", "blobs"):
        assert postgres.sql(database_url, f"SELECT count(*) FROM mewcode.{table}") == "0"


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM mewcode.records WHERE seq = 2",
        "DELETE FROM mewcode.records WHERE seq = 3",
        "UPDATE mewcode.records SET key = 'other' WHERE seq = 2",
        "UPDATE mewcode.large_values SET content = substr(content, 1, 20)",
        "DELETE FROM mewcode.large_values",
    ],
)
async def test_damage_is_reported(client, postgres, database_url, damage):
    await (await working(client)).append("run", [record(2, "猫" * 5000), record(3)], None)
    postgres.sql(database_url, damage)
    with pytest.raises(JournalError, match="is damaged"):
        await client.read("run")


async def test_a_worker_notices_a_server_that_went_back_in_time(client, postgres, database_url):
    worker = await working(client)
    await worker.append("run", [record(2)], None)
    postgres.sql(database_url, "DELETE FROM mewcode.records WHERE seq = 2; UPDATE mewcode.leases SET seq = 1")
    with pytest.raises(JournalError, match="should have 2 records, and has 1"):
        await worker.append("run", [record(3)], None)


async def test_workers_that_start_together_migrate_once(connect, postgres, database_url, monkeypatch):
    await asyncio.gather(*(connect().check() for _ in range(8)))
    later = "CREATE TABLE mewcode.later AS SELECT 1 AS once"
    with monkeypatch.context() as patch:
        patch.setattr(schema, "MIGRATIONS", [*schema.MIGRATIONS, later, "SELECT 1 / 0"])
        with pytest.raises(JournalError, match="division by zero"):
            await connect().check()
        assert postgres.sql(database_url, "SELECT to_regclass('mewcode.later')") == ""
        schema.MIGRATIONS.pop()
        await asyncio.gather(*(connect().check() for _ in range(8)))
    assert postgres.sql(database_url, "TABLE mewcode.later") == "1"
    with pytest.raises(JournalError, match="Upgrade MewCode"):
        await connect().check()


async def test_a_user_needs_only_the_schema(connect, postgres, database_url):
    postgres.sql(database_url, f"CREATE USER modest PASSWORD 'p@ss/{PASSWORD}'")
    url = database_url.replace("mewcode:", "modest:p%40ss%2F")
    with pytest.raises(JournalError, match=r"permission denied.*schema `mewcode`"):
        await connect(url).check()
    postgres.sql(database_url, "CREATE SCHEMA mewcode AUTHORIZATION modest")
    assert await connect(url).acquire("run")
    assert not await connect().acquire("run")
    assert await connect().acquire("other") and not await connect(url).acquire("other")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [(PASSWORD, f"{PASSWORD}x", "password authentication failed"), ("/test", "/none", "does not exist")],
)
async def test_a_refusal_names_its_cause_and_no_password(connect, database_url, old, new, cause):
    with pytest.raises(JournalError, match=cause) as refusal:
        await connect(database_url.replace(old, new)).check()
    assert PASSWORD not in str(refusal.value)
