"""What a phase was asked and what it did, read from the journal, where compaction removes nothing."""

from collections.abc import Iterator
from dataclasses import dataclass

from mewcode.engine.records import ANSWER
from mewcode.journal.index import Index
from mewcode.journal.keys import join
from mewcode_steps.agent.transcript import STEERED, TurnKey, TurnStep, input_of, replies_of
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


def prompt_of(journal: Index, key: str) -> str:
    given = input_of(journal, key)
    return "\n\n".join(text for text in (given.texts if given else ()) if not text.startswith(OPENING))


def said_during(journal: Index, key: str) -> Iterator[str]:
    """What the person typed while the agent was at work: to steer it, or to decline a call."""
    for record in journal.under(join(key, "turn")):
        if not (place := TurnKey.parse(record.key)) or place.agent != key:
            continue
        if step := TurnStep.read(record):
            yield from (line["text"] for line in step.state.get(STEERED, ()))
        elif ANSWER.holds(record) and place.step == "approval" and record.data["note"]:
            yield record.data["note"]


def transcribe(journal: Index, exchange: Exchange, tokens: int) -> dict[str, str]:
    """Tool results are left out: whoever wrote a file or a page must not write memories."""
    lines = []
    for reply in replies_of(journal, exchange.key):
        lines += reply.texts
        for key, call in reply.tool_calls.items():
            ending = " failed" if (result := TurnStep.at(journal, key)) and result.is_error else ""
            lines.append(f"[{call.name} {call.arguments[:_CALL_CHARACTERS]}]{ending}")
    prompt = cut_middle(exchange.prompt, tokens // 2)
    return {"user": prompt, "agent": cut_middle("\n".join(lines), tokens - estimate_tokens(prompt))}
