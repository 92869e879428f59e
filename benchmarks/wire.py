"""Streamed replies, as whole HTTP responses, in the Anthropic Messages and OpenAI Responses formats."""

import json

MODELS = {"messages": "claude-sonnet-4-5", "responses": "gpt-4.1"}


def reply(form, number, *, text=None, tool=None, arguments=None, input_tokens=2000):
    """Either `text`, or a call of `tool`."""
    build = {"messages": _messages, "responses": _responses}[form]
    events = build(number, text, tool, json.dumps(arguments), input_tokens)
    body = "".join(f"event: {each['type']}\ndata: {json.dumps(each)}\n\n" for each in events).encode()
    head = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ncontent-length: %d\r\n\r\n" % len(body)
    return head + body


def tool_results(form, request):
    """The text of each, in order."""
    if form == "responses":
        found = [each["output"] for each in request["input"] if each.get("type") == "function_call_output"]
    else:
        contents = [each["content"] for each in request["messages"] if isinstance(each["content"], list)]
        found = [
            block["content"] for blocks in contents for block in blocks if block["type"] == "tool_result"
        ]
    return [each if isinstance(each, str) else "".join(part["text"] for part in each) for each in found]


def _messages(number, text, tool, arguments, input_tokens):
    if tool:
        block = {"type": "tool_use", "id": f"toolu_{number}", "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": arguments}
    else:
        block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "content": []}
    message |= {"model": MODELS["messages"], "usage": {"input_tokens": input_tokens, "output_tokens": 1}}
    ending = {"stop_reason": "tool_use" if tool else "end_turn", "stop_sequence": None}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": 20}},
        {"type": "message_stop"},
    ]


def _responses(number, text, tool, arguments, input_tokens):
    if tool:
        begun = {"type": "function_call", "id": f"fc_{number}", "call_id": f"call_{number}", "name": tool}
        begun, item = begun | {"arguments": ""}, begun | {"arguments": arguments}
        delta = {"type": "response.function_call_arguments.delta", "delta": arguments}
    else:
        begun = {"type": "message", "id": f"msg_{number}", "role": "assistant", "content": []}
        item = begun | {"content": [{"type": "output_text", "text": text, "annotations": []}]}
        delta = {"type": "response.output_text.delta", "delta": text, "content_index": 0, "logprobs": []}
    item |= {"status": "completed"}
    response = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": MODELS["responses"]}
    response |= {"output": [], "tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    usage = {
        "input_tokens": input_tokens,
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": 20,
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": input_tokens + 20,
    }
    ending = {"status": "completed", "output": [item], "usage": usage, "incomplete_details": None}
    events = [
        {"type": "response.created", "response": response | {"status": "in_progress"}},
        {"type": "response.output_item.added", "output_index": 0, "item": begun | {"status": "in_progress"}},
        delta | {"output_index": 0, "item_id": item["id"]},
        {"type": "response.output_item.done", "output_index": 0, "item": item},
        {"type": "response.completed", "response": response | ending},
    ]
    return [event | {"sequence_number": position} for position, event in enumerate(events)]
