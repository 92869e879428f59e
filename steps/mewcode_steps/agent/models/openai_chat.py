"""Requests in the OpenAI Chat Completions format, which most other servers speak too."""

from mewcode_steps.agent.messages import Block, Image, Reasoning, Text, ToolCall, ToolResult
from mewcode_steps.agent.model import Prefix, Request
from mewcode_steps.agent.models.encoding import Json, dump, extend
from mewcode_steps.agent.models.endpoint import Endpoint
from mewcode_steps.agent.models.generations import can_skip_reasoning, gpt_version, openai_effort
from mewcode_steps.agent.models.openai_chat_reader import ChatReader
from mewcode_steps.agent.models.schemas import object_schema
from mewcode_steps.agent.models.wire import EncodedPrefix, Reader, Wire, data_url, instructions

# What Gemini takes in place of a signature, on a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


class OpenAIChat(Wire):
    path = "/chat/completions"

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        # Ollama and others ignore the newer name, which would leave the output without a limit.
        # A server that refuses the older one says so, and `adapt` hears it.
        is_openai = endpoint.is_vendor or (gpt_version(endpoint.model) and not endpoint.is_ollama)
        self._limit_name = "max_completion_tokens" if is_openai else "max_tokens"
        self._began_with_old_name = not is_openai

    def adapt(self, complaint: str) -> bool:
        # Calls already in flight get the same rejection, so this stays true after the switch.
        if self._began_with_old_name and "max_tokens" in complaint and "max_completion_tokens" in complaint:
            self._limit_name = "max_completion_tokens"
            return True
        return False

    def body(self, request: Request) -> bytes:
        model = self.endpoint.model
        options: Json = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
        options[self._limit_name] = request.max_output_tokens
        system, tools = self.prefix(request)
        effort = openai_effort(model, self.thinking(request), request.effort)
        if not effort and tools and (gpt_version(model) or (0, 0)) >= (5, 4) and can_skip_reasoning(model):
            effort = "none"  # In this format, these models take tools only without reasoning.
        if effort:
            options["reasoning_effort"] = effort
        messages = ([system] if system else []) + self.items(request)
        return extend(dump(options), tools=tools, messages=messages)

    def encode_prefix(self, prefix: Prefix) -> EncodedPrefix:
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": object_schema(tool.parameters)}
            for tool in prefix.tools
        ]
        system = instructions(prefix)
        return (
            dump({"role": "system", "content": system}) if system else None,
            dump([{"type": "function", "function": each} for each in functions]) if functions else None,
        )

    def encode_blocks(self, role: str, blocks: list[Block]) -> tuple[list[Json], list[Json]]:
        if role == "assistant":
            return [], [self._assistant(blocks)]
        results: list[Json] = []
        content: list[Text | Image] = []
        for block in blocks:
            if isinstance(block, ToolResult):
                results.append({"role": "tool", "tool_call_id": block.call_id, "content": block.text})
                if block.images:  # A tool message holds only text.
                    content += [Text(f"Images from tool call {block.call_id}:"), *block.images]
            elif isinstance(block, Text | Image):
                content.append(block)
        return results, [{"role": "user", "content": _user_content(content)}] if content else []

    def _assistant(self, blocks: list[Block]) -> Json:
        text = "\n\n".join(block.text for block in blocks if isinstance(block, Text))
        message: Json = {"role": "assistant", "content": text}
        for block in blocks:
            if isinstance(block, Reasoning):
                message |= block.payload
            elif isinstance(block, ToolCall):
                function = {"name": block.name, "arguments": block.arguments}
                call = block.extra | {"id": block.id, "type": "function", "function": function}
                message.setdefault("tool_calls", []).append(call)
        if "tool_calls" in message and "deepseek" in self.endpoint.model.lower():
            message.setdefault("reasoning_content", "")  # Required even of another model's turns.
        if "tool_calls" in message and self.endpoint.model.lower().startswith("gemini"):
            message["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        return message

    def reader(self) -> Reader:
        return ChatReader(omits_finish_reason=self.endpoint.is_ollama)


def _user_content(blocks: list[Text | Image]) -> str | list[Json]:
    texts = [block.text for block in blocks if isinstance(block, Text)]
    if len(texts) == len(blocks):
        return "\n\n".join(texts)
    return [
        {"type": "text", "text": block.text}
        if isinstance(block, Text)
        else {"type": "image_url", "image_url": {"url": data_url(block)}}
        for block in blocks
    ]
