"""Fills the journal with copies of its one real run, through the store. Takes how many runs to end with."""

import asyncio
import sys
from dataclasses import replace

from mewcode.base import paths
from mewcode.journal.sqlite import SqliteStore


async def main(count):
    store = SqliteStore(paths.home())
    [entry] = await store.entries()
    records = await store.read(entry.id)
    for number in range(1, count):
        copy = replace(entry, id=f"copy-{number}")
        await store.acquire(copy.id)
        await store.append(copy.id, records, copy)
        await store.release(copy.id)
    await store.close()


asyncio.run(main(int(sys.argv[1])))
