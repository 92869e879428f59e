"""Changes one file and stores the tree, again and again. Takes `mewcode` or `git`, and the file."""

import asyncio
import json
import os
import subprocess
import sys
import time
from pathlib import Path
from statistics import median

from mewcode.workspace.snapshots import SnapshotStore

CHANGES = 7


async def git_tree():
    subprocess.run(["git", "add", "-A"], check=True)
    return subprocess.run(["git", "write-tree"], check=True, capture_output=True, text=True).stdout.strip()


async def main(who, file):
    store = await SnapshotStore.open(Path(os.environ["MEWCODE_HOME"], "snapshots"), Path.cwd())

    async def mewcode_tree():
        return (await store.take(Path.cwd())).tree

    take = {"mewcode": mewcode_tree, "git": git_tree}[who]
    trees, seconds = [await take()], []
    for _ in range(CHANGES):
        Path(file).write_text(f"{time.time_ns()}\n")
        started = time.perf_counter()
        trees.append(await take())
        seconds.append(time.perf_counter() - started)
    is_right = len(set(trees)) == CHANGES + 1 and trees[-1] == await git_tree()
    print(json.dumps({"seconds": median(seconds), "is_right": is_right}))


asyncio.run(main(*sys.argv[1:]))
