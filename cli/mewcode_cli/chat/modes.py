"""The chat's permission mode."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat


def cycle_mode(chat: "Chat") -> None:
    raise NotImplementedError
