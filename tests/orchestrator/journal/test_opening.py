"""The choice of store, where no PostgreSQL answers."""

import socket
import subprocess
import sys

import pytest

from mewcode.base import paths
from mewcode.base.errors import JournalError, MewError, UsageError
from mewcode.config.database import passwords_in
from mewcode.journal.postgres import PostgresStore
from mewcode.journal.store import Record, RunEntry
from mewcode.journal.stores import cluster_of, local_part, open_store
from support.cli import configure


@pytest.fixture
def refusing():
    """The address of a port that is ours and takes no connection."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"


@pytest.fixture
async def store(project):
    store = open_store(paths.home(), project.path)
    yield store
    await store.close()


def test_without_a_cluster_nothing_of_it_is_imported_and_the_settings_are_not_judged(project):
    (paths.home() / "config.yaml").write_text("providers: [")
    program = (
        "import sys; from mewcode_cli.common.runner import with_store; with_store(lambda store: store.entries()); "
        "print([name for name in sys.modules if 'asyncpg' in name or 'journal.postgres' in name])"
    )
    assert subprocess.check_output([sys.executable, "-c", program], cwd=project.path, text=True) == "[]\n"


async def test_local_runs_go_on_while_the_cluster_is_down(store, refusing):
    configure(cluster={"database_url": f"postgresql://me:s3cret@{refusing}/runs?password=s3cret"})
    assert await store.acquire("new") and await store.entry("new") is None
    await store.append("new", [Record(1, "run", "", 0, 0, {})], RunEntry("new", "test", "/", 0, 0))
    await store.write_state("scope", {"a": 1})
    await store.release("new")
    assert len(await store.read("new")) == len(await local_part(store).entries()) == 1
    assert await cluster_of(store, "new") is None
    for question in (store.entries(), store.entry("other")):
        with pytest.raises(
            JournalError, match=f"Cannot reach the cluster's database {refusing}/runs: "
        ) as down:
            await question
        assert "MEWCODE_DATABASE_URL" in str(down.value) and "s3cret" not in str(down.value)


async def test_the_cluster_can_be_left_out(store, refusing, monkeypatch):
    configure(cluster={"database_url": f"postgresql://{refusing}/runs"})
    monkeypatch.setenv("MEWCODE_DATABASE_URL", "")
    assert await store.entries() == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
async def test_a_missing_variable_is_named(store, encoding):
    (paths.home() / "config.yaml").write_text(
        "cluster:\r\n  database_url: ${NO_SUCH_URL}\r\n", encoding=encoding
    )
    with pytest.raises(UsageError, match="NO_SUCH_URL is not set"):
        await store.entries()


async def test_a_missing_driver_is_named(refusing, monkeypatch):
    monkeypatch.setitem(sys.modules, "asyncpg", None)
    with pytest.raises(UsageError, match=r"\.\[cluster\]"):
        await PostgresStore(f"postgresql://{refusing}/runs").check()


@pytest.mark.parametrize(
    "url",
    [
        "mysql://me:s3cret@HOST/runs",
        "host=HOST password=s3cret",
        *(f"postgresql://me:s3cret{odd}s3cret@HOST/runs" for odd in "/@?#[] \0"),
        "postgresql://me:s3cret@HOSTx/runs",
        "postgresql://me:s3cret@HOST/runs?sslmode=bogus",
        "postgresql://me:s3cret@HOST/runs?password=a&s3cret",
        "postgresql://me:s3cret/runs",
    ],
)
async def test_a_bad_address_is_explained_without_its_password(url, refusing):
    with pytest.raises(MewError, match=r"cluster\.database") as refusal:
        await PostgresStore(url.replace("HOST", refusing)).check()
    assert "s3cret" not in str(refusal.value)


def test_passwords_are_found_as_written_and_as_meant():
    assert passwords_in("postgres://me:a%40bc@host/db?sslpassword=d+e") == ["a%40bc", "a@bc", "d e", "d+e"]
    assert passwords_in("postgres://me@host:5432/db") == []
