"""What every agent's answer is held to: it is whole, and it fits the phase's `output`."""

import json
import re
from collections.abc import Sequence
from typing import Any

from mewcode.base import plugins
from mewcode.base.errors import PhaseFailure
from mewcode.expressions.json_schemas import parse_output
from mewcode_steps.agent.agent import Agent, Feature, Turn
from mewcode_steps.agent.model_calls import CUTS
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.tool_lists import tool_meant
from mewcode_steps.models.messages import Block, Text

CHANCES = 2
CUT_OFF = (
    "Your reply reached the output limit and was cut off, so none of its tool calls ran and it does "
    "not count as your answer. Go on in smaller steps: write a large file in parts, or give your "
    "whole answer again more briefly."
)
EMPTY = "Your reply was empty. Go on with the task, or, if it is done, give your answer."
AS_TEXT = "You wrote a tool call as text, so it did not run. Call a tool that you have, or give your answer."
REPAIRS = 2
_CALL_MARKUP = re.compile(
    r"<tool_call>\s*[{<\w]|<function=\w|<function_calls>\s*<|\[TOOL_CALLS\]|<.tool.calls?.begin.>|<\|python_tag\|>"
    r"|<\S{0,12}invoke name=|<tools>\s*\{"
)
_JSON_CALL = re.compile(r'^\[?\{\s*"name":\s*"([^"]+)",\s*"(?:arguments|parameters)":', re.MULTILINE)
_OPENING = re.compile(r"\s*(```\w*\s*)?(<\w+>\s*)?")
# Markup that an answer only talks about: in code, or in a JSON string.
_CODE = re.compile(r'```.*?```|`[^`\n]*`|"(?:[^"\\\n]|\\.)*"', re.DOTALL)
_BLOCK = re.compile(r"(?ms)^```(\S*)[ \t]*\n(.*?)^```")
_FENCED = re.compile(r"(?P<fence>`{3,}|~{3,})(?:json\w*)?(?P<body>.*)(?P=fence)", re.DOTALL | re.IGNORECASE)


class CutReplies(Feature):
    order = Order.CUT_REPLIES

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        in_a_row = self.agent.recall("unusable_replies", 0)
        if turn.stop == "length":
            self.agent.remember(CUTS, self.agent.recall(CUTS, 0) + 1)
            how, advice = "cut off at the output limit; raise the provider's max_output_tokens", CUT_OFF
        elif turn.is_final and not turn.reply.text.strip():
            how, advice = "empty", EMPTY
        elif turn.is_final and self._holds_call(turn.reply.text, was_told=bool(in_a_row)):
            how, advice = "tool calls written as text; the server needs a tool parser for this model", AS_TEXT
        else:
            if in_a_row:
                self.agent.remember("unusable_replies", 0)
            return ()
        if in_a_row >= CHANCES:
            raise PhaseFailure("reply", f"{in_a_row + 1} replies in a row were {how}.")
        self.agent.remember("unusable_replies", in_a_row + 1)
        return [Text(advice)]

    def _holds_call(self, reply: str, *, was_told: bool) -> bool:
        if _CALL_MARKUP.search(_CODE.sub("", reply)):
            return True
        # A side call has no tools, and may copy a call from the transcript that it reads.
        call, names = _JSON_CALL.search(reply), self.agent.tools or plugins.names("mewcode.tools")
        if not call or tool_meant(call[1], names) not in names or self.agent.options.output:
            return False
        # After prose it may be an example, so it stands if the model insists.
        return not was_told or bool(_OPENING.fullmatch(reply[: call.start()]))


def parse_reply(text: str, schema: Any) -> Any:
    """JSON: bare, fenced, or after prose, as long as there is only one candidate. Raises ValueError."""
    blocks = _BLOCK.findall(text)
    if len(blocks) < 2 and (fenced := _FENCED.fullmatch(text.strip())):
        return parse_output(fenced["body"].strip("`~"), schema)
    tagged = [body for tag, body in blocks if tag.lower().startswith("json")]
    found = tagged or [body for tag, body in blocks if not tag]
    found = found or [text[each.start() :] for each in re.finditer(r"(?m)^[{\[]", text)]
    return parse_output(found[0] if len(found) == 1 else text, schema)


def delivered_as(agent: Agent, value: Any) -> dict[str, Any]:
    """The state with which a tool gives the output, which it has checked, ahead of the reply."""
    return {f"delivered@{agent.context.key}": [value]}


def answer_in(agent: Agent, reply: str) -> dict[str, Any]:
    """A phase's `text` and `output`. Raises ValueError."""
    try:
        schema = agent.options.output
        return {"text": reply, "output": parse_reply(reply, schema) if schema else None}
    except ValueError:
        if delivered := agent.recall("delivered"):
            return {"text": json.dumps(delivered[0], ensure_ascii=False), "output": delivered[0]}
        raise


class StructuredOutput(Feature):
    order = Order.STRUCTURED_OUTPUT

    async def on_input(self, blocks: Sequence[Block]) -> Sequence[Block]:
        schema = self.agent.options.output
        if not schema:
            return blocks
        request = "A program reads your final reply, so it must be one JSON value with no text around it."
        if tool := next((name for name, each in self.agent.tools.items() if each.delivers_output), None):
            request = f"A program reads your result. Deliver it with {tool}, then end with a short reply."
        if isinstance(schema, dict):
            request += f" It must match this JSON Schema:\n{json.dumps(schema, ensure_ascii=False)}"
        return [*blocks, Text(request)]

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        if turn.goes_on or not (self.agent.options.output and turn.is_final):
            return ()
        try:
            answer_in(self.agent, turn.reply.text)
        except ValueError as error:
            repairs = self.agent.recall("repairs", 0)
            if repairs >= REPAIRS:
                message = f"After {repairs} repairs the answer still cannot be used, as {error}"
                raise PhaseFailure("output", message, fields={"text": turn.reply.text}) from None
            self.agent.remember("repairs", repairs + 1)
            return [
                Text(f"That reply cannot be used, as {error}\n{_place(error)}Send the corrected JSON alone.")
            ]
        return ()


def _place(error: ValueError) -> str:
    """A model cannot count its way to a column."""
    if not (isinstance(fault := error.__cause__, json.JSONDecodeError) and fault.pos):
        return ""
    place = f"It goes wrong at the end of this: {fault.doc[: fault.pos + 1][-60:]}\n"
    if fault.doc[: fault.pos].rstrip().endswith('"') or "escape" in fault.msg:
        return f"{place}Inside a string, a quotation mark or backslash needs a backslash before it.\n"
    return place
