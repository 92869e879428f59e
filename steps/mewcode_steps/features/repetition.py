"""Stops an agent that goes in circles: the same calls with the same results, again and again."""

import json
from collections.abc import Sequence

from mewcode.base.errors import PhaseFailure
from mewcode_steps.agent.agent import Feature, Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.features.discovery.feature import real_name
from mewcode_steps.models.messages import Block, Message, Text, ToolResult

WARN_AT = 3
FAIL_AT = 5
LONGEST_CYCLE = 3
WARNING = (
    "You have made the same calls several times and got the same results. Repeating them will end "
    "this task as failed. Try something different, or stop and explain what is in your way."
)


class Repetition(Feature):
    order = Order.REPETITION

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        if not turn.reply.tool_calls:
            return ()
        recent = self._recent_turns()
        rounds = max(_rounds(recent, length) for length in range(1, LONGEST_CYCLE + 1))
        if rounds >= FAIL_AT:
            names = ", ".join(sorted({real_name(call) for call in turn.reply.tool_calls}))
            raise PhaseFailure(
                "repetition", f"The agent made the same {names} call {rounds} times to no effect."
            )
        return [Text(WARNING)] if rounds >= WARN_AT else ()

    def _recent_turns(self) -> list[tuple[Message, list[str]]]:
        """This phase's latest replies with their results, newest first."""
        turns: list[tuple[Message, list[str]]] = []
        results: list[str] = []
        for message in reversed(self.agent.conversation.messages):
            if len(turns) >= min(self.agent.turn, FAIL_AT * LONGEST_CYCLE):
                break
            if message.role == "assistant":
                turns.append((message, results))
                results = []
            results += [block.text for block in message.blocks if isinstance(block, ToolResult)]
        return turns


def _rounds(turns: Sequence[tuple[Message, list[str]]], length: int) -> int:
    matching = length
    for (reply, results), (earlier_reply, earlier_results) in zip(turns, turns[length:], strict=False):
        if results != earlier_results or _calls(reply) != _calls(earlier_reply):
            break
        matching += 1
    return matching // length


def _calls(reply: Message) -> list[tuple[str, object]]:
    def parsed(arguments: str) -> object:
        try:
            return json.loads(arguments)
        except (ValueError, RecursionError):
            return arguments

    return [(call.name, parsed(call.arguments)) for call in reply.tool_calls]
