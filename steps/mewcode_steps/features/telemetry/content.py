"""Prompts, replies and tool text in the conventions' JSON forms. Only for those who ask for them."""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mewcode.base.secrets import Secrets
from mewcode_steps.models.messages import Block, Image, Text, ToolCall, ToolResult
from mewcode_steps.models.protocol import Reply, Request

MAX_TEXT = 16_000
MAX_MESSAGES = 64_000


class Content:
    """Secrets go first: once escaped or cut in two, they would not be recognised."""

    def __init__(self, secrets: Secrets) -> None:
        self._secrets = secrets

    def text(self, text: str) -> str:
        text = self._secrets.redact_text(text)
        return (
            text if len(text) <= MAX_TEXT else f"{text[:MAX_TEXT]}[{len(text) - MAX_TEXT:,} more characters]"
        )

    def arguments(self, call: ToolCall) -> str:
        with suppress(ValueError, RecursionError):
            return self.text(_json(self._secrets.redact(json.loads(call.arguments))))
        return self.text(call.arguments)

    def of_request(self, request: Request) -> dict[str, str]:
        """The newest messages that fit. The spans before this one have the earlier ones."""
        newest_first: list[str] = []
        size = 0
        for message in reversed(request.messages):
            is_results = all(isinstance(block, ToolResult) for block in message.blocks)
            encoded = _json(
                {"role": "tool" if is_results else message.role, "parts": self._parts(message.blocks)}
            )
            if (size := size + len(encoded)) > MAX_MESSAGES and newest_first:
                break
            newest_first.append(encoded)
        system = [Text(each) for each in (request.prefix.system, request.prefix.environment) if each]
        return {
            "gen_ai.system_instructions": _json(self._parts(system)),
            "gen_ai.input.messages": f"[{','.join(reversed(newest_first))}]",
        }

    def of_reply(self, reply: Reply, finish_reason: str) -> dict[str, str]:
        message = {"role": "assistant", "parts": self._parts(reply.blocks), "finish_reason": finish_reason}
        return {"gen_ai.output.messages": _json([message])}

    def _parts(self, blocks: Sequence[Block]) -> list[dict[str, Any]]:
        """Reasoning is in each provider's own form, and stays out."""
        parts: list[dict[str, Any]] = []
        for block in blocks:
            match block:
                case Text():
                    parts.append({"type": "text", "content": self.text(block.text)})
                case Image():
                    parts.append({"type": "text", "content": f"[{block.media_type}]"})
                case ToolCall():
                    arguments: Any = self.arguments(block)
                    with suppress(ValueError, RecursionError):
                        arguments = json.loads(arguments)
                    parts.append(
                        {"type": "tool_call", "id": block.id, "name": block.name, "arguments": arguments}
                    )
                case ToolResult():
                    parts.append(
                        {"type": "tool_call_response", "id": block.call_id, "response": self.text(block.text)}
                    )
        return parts


def _json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))
