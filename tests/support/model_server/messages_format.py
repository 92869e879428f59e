"""Anthropic Messages."""

import json
import re

from .common import Prompt, deltas, lifetime, new_id, require, seal

LOOK_BACK = 20
_ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    413: "request_too_large",
    429: "rate_limit_error",
    529: "overloaded_error",
}
_STOPS = {"end": "end_turn", "length": "max_tokens", "refusal": "refusal", "pause": "pause_turn"}


def _blocks(content):
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _signature(binding, thinking, previous):
    return f"{seal(thinking)}.{binding}.{seal(previous) if previous else ''}"


def use_marked_cache(prompt, cache, minimum):
    marks = [n for n, unit in enumerate(prompt.units) if unit.breakpoint and unit.total >= minimum]
    reachable = (unit for n in marks for unit in prompt.units[max(0, n - LOOK_BACK) : n + 1])
    read = cache.read(reachable, prompt.arrived)
    for n in marks:
        cache.write(prompt.units[n], prompt.units[n].breakpoint)
    prompt.long_writes = max(
        [0, *(prompt.units[n].total - read for n in marks if prompt.units[n].breakpoint == 3600)]
    )
    return read, prompt.units[marks[-1]].total - read if marks else 0


class MessagesFormat:
    use_cache = staticmethod(use_marked_cache)
    path = "/v1/messages"
    default_model = "claude-sonnet-5-6"
    ping = ({"type": "ping"},)
    named_events = True

    def __init__(self):
        self._paused = set()

    def overflow(self, tokens, window):
        return f"prompt is too long: {tokens} tokens > {window} maximum"

    def error(self, error):
        kind = error.type or _ERROR_TYPES.get(error.status, "api_error")
        details = {"details": {"error_code": error.code}} if error.code else {}
        return {"type": "error", "error": {"type": kind, "message": error.message, **details}}

    def stream_error(self, fault):
        return {"type": "error", "error": {"type": fault.type, "message": fault.message}}

    def read(self, body, headers):
        require("anthropic-version" in headers, "anthropic-version: header is required")
        require(body["max_tokens"] >= 1, "max_tokens: must be at least 1")
        self._check_options(body)
        prompt = Prompt(body["model"], body["max_tokens"])
        for tool in body.get("tools", []):
            marked = lifetime(tool)
            prompt.add_tool(tool["name"], tool.get("description"), tool["input_schema"], 128, marked)
        for block in _blocks(body.get("system", [])):
            self._add_text(prompt, "system", block)

        turns = []
        for message in body["messages"]:
            require(message["role"] in ("user", "assistant"), f"Unexpected role {message['role']!r}")
            require(message["content"], "messages: all messages must have non-empty content")
            if not turns or turns[-1][0] != message["role"]:
                turns.append((message["role"], []))
            turns[-1][1].extend(_blocks(message["content"]))
        require(turns, "messages: at least one message is required")
        unanswered, used = [], set()
        for role, blocks in turns:
            if role == "user":
                self._read_user(prompt, blocks, unanswered)
            require(not unanswered, f"tool_use ids were found without tool_result blocks after: {unanswered}")
            if role == "assistant":
                unanswered = self._read_assistant(prompt, blocks, used)
        if turns[-1][0] == "assistant":
            paused = prompt.binding in self._paused
            require(
                paused, "This model does not support prefill. The conversation must end with a user message."
            )

        prompt.units[-1].breakpoint = prompt.units[-1].breakpoint or lifetime(body)
        lifetimes = [unit.breakpoint for unit in prompt.units if unit.breakpoint]
        require(lifetimes == sorted(lifetimes, reverse=True), "A 1h block must not come after a 5m one.")
        marks = len(lifetimes)
        require(marks <= 4, f"A maximum of 4 blocks with cache_control may be provided. Found {marks}.")
        return prompt

    def _check_options(self, body):
        for name in ("temperature", "top_p", "top_k"):
            require(name not in body, f"{name}: is not supported")
        forced = body.get("tool_choice", {}).get("type") in ("any", "tool")
        require(not forced, "tool_choice: forced tool use is not supported by this model")
        thinking = body.get("thinking", {})
        if thinking.get("type") == "enabled":
            within = 1024 <= thinking["budget_tokens"] < body["max_tokens"]
            require(within, "thinking.budget_tokens: must be at least 1024 and less than max_tokens")
        if found := re.match(r"claude-[a-z]+-(\d)(?:-(\d)\b)?", body["model"]):
            version = (int(found[1]), int(found[2] or 0))
            allowed = {
                "enabled": version < (4, 7),
                "adaptive": version >= (4, 6),
                "disabled": version < (5, 5),
            }
            supported = allowed.get(thinking.get("type"), True)
            require(supported, f"thinking.type.{thinking.get('type')} is not supported for this model")
            effort = body.get("output_config", {}).get("effort")
            since = {None: (0, 0), "xhigh": (4, 7)}.get(effort, (4, 6))
            require(version >= since, f"This model does not support effort {effort}")

    def _add_text(self, prompt, role, block):
        require(block["type"] == "text", f"Unexpected block type {block['type']!r}")
        require(block["text"].strip(), "text content blocks must be non-empty")
        require(
            block.keys() <= {"type", "text", "cache_control", "citations"}, "Extra inputs are not permitted"
        )
        prompt.add(role, "text", block["text"], breakpoint=lifetime(block))

    def _read_user(self, prompt, blocks, unanswered):
        for block in blocks:
            marked = lifetime(block)
            if block["type"] == "tool_result":
                call_id = block["tool_use_id"]
                require(
                    call_id in unanswered, f"unexpected tool_use_id found in tool_result blocks: {call_id}"
                )
                unanswered.remove(call_id)
                parts = _blocks(block.get("content") or [])
                texts = [part["text"] for part in parts if part["type"] == "text"]
                require(all(texts), "text content blocks must be non-empty")
                require(parts or not block.get("is_error"), "content cannot be empty if is_error is true")
                prompt.add("user", "result", "".join(texts), call_id)
                for image in (part for part in parts if part["type"] == "image"):
                    prompt.add("user", "image", image["source"]["data"])
                prompt.units[-1].breakpoint = marked
                continue
            require(not unanswered, f"tool_result blocks must come first; missing: {unanswered}")
            if block["type"] == "image":
                prompt.add("user", "image", block["source"]["data"], breakpoint=marked)
            else:
                self._add_text(prompt, "user", block)

    def _read_assistant(self, prompt, blocks, used):
        require(
            blocks[-1]["type"] != "thinking", "The final block in an assistant message cannot be thinking."
        )
        calls = []
        for block in blocks:
            if block["type"] == "thinking":
                self._check_thinking(prompt, block)
            elif block["type"] == "redacted_thinking":
                prompt.add("assistant", "reasoning", block["data"])
            elif block["type"] == "tool_use":
                require(re.fullmatch(r"[a-zA-Z0-9_-]+", block["id"]), "tool_use.id: should match pattern")
                require(block["id"] not in used, "tool_use ids must be unique")
                require(isinstance(block["input"], dict), "tool_use.input: should be a valid dictionary")
                used.add(block["id"])
                calls.append(block["id"])
                arguments = json.dumps(block["input"], separators=(",", ":"), ensure_ascii=False)
                prompt.add_call(block["id"], block["name"], arguments, lifetime(block))
            else:
                self._add_text(prompt, "assistant", block)
        return calls

    def _check_thinking(self, prompt, block):
        require("cache_control" not in block, "thinking.cache_control: Extra inputs are not permitted")
        signature = block.get("signature") or ""
        require(
            signature.startswith(f"{seal(block['thinking'])}."), "Invalid `signature` in `thinking` block"
        )
        expected = _signature(prompt.binding, block["thinking"], prompt.last_signature)
        # The oldest blocks may be dropped, so the first one present can follow anything.
        bound = signature == expected if prompt.last_signature else signature.startswith(expected)
        require(bound, "This `thinking` block is bound to a different conversation.")
        prompt.last_signature = signature
        prompt.add("assistant", "reasoning", block["thinking"])

    def answer(self, prompt, output, usage):
        """The stream's events, and the same reply as one object."""
        counts = {"input_tokens": 0, "output_tokens": 0}
        if usage:
            counts = {
                "input_tokens": usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens,
                "cache_read_input_tokens": usage.cache_read_tokens or None,
                "cache_creation_input_tokens": usage.cache_write_tokens or None,
                "cache_creation": {"ephemeral_1h_input_tokens": usage.long_write_tokens},
                "output_tokens": 1,
            }
        message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": prompt.model}
        message |= {"content": [], "stop_reason": None, "stop_sequence": None, "usage": counts}
        events, content = [{"type": "message_start", "message": message}], []
        for index, part in enumerate(output.parts):
            start, changes, whole = self._block(prompt, part)
            events.append({"type": "content_block_start", "index": index, "content_block": start})
            events += [{"type": "content_block_delta", "index": index, "delta": each} for each in changes]
            events.append({"type": "content_block_stop", "index": index})
            content.append(whole)
        if output.stop == "pause":
            prompt.add("assistant", "text", output.parts[-1].text)
            self._paused.add(prompt.binding)
        reason = "tool_use" if output.stop == "end" and output.calls else _STOPS.get(output.stop, output.stop)
        final = {"output_tokens": output.tokens if usage else 0}
        ending = {"stop_reason": reason, "stop_sequence": None}
        events += [{"type": "message_delta", "delta": ending, "usage": final}, {"type": "message_stop"}]
        return events, message | ending | {"content": content, "usage": counts | final}

    def _block(self, prompt, part):
        pieces = deltas(part.text)
        if part.kind == "text":
            start = {"type": "text", "text": ""}
            return (
                start,
                [{"type": "text_delta", "text": each} for each in pieces],
                start | {"text": part.text},
            )
        if part.kind == "reasoning":
            start = {"type": "thinking", "thinking": "", "signature": ""}
            signature = _signature(prompt.binding, part.text, prompt.last_signature) if part.whole else ""
            changes = [{"type": "thinking_delta", "thinking": each} for each in pieces]
            changes.append({"type": "signature_delta", "signature": signature})
            return start, changes, start | {"thinking": part.text, "signature": signature}
        call_id = new_id("toolu") if part.id is None else part.id
        start = {"type": "tool_use", "id": call_id, "name": part.name, "input": {}}
        try:
            whole = start | {"input": json.loads(part.text)}
        except ValueError:
            whole = start
        return start, [{"type": "input_json_delta", "partial_json": each} for each in pieces], whole

    def is_delta(self, event):
        return event["type"] == "content_block_delta"
