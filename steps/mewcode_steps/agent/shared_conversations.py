"""Opens a phase's conversation: a new one, or the one that earlier phases of the same name began."""

import hashlib
from collections import defaultdict
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from mewcode.base.errors import PhaseFailure
from mewcode.engine.context import Context
from mewcode.journal.index import Index
from mewcode.journal.keys import is_within, join
from mewcode.journal.store import Record
from mewcode_steps.agent.conversation import Conversation, load_prefix, store_prefix
from mewcode_steps.agent.records import CONVERSATION
from mewcode_steps.models.protocol import Prefix

_RENEWAL = "conversations whose last phase is older than this record are renewed"


class _Thread:
    """The phases of one name, each replayed once however many follow it."""

    def __init__(self, journal: Index, members: list[Record], prefix: str = "") -> None:
        self.members = members
        self._prefix = prefix
        self.latest: Conversation | None = None
        """What the last phase to open the conversation was given, and has added to."""
        self._journal = journal
        self._supersessions = len(journal.supersessions)
        self._replayed = 0
        self._fingerprint = ""
        self._conversation: Conversation | None = None

    @property
    def prefix(self) -> str:
        return self._prefix or self.members[-1].data["prefix"]

    def holds(self) -> bool:
        """False once a retry or a rewind may have taken away something that a member said."""
        new = self._journal.supersessions[self._supersessions :]
        keys = {each.key for each in new if each.data["children"] or each.data.get("kinds") != ["setback"]}
        if any(is_within(m.key, key) or is_within(key, m.key) for key in keys for m in self.members):
            return False
        self._supersessions += len(new)
        return True

    def so_far(self) -> tuple[Conversation | None, str]:
        """A copy of what the members said, with their fingerprint. None of them may be at work."""
        for member in self.members[self._replayed :]:
            self._conversation = self._conversation or Conversation(load_prefix(self.prefix))
            # Reasoning is signed over what came before it, and a retry may have taken some of that away.
            is_intact = member.data["follows"] == self._fingerprint and member.data["prefix"] == self.prefix
            self._conversation.replay(self._journal, member.key, keep_reasoning=is_intact)
            self._fingerprint = hashlib.sha256(f"{self._fingerprint} {member.seq}".encode()).hexdigest()[:12]
            self._replayed += 1
        if self._conversation and self.latest and self.latest.messages == self._conversation.messages:
            # These carry their wire forms.
            self._conversation.messages = list(self.latest.messages)
        return self._conversation and self._conversation.copy(), self._fingerprint


@asynccontextmanager
async def open_conversation(
    context: Context, name: str | None, new_prefix: Callable[[], Awaitable[Prefix]]
) -> AsyncIterator[Conversation]:
    in_use = context.run.shared("conversations in use", set[str])
    name = name and join(context.workflow_key, name)
    if name in in_use:
        message = "Another phase is using this conversation right now. Give each branch its own name."
        raise PhaseFailure("configuration", message)
    if name:
        in_use.add(name)
    try:
        yield await _open(context, name, new_prefix)
    finally:
        in_use.discard(name or "")


def shared_conversation(context: Context, name: str) -> Conversation | None:
    """To look at, during a phase or between two. None if it has not begun."""
    thread = _thread(context, join(context.workflow_key, name))
    if thread.latest is None:
        # On a thread of its own, since a member may be at work.
        thread.latest = _Thread(context.journal, thread.members).so_far()[0]
    return thread.latest


def renew_tools(context: Context) -> None:
    """Call as a session starts: a conversation's next phase declares today's tools, if they differ."""
    context.run.shared(_RENEWAL, lambda: context.journal.next_seq)


def members_of(context: Context, name: str) -> Sequence[Record]:
    """The `conversation` records of the phases that have joined it, oldest first."""
    return _thread(context, join(context.workflow_key, name)).members


def first_member(context: Context, name: str) -> Record | None:
    return next(iter(members_of(context, name)), None)


async def _open(
    context: Context, name: str | None, new_prefix: Callable[[], Awaitable[Prefix]]
) -> Conversation:
    journal = context.journal
    own = journal.get(CONVERSATION, context.key)
    # Before the thread is looked up, so that nothing can outdate it while this waits.
    fresh = None if own else await _new_prefix(context, name, new_prefix)
    thread = _thread(context, name) if name else _Thread(journal, [])
    if name and fresh and thread.members:
        thread = _threads(context)[name] = _Thread(journal, thread.members, fresh)
    if own and name:
        # A resume or a retry: this phase is a member already, and need not be the last.
        is_last = thread.members[-1:] == [own]
        thread = _Thread(journal, [each for each in thread.members if each.seq < own.seq], own.data["prefix"])
        del _threads(context)[name]
        if is_last:
            _threads(context)[name] = thread
    conversation, fingerprint = thread.so_far()
    if own is None:
        prefix = fresh or thread.prefix
        own = CONVERSATION.write(
            journal, context.key, {"name": name, "prefix": prefix, "follows": fingerprint}
        )
        if name:
            _joined(context)[name].append(own)
    thread.members.append(own)
    thread.latest = conversation or Conversation(load_prefix(own.data["prefix"]))
    return thread.latest


async def _new_prefix(
    context: Context, name: str | None, new_prefix: Callable[[], Awaitable[Prefix]]
) -> str | None:
    """None to keep the conversation's, which the provider has cached."""
    if not (name and (members := _thread(context, name).members)):
        return store_prefix(await new_prefix())
    if members[-1].seq >= context.run.shared(_RENEWAL, int):
        return None
    prefix = store_prefix(await new_prefix())
    return prefix if load_prefix(prefix).tools != load_prefix(members[-1].data["prefix"]).tools else None


def _threads(context: Context) -> dict[str, _Thread]:
    return context.run.shared("conversations", dict[str, _Thread])


def _joined(context: Context) -> dict[str, list[Record]]:
    """By name, with those since superseded. The journal is searched once, however many names there are."""

    def search() -> dict[str, list[Record]]:
        found = defaultdict(list)
        for record in context.journal.under("", CONVERSATION):
            found[record.data["name"] or ""].append(record)
        return found

    return context.run.shared("conversation members", search)


def _thread(context: Context, name: str) -> _Thread:
    threads, journal = _threads(context), context.journal
    if name not in threads or not threads[name].holds():
        members = [each for each in _joined(context)[name] if journal.get(CONVERSATION, each.key) == each]
        threads[name] = _Thread(journal, members)
    return threads[name]
