"""The messages of a session, as its journal has them."""

from typing import NamedTuple, TypedDict

from mewcode.engine.records import QUESTION
from mewcode.journal.index import Index
from mewcode.journal.keys import join, parent_of
from mewcode.journal.records import PHASE, START
from mewcode.journal.store import Kind, Record


class CommandLine(TypedDict):
    line: str


SLASH_COMMAND = Kind[CommandLine]("command")


class Sent(NamedTuple):
    key: str
    """The `ask` phase that took it."""
    seq: int
    text: str
    """As typed, so a command stands for the prompt that it made."""


def messages_in(journal: Index) -> list[Sent]:
    """Oldest first."""
    return [
        Sent(each.key, each.seq, each.data["result"]["note"] or each.data["result"]["text"])
        for each in journal.under("", PHASE)
        if _is_message(journal, each)
    ]


def _is_message(journal: Index, ending: Record) -> bool:
    if ending.data["kind"] != "ask" or not ending.data["result"]["ok"]:
        return False
    question, key = journal.get(QUESTION, join(ending.key, "question")), ending.key
    while key := parent_of(key):
        # Below these lie the questions of other workflows.
        if (start := journal.get(START, key)) and start.data["kind"] in ("call", "ask", "agent", "execute"):
            return False
    return bool(question and not question.data["choices"])
