"""Cuts an earlier phase's task that is so large that the conversation could never go on."""

from mewcode.engine.run import Can
from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.conversation import Entry, Step
from mewcode_steps.features.compaction.compactor import closing
from mewcode_steps.features.compaction.room import Room
from mewcode_steps.features.compaction.tail import shortened
from mewcode_steps.models.messages import store_block
from mewcode_steps.models.tokens import tokens_of

SHARE = 8


def abridge_task(agent: Agent, room: Room) -> Step | None:
    """None if that would not help. Unless a person is there, work never loses the task that it began on."""
    conversation, run = agent.conversation, agent.context.run
    task, messages = conversation.task, conversation.messages
    if (
        task is None
        or task is conversation.prompt
        or (conversation.is_task_read and Can.CONVERSE not in run.host.can)
    ):
        return None
    size, limit = tokens_of(task.blocks), min(room.window, room.used) // SHARE
    if size < 2 * limit or room.spare(size - limit) <= 0:
        return None
    blocks = [store_block(shortened(each, limit // len(task.blocks))) for each in task.blocks]
    position = conversation.task_position
    layout: list[Entry] = ["task" if n == position else n - len(messages) for n in range(len(messages))]
    message = "The first prompt left no room in the window, so the model now sees only its start and end."
    run.notify(agent.context.key, "warning", message)
    return {**agent.step(()), "task": blocks, "restart": [*layout, *closing(agent)]}
