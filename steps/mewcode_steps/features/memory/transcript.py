"""What a phase was asked and what it did, read from the journal, where compaction removes nothing."""

from dataclasses import dataclass
from itertools import count

from mewcode.journal.index import Index, join
from mewcode_steps.features.memory.recall import OPENING
from mewcode_steps.models.tokens import cut_middle, estimate_tokens

_CALL_CHARACTERS = 200


@dataclass(frozen=True)
class Exchange:
    key: str
    """The phase's path."""
    prompt: str
    typed: bool = False
    """A person typed all of `prompt`. A workflow's may quote anyone: an issue, a log, another agent."""


def input_of(journal: Index, key: str) -> str:
    record = journal.get("result", join(key, "input"))
    texts = [block.get("text", "") for block in record.data["value"]["blocks"]] if record else []
    return "\n\n".join(text for text in texts if text and not text.startswith(OPENING))


def transcribe(journal: Index, exchange: Exchange, tokens: int) -> dict[str, str]:
    """Tool results are left out: whoever wrote a file or a page must not write memories."""
    lines = []
    for turn in count(1):
        if not (record := journal.get("result", join(exchange.key, "turn", turn, "model"))):
            break
        for block in record.data["value"]["blocks"]:
            if block["type"] == "text":
                lines.append(block["text"])
            elif block["type"] == "tool_call":
                lines.append(f"[{block['name']} {block['arguments'][:_CALL_CHARACTERS]}]")
    prompt = cut_middle(exchange.prompt, tokens // 2)
    return {"user": prompt, "agent": cut_middle("\n".join(lines), tokens - estimate_tokens(prompt))}
