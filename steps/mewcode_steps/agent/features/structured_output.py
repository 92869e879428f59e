"""Holds the answer of a phase with `output` to its schema."""

import json
import re
from collections.abc import Sequence
from typing import Any

from mewcode.errors import PhaseFailure
from mewcode.spec.json_schemas import parse_output
from mewcode_steps.agent.agent import Agent, Feature, Turn
from mewcode_steps.agent.messages import Block, Text

REPAIRS = 2
_FENCED = re.compile(r"(?P<fence>`{3,}|~{3,})(?:json\w*)?(?P<body>.*)(?P=fence)", re.DOTALL | re.IGNORECASE)


def parse_reply(text: str, schema: Any) -> Any:
    """JSON, bare or in one outer fence. Raises ValueError."""
    fenced = _FENCED.fullmatch(text.strip())
    return parse_output(fenced["body"].strip("`~") if fenced else text, schema)


def delivered_as(agent: Agent, value: Any) -> dict[str, Any]:
    """The state with which a tool gives the output, which it has checked, ahead of the reply."""
    return {f"delivered@{agent.context.key}": [value]}


def output_of(agent: Agent, reply: str) -> Any:
    """Raises ValueError."""
    try:
        return parse_reply(reply, agent.options.output)
    except ValueError:
        if delivered := agent.recall("delivered"):
            return delivered[0]
        raise


class StructuredOutput(Feature):
    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        schema = self.agent.options.output
        if not schema:
            return blocks
        request = "A program reads your final reply, so it must be one JSON value with no text around it."
        if isinstance(schema, dict):
            request += f" It must match this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"
        return [*blocks, Text(request)]

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        if turn.goes_on or not (self.agent.options.output and turn.is_final):
            return ()
        try:
            output_of(self.agent, turn.reply.text)
        except ValueError as error:
            repairs = self.agent.recall("repairs", 0)
            if repairs >= REPAIRS:
                message = f"After {repairs} repairs the answer still cannot be used, as {error}"
                raise PhaseFailure("output", message, fields={"text": turn.reply.text}) from None
            self.agent.remember("repairs", repairs + 1)
            return [Text(f"That reply cannot be used, as {error}\nSend the corrected JSON alone.")]
        return ()
