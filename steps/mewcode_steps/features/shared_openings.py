"""Finds the start that an agent's input has in common with its siblings', and marks it for the cache."""

import asyncio
from collections import deque
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import takewhile

from mewcode_steps.agent.agent import Feature
from mewcode_steps.agent.order import Order
from mewcode_steps.models.messages import SHARED, Block, Text
from mewcode_steps.models.protocol import ServedModel

# Less is not worth a breakpoint of its own.
MIN_CHARACTERS = 2000
SIBLING_SECONDS = 1


@dataclass
class _Group:
    inputs: deque[Sequence[Block]] = field(default_factory=lambda: deque(maxlen=8))
    has_company: asyncio.Event = field(default_factory=asyncio.Event)


class SharedOpenings(Feature):
    order = Order.SHARED_OPENINGS

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        agent, texts = self.agent, [each for each in blocks if isinstance(each, Text)]
        fan_out = agent.context.given.get("fan_out")
        if (
            not fan_out
            or agent.conversation.messages
            or not isinstance(agent.model.current.model, ServedModel)
        ):
            return blocks
        if (
            any(each.ends_shared_part for each in texts)
            or sum(len(each.text) for each in texts) < MIN_CHARACTERS
        ):
            return blocks
        prefix = agent.conversation.prefix
        group = agent.context.run.shared(
            (_Group, agent.model.info.identity, prefix.system, prefix.environment), _Group
        )
        if group.inputs:
            group.has_company.set()
        group.inputs.append(blocks)
        # The first call writes the entry, so it must know where the others will differ.
        with suppress(TimeoutError):
            async with asyncio.timeout(SIBLING_SECONDS if fan_out == "together" else 0):
                await group.has_company.wait()
        found = (_marked(blocks, other) for other in group.inputs if other is not blocks)
        # The least, which is the likeliest to be what all of them share.
        return min(filter(None, found), key=lambda each: each[0], default=(0, blocks))[1]


def _marked(blocks: Sequence[Block], other: Sequence[Block]) -> tuple[int, list[Block]] | None:
    """How much is shared, and the blocks with a mark at the end of its last whole line."""
    size, best = 0, None
    for index, (own, theirs) in enumerate(zip(blocks, other, strict=False)):
        if isinstance(own, Text) and isinstance(theirs, Text):
            pairs = zip(own.text.split("\n"), theirs.text.split("\n"), strict=False)
            same = "\n".join(line for line, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
            if same.strip() and (size := size + len(same)) >= MIN_CHARACTERS:
                rest = own.text[len(same) :].lstrip("\n")
                parts = [Text(same.rstrip("\n"), SHARED), *([Text(rest)] if rest else [])]
                best = size, [*blocks[:index], *parts, *blocks[index + 1 :]]
        if own != theirs:
            break
    return best
