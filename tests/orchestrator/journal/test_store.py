import shutil
import sqlite3
import stat
from contextlib import closing

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.errors import JournalError
from mewcode.base.secrets import Secrets
from mewcode.journal import codec
from mewcode.journal.journal import Journal
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import Record, RunEntry

ENTRY = RunEntry("run", "test", "/project", 0, 0)
LARGE = "猫" * 5000


def record(seq, value="é猫"):
    return Record(seq, "result", f"step/{seq}", 0, 0, {"value": value})


@pytest.fixture
async def store(tmp_path):
    store = SqliteStore(tmp_path / "home")
    await store.acquire("run")
    await store.append("run", [record(1)], ENTRY)
    yield store
    await store.release("run")
    await store.close()


def alter(store, statement):
    with closing(sqlite3.connect(store.path)) as db, db:
        return db.execute(statement).fetchall()


async def reopened(home):
    other = SqliteStore(home)
    try:
        return await other.read("run")
    finally:
        await other.close()


texts = st.text(max_size=5) | st.sampled_from([LARGE, "\udcff" * 5000, "\udcff"])
values = st.recursive(
    st.none() | st.integers() | texts,
    lambda inner: st.lists(inner) | st.dictionaries(st.text(max_size=2), inner),
)


@pytest.mark.exhaustive
@given(values)
def test_any_value_is_read_back_as_written(value):
    body, blobs = codec.encode({"value": value})
    assert codec.decode(body, lambda digest: codec.unpack_blob(codec.pack_blob(blobs[digest]))) == {
        "value": value
    }


async def test_a_large_value_is_written_once_and_only_the_owner_can_read(store):
    await store.append("run", [record(2, LARGE), record(3, [LARGE])], None)
    assert await store.read("run", after=1) == [record(2, LARGE), record(3, [LARGE])]
    assert alter(store, "SELECT count(*) FROM blobs") == [(1,)]
    files = [store.path.parent, *store.path.parent.glob("journal.db*")]
    assert {stat.S_IMODE(file.stat().st_mode) & 0o077 for file in files} == {0}


async def test_one_owner_at_a_time(store):
    other = SqliteStore(store.path.parent)
    assert await other.is_owned("run") and not await other.acquire("RUN")
    assert not await other.is_owned("another")


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM records WHERE key = 'step/2'",
        "UPDATE records SET body = CAST('[{\"value\":1},[]]' AS BLOB) WHERE key = 'step/2'",
        "UPDATE records SET key = 'step/9' WHERE key = 'step/2'",
        "UPDATE blobs SET content = substr(content, 1, 20)",
        "DELETE FROM blobs",
        "DELETE FROM records WHERE key > 'step/1'",
    ],
)
async def test_damage_is_reported(store, damage):
    for seq in (2, 3, 4):
        await store.append("run", [record(seq, LARGE)], None)
    alter(store, damage)
    with pytest.raises(JournalError, match="is damaged"):
        await store.read("run")


async def test_a_torn_last_write_loses_only_itself_and_earlier_damage_is_reported(store, tmp_path):
    log, sizes = store.path.with_name("journal.db-wal"), []
    for seq in (2, 3, 4):
        await store.append("run", [record(seq)], None)
        sizes.append(log.stat().st_size)

    def cut_at(size):
        copy = shutil.copytree(
            store.path.parent, tmp_path / str(size), ignore=shutil.ignore_patterns("*-shm")
        )
        (copy / log.name).write_bytes(log.read_bytes()[:size])
        return copy

    inside_record = log.read_bytes().index(b"step/4", sizes[1])
    for size in sorted({*range(sizes[1], sizes[2], 211), *range(inside_record, inside_record + 40)}):
        assert await reopened(cut_at(size)) == [record(1), record(2), record(3)]
    with pytest.raises(JournalError, match="had 3 records or more, and has 2"):
        await reopened(cut_at(sizes[0] + 10))


async def test_a_newer_format_is_refused(store):
    alter(store, "PRAGMA user_version = 999")
    with pytest.raises(JournalError, match="Upgrade MewCode"):
        await reopened(store.path.parent)


async def test_a_file_that_is_no_database_is_reported_and_kept(tmp_path):
    (tmp_path / "journal.db").write_text("not a database " * 100)
    with pytest.raises(JournalError, match="is damaged"):
        await reopened(tmp_path)
    assert (tmp_path / "journal.db").read_text() == "not a database " * 100


async def test_a_result_shares_the_next_intents_commit(store):
    commits, append = [], store.append

    async def counted(run_id, records, entry):
        commits.append([each.kind for each in records])
        await append(run_id, records, entry)

    store.append = counted
    journal = Journal(store, "run", await store.read("run"), Secrets())
    for key in "abc":
        await journal.intend(key, {})
        journal.record("result", key, {})
    await journal.flush()
    assert commits == [["intent"], ["result", "intent"], ["result", "intent"], ["result"]]
