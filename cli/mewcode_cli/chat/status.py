"""The facts of the status line."""

from typing import TYPE_CHECKING, NamedTuple

from mewcode.budget.usage import Usage

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat


class Status(NamedTuple):
    mode: str = ""
    model: str = ""
    context_used: int = 0
    context_window: int = 0
    usage: Usage = Usage()
    background_tasks: int = 0


def status_of(chat: "Chat") -> Status:
    """Quick enough to call for each frame."""
    return Status(usage=chat.run.ledger.spent()) if chat.is_open else Status()
