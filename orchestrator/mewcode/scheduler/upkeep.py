"""Once a day, removes what old nights have left on the disk."""

import time
from collections.abc import Callable
from contextlib import suppress

from mewcode.base import paths
from mewcode.base.errors import MewError
from mewcode.config.loader import load_config
from mewcode.engine.gc import Wanted, collect
from mewcode.engine.worktree_cleanup import shelve_worktree
from mewcode.journal.history import History
from mewcode.journal.store import RunEntry, Store
from mewcode.journal.stores import local_part
from mewcode.scheduler.registry import Registry

DAY = 86400
# So that a clock which is years ahead makes no run look old.
LONGEST_STEP = 7 * DAY


async def tidy_when_due(
    registry: Registry, store: Store, still_needed: Callable[[], Callable[[RunEntry], str | None]]
) -> list[str]:
    """Returns the runs that it removed. Chats and runs started by hand are left to `mewcode gc`."""
    home, now = registry.home, time.time()
    stamp, tidied, trusted = home / "tidied", now, now
    with suppress(OSError, ValueError):
        tidied, trusted = map(float, stamp.read_text().split())
        if tidied <= now < tidied + DAY:
            return []
    trusted = min(now, trusted + LONGEST_STEP)
    paths.private_folder(home)
    stamp.write_text(f"{now} {trusted}")
    if now < tidied + DAY:
        return []
    settings, is_needed = load_config(home).settings, still_needed()
    nights = {
        slot.run_id for each in registry.schedules(removed_too=True) for slot in registry.slots(each.name)
    }
    wanted = Wanted(
        now - trusted + settings.gc.keep_days * DAY,
        still_needed=lambda entry: is_needed(entry) if entry.id in nights else "it was not scheduled",
    )
    for entry in await local_part(store).entries():
        is_given_up = entry.status in ("failed", "out_of_budget") and wanted.is_old(entry)
        if is_given_up and entry.id in nights and await store.acquire(entry.id):
            try:
                with suppress(MewError):
                    await shelve_worktree(home, await History.load(store, entry.id))
            finally:
                await store.release(entry.id)
    return (await collect(home, store, wanted, settings.worktree)).removed
