"""What a phase was asked and what it did, read from the journal, where compaction removes nothing."""

from dataclasses import dataclass

from mewcode.journal.index import Index
from mewcode_steps.agent.transcript import input_of, replies_of
from mewcode_steps.features.memory.recall import OPENING
from mewcode_steps.models.messages import Text, ToolCall
from mewcode_steps.models.tokens import cut_middle, estimate_tokens

_CALL_CHARACTERS = 200


@dataclass(frozen=True)
class Exchange:
    key: str
    """The phase's path."""
    prompt: str
    typed: bool = False
    """A person typed all of `prompt`. A workflow's may quote anyone: an issue, a log, another agent."""


def prompt_of(journal: Index, key: str) -> str:
    given = input_of(journal, key)
    return "\n\n".join(text for text in (given.texts if given else ()) if not text.startswith(OPENING))


def transcribe(journal: Index, exchange: Exchange, tokens: int) -> dict[str, str]:
    """Tool results are left out: whoever wrote a file or a page must not write memories."""
    lines = []
    for block in (block for reply in replies_of(journal, exchange.key) for block in reply.blocks):
        if isinstance(block, Text):
            lines.append(block.text)
        elif isinstance(block, ToolCall):
            lines.append(f"[{block.name} {block.arguments[:_CALL_CHARACTERS]}]")
    prompt = cut_middle(exchange.prompt, tokens // 2)
    return {"user": prompt, "agent": cut_middle("\n".join(lines), tokens - estimate_tokens(prompt))}
