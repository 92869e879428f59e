"""What is particular to Messages, Responses or a generation of models."""

import pytest

from mewcode.base.usage import Usage
from mewcode_steps.models.messages import Message, Reasoning, ToolCall
from mewcode_steps.models.protocol import ModelError
from mewcode_steps.models.providers.schemas import object_schema
from support.model_server import Call, Say
from support.model_server_client import reply_to, talking_to, user

ADAPTIVE = {"type": "adaptive", "display": "summarized"}
TWO_CALLS = Say("Reading.", [Call("ReadFile", {"file_path": name}) for name in ("a.py", "b.py")])


@pytest.mark.parametrize(
    ("model", "asked", "thinking", "effort"),
    [
        ("claude-sonnet-5-6", {}, ADAPTIVE, None),
        ("claude-opus-5-6", {"effort": "max"}, ADAPTIVE, "max"),
        ("claude-opus-5-6", {"thinking": False}, ADAPTIVE, "low"),
        ("claude-sonnet-5", {"thinking": False}, {"type": "disabled"}, None),
        ("claude-opus-4-7", {}, None, None),
        ("claude-opus-4-7", {"thinking": True}, ADAPTIVE, None),
        ("claude-sonnet-4-6", {"effort": "xhigh"}, None, "high"),
        ("claude-haiku-4-5-20251001", {"thinking": True}, {"type": "enabled", "budget_tokens": 2000}, None),
        (
            "claude-haiku-4-5",
            {"effort": "low", "limit": 9000},
            {"type": "enabled", "budget_tokens": 2048},
            None,
        ),
        ("claude-haiku-4-5", {"thinking": True, "limit": 1024}, None, None),
        ("kimi-k3", {}, None, None),
    ],
)
async def test_claude_thinks_as_its_generation_allows(model, asked, thinking, effort):
    async with talking_to("anthropic", Say("ok"), provider={"model": model}) as talk:
        await talk.send("Go", **asked)
        assert talk.sent.body.get("thinking") == thinking
        assert talk.sent.body.get("output_config", {}).get("effort") == effort


@pytest.mark.parametrize(
    ("model", "asked", "reasoning"),
    [
        ("gpt-6.2-sol", {}, {"effort": "medium", "summary": "auto"}),
        ("gpt-6.2-sol", {"effort": "max"}, {"effort": "max", "summary": "auto"}),
        ("gpt-6.1-terra", {"thinking": False}, {"effort": "none"}),
        ("gpt-6.2-sol", {"thinking": False}, {"effort": "low"}),
        ("gpt-6.3-astra", {"thinking": False}, {"effort": "low"}),
        ("gpt-5.4", {"effort": "max", "thinking": False}, {"effort": "xhigh"}),
        ("gpt-4.1", {"effort": "high"}, None),
    ],
)
async def test_a_request_overrides_the_providers_thinking(model, asked, reasoning):
    async with talking_to("responses", Say("ok"), provider={"model": model, "thinking": True}) as talk:
        await talk.send("Go", **asked)
        assert talk.sent.body.get("reasoning") == reasoning
        assert (talk.sent.body["store"], talk.sent.body["tools"][0]["strict"]) == (False, False)


async def test_the_environment_follows_the_system_breakpoint():
    async with talking_to("anthropic", TWO_CALLS) as talk:
        await talk.send("Go")
        await talk.answer_calls()
        await talk.answer_calls()
        body = talk.sent.body
    assert "cache_control" in body["tools"][-1]
    assert ["cache_control" in block for block in body["system"]] == [True, False]
    marked = ["cache_control" in message["content"][-1] for message in body["messages"]]
    assert marked == [False, False, True, False, True]


async def test_a_paused_turn_is_sent_again_to_continue():
    async with talking_to("anthropic", Say("Wait", stop="pause"), Say("Done")) as talk:
        assert (await talk.send("Go")).stop == "pause"
        assert (await talk.send()).stop == "end"


def anthropic_stream(blocks, reason):
    usage = {"input_tokens": 3, "cache_read_input_tokens": 40, "cache_creation_input_tokens": None}
    return [
        {"type": "message_start", "message": {"usage": usage | {"output_tokens": 1}}},
        *({"type": "content_block_start", "index": n, "content_block": b} for n, b in enumerate(blocks)),
        {"type": "an_event_from_the_future"},
        {"type": "message_delta", "delta": {}, "usage": {"output_tokens": 4}},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {"output_tokens": 9}},
        {"type": "message_stop"},
    ]


async def test_empty_and_redacted_thinking_is_kept_in_order():
    empty = {"type": "thinking", "thinking": "", "signature": "signed"}
    redacted = {"type": "redacted_thinking", "data": "opaque"}
    call = {"type": "tool_use", "id": "t", "name": "Now", "input": {}}
    reply = await reply_to("anthropic", *anthropic_stream([empty, redacted, call], "tool_use"))
    assert reply.blocks == (Reasoning(empty), Reasoning(redacted), ToolCall("t", "Now", "{}"))
    assert reply.usage == Usage(43, 9, 40, 0)


async def test_a_full_window_is_a_cut_reply():
    assert (
        await reply_to("anthropic", *anthropic_stream([], "model_context_window_exceeded"))
    ).stop == "length"


async def test_a_reply_that_broke_its_schema_is_discarded_but_paid_for():
    with pytest.raises(ModelError) as caught:
        await reply_to("anthropic", *anthropic_stream([], "schema_enforcement_failed"))
    assert (caught.value.kind, caught.value.billed, caught.value.usage) == (
        "transient",
        True,
        Usage(43, 9, 40),
    )


@pytest.mark.parametrize(
    ("code", "kind", "billed"),
    [("server_error", "transient", True), ("context_length_exceeded", "overflow", False)],
)
async def test_a_failed_response_is_an_error(code, kind, billed):
    failed = {"type": "response.failed", "response": {"error": {"code": code, "message": "No"}}}
    with pytest.raises(ModelError) as caught:
        await reply_to("responses", {"type": "response.created"}, failed)
    assert (caught.value.kind, caught.value.billed) == (kind, billed)


async def test_reasoning_that_was_not_sealed_is_left_out_with_the_ids_that_name_it():
    unsealed = Reasoning({"type": "reasoning", "id": "rs_1", "summary": []})
    call = ToolCall("call_1", "ReadFile", "{}", {"id": "fc_1-after-rs_1"})
    async with talking_to("responses", Say("ok")) as talk:
        talk.messages = [user("Go"), Message("assistant", (unsealed, call), talk.model.info.identity)]
        await talk.answer_calls()
        assert talk.sent.reasoning == 0


def test_root_alternatives_become_one_wider_object():
    by_name = {"properties": {"kind": {"const": "name"}, "name": {}}, "required": ["kind", "name"]}
    schema = {
        "$defs": {"by_name": by_name, "loop": {"$ref": "#/$defs/loop"}},
        "allOf": [{"properties": {"limit": {}}, "required": ["limit"]}, {"$ref": "#/$defs/loop"}],
        "oneOf": [
            {"properties": {"kind": {"const": "id"}}, "required": ["kind"]},
            {"$ref": "#/$defs/by_name"},
        ],
    }
    assert object_schema(schema) == {
        "$defs": schema["$defs"],
        "type": "object",
        "properties": {"limit": {}, "kind": {"anyOf": [{"const": "id"}, {"const": "name"}]}, "name": {}},
        "required": ["limit", "kind"],
    }


@pytest.mark.parametrize(
    ("fields", "limit", "stop"),
    [({}, 50, "length"), ({}, 51, "end"), ({"incomplete_details": None}, 50, "end")],
)
async def test_a_server_that_never_reports_the_limit_is_judged_by_its_count(fields, limit, stop):
    response = fields | {"usage": {"input_tokens": 9, "output_tokens": 50}}
    reply = await reply_to("responses", {"type": "response.completed", "response": response}, limit=limit)
    assert reply.stop == stop
