"""A team as the journal knows it: its members, their mail, their notes and their results."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from mewcode.journal.index import Index
from mewcode.journal.store import Kind, Nothing, Record

KIND = Kind[dict[str, Any]]("team")
"""One event in a team's life, which `Team.apply` reads."""
LEADS = Kind[Nothing]("team_lead")
"""The kind of record that marks a phase whose agent has set its team to work."""
COORDINATOR, USER, EVERYONE = "coordinator", "user", "*"
HARNESS = "mewcode"
"""The sender of what no agent wrote."""


@dataclass(frozen=True)
class Member:
    name: str
    id: str
    """As a child. It differs from the name if an earlier team has used that."""
    prompt: str
    role: dict[str, Any]
    in_worktree: bool
    output: dict[str, Any] | None


@dataclass(frozen=True)
class Letter:
    seq: int
    sender: str
    to: list[str]
    text: str
    needs_reply: bool = False
    is_broadcast: bool = False
    is_report: bool = False
    """It says how a stretch of the sender's work has ended."""
    can_wait: bool = False
    """Not worth a turn of the coordinator's while others are at work."""
    offer: str = ""
    released: list[str] = field(default_factory=list)
    """The tasks that went back on the list with this report."""
    ticket: str = ""


@dataclass(frozen=True)
class Note:
    author: str
    text: str


class Team:
    def __init__(self, key: str, name: str, scope: str) -> None:
        self.key = key
        """That of the call which created it."""
        self.name = name
        self.scope = scope
        self.is_deleted = False
        self.members: dict[str, Member] = {}
        self.letters: list[Letter] = []
        self.mailboxes: defaultdict[str, list[Letter]] = defaultdict(list)
        self.notes: dict[str, Note] = {}
        self.results: dict[str, Any] = {}
        self.awaited: dict[str, set[str]] = {}
        """By member, those whose reply it has asked for and not had."""

    def apply(self, record: Record) -> None:
        data = record.data
        for stored in data.get("members", ()):
            self.members[stored["name"]] = Member(**stored)
        if "letter" in data:
            self._deliver(Letter(record.seq, **data["letter"]))
        if "note" in data:
            self.notes.pop(data["title"], None)
            self.notes |= {data["title"]: Note(data["by"], data["note"])} if data["note"] else {}
        if "result" in data:
            self.results[data["by"]] = data["result"]
        self.is_deleted |= data.get("deleted", False)

    def _deliver(self, letter: Letter) -> None:
        self.letters.append(letter)
        for name in letter.to:
            self.mailboxes[name].append(letter)
            if letter.sender in (COORDINATOR, USER) and not letter.is_broadcast:
                # Either may answer in another's place.
                self.awaited.pop(name, None)
            self.awaited.get(name, set()).discard(letter.sender)
        if letter.needs_reply:
            self.awaited.setdefault(letter.sender, set()).update(letter.to)

    def member_with_id(self, child: str) -> Member | None:
        return next((each for each in self.members.values() if each.id == child), None)


def teams_in(journal: Index, root: str = "") -> Iterator[Team]:
    """Oldest first, deleted ones too."""
    teams: dict[str, Team] = {}
    for record in journal.under(root, KIND):
        if record.data["team"] == record.key:
            teams[record.key] = Team(record.key, record.data["name"], record.data["scope"])
        if team := teams.get(record.data["team"]):
            team.apply(record)
    return iter(teams.values())
