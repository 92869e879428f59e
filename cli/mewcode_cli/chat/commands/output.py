"""What commands show. It may come from any file or server, so secrets are taken out of it."""

import re
from collections.abc import Iterable, Sequence

from mewcode.base.units import format_dollars
from mewcode.base.usage import Usage
from mewcode_cli.chat.chat import Chat
from mewcode_cli.chat.frontend import Listed, Tone

MAX_SHOWN_CHARACTERS = 40_000


def show_table(chat: Chat, headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    redact = chat.run.secrets.redact_text
    chat.frontend.show(Listed("", headings, [[redact(cell) for cell in row] for row in rows]))


def show_text(chat: Chat, text: str, tone: Tone = "plain") -> None:
    text = chat.run.secrets.redact_text(text)
    if (over := len(text) - MAX_SHOWN_CHARACTERS) > 0:
        text = f"{text[:MAX_SHOWN_CHARACTERS]}\n[{over:,} more characters are left out.]"
    chat.say(text, tone)


def short(chat: Chat, text: str, width: int = 100) -> str:
    """One line. Redacted first, since half a secret would not be recognised."""
    line = " ".join(chat.run.secrets.redact_text(text)[: width * 8].split())
    return line if len(line) <= width else f"{line[: width - 3]}..."


def cost(usage: Usage) -> str:
    return "" if not usage.tokens else "unpriced" if usage.unpriced_tokens else format_dollars(usage.usd)


def fenced(text: str, language: str) -> str:
    fence = "`" * max(3, *(len(run) + 1 for run in re.findall(r"`*", text)))
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"
