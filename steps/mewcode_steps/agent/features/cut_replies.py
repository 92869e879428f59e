"""Never takes a reply that was cut off, or an empty one, for the agent's answer."""

from collections.abc import Sequence

from mewcode.errors import PhaseFailure
from mewcode_steps.agent.agent import Feature, Turn
from mewcode_steps.agent.messages import Block, Text

CHANCES = 2
CUT_OFF = (
    "Your reply reached the output limit and was cut off, so none of its tool calls ran and it does "
    "not count as your answer. Go on in smaller steps: write a large file in parts, or give your "
    "whole answer again more briefly."
)
EMPTY = "Your reply was empty. Go on with the task, or, if it is done, give your answer."


class CutReplies(Feature):
    order = 100

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        empty = turn.is_final and not turn.reply.text.strip()
        in_a_row = self.agent.recall("unusable_replies", 0)
        if turn.stop != "length" and not empty:
            if in_a_row:
                self.agent.remember("unusable_replies", 0)
            return ()
        if in_a_row >= CHANCES:
            how = "empty" if empty else "cut off at the output limit; raise the provider's max_output_tokens"
            raise PhaseFailure("reply", f"{in_a_row + 1} replies in a row were {how}.")
        self.agent.remember("unusable_replies", in_a_row + 1)
        return [Text(EMPTY if empty else CUT_OFF)]
