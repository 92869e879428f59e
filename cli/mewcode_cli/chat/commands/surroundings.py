"""Where a command works: the chat's conversation, and a place in the journal."""

from dataclasses import replace

from mewcode.engine.context import Context
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.messages import SLASH_COMMAND
from mewcode_cli.chat.partner import require_partner

STEP = "@command"


def conversation_name(chat: Chat) -> str:
    return require_partner(chat).conversation or ""


def begin(context: Context, line: str) -> Context:
    """A context of the command's own, which a rewind takes back with the message after it."""
    key = context.path(STEP, context.journal.next_seq)
    SLASH_COMMAND.write(context.journal, key, {"line": line.strip()})
    return replace(context, key=key, fields={})
