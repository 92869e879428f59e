"""The commands that show and change how the chat works."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from mewcode_cli.chat.commands.figures import stats, status
from mewcode_cli.chat.commands.model import complete_model, model
from mewcode_cli.chat.commands.permission import complete_permission, permission
from mewcode_cli.chat.commands.registry import Command, always

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat


def commands(chat: "Chat") -> Iterator[Command]:
    yield Command("model", "Change the model", model, "[NAME]", complete=complete_model)
    yield Command(
        "permission",
        "Show or set the permission mode, list the rules, or explain a call",
        permission,
        "[MODE|rules|explain CALL]",
        aliases=("permissions",),
        # Like Shift+Tab, a change of mode is meant for the turn under way.
        only_reads=always,
        complete=complete_permission,
    )
    yield Command("status", "Show the session, model, mode, context and budget", status, only_reads=always)
    yield Command(
        "stats", "Show calls, tokens, cache hits and cost", stats, aliases=("cost",), only_reads=always
    )
