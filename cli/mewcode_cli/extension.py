"""What a package needs to add chat commands. docs/extending.md lists the promised attributes."""

from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.commands.registry import Command

__all__ = ["Chat", "Command"]
