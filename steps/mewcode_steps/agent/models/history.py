"""A conversation as encoded pieces. Each message is encoded once, and the same after a resume."""

import hashlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from mewcode_steps.agent.messages import Block, Image, Message, Reasoning, Text, ToolCall, ToolResult
from mewcode_steps.agent.models.encoding import Json, dump, sendable_arguments

EncodeBlocks = Callable[[str, list[Block]], tuple[list[Json], list[Json]]]
"""From a role and its blocks to wire items: the tool results, and the rest."""
Ids = tuple[tuple[str, str], ...]
"""For each tool call, its id in the conversation and on the wire."""


@dataclass(slots=True)
class Turn:
    """Neighbouring messages of one role. Servers want every result before anything else."""

    role: str
    results: list[bytes]
    rest: list[bytes]


@dataclass(slots=True)
class _Encoded:
    source: tuple[Block, ...]
    calls: list[str]
    ids: Ids | None = None
    """The calls that it made or could answer when it was encoded."""
    unanswered: Ids = ()
    results: Sequence[bytes] = ()
    rest: Sequence[bytes] = ()
    reasoning_refused: bool = False


def encode_history(messages: Sequence[Message], identity: str, encode: EncodeBlocks) -> list[Turn]:
    turns: list[Turn] = []
    taken: set[str] = set()
    unanswered: Ids = ()
    for message in messages:
        cached: _Encoded | None = message.encoded.get(identity)
        # A copy made with `dataclasses.replace` shares its original's cache.
        if cached is None or cached.source is not message.blocks:
            cached = _Encoded(message.blocks, [call.id for call in message.tool_calls])
            message.encoded[identity] = cached
        own = message.model == identity
        ids = _wire_ids(cached.calls, own, taken) if message.role == "assistant" else unanswered
        if cached.ids != ids:
            if message.role == "assistant":
                blocks = _assistant_blocks(message.blocks, ids, own, own and not cached.reasoning_refused)
                cached.unanswered = ids
            else:
                blocks, cached.unanswered = _user_blocks(message.blocks, ids)
            results, rest = encode(message.role, blocks) if blocks else ([], [])
            cached.ids, cached.results, cached.rest = ids, [*map(dump, results)], [*map(dump, rest)]
        unanswered = cached.unanswered
        if turns and turns[-1].role == message.role:
            turns[-1].results += cached.results
            turns[-1].rest += cached.rest
        elif cached.results or cached.rest:
            turns.append(Turn(message.role, [*cached.results], [*cached.rest]))
    return turns


def withhold_reasoning(messages: Sequence[Message], identity: str) -> bool:
    """Leaves these messages' reasoning out of later requests. False if none was being sent."""
    changed = False
    for message in messages:
        cached: _Encoded = message.encoded[identity]
        has_reasoning = message.model == identity and any(isinstance(b, Reasoning) for b in message.blocks)
        if has_reasoning and not cached.reasoning_refused:
            cached.reasoning_refused, cached.ids, changed = True, None, True
    return changed


def distinct_id(wanted: str, keep: bool, taken: set[str]) -> str:
    """Adds the id to `taken`. A new one is nine letters and digits, the only form that all servers take."""
    chosen = wanted if keep else ""
    while not chosen or chosen in taken:
        chosen = hashlib.sha256(ascii((wanted, chosen, len(taken))).encode()).hexdigest()[:9]
    taken.add(chosen)
    return chosen


def _wire_ids(calls: list[str], own: bool, taken: set[str]) -> Ids:
    return tuple([(call, distinct_id(call, own, taken)) for call in calls])


def _assistant_blocks(blocks: Sequence[Block], ids: Ids, own: bool, with_reasoning: bool) -> list[Block]:
    wire_ids = (wire_id for _, wire_id in ids)
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, ToolCall):
            name = re.sub(r"[^A-Za-z0-9_-]", "_", block.name)[:64] or "unnamed"
            extra = block.extra if own else {}
            kept.append(ToolCall(next(wire_ids), name, sendable_arguments(block.arguments), extra))
        elif isinstance(block, Text) and block.text.strip():
            kept.append(block if own else Text(block.text))
        elif isinstance(block, Reasoning) and with_reasoning:
            kept.append(block)
    # A reply that was cut short can end in reasoning, which servers refuse without what it led to.
    while kept and isinstance(kept[-1], Reasoning):
        kept.pop()
    return kept


def _user_blocks(blocks: Sequence[Block], ids: Ids) -> tuple[list[Block], Ids]:
    unanswered = list(ids)
    kept: list[Block] = []
    for block in blocks:
        if isinstance(block, ToolResult):
            position = next((n for n, (call, _) in enumerate(unanswered) if call == block.call_id), None)
            wire_id = block.call_id if position is None else unanswered.pop(position)[1]
            text = block.text if block.text.strip() else "(image)" if block.images else "(no output)"
            kept.append(replace(block, call_id=wire_id, text=text))
        elif isinstance(block, Image) or (isinstance(block, Text) and block.text.strip()):
            kept.append(block)
    # Leaving the message out could end the conversation on the assistant's turn.
    return kept or [Text("(empty message)")], tuple(unanswered)
