"""OpenAI Responses."""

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


def use_automatic_cache(prompt, cache, minimum):
    """From GPT-5.6, only the end of the prompt and its breakpoints are written."""
    read, is_choosy = (
        cache.read(prompt.units, prompt.arrived),
        re.search(r"gpt-(5\.[6-9]|[6-9])", prompt.model),
    )
    for unit in prompt.units:
        if unit.total >= minimum and (unit.breakpoint or unit is prompt.units[-1] or not is_choosy):
            cache.write(unit, 1800)
    return read, prompt.tokens - read if prompt.tokens >= minimum else 0


class ResponsesFormat:
    path = "/v1/responses"
    default_model = "gpt-6.2-sol"
    ping = ({"type": "keepalive"},)
    named_events = True
    error = staticmethod(openai_error)
    use_cache = staticmethod(use_automatic_cache)

    def overflow(self, tokens, window):
        return "Your input exceeds the context window of this model."

    def stream_error(self, fault):
        return {"type": "error", "code": fault.type, "message": fault.message, "param": None}

    def read(self, body, headers):
        for name in ("max_tokens", "max_completion_tokens", "messages"):
            require(name not in body, f"Unsupported parameter: '{name}'.")
        if openai_reasons(body["model"]):
            require("temperature" not in body, "Unsupported parameter: 'temperature'.")
        elif body["model"].startswith("gpt-4"):
            require("reasoning" not in body, "Unsupported parameter: 'reasoning.effort'.")
        check_effort(body["model"], body.get("reasoning", {}).get("effort"))
        prompt = Prompt(body["model"], body.get("max_output_tokens"))
        require((prompt.output_limit or 16) >= 16, "Invalid 'max_output_tokens': expected a value >= 16.")
        for tool in body.get("tools", []):
            require("name" in tool, "Missing required parameter: 'tools[].name'.")
            prompt.add_tool(tool["name"], tool.get("description"), tool["parameters"])
        if body.get("instructions"):
            prompt.add("system", "text", body["instructions"])

        items = body["input"]
        items = [{"role": "user", "content": items}] if isinstance(items, str) else items
        require(items, "Missing required parameter: 'input'.")
        unanswered, used, thoughts = [], set(), set()
        for item, following in zip(items, [*items[1:], {}], strict=True):
            kind = item.get("type", "message")
            require("async_" not in item, "Unknown parameter: 'input[].async_'.")
            # An item's id names the reasoning that produced it.
            if thought := (item.get("id") or "").partition("-after-")[2]:
                require(
                    thought in thoughts, f"Item '{item['id']}' was provided without its 'reasoning' item."
                )
            if kind == "reasoning":
                self._check_reasoning(item, following)
                thoughts.add(item.get("id"))
                prompt.add("assistant", "reasoning", THOUGHT, item.get("id", ""))
            elif kind == "function_call":
                call_id = item["call_id"]
                require(0 < len(call_id) <= 64, "Invalid 'call_id': expected 1 to 64 characters.")
                require(call_id not in used, f"Duplicate call_id {call_id}.")
                used.add(call_id)
                unanswered.append(call_id)
                prompt.add_call(call_id, item["name"], item["arguments"])
            elif kind == "function_call_output":
                call_id = item["call_id"]
                require(call_id in unanswered, f"No tool call found for function call output {call_id}.")
                unanswered.remove(call_id)
                self._add_content(prompt, "user", "result", item["output"], call_id)
            else:
                role = {"developer": "system"}.get(item["role"], item["role"])
                require(role == "assistant" or not unanswered, f"No tool output found for {unanswered}.")
                if (item.get("id") or "").startswith("msg_mock"):
                    require(item.get("phase"), f"Item '{item['id']}' was provided without its phase.")
                self._add_content(prompt, role, "text", item["content"])
        require(not unanswered, f"No tool output found for function call {unanswered}.")
        return prompt

    def _check_reasoning(self, item, following):
        require("summary" in item, "Missing required parameter: 'input[].summary'.")
        sealed = item.get("encrypted_content")
        require(
            sealed, f"Item with id '{item.get('id')}' not found. Items are not persisted without `store`."
        )
        valid = sealed == seal(item["id"])
        require(valid, "The encrypted content could not be verified.", "invalid_encrypted_content")
        led_to = (
            following.get("type") in ("function_call", "reasoning") or following.get("role") == "assistant"
        )
        require(led_to, f"Item '{item['id']}' of type 'reasoning' was provided without its following item.")

    def _add_content(self, prompt, role, kind, content, name=""):
        text_type = "output_text" if role == "assistant" else "input_text"
        parts = [{"type": text_type, "text": content}] if isinstance(content, str) else content
        for part in parts:
            if part["type"] == "input_image":
                require(part["image_url"].startswith("data:image/"), "Invalid 'image_url'.")
                prompt.add(role, "image", part["image_url"])
            else:
                require(part["type"] == text_type, f"Invalid value: '{part['type']}' for role {role}.")
                prompt.add(role, kind, part["text"], name, lifetime(part))

    def answer(self, prompt, output, usage):
        """The stream's events, and the same reply as one object."""
        response = {"id": new_id("resp"), "object": "response", "created_at": 0, "model": prompt.model}
        response |= {"status": "in_progress", "output": [], "tools": [], "tool_choice": "auto"}
        events, items, origin = [{"type": "response.created", "response": response}], [], ""
        for index, part in enumerate(output.parts):
            item, partial, delta_type = self._item(part, output, origin)
            if part.kind == "reasoning":
                origin = f"-after-{item['id']}"
            place = {"item_id": item["id"], "output_index": index, "content_index": 0, "summary_index": 0}
            events.append(
                {"type": "response.output_item.added", "output_index": index, "item": item | partial}
            )
            events += [
                {"type": f"response.{delta_type}.delta", "delta": each} | place for each in deltas(part.text)
            ]
            events.append({"type": "response.output_item.done", "output_index": index, "item": item})
            items.append(item)

        reason = {"length": "max_output_tokens", "refusal": "content_filter"}.get(output.stop)
        final = response | {"status": "incomplete" if reason else "completed", "output": items}
        final["incomplete_details"] = reason and {"reason": reason}
        if usage:
            cache = {"cached_tokens": usage.cache_read_tokens, "cache_write_tokens": usage.cache_write_tokens}
            final["usage"] = {
                "input_tokens": usage.input_tokens,
                "input_tokens_details": cache,
                "output_tokens": usage.output_tokens,
                "output_tokens_details": {"reasoning_tokens": 0},
                "total_tokens": usage.tokens,
            }
        events.append({"type": f"response.{final['status']}", "response": final})
        return [event | {"sequence_number": n} for n, event in enumerate(events)], final

    def _item(self, part, output, origin):
        status = "completed" if part.whole else "incomplete"
        if part.kind == "reasoning":
            item = {"type": "reasoning", "id": new_id("rs")}
            item["summary"] = [{"type": "summary_text", "text": part.text}]
            item["encrypted_content"] = seal(item["id"])
            partial = {"summary": [], "encrypted_content": item["encrypted_content"][:8]}
            return item, partial, "reasoning_summary_text"
        if part.kind == "text":
            item = {"type": "message", "id": new_id("msg") + origin, "role": "assistant", "status": status}
            item["phase"] = "commentary" if output.calls else "final_answer"
            item["content"] = [{"type": "output_text", "text": part.text, "annotations": []}]
            return item, {"content": [], "status": "in_progress"}, "output_text"
        item = {"type": "function_call", "id": new_id("fc") + origin, "name": part.name, "status": status}
        item |= {"call_id": new_id("call") if part.id is None else part.id, "arguments": part.text}
        return item, {"arguments": "", "status": "in_progress"}, "function_call_arguments"

    def is_delta(self, event):
        return event["type"].endswith(".delta")
