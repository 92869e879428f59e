"""Opens a phase's conversation: a new one, or the one that earlier phases of the same name began."""

import hashlib
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager

from mewcode.engine.context import Context
from mewcode.errors import PhaseFailure
from mewcode.journal.index import join
from mewcode.journal.store import Record
from mewcode_steps.agent.conversation import Conversation, load_prefix, store_prefix
from mewcode_steps.agent.model import Prefix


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
        own = context.journal.get("conversation", context.key)
        earlier = [
            record
            for record in (context.journal.under("", "conversation") if name else ())
            if record.data["name"] == name and (own is None or record.seq < own.seq)
        ]
        if own is None:
            prefix = earlier[0].data["prefix"] if earlier else store_prefix(await new_prefix())
            data = {"name": name, "prefix": prefix, "follows": _fingerprints(earlier)[-1]}
            own = context.journal.record("conversation", context.key, data)
        conversation = Conversation(load_prefix(own.data["prefix"]))
        for record, follows in zip(earlier, _fingerprints(earlier), strict=False):
            # Reasoning is signed over what came before it, and a retry may have taken some of that away.
            conversation.replay(context.journal, record.key, keep_reasoning=record.data["follows"] == follows)
        yield conversation
    finally:
        in_use.discard(name or "")


def _fingerprints(members: Sequence[Record]) -> list[str]:
    """Of the first none, one, two and so on."""
    prints = [""]
    for member in members:
        prints.append(hashlib.sha256(f"{prints[-1]} {member.seq}".encode()).hexdigest()[:12])
    return prints
