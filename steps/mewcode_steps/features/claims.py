"""Sends an `execute` agent back once if it answers without having used any tool."""

from collections.abc import Sequence

from mewcode_steps.agent.agent import Feature, Turn
from mewcode_steps.agent.order import Order
from mewcode_steps.agent.transcript import turn_key
from mewcode_steps.models.messages import Block, Text
from mewcode_steps.models.protocol import Request
from mewcode_steps.models.providers.scripted import ScriptedModel

REMINDER = (
    "You have called no tool in this step, so nothing has been read, changed or tested. Do the work with "
    "the tools now. If nothing needs to change, say so, and claim no work that you did not do."
)


class Claims(Feature):
    order = Order.CLAIMS

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        agent, options = self.agent, self.agent.options
        is_answer = turn.is_final and turn.reply.text.strip()
        if not (options.must_write and is_answer and agent.tools) or agent.parent:
            return ()
        if agent.recall("sent back") or self._has_called_tools() or not self._can_go_on():
            return ()
        agent.remember("sent back", True)
        return () if turn.goes_on else [Text(REMINDER)]

    def _has_called_tools(self) -> bool:
        context = self.agent.context
        return any(
            context.journal.has(turn_key(context.key, each, "tool")) for each in range(self.agent.turn)
        )

    def _can_go_on(self) -> bool:
        agent, conversation, model = self.agent, self.agent.conversation, self.agent.model.current.model
        key, attempt = agent.context.key, agent.context.attempt
        request = Request(
            conversation.prefix, conversation.messages, 0, path=key, attempt=attempt, turn=agent.turn + 1
        )
        return agent.turn < agent.options.max_turns and (
            not isinstance(model, ScriptedModel) or model.turn_for(request) is not None
        )
