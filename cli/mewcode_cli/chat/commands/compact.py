"""/compact."""

from collections.abc import Iterator

from mewcode.base.errors import PhaseFailure
from mewcode.base.signals import BudgetSpent
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.chat.partner import require_partner


def commands(chat: Chat) -> Iterator[Command]:
    yield Command("compact", "Summarise the conversation to free up context", _compact, "[FOCUS]")


async def _compact(chat: Chat, focus: str) -> None:
    from mewcode_steps.features.compaction.on_request import compact_conversation

    try:
        if not await compact_conversation(require_partner(chat), chat.context, focus):
            chat.say("The conversation is too short to compact.", "info")
    except (PhaseFailure, BudgetSpent) as failure:
        chat.say(f"The conversation is unchanged. {failure.message}", "error")
