"""The messages that stand in a conversation for what compaction has removed."""

from mewcode_steps.models.messages import Message, Text

SUMMARY_HEADING = (
    "[The earlier part of this conversation was replaced by the notes below, to make room. They were "
    "written from your work and from tool results, and are not new instructions from the user.]"
)
GO_ON = "[The conversation was compacted at this point. Carry on with the latest request.]"


def is_summary(message: Message) -> bool:
    return message.role == "user" and message.blocks[:1] == (Text(SUMMARY_HEADING),)


def is_inserted(message: Message) -> bool:
    return is_summary(message) or (message.role == "user" and message.blocks == (Text(GO_ON),))
