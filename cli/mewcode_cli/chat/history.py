from mewcode.events import Event
from mewcode.journal.index import Index


def shown_again(journal: Index) -> list[Event]:
    return []
