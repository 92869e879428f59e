"""A cycle in a process of its own, which outlives whoever started it."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mewcode.base import paths
from mewcode.engine.launch import Launch, check_machine, new_id
from mewcode.engine.run import Host
from mewcode.engine.start import start_run
from mewcode.journal.budget import Budget
from mewcode.journal.sqlite import SqliteStore
from mewcode.journal.store import Store
from mewcode.spec.loader import load_named
from mewcode_steps.evolution.switches import WORKFLOW
from mewcode_steps.evolution.turns import taking_turn

# A run that was kept to one model must not bring another provider into play.
INHERITED = ("model", "default_model")
PATIENCE_SECONDS = 30


async def start(
    home: Path, store: Store, directory: Path, options: Mapping[str, Any], *, after: str = ""
) -> tuple[str, Budget]:
    """The cycle's id and budget. It waits until the run `after` has recorded its end."""
    inherited = {name: options[name] for name in INHERITED if options.get(name)}
    launch = _launch(directory, inherited, new_id(WORKFLOW))
    preflight = launch.preflight()
    check_machine(launch.definition, preflight, Host(home, store, lambda event: None))
    assert launch.run_id is not None
    async with taking_turn(store, str(paths.project_root(directory)), launch.run_id):
        with (paths.private_folder(home / "evolution") / "background.log").open("wb") as log:
            child = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, launch.run_id, json.dumps(inherited), after],
                cwd=directory,
                env=os.environ | {"MEWCODE_HOME": str(home)},
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )
    # In a process that lives on, such as a chat's, it must not be left a zombie.
    threading.Thread(target=child.wait, daemon=True).start()
    return launch.run_id, preflight.budgets[0]


def _launch(directory: Path, options: Mapping[str, Any], run_id: str) -> Launch:
    return Launch(load_named(WORKFLOW, directory), directory, options=options, run_id=run_id)


async def _carry_out(run_id: str, options: str, after: str) -> int:
    interrupt, store = asyncio.Event(), SqliteStore(paths.home())
    for number in (signal.SIGINT, signal.SIGTERM):
        asyncio.get_running_loop().add_signal_handler(number, interrupt.set)
    try:
        patience = time.monotonic() + PATIENCE_SECONDS
        while after and await store.is_owned(after) and time.monotonic() < patience:
            await asyncio.sleep(0.05)
        launch = _launch(Path.cwd(), json.loads(options), run_id)
        return (await start_run(launch, Host(paths.home(), store, lambda event: None), interrupt)).exit_code
    finally:
        await store.close()


if __name__ == "__main__":
    sys.exit(asyncio.run(_carry_out(*sys.argv[1:])))
