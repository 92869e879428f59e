"""For a person who looks after a shared conversation between its phases, as in chat."""

from typing import NamedTuple

from mewcode.engine.context import Context
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.compaction.compacting import announce, compact
from mewcode_steps.agent.compaction.room import Room
from mewcode_steps.agent.loop import restart
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.routing.choosing import model_for
from mewcode_steps.agent.sharing import shared_conversation


class ContextUse(NamedTuple):
    used: int
    window: int


def context_use(options: AgentOptions, context: Context) -> ContextUse:
    """In tokens, of the conversation that `options` name. Cheap enough for a status line."""
    info = model_for(options, context).info
    conversation = shared_conversation(context, options.conversation) if options.conversation else None
    return ContextUse(conversation.tokens(info.identity) if conversation else 0, info.context_window)


async def compact_now(agent: Agent, focus: str = "") -> bool:
    """For an agent that is set up at a key of its own, and asked nothing. False if there is too little.

    Raises `PhaseFailure` if no summary can be written, which leaves the conversation as it was.
    """
    if agent.conversation.add_restarts(agent.context.journal, agent.path()):
        return True
    room = Room.of(agent)
    step = await compact(agent, 1, room, room.budget(refused=False), focus)
    if step:
        announce(agent, room, step)
        restart(agent, 1, step)
    return bool(step)
