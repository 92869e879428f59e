"""A cluster's schedules for the digest and the web view, which need only its database."""

from dataclasses import replace

from mewcode.journal.store import Store
from mewcode.journal.stores import CombinedStore, way_round
from mewcode.scheduler.records import Registered, Slot


async def cluster_schedules(store: Store) -> list[tuple[Registered, list[Slot]]]:
    """By name, each with its recent slots, oldest first. There are none without a cluster."""
    with way_round():
        if not (isinstance(store, CombinedStore) and store.cluster):
            return []
        from mewcode.cluster.slots import recent_slots, shared_schedules

        found = []
        for _, shared in sorted((await shared_schedules(store.cluster)).items()):
            if not shared.registered.removed:
                slots = await recent_slots(store.cluster, shared.name)
                found.append((_served_through(slots, shared.registered), slots))
        return found


def _served_through(slots: list[Slot], registered: Registered) -> Registered:
    # A run by hand never has a whole minute, and does not show that a worker fires the slots.
    fired = [slot.at for slot in slots if slot.at % 60 == 0]
    return replace(registered, served_until=max([registered.served_until, *fired]))
