"""Where a command works: the chat's conversation, and a place in the journal."""

from dataclasses import replace
from typing import TYPE_CHECKING

from mewcode.engine.context import Context
from mewcode_cli.chat.partner import require_partner

if TYPE_CHECKING:
    from mewcode_cli.chat.chat import Chat

STEP = "@command"


def conversation_name(chat: "Chat") -> str:
    return require_partner(chat).conversation or ""


def begin(context: Context, line: str) -> Context:
    """A context of the command's own, which a rewind takes back with the message after it."""
    key = context.path(STEP, context.journal.next_seq)
    context.journal.record("command", key, {"line": line.strip()})
    return replace(context, key=key, fields={})
