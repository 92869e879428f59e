"""The files that a conversation has read and changed, and fresh copies of the latest."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from pathlib import Path

from mewcode_steps.agent.agent import Agent
from mewcode_steps.agent.messages import Message, Text, ToolResult
from mewcode_steps.agent.tokens import cut_to_tokens, estimate_tokens, tokens_of
from mewcode_steps.agent.tools.encodings import detect_encoding, legible
from mewcode_steps.agent.tools.paths import locate

READING, CHANGING = ("ReadFile",), ("WriteFile", "EditFile")
REREAD_FILES = 5
FILE_TOKENS = 5000
LEAST_FILE_TOKENS = 500
SAMPLE_BYTES = 100_000


def touched(messages: Sequence[Message], tools: Sequence[str], earlier: Sequence[str] = ()) -> list[str]:
    """The paths that successful calls of `tools` named, the latest last."""
    names = [*earlier, *_names(messages, tools)]
    return list(dict.fromkeys(reversed(names)))[::-1]


def _names(messages: Sequence[Message], tools: Sequence[str]) -> Iterator[str]:
    for reply, answer in pairwise(messages):
        for call, result in zip(reply.tool_calls, answer.blocks, strict=False):
            if call.name in tools and isinstance(result, ToolResult) and not result.is_error:
                with suppress(ValueError, LookupError, TypeError):
                    yield os.path.normpath(json.loads(call.arguments)["file_path"])


def listing(title: str, names: Sequence[str], tokens: int) -> list[Text]:
    """Of the latest names that fit."""
    shown: list[str] = []
    for name in reversed(names):
        if (tokens := tokens - estimate_tokens(name) - 1) < 0:
            break
        shown.append(name)
    rest = [f"and {len(names) - len(shown)} more"] if len(shown) < len(names) else []
    return [Text("\n".join([f"# {title}", *shown, *rest]))] if names else []


def reread(agent: Agent, names: Sequence[str], tokens: int) -> list[Text]:
    """The latest first. One that is gone, is not text or may no longer be read is left out."""
    copies: list[Text] = []
    most = min(REREAD_FILES, len(names), tokens // LEAST_FILE_TOKENS)
    for name in reversed(names[-4 * REREAD_FILES :]):
        if len(copies) >= most:
            break
        text = _text_of(agent, locate(name, agent.directory))
        if text is None:
            continue
        share = min(FILE_TOKENS, (tokens - tokens_of(copies)) // (most - len(copies)))
        start = cut_to_tokens(text, share - estimate_tokens(name) - 50)
        extent = "as it is now" if start == text else "as it starts now; ReadFile shows the rest"
        copies.append(Text(f"# The file {name}, {extent}\n<file>\n{start}\n</file>"))
    return copies


def _text_of(agent: Agent, path: Path) -> str | None:
    try:
        if not (agent.may_read(path) and agent.may_attach(path) and path.is_file()):
            return None
        with path.open("rb") as file:
            data = file.read(SAMPLE_BYTES)
        if len(data) == SAMPLE_BYTES:
            # It may end inside a character.
            data = data.rstrip(bytes(range(0x80, 0x100)))
        encoding = detect_encoding(data)
        return agent.context.run.secrets.redact_text(legible(encoding.decode(data))) if encoding else None
    except (OSError, ValueError):
        return None
