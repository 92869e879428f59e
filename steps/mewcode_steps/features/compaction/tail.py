"""The latest messages, which stay when the rest is summarised."""

import json
from collections.abc import Sequence
from dataclasses import replace

from mewcode_steps.agent.conversation import Conversation, Entry, without_reasoning
from mewcode_steps.models.messages import Block, Image, Message, Text, ToolCall, ToolResult, store_block
from mewcode_steps.models.summaries import is_inserted
from mewcode_steps.models.tokens import cut_middle, estimate_tokens, tokens_of

KEEP_TOKENS = 10_000
KEEP_MESSAGES = 5
READ_BLOCK = 200
LEAST_BLOCK = 40
GAP = "\n[... cut to fit the context window. Ask for a smaller part if you need it ...]\n"
NO_IMAGE = "[An image was removed here to fit the context window.]"


class Tail:
    """A third of `budget`; half to reach five messages; two thirds for those that must stay."""

    def __init__(self, conversation: Conversation, budget: int, least_messages: int) -> None:
        messages = conversation.messages
        task = conversation.task_position
        history = [
            (n - len(messages), plain)
            for n, each in enumerate(messages)
            if n != task and (plain := without_reasoning(each)).blocks and not is_inserted(each)
        ]
        # A loop sends one prompt many times, and only the last of these is pinned.
        copies = [each for _, each in history if each == conversation.prompt]
        self._prompt = copies[-1] if copies and conversation.prompt is not conversation.task else None
        start = self._start([message for _, message in history], budget, least_messages)
        self.dropped = [message for _, message in history[:start]]
        self._indexes = [index for index, _ in history[start:]]
        self.whole = self.kept = [message for _, message in history[start:]]
        self._fit(budget * 2 // 3)

    @property
    def tokens(self) -> int:
        return sum(map(self._cost, self.kept))

    @property
    def has_prompt(self) -> bool:
        return any(each is self._prompt for each in self.kept)

    def entries(self) -> list[Entry]:
        """Only what was shortened is stored again."""
        return [
            index if kept == whole else {"role": kept.role, "blocks": list(map(store_block, kept.blocks))}
            for index, kept, whole in zip(self._indexes, self.kept, self.whole, strict=True)
        ]

    def _start(self, history: Sequence[Message], budget: int, least: int) -> int:
        start, tokens = len(history), 0
        for n in reversed(range(len(history))):
            tokens += self._cost(history[n])
            if any(isinstance(block, ToolResult) for block in history[n].blocks):
                continue
            count = len(history) - start
            allowed = budget // 2 if count < KEEP_MESSAGES else min(KEEP_TOKENS, budget // 3)
            if tokens > allowed and count >= least:
                break
            start = n
        return start

    def _fit(self, tokens: int) -> None:
        """What came after the last reply is cut last, because the model has not read it yet."""
        read = max((n + 1 for n, each in enumerate(self.whole) if each.role == "assistant"), default=0)
        for end, least in ((read, READ_BLOCK), (len(self.whole), LEAST_BLOCK)):
            source, longest = self.kept, tokens
            while self.tokens > tokens and longest >= least:
                self.kept = [*(self._shortened(each, longest) for each in source[:end]), *source[end:]]
                longest = longest * 4 // 5

    def _cost(self, message: Message) -> int:
        """The prompt is kept in any case, and paid for elsewhere."""
        return 0 if message is self._prompt else tokens_of(message.blocks)

    def _shortened(self, message: Message, tokens: int) -> Message:
        if message is self._prompt:
            return message
        return Message(message.role, tuple(shortened(block, tokens) for block in message.blocks))


def shortened(block: Block, tokens: int) -> Block:
    match block:
        case Text():
            return replace(block, text=cut_middle(block.text, tokens, GAP))
        case ToolCall() if estimate_tokens(block.arguments) > tokens:
            # Arguments must stay a JSON object.
            excerpt = {"abridged_arguments": cut_middle(block.arguments, tokens * 2 // 3)}
            return ToolCall(block.id, block.name, json.dumps(excerpt, ensure_ascii=False))
        case ToolResult() if tokens_of(block.images) > tokens:
            return replace(block, text=f"{cut_middle(block.text, tokens, GAP)}\n{NO_IMAGE}", images=())
        case ToolResult():
            return replace(block, text=cut_middle(block.text, tokens, GAP))
        case Image() if tokens_of([block]) > tokens:
            return Text(NO_IMAGE)
    return block
