"""For a person who looks after a shared conversation between its phases, as in chat."""

from dataclasses import replace

from mewcode.engine.context import Context
from mewcode_steps.agent.assembly import assembled
from mewcode_steps.agent.loop import restart
from mewcode_steps.agent.phase import AgentKind
from mewcode_steps.agent.shared_conversations import first_member
from mewcode_steps.features.compaction.compactor import announce, compact
from mewcode_steps.features.compaction.room import Room


async def compact_conversation(phase: AgentKind, context: Context, focus: str = "") -> bool:
    """Compacts the conversation that `phase` names, as a member of it below `context.key`.

    Returns False if there is too little to compact. Raises `PhaseFailure` if a phase is using the
    conversation or no summary can be written; that, like cancellation, leaves it as it was.
    """
    if not (phase.conversation and first_member(context, phase.conversation)):
        return False
    # A person asks for this once, so nothing will look for these records on resume.
    own = replace(context, key=context.path("compact", context.journal.next_seq), fields={})
    async with assembled(phase, own) as agent:
        room = Room.of(agent)
        if step := await compact(agent, 1, room, room.budget(hard=True), focus):
            announce(agent, room, step)
            restart(agent, 1, step)
    return bool(step)
