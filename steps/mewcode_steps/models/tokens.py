"""Estimates of tokens, for text that no provider has counted yet."""

import json
from collections.abc import Iterable, Sequence

from mewcode_steps.models.messages import (
    Block,
    Image,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
)

IMAGE_TOKENS = 5000
BLOCK_OVERHEAD = 24
_ASCII_PER_TOKEN = 3
_PER_BLOCK = 8
_PER_IMAGE = 2000


def size_of(blocks: Sequence[Block]) -> int:
    """No tokenizer needs more tokens than this."""
    size = BLOCK_OVERHEAD * len(blocks)
    for block in blocks:
        match block:
            case Image():
                size += IMAGE_TOKENS
            case Reasoning():
                size += len(json.dumps(block.payload))
            case ToolCall():
                size += _bytes(block.id + block.name + block.arguments)
            case ToolResult():
                size += _bytes(block.call_id + block.text) + IMAGE_TOKENS * len(block.images)
            case Text():
                size += _bytes(block.text)
    return size


def _bytes(text: str) -> int:
    return len(text.encode(errors="surrogatepass"))


def estimate_tokens(text: str) -> int:
    """On the high side. Outside ASCII, as in Chinese, a character is often more than one token."""
    if text.isascii():
        return -(-len(text) // _ASCII_PER_TOKEN)
    plain = len(text.encode("ascii", "ignore"))
    other_bytes = len(text.encode(errors="surrogatepass")) - plain
    return -(-plain // _ASCII_PER_TOKEN) + -(-other_bytes // 2)


def tokens_of(blocks: Iterable[Block]) -> int:
    tokens = 0
    for block in blocks:
        tokens += _PER_BLOCK
        match block:
            case Image():
                tokens += _PER_IMAGE
            case Reasoning():
                tokens += estimate_tokens(json.dumps(block.payload, ensure_ascii=False))
            case ToolCall():
                tokens += estimate_tokens(block.id + block.name + block.arguments)
            case ToolResult():
                tokens += estimate_tokens(block.call_id + block.text) + _PER_IMAGE * len(block.images)
            case Text():
                tokens += estimate_tokens(block.text)
    return tokens


def cut_to_tokens(text: str, tokens: int) -> str:
    """The longest start of `text` that is estimated at no more than `tokens`."""
    low, high = 0, min(len(text), max(tokens, 0) * _ASCII_PER_TOKEN)
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if estimate_tokens(text[:middle]) <= tokens else (low, middle - 1)
    return text[:low]


def cut_middle(text: str, tokens: int, gap: str = "\n[...]\n") -> str:
    """The start and the end of `text`, which usually say most, with `gap` in place of the rest."""
    if estimate_tokens(text) <= tokens:
        return text
    room = tokens - estimate_tokens(gap)
    return cut_to_tokens(text, room - room // 3) + gap + cut_to_tokens(text[::-1], room // 3)[::-1]
