"""The loopback servers refuse what they claim to, so a test that they accept proves something."""

import http.client
import json
from copy import deepcopy
from urllib.parse import urlsplit

import pytest

from support.model_server import PROTOCOLS, Call, ModelServer, Say
from support.model_server_client import talking_to

REMOVE = object()
MARK = {"type": "ephemeral"}
TURN = Say("Reading.", [Call("ReadFile", {"file_path": "a.py"})])
BOUND = "bound to a different conversation"
IMAGE_PART = [{"type": "image_url", "image_url": {"url": "data:image/png;base64,AA=="}}]

# The place to change in a valid third request, the new value, and the complaint.
MISTAKES = {
    "anthropic": [
        ("temperature", 0, "temperature"),
        ("tool_choice", {"type": "any"}, "forced"),
        ("thinking", {"type": "enabled", "budget_tokens": 2000}, "not supported"),
        ("thinking", {"type": "enabled", "budget_tokens": 4000}, "less than max_tokens"),
        ("thinking", {"type": "disabled"}, "not supported"),
        ("max_tokens", REMOVE, "max_tokens"),
        ("system/1/cache_control", MARK, "maximum of 4"),
        ("tools/0/name", "Read File", "tool name"),
        ("tools/0/input_schema/oneOf", [], "top level"),
        ("tools/0/description", "Changed", BOUND),
        ("system/1/text", "Changed", BOUND),
        ("messages/2/content/0/content", "Trimmed", BOUND),
        ("messages/1/content/0/thinking", "Altered", "Invalid `signature`"),
        ("messages/1/content/0/signature", REMOVE, "Invalid `signature`"),
        ("messages/0/content/0/text", " ", "non-empty"),
        ("messages/0/content/0/text", "\ud800", "surrogate"),
        ("messages/0/content", [], "non-empty"),
        ("messages/3/content/2/id", "a:b", "pattern"),
        ("messages/3/content/2/input", "{", "dictionary"),
        ("messages/4/content/0/tool_use_id", "other", "unexpected tool_use_id"),
        ("messages/4/content/+0", {"type": "text", "text": "First"}, "must come first"),
        ("messages/4", REMOVE, "end with a user message"),
        ("messages/+5", {"role": "assistant", "content": "Prefill"}, "end with a user message"),
    ],
    "responses": [
        ("temperature", 0, "temperature"),
        ("max_tokens", 9, "max_tokens"),
        ("tools/0/name", REMOVE, "tools[].name"),
        ("tools/0/parameters/anyOf", [], "top level"),
        ("input/1/encrypted_content", REMOVE, "not persisted"),
        ("input/1/encrypted_content", "partial", "could not be verified"),
        ("input/1", REMOVE, "without its 'reasoning' item"),
        ("input/+2", {"role": "user", "content": "Hi"}, "without its following item"),
        ("input/2/phase", REMOVE, "phase"),
        ("input/2/content/0/type", "input_text", "Invalid value"),
        ("input/3/async_", None, "async_"),
        ("input/3/call_id", "x" * 65, "64 characters"),
        ("input/3", REMOVE, "No tool call found"),
        ("input/8", REMOVE, "No tool output found"),
    ],
    "chat": [
        ("model", "gpt-5.2", "max_completion_tokens"),
        ("tools", [], "empty array"),
        ("messages/2/reasoning_content", REMOVE, "reasoning_content"),
        ("messages/2/content", [{"type": "text", "text": "Hi"}], "must be a string"),
        ("messages/2/tool_calls/0/function/arguments", "{", "parse"),
        ("messages/2/tool_calls/0/id", "x" * 41, "40 characters"),
        ("messages/3/content", IMAGE_PART, "only text"),
        ("messages/+3", {"role": "user", "content": "First"}, "must be followed"),
        ("messages/+2", {"role": "assistant", "content": ""}, "content or tool_calls"),
        ("messages/2", REMOVE, "must be a response"),
        ("messages/5", REMOVE, "must be followed"),
        ("messages/+6", {"role": "assistant", "content": "Prefill"}, "last message"),
    ],
}


def changed(body, place, value):
    body = parent = deepcopy(body)
    *steps, last = place.split("/")
    for step in steps:
        parent = parent[int(step) if step.isdigit() else step]
    if last.startswith("+"):
        parent.insert(int(last), value)
    elif value is REMOVE:
        del parent[int(last) if last.isdigit() else last]
    else:
        parent[last] = value
    return body


def post(server, body, **overrides):
    headers = {"authorization": f"Bearer {server.api_key}", "content-type": "application/json"}
    connection = http.client.HTTPConnection(urlsplit(server.url).netloc)
    headers |= {"anthropic-version": "2026-10-21"} | overrides
    connection.request("POST", server.format.path, json.dumps(body), headers)
    response = connection.getresponse()
    answer = response.status, response.read().decode()
    connection.close()
    return answer


async def request_after(talk, turns):
    await talk.send("Go")
    for _ in range(turns):
        await talk.answer_calls()
    assert post(talk.server, talk.sent.body)[0] == 200
    return talk.sent.body


@pytest.mark.parametrize("protocol", PROTOCOLS)
async def test_each_mistake_is_rejected(protocol):
    async with talking_to(protocol, TURN) as talk:
        valid = await request_after(talk, 2)
        for place, value, complaint in MISTAKES[protocol]:
            status, answer = post(talk.server, changed(valid, place, value))
            assert (status, complaint in answer) == (400, True), (place, answer)
        assert post(talk.server, valid, authorization="")[0] == 401
        assert len(talk.server.rejections) == len(MISTAKES[protocol]) + 1


async def test_thinking_may_be_dropped_only_from_the_oldest_end():
    async with talking_to("anthropic", TURN) as talk:
        valid = await request_after(talk, 3)
        assert post(talk.server, changed(valid, "messages/1/content/0", REMOVE))[0] == 200
        assert BOUND in post(talk.server, changed(valid, "messages/3/content/0", REMOVE))[1]


@pytest.mark.parametrize(
    ("flavor", "place"),
    [("gemini", "messages/2/tool_calls/0/extra_content"), ("openrouter", "messages/2/reasoning_details")],
)
async def test_each_flavor_wants_its_reasoning_back(flavor, place):
    async with talking_to("chat", TURN, flavor=flavor) as talk:
        assert post(talk.server, changed(await request_after(talk, 1), place, REMOVE))[0] == 400


async def test_anthropic_caches_only_up_to_a_breakpoint():
    body = {"model": "m", "max_tokens": 50, "messages": [{"role": "user", "content": "word " * 1000}]}
    with ModelServer("anthropic", lambda request: Say("Hi", output_tokens=7)) as server:
        bodies = [body, body, body | {"cache_control": MARK}, body | {"cache_control": MARK}]
        usages = [json.loads(post(server, each)[1])["usage"] for each in bodies]
    assert [usage["cache_read_input_tokens"] for usage in usages] == [None, None, None, 1251]
    assert (server.usage.input_tokens, server.usage.output_tokens) == (4 * 1251, 28)
    assert (server.usage.cache_read_tokens, server.usage.cache_write_tokens) == (1251, 1251)


def test_a_failure_in_respond_fails_the_test():
    body = {"model": "m", "messages": [{"role": "user", "content": "Go"}]}
    with pytest.raises(ZeroDivisionError), ModelServer("chat", lambda request: 1 / 0) as server:
        post(server, body)
