"""The OpenAI Chat Completions format, in the many forms that compatible servers give it."""

import json
from collections import defaultdict
from dataclasses import dataclass, field

from mewcode_steps.models.messages import Block, Image, Reasoning, Text, ToolCall, ToolResult
from mewcode_steps.models.protocol import Prefix, Request
from mewcode_steps.models.providers.endpoint import Endpoint
from mewcode_steps.models.providers.json_encoder import Json, dump, extend, parse_object, well_formed
from mewcode_steps.models.providers.schemas import gemini_schema, object_schema
from mewcode_steps.models.providers.wire import (
    EncodedPrefix,
    Reader,
    Stop,
    StreamFailure,
    Wire,
    broken_call,
    counted,
    data_url,
    instructions,
)

_STOPS: dict[str, Stop] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    **dict.fromkeys(("content_filter", "sensitive", "safety", "refusal"), "refusal"),
    **dict.fromkeys(("stop", "tool_calls", "function_call", "end_turn", "tool_use", "stop_sequence"), "end"),
    **dict.fromkeys(("eos", "eos_token", "end", "tool_call"), "end"),
}
"""Any other reason, such as `network_error`, is a failure."""
_REASONING_FIELDS = ("reasoning_content", "reasoning")
_STREAMED_DETAILS = ("text", "summary")
# What Gemini takes in place of a signature, on a call that another model made.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}


@dataclass
class _Call:
    id: str = ""
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    extra: Json = field(default_factory=dict)

    def is_followed_by(self, call_id: str, name: str, has_arguments: bool) -> bool:
        """Whether a fragment in this call's place starts another call.

        Some servers number every call 0 or give all one id; others repeat the name in each fragment.
        """
        if not (name and self.name):
            return False
        if name != self.name or (call_id and self.id and call_id != self.id):
            return True
        return has_arguments and parse_object("".join(self.arguments)) is not None


class ChatReader(Reader):
    def __init__(self, omits_finish_reason: bool) -> None:
        super().__init__()
        self._omits_finish_reason = omits_finish_reason
        self._text: list[str] = []
        self._reasoning: dict[str, list[str]] = defaultdict(list)
        self._details: list[Json] = []
        self._extra: Json = {}
        self._calls: list[_Call] = []
        self._by_index: dict[int, _Call] = {}
        self._refused = False

    def feed(self, event: Json) -> bool:
        choice = (event.get("choices") or [{}])[0]
        progress = self._take_delta(choice.get("delta") or {})
        reason = (choice.get("finish_reason") or "").lower()
        # Counts that come beside content are running totals.
        if usage := event.get("usage") if reason or not progress else None:
            self._count(usage)
        if error := event.get("error") or choice.get("error"):
            raise StreamFailure(error)
        if event.get("object") == "error":
            raise StreamFailure(event)
        # Some servers write a null as text.
        if (reason := "" if reason in ("null", "none") else reason) and reason not in _STOPS:
            raise StreamFailure(f"the reply stopped with {reason}")
        if reason and self.stop in (None, "end"):
            self.stop = "refusal" if self._refused else _STOPS[reason]
        if progress and not (reason or self.stop):
            self.usage = None
        return progress or bool(reason)

    def done(self) -> None:
        super().done()
        # A proxy also sends the marker when its upstream broke off, so it proves nothing alone.
        complete = self._omits_finish_reason or self.usage is not None
        if self.stop is None and complete and not broken_call(self.blocks()):
            self.stop, self.reports_limit = "end", False

    def _count(self, usage: Json) -> None:
        prompt, details = usage.get("prompt_tokens") or 0, usage.get("prompt_tokens_details") or {}
        # Gemini counts thinking only in the total.
        output = max(usage.get("completion_tokens") or 0, (usage.get("total_tokens") or 0) - prompt)
        cached = details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")
        self.usage = counted(prompt, output, cached, details.get("cache_write_tokens"))

    def _take_delta(self, delta: Json) -> bool:
        progress = shown_reasoning = False
        for name, value in delta.items():
            if not value or name == "role":
                continue
            progress = True
            if name in ("content", "refusal"):
                text = value if isinstance(value, str) else "".join(part.get("text", "") for part in value)
                self._refused |= name == "refusal"
                self._text.append(text)
                self.deltas.append(("text", text))
            elif name in _REASONING_FIELDS:
                self._reasoning[name].append(value)
                if not shown_reasoning:  # Some servers send it under both names.
                    self.deltas.append(("thinking", value))
                shown_reasoning = True
            elif name == "tool_calls":
                for fragment in value:
                    self._take_call(fragment)
            elif name == "reasoning_details":
                for detail in value:
                    self._take_detail(detail)
            elif isinstance(value, dict | list):
                self._extra[name] = value
        return progress

    def _take_call(self, fragment: Json) -> None:
        function = fragment.get("function") or {}
        index, call_id, name = fragment.get("index"), fragment.get("id") or "", function.get("name") or ""
        arguments = function.get("arguments") or ""
        if index is not None:
            call = self._by_index.get(index)
        else:
            same_id = (call for call in reversed(self._calls) if not call_id or call.id == call_id)
            call = next(same_id, None)
        if call is None or call.is_followed_by(call_id, name, has_arguments=bool(arguments)):
            call = _Call()
            self._calls.append(call)
        if index is not None:
            self._by_index[index] = call
        call.id, call.name = call.id or call_id, call.name or name
        call.arguments.append(arguments if isinstance(arguments, str) else json.dumps(arguments))
        if call.arguments[-1]:
            self.deltas.append(("call", call.arguments[-1]))
        known = ("index", "id", "type", "function")
        call.extra |= {key: value for key, value in fragment.items() if value and key not in known}

    def _take_detail(self, detail: Json) -> None:
        last = self._details[-1] if self._details else {}
        continues = all(last.get(key) == detail.get(key) for key in ("type", "index"))
        if not last or not continues or "data" in detail or last.get("signature"):
            self._details.append(dict(detail))
            return
        for key, value in detail.items():
            if value:
                last[key] = (last.get(key) or "") + value if key in _STREAMED_DETAILS else value

    def blocks(self) -> list[Block]:
        payload = self._extra | {name: well_formed("".join(parts)) for name, parts in self._reasoning.items()}
        if self._details:
            payload["reasoning_details"] = self._details
        calls = [ToolCall(call.id, call.name, "".join(call.arguments), call.extra) for call in self._calls]
        return [*([Reasoning(payload)] if payload else []), Text("".join(self._text)), *calls]


class OpenAIChat(Wire):
    path = "/chat/completions"

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        # Ollama and others ignore the newer name, which would leave the output without a limit.
        # A server that refuses the older one says so, and `adapt` hears it.
        is_openai = endpoint.is_vendor or (self.traits.maker == "openai" and not endpoint.is_ollama)
        self._limit_name = "max_completion_tokens" if is_openai else "max_tokens"
        self._began_with_old_name = not is_openai

    def adapt(self, complaint: str) -> bool:
        if self._began_with_old_name and "max_tokens" in complaint and "max_completion_tokens" in complaint:
            self._limit_name = "max_completion_tokens"
            return True
        return super().adapt(complaint)

    def body(self, request: Request) -> bytes:
        model = self.endpoint.model
        options: Json = {"model": model, "stream": True, "stream_options": {"include_usage": True}}
        options[self._limit_name] = request.max_output_tokens
        system, tools = self.prefix(request)
        effort = self.openai_effort(request)
        if not effort and tools and self.traits.tools_need_responses and self.takes("none"):
            effort = "none"
        if (
            self.traits.maker == "deepseek"
            and self.thinking(request) is False
            and not self.endpoint.is_ollama
        ):
            options["thinking"] = {"type": "disabled"}
        elif effort:
            options["reasoning_effort"] = effort
        # A gateway caches Claude only when asked. The mark goes to the end of the conversation.
        options["cache_control"] = {"type": "ephemeral"}
        messages = ([system] if system else []) + self.items(request)
        return extend(
            self.encode_options(options | self.cache_key(request.prefix)), tools=tools, messages=messages
        )

    def encode_prefix(self, prefix: Prefix) -> EncodedPrefix:
        shape = gemini_schema if self.traits.maker == "google" else object_schema
        functions = [
            {"name": tool.name, "description": tool.description, "parameters": shape(tool.parameters)}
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
        return results, [{"role": "user", "content": self._user_content(content)}] if content else []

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
        if "tool_calls" in message and self.traits.maker == "deepseek":
            message.setdefault("reasoning_content", "")  # Required even of another model's turns.
        if "tool_calls" in message and self.endpoint.model.lower().startswith("gemini"):
            message["tool_calls"][0].setdefault("extra_content", _UNSIGNED)
        return message

    def reader(self) -> Reader:
        return ChatReader(omits_finish_reason=self.endpoint.is_ollama)

    def _user_content(self, blocks: list[Text | Image]) -> str | list[Json]:
        texts = [block.text for block in blocks if isinstance(block, Text) and not self.mark(block)]
        if len(texts) == len(blocks):
            return "\n\n".join(texts)
        return [
            {"type": "text", "text": block.text} | self.mark(block)
            if isinstance(block, Text)
            else {"type": "image_url", "image_url": {"url": data_url(block)}}
            for block in blocks
        ]
