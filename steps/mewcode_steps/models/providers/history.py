"""A conversation in wire form. Each message is encoded once, and to the same bytes after a resume."""

import hashlib
import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Protocol

from mewcode_steps.models.messages import Block, Image, Message, Reasoning, Text, ToolCall, ToolResult
from mewcode_steps.models.providers.json_encoder import Json, dump, sendable_arguments

Ids = tuple[tuple[str, str], ...]
"""For each tool call, its id in the conversation and on the wire."""


# Enough to hold the last two user turns, which carry cache breakpoints.
_RECENT_TURNS = 4
_REFUSED = "refused reasoning"
_REFUSED_IMAGES = "refused images"
_IMAGES_KEPT = 10
_IMAGE_REFUSED = "(An image is left out here: the provider found the images too many or too large.)"
_NO_IMAGE = "(An image is left out here, because this model cannot see images.)"


@dataclass
class WireTurn:
    """Neighbouring messages of one role. Servers want every result before anything else."""

    role: str
    results: list[bytes] = field(default_factory=list)
    rest: list[bytes] = field(default_factory=list)


class Encoder(Protocol):
    takes_images: bool

    @property
    def form(self) -> object:
        """When it changes, what was encoded before is stale."""

    def encode_blocks(self, role: str, blocks: list[Block]) -> tuple[list[Json], list[Json]]: ...

    def encode_turn(self, turn: WireTurn) -> bytes: ...


class WireHistory:
    """Rides in the `encoded` of a conversation's last message, and moves on as messages are added."""

    def __init__(self, encoder: Encoder) -> None:
        self._with_images, self._form = encoder.takes_images, encoder.form
        self.settled: list[bytes] = []
        self.recent: list[WireTurn] = []
        self._messages: list[Message] = []
        self._taken: set[str] = set()
        self._unanswered: Ids = ()

    @classmethod
    def of(cls, messages: Sequence[Message], identity: str, encoder: Encoder) -> "WireHistory":
        found = (each.encoded.pop(identity) for each in reversed(messages) if identity in each.encoded)
        history: WireHistory = next(found, None) or cls(encoder)
        # Lists compare by identity first, so this is quick unless the past was edited.
        edited = history._messages != list(messages[: len(history._messages)])
        if edited or history._form != encoder.form:
            history = cls(encoder)
        for message in messages[len(history._messages) :]:
            history._add(message, identity, encoder)
        if messages:
            messages[-1].encoded[identity] = history
        return history

    def _add(self, message: Message, identity: str, encoder: Encoder) -> None:
        self._messages.append(message)
        if message.role == "assistant":
            own = message.model == identity
            ids = tuple((call.id, distinct_id(call.id, own, self._taken)) for call in message.tool_calls)
            blocks = _assistant_blocks(message.blocks, ids, own, _sends_reasoning(message, identity))
            self._unanswered += ids
        else:
            blocks, self._unanswered = _user_blocks(message.blocks, self._unanswered)
            if not self._with_images or _REFUSED_IMAGES in message.encoded:
                note = _IMAGE_REFUSED if self._with_images else _NO_IMAGE
                blocks = [_without_images(block, note) for block in blocks]
        if not blocks:
            return
        if not self.recent or self.recent[-1].role != message.role:
            self.recent.append(WireTurn(message.role))
        results, rest = encoder.encode_blocks(message.role, blocks)
        self.recent[-1].results += map(dump, results)
        self.recent[-1].rest += map(dump, rest)
        if len(self.recent) > _RECENT_TURNS:
            self.settled.append(encoder.encode_turn(self.recent.pop(0)))


def withhold_reasoning(messages: Sequence[Message], identity: str) -> bool:
    """Leaves these messages' reasoning out of later requests. False if none was being sent."""
    senders = [message for message in messages if _sends_reasoning(message, identity)]
    for message in senders:
        message.encoded[_REFUSED] = True
    if senders:
        messages[-1].encoded.pop(identity, None)
    return bool(senders)


def withhold_images(messages: Sequence[Message], identity: str) -> bool:
    """Leaves all but the latest images out of later requests, or else those too. False if none was sent."""
    counts = [
        (
            message,
            sum(len(getattr(block, "images", ())) + isinstance(block, Image) for block in message.blocks),
        )
        for message in reversed(messages)
        if _REFUSED_IMAGES not in message.encoded
    ]
    senders = [(message, count) for message, count in counts if count]
    totals = accumulate(count for _, count in senders)
    older = [each for each, total in zip(senders, totals, strict=True) if total > _IMAGES_KEPT]
    for message, _ in older or senders:
        message.encoded[_REFUSED_IMAGES] = True
    if senders:
        messages[-1].encoded.pop(identity, None)
    return bool(senders)


def _sends_reasoning(message: Message, identity: str) -> bool:
    allowed = message.model == identity and _REFUSED not in message.encoded
    return allowed and any(isinstance(block, Reasoning) for block in message.blocks)


def distinct_id(wanted: str, keep: bool, taken: set[str]) -> str:
    """Adds the id to `taken`. A new one is nine letters and digits, the only form that all servers take."""
    chosen = wanted if keep else ""
    while not chosen or chosen in taken:
        chosen = hashlib.sha256(ascii((wanted, chosen, len(taken))).encode()).hexdigest()[:9]
    taken.add(chosen)
    return chosen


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


def _without_images(block: Block, note: str) -> Block:
    if isinstance(block, ToolResult) and block.images:
        return replace(block, text=f"{block.text}\n{note}", images=())
    return Text(note) if isinstance(block, Image) else block
