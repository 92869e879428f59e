import pytest

from mewcode.base import paths
from mewcode.journal.postgres import PostgresStore
from mewcode.journal.store import Record, RunEntry
from mewcode.journal.stores import open_store
from mewcode_steps.reports.metrics import collect_stats
from support.postgres import database_url, postgres  # noqa: F401


@pytest.mark.cluster
async def test_a_clusters_runs_count_beside_local_ones(database_url, monkeypatch):  # noqa: F811
    monkeypatch.setenv("MEWCODE_DATABASE_URL", database_url)
    cluster, both = PostgresStore(database_url), open_store(paths.home())
    try:
        for store, name, usd in ((cluster, "there", 2), (both, "here", 1)):
            record = Record(1, "reserve", "work/turn/1/model", 9, 0, {"model": "m", "usage": {"usd": usd}})
            await store.acquire(name)
            await store.append(name, [record], RunEntry(name, "job", "/project", 9, 9, "succeeded"))
            await store.release(name)
        rows = (await collect_stats(both, by=["run"])).groups["run"]
    finally:
        await cluster.close()
        await both.close()
    assert {name: row.usage.usd for name, row in rows.items()} == {"there": 2, "here": 1}
