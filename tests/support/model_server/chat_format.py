"""OpenAI Chat Completions, with the habits of one of the servers that speak it."""

import json
import re

from .common import (
    THOUGHT,
    Prompt,
    check_effort,
    deltas,
    lifetime,
    new_id,
    openai_error,
    openai_reasons,
    require,
    seal,
)
from .messages_format import use_marked_cache
from .responses_format import use_automatic_cache

FLAVORS = ("deepseek", "openai", "gemini", "ollama", "openrouter")
_REASONING_FIELD = {"deepseek": "reasoning_content", "ollama": "reasoning", "openrouter": "reasoning"}
_STOPS = {"length": "length", "refusal": "content_filter"}
_THOUGHTFUL_CALL = "call_thought"


def _details(text, signature):
    return {"type": "reasoning.text", "index": 0, "text": text, "signature": signature}


def _thought_signature(call_id):
    return {"google": {"thought_signature": seal(call_id)}}


class ChatFormat:
    path = "/v1/chat/completions"
    default_model = "mock-reasoner"
    ping = (b": keep-alive\n\n", {"choices": [{"index": 0, "delta": {"content": ""}}]})
    named_events = False
    error = staticmethod(openai_error)

    def __init__(self, flavor="deepseek"):
        assert flavor in FLAVORS
        self._flavor = flavor

    def overflow(self, tokens, window):
        return f"This model's maximum context length is {window} tokens. However, you sent {tokens}."

    def stream_error(self, fault):
        return {"error": {"type": fault.type, "message": fault.message}}

    def use_cache(self, prompt, cache, minimum):
        if "claude" in prompt.model:
            return use_marked_cache(prompt, cache, minimum)
        return use_automatic_cache(prompt, cache, minimum)[0], 0

    def read(self, body, headers):
        self._check_options(body)
        limit = body.get("max_tokens")
        if self._flavor != "ollama":
            limit = body.get("max_completion_tokens", limit)
        prompt = Prompt(body["model"], limit)
        for function in (tool["function"] for tool in body.get("tools", [])):
            prompt.add_tool(function["name"], function.get("description"), function["parameters"])
        require(body["messages"], "Invalid 'messages': empty array.")
        unanswered, used = [], set()
        for message in body["messages"]:
            role, content = message["role"], message.get("content")
            if role == "tool":
                call_id = message["tool_call_id"]
                require(call_id in unanswered, "A 'tool' message must be a response to 'tool_calls'.")
                require(isinstance(content, str), "A 'tool' message can hold only text.")
                unanswered.remove(call_id)
                prompt.add("user", "result", content, call_id)
                continue
            require(not unanswered, f"'tool_calls' must be followed by tool messages: {unanswered}")
            if role == "assistant":
                unanswered = self._read_assistant(prompt, message, used)
                continue
            require(content, f"A {role} message must have content.")
            for part in [{"type": "text", "text": content}] if isinstance(content, str) else content:
                if part["type"] == "image_url":
                    prompt.add("user", "image", part["image_url"]["url"])
                else:
                    # Servers that cache by themselves match any prefix, for which paragraphs stand in.
                    *first, last = part["text"].split("\n\n") if role == "user" else [part["text"]]
                    for text in first:
                        prompt.add("user", "text", text)
                    prompt.add("user" if role == "user" else "system", "text", last, "", lifetime(part))
        require(not unanswered, f"'tool_calls' must be followed by tool messages: {unanswered}")
        require(body["messages"][-1]["role"] != "assistant", "The last message must not be the assistant's.")
        prompt.units[-1].breakpoint = prompt.units[-1].breakpoint or lifetime(body)
        return prompt

    def _check_options(self, body):
        require(body.get("tools") != [], "Invalid 'tools': empty array.")
        if self._flavor == "openai" or openai_reasons(body["model"]):
            use_instead = "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead."
            require("max_tokens" not in body, use_instead, "unsupported_parameter")
            require("temperature" not in body, "Unsupported parameter: 'temperature'.")
        check_effort(body["model"], body.get("reasoning_effort"))
        if re.match(r"gpt-(5\.[4-9]|[6-9])", body["model"]) and body.get("tools"):
            plain = body.get("reasoning_effort") == "none"
            require(
                plain, "Function tools with reasoning_effort are not supported. Use /v1/responses instead."
            )

    def _read_assistant(self, prompt, message, used):
        content, calls = message.get("content"), message.get("tool_calls", [])
        require(content is None or isinstance(content, str), "An assistant's content must be a string.")
        require(content or calls, "An assistant message must have content or tool_calls.")
        if thought := message.get(_REASONING_FIELD.get(self._flavor)):
            prompt.add("assistant", "reasoning", thought)
        if content:
            prompt.add("assistant", "text", content)
        for call in calls:
            require(0 < len(call["id"]) <= 40, "Invalid 'tool_calls[].id': expected 1 to 40 characters.")
            require(call["id"] not in used, f"Duplicate tool call id {call['id']}.")
            used.add(call["id"])
            try:
                valid = isinstance(json.loads(call["function"]["arguments"]), dict)
            except ValueError:
                valid = False
            require(valid, "Failed to parse tool call arguments as a JSON object.")
            self._check_reasoning(prompt, message, call)
            prompt.add_call(call["id"], call["function"]["name"], call["function"]["arguments"])
        return [call["id"] for call in calls]

    def _check_reasoning(self, prompt, message, call):
        missing = "The `reasoning_content` in the thinking mode must be passed back to the API."
        require("deepseek" not in prompt.model or "reasoning_content" in message, missing)
        if prompt.model.startswith("gemini") and call is message["tool_calls"][0]:
            require("extra_content" in call, "Function call is missing a thought_signature.")
        if not call["id"].startswith(_THOUGHTFUL_CALL):
            return
        if self._flavor == "deepseek":
            require(message.get("reasoning_content") == THOUGHT, missing)
        elif self._flavor == "gemini":
            signed = call.get("extra_content") == _thought_signature(call["id"])
            require(signed, "Function call is missing a thought_signature.")
        elif self._flavor == "openrouter":
            intact = message.get("reasoning_details") == [_details(THOUGHT, seal(THOUGHT))]
            require(intact, "reasoning_details must be passed back unmodified.")

    def answer(self, prompt, output, usage):
        """The stream's events, and the same reply as one object."""
        changes, message = [{"role": "assistant", "content": ""}], {"role": "assistant", "content": None}
        thought = any(part.kind == "reasoning" for part in output.parts)
        for part in output.parts:
            if part.kind == "text":
                changes += [{"content": each} for each in deltas(part.text)]
                message["content"] = part.text
            elif part.kind == "call":
                changes += self._call(part, message.setdefault("tool_calls", []), thought)
            elif name := _REASONING_FIELD.get(self._flavor):
                changes += [{name: each} for each in deltas(part.text)]
                message[name] = part.text
                if self._flavor == "openrouter":
                    changes += [{"reasoning_details": [_details(each, None)]} for each in deltas(part.text)]
                    changes.append({"reasoning_details": [_details("", seal(part.text))]})

        ordinary = "tool_calls" if output.calls and self._flavor != "gemini" else "stop"
        reason = _STOPS.get(output.stop, None if self._flavor == "ollama" else ordinary)
        head = {
            "id": new_id("chatcmpl"),
            "object": "chat.completion.chunk",
            "created": 1,
            "model": prompt.model,
        }
        events = [
            head | {"choices": [{"index": 0, "delta": each, "finish_reason": None}]} for each in changes
        ]
        events.append(head | {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
        whole = head | {"object": "chat.completion"}
        whole["choices"] = [{"index": 0, "message": message, "finish_reason": reason or ordinary}]
        if usage:
            whole["usage"] = {
                "prompt_tokens": usage.input_tokens,
                "completion_tokens": usage.output_tokens,
                "total_tokens": usage.tokens,
                "prompt_tokens_details": {
                    "cached_tokens": usage.cache_read_tokens,
                    "cache_write_tokens": usage.cache_write_tokens,
                },
            }
            events.append(head | {"choices": [], "usage": whole["usage"]})
        return [*events, b"data: [DONE]\n\n"], whole

    def _call(self, part, calls, thought):
        call_id = new_id(_THOUGHTFUL_CALL if thought else "call") if part.id is None else part.id
        place = {} if self._flavor == "gemini" else {"index": len(calls)}
        call = {"id": call_id, "type": "function"}
        fragments = [call | {"function": {"name": part.name, "arguments": ""}}]
        fragments += [{"function": {"arguments": each}} for each in deltas(part.text)]
        if self._flavor == "gemini" and thought:
            fragments.append({"extra_content": _thought_signature(call_id)})
        calls.append(call | {"function": {"name": part.name, "arguments": part.text}})
        return [{"tool_calls": [place | fragment]} for fragment in fragments]

    def is_delta(self, event):
        return isinstance(event, dict) and any(choice["delta"] for choice in event["choices"])
