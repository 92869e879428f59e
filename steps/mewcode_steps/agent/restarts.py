"""The messages with which a conversation begins anew."""

from collections.abc import Mapping, Sequence
from typing import Any

from mewcode_steps.agent.messages import Message, Reasoning, ToolResult, load_block

Entry = str | int | Mapping[str, Any]


def restarted(
    entries: Sequence[Entry], old: Sequence[Message], named: Mapping[str, Message | None]
) -> list[Message]:
    messages = []
    for entry in entries:
        if isinstance(entry, str):
            message = named[entry]
        elif isinstance(entry, int):
            message = old[entry] if -entry <= len(old) else None
        else:
            message = Message(entry["role"], tuple(map(load_block, entry["blocks"])))
        if message and (plain := without_reasoning(message)).blocks:
            messages.append(plain)
    return _paired(messages)


def without_reasoning(message: Message) -> Message:
    """Nor an author, so that nothing signed over the old history goes back to a provider."""
    return Message(message.role, tuple(each for each in message.blocks if not isinstance(each, Reasoning)))


def _paired(messages: Sequence[Message]) -> list[Message]:
    """An index can miss its mark if a retry has taken an earlier phase out of a shared conversation."""
    calls = [[], *([call.id for call in each.tool_calls] for each in messages)]
    results = [*([b.call_id for b in each.blocks if isinstance(b, ToolResult)] for each in messages), []]
    return [
        message
        for n, message in enumerate(messages)
        if results[n] in ([], calls[n]) and calls[n + 1] in ([], results[n + 1])
    ]
