"""A schedule's slots as they stand now, which may be later than the scheduler's last pass."""

from dataclasses import replace

from mewcode.journal.reading import with_true_status
from mewcode.journal.store import Store
from mewcode.scheduler.records import Slot
from mewcode.scheduler.registry import Registry


async def latest_slots(registry: Registry, store: Store, name: str, count: int) -> list[Slot]:
    return [await _true_slot(store, slot) for slot in registry.latest_slots(name, count)]


async def _true_slot(store: Store, slot: Slot) -> Slot:
    entry = await store.entry(slot.run_name)
    if entry is None or (slot.status == "abandoned" and entry.updated == slot.seen):
        return slot
    status = (await with_true_status(store, entry)).status
    return replace(slot, run_id=entry.id, status=status, reason=slot.reason * (status == slot.status))
