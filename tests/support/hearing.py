"""What a chat's model has been told."""

from mewcode_steps.agent.shared_conversations import shared_conversation


def heard(talk):
    messages = shared_conversation(talk.chat.context, "main").messages
    return "\n".join(getattr(block, "text", "") for each in messages for block in each.blocks)
