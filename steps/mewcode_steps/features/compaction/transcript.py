"""A conversation as plain text, for a model that is not part of it."""

from collections.abc import Iterable, Iterator

from mewcode_steps.models.messages import Image, Message, Text, ToolCall, ToolResult
from mewcode_steps.models.routing.route import Route
from mewcode_steps.models.summaries import is_inserted
from mewcode_steps.models.tokens import cut_middle


def entries(messages: Iterable[Message], *, text_tokens: int, tool_tokens: int) -> Iterator[str]:
    """One for each block, cut to the limit for its kind."""
    for message in messages:
        for block in () if is_inserted(message) else message.blocks:
            match block:
                case Text():
                    who = "User" if message.role == "user" else "Agent"
                    yield _entry(who, block.text, text_tokens)
                case Image():
                    yield _entry("User", "(an image)", text_tokens)
                case ToolCall():
                    yield _entry(f"Agent calls {block.name[:100]}", block.arguments, tool_tokens)
                case ToolResult():
                    yield _entry("Failed result" if block.is_error else "Result", block.text, tool_tokens)


def _entry(label: str, text: str, tokens: int) -> str:
    """Indented, so that a file's text cannot pass for an entry of the user's."""
    return f"{label}:\n " + cut_middle(text.replace("\n", "\n "), tokens, "\n [...]\n ")


def readable_tokens(route: Route) -> int:
    """For a side call's prompt. The rest is for its reply, a second try, and estimates that fall short."""
    return route.side_window * 3 // 5
