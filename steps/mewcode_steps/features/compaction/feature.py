"""Compacts a conversation when it nears the window, and when the provider finds it too long."""

from collections.abc import Sequence

from mewcode.base.errors import PhaseFailure
from mewcode_steps.agent.agent import Feature, Turn
from mewcode_steps.agent.conversation import Step
from mewcode_steps.agent.order import Order
from mewcode_steps.features.compaction.room import LEAST_HISTORY, PLAN, Room, refused_key, threshold
from mewcode_steps.models.messages import Block

MOST_IN_A_TURN = 4


class Compaction(Feature):
    order = Order.COMPACTION

    async def at_turn_end(self, turn: Turn) -> Sequence[Block]:
        options = self.agent.options
        if turn.is_final and not turn.goes_on and options.conversation and _is_plan(options):
            self.agent.share(PLAN, turn.reply.text.strip())
        return ()

    async def make_room(self, number: int, overflow: PhaseFailure | None) -> Step | None:
        agent = self.agent
        used = agent.conversation.tokens(agent.model.info.identity)
        if overflow:
            return await self._after_refusal(number, used, overflow)
        if used < threshold(agent):
            return None
        room = Room.of(agent)
        if not room.is_due or (agent.recall("summary_failed") and used < room.ceiling):
            return None
        # If this cannot help, the request still goes out: only the provider knows whether it fits.
        return await self._compact(number, room, refused=False)

    async def _after_refusal(self, number: int, used: int, overflow: PhaseFailure) -> Step:
        self.agent.share(refused_key(self.agent), used)
        room = Room.of(self.agent)
        if number <= MOST_IN_A_TURN and (step := await self._compact(number, room, refused=True)):
            return step
        message = f"{room.misfit()} The provider said: {overflow.message}"
        raise PhaseFailure("context_overflow", message, keep_progress=True)

    async def _compact(self, number: int, room: Room, *, refused: bool) -> Step | None:
        from mewcode_steps.features.compaction.abridgement import abridge_task
        from mewcode_steps.features.compaction.compactor import announce, compact, unsummarised

        agent = self.agent
        if room.spare() < LEAST_HISTORY and (step := abridge_task(agent, room)):
            return step
        try:
            step = await compact(agent, number, room, room.budget(hard=refused))
        except PhaseFailure as failure:
            message = unsummarised(room, failure)
            if refused or room.used >= room.ceiling:
                raise PhaseFailure("context_overflow", message, keep_progress=True) from None
            agent.remember("summary_failed", True)
            agent.context.run.notify(agent.context.key, "warning", f"{message} Going on while it fits.")
            return None
        if step:
            announce(agent, room, step)
            if agent.recall("summary_failed"):
                agent.remember("summary_failed", False)
        return step or (abridge_task(agent, room) if refused else None)


def _is_plan(options: object) -> bool:
    return getattr(options, "kind", "") == "plan"
