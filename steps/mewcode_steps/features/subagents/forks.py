"""Copies a conversation for a child, so that its first request begins with the parent's last."""

from typing import Any

from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.conversation import Conversation, load_prefix, store_prefix
from mewcode_steps.features.subagents.records import FORKED_HISTORY, ForkedHistory
from mewcode_steps.models.messages import ToolResult, store_block

PENDING = "This call belongs to the agent that you were copied from. Its result goes there."


def note_fork(parent: Agent, key: str) -> None:
    """The copy is journaled, since on resume the parent may be further on, or compacted."""
    journal, conversation = parent.context.journal, parent.conversation
    if journal.get(FORKED_HISTORY, key):
        return
    steps: list[dict[str, Any]] = [
        {"blocks": [store_block(block) for block in message.blocks]}
        | ({"model": message.model} if message.role == "assistant" else {})
        for message in conversation.messages
    ]
    last = conversation.messages[-1]
    counted, unseen = conversation.size(last.model)
    if counted and not unseen:
        steps[-1]["usage"] = [counted, 0]
    answers = [store_block(ToolResult(call.id, PENDING)) for call in last.tool_calls]
    steps.append({"blocks": answers, "state": conversation.state})
    # All of it was redacted on entry, and signed blocks must not be touched.
    journal.record(
        FORKED_HISTORY, key, {"prefix": store_prefix(conversation.prefix), "steps": steps}, redact=False
    )


def forked(history: ForkedHistory) -> Conversation:
    conversation = Conversation(load_prefix(history["prefix"]))
    for step in history["steps"]:
        conversation.add(step)
    return conversation
