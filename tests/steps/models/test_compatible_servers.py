"""Chat Completions as the many servers that offer it really speak it."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.usage import Usage
from mewcode_steps.models.messages import Message, Text, ToolCall, ToolResult
from mewcode_steps.models.protocol import ModelError
from mewcode_steps.models.providers.openai_chat import ChatReader
from support.model_server import Call, Say
from support.model_server.chat_format import FLAVORS
from support.model_server_client import reply_to, talking_to, user

TWO_CALLS = Say("Reading.", [Call("ReadFile", {"file_path": name}) for name in ("a.py", "b.py")])
DONE = b"data: [DONE]\n\n"


def chunk(finish=None, **delta):
    return {"choices": [{"delta": delta, "finish_reason": finish}]}


def fragment(name=None, arguments=None, **fields):
    return chunk(tool_calls=[fields | {"function": {"name": name, "arguments": arguments}}])


def counts(**usage):
    return {"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5} | usage}


@pytest.mark.parametrize("flavor", [flavor for flavor in FLAVORS if flavor != "openai"])
async def test_compatible_servers_get_back_what_they_need(flavor):
    async with talking_to("chat", TWO_CALLS, flavor=flavor) as talk:
        await talk.send("Go")
        reply = await talk.answer_calls()
        assert [json.loads(call.arguments)["file_path"] for call in talk.last.tool_calls] == ["a.py", "b.py"]
        assert (reply.stop, talk.sent.output_limit) == ("end", 4000)


async def test_gpt_models_take_tools_in_chat_only_without_reasoning():
    async with talking_to("chat", Say("ok"), flavor="openai", provider={"model": "gpt-6.1-terra"}) as talk:
        await talk.send("Go")
        assert talk.sent.body["max_completion_tokens"] == 4000
        with pytest.raises(ModelError, match="Set `api: responses`"):
            await talk.send("Think", effort="high")


async def test_a_gateway_that_refuses_max_tokens_gets_the_newer_name_next():
    async with talking_to("chat", Say("ok"), flavor="openai", provider={"model": "my-deployment"}) as talk:
        with pytest.raises(ModelError) as caught:
            await talk.send("Go")
        assert (caught.value.kind, caught.value.retry_after) == ("transient", 0)
        await talk.send()
        assert talk.sent.output_limit == 4000


async def test_deepseek_takes_another_models_tool_turn():
    async with talking_to("chat", Say("ok"), provider={"model": "deepseek-v4-pro"}) as talk:
        talk.messages = [user("Go"), Message("assistant", (ToolCall("a", "ReadFile", "{}"),), "other")]
        await talk.send(ToolResult("a", "done"))
        assert talk.sent.tool_results == ["done"]


async def test_a_prompt_that_ollama_would_cut_is_refused():
    provider = {"name": "ollama", "context_window": None}
    async with talking_to("chat", Say("ok"), flavor="ollama", provider=provider) as talk:
        await talk.send("word " * 2000)
        with pytest.raises(ModelError, match="OLLAMA_CONTEXT_LENGTH") as caught:
            await talk.send("word " * 3000)
        assert (caught.value.kind, len(talk.server.requests)) == ("overflow", 1)


@pytest.mark.parametrize(
    "fragments",
    [
        pytest.param(
            [
                fragment("A", '{"n"', index=0),
                fragment("B", '{"n":2}', index=1),
                fragment(None, ":1}", index=0),
            ],
            id="interleaved",
        ),
        pytest.param(
            [fragment("A", '{"n"', id="a"), fragment("B", '{"n":2}', id="b"), fragment(None, ":1}", id="a")],
            id="ids only",
        ),
        pytest.param([fragment("A", '{"n"'), fragment(None, ":1}"), fragment("B", '{"n":2}')], id="neither"),
        pytest.param([fragment("A", {"n": 1}, index=0), fragment("B", {"n": 2}, index=0)], id="one index"),
        pytest.param(
            [
                fragment("A", '{"n"', index=0, id="a"),
                fragment("A", ":1}", index=0, id="a"),
                fragment("B", '{"n":2}', index=1),
            ],
            id="name repeated",
        ),
        pytest.param(
            [
                fragment("A", '{"n":1}', index=0),
                fragment("A", "", index=0),
                fragment("B", "", index=0),
                fragment(None, '{"n":2}', index=0),
            ],
            id="name repeated at the end",
        ),
    ],
)
async def test_fragments_are_joined_into_calls(fragments):
    reply = await reply_to("chat", *fragments, chunk("stop"))
    assert [(call.name, json.loads(call.arguments)["n"]) for call in reply.blocks] == [("A", 1), ("B", 2)]
    assert len({call.id for call in reply.blocks} - {""}) == 2


async def test_a_call_cut_at_the_limit_is_dropped_whatever_the_finish_reason():
    reply = await reply_to("chat", fragment("A", '{"n', index=0), chunk("tool_calls"), counts(), limit=5)
    assert (reply.stop, reply.blocks) == ("length", ())


@pytest.mark.parametrize(
    "events",
    [
        [chunk(content="Half"), DONE],
        [fragment("A", '{"n', index=0), counts(), DONE],
        [chunk(content="Half") | {"usage": counts()["usage"]}, DONE],
        [chunk(content="Half"), chunk("error"), DONE],
        [chunk("stop", content="Half"), {"error": {"code": 502, "message": "Upstream"}}, DONE],
    ],
)
async def test_the_done_marker_alone_does_not_finish_a_reply(events):
    with pytest.raises(ModelError) as caught:
        await reply_to("chat", *events)
    assert (caught.value.kind, caught.value.billed) == ("transient", True)


async def test_thinking_counted_only_in_the_total_is_output():
    reply = await reply_to(
        "chat", chunk("stop", content="Hi"), counts(total_tokens=40, prompt_cache_hit_tokens=8)
    )
    assert reply.usage == Usage(10, 30, 8, 0)


async def test_characters_survive_any_split():
    line = 'data: {"choices": [{"delta": {"content": "猫\u2028"}}]}\r\n\r\n'.encode()
    pieces = [line[n : n + 1] for n in range(len(line))]
    reply = await reply_to("chat", *pieces, chunk(content="\ud83d"), chunk("stop", content="\udc08"))
    assert reply.blocks == (Text("猫\u2028🐈"),)


ARGUMENTS = st.lists(st.dictionaries(st.text(max_size=3), st.text(max_size=5), max_size=2), max_size=4)


@given(ARGUMENTS, st.integers(1, 9), st.sampled_from([None, "same", "own"]), st.booleans())
def test_calls_survive_any_numbering_and_any_split(arguments, size, numbering, with_ids):
    reader = ChatReader(omits_finish_reason=False)
    for n, text in enumerate(map(json.dumps, arguments)):
        index = {None: None, "same": 0, "own": n}[numbering]
        for start in range(0, len(text), size):
            opening = {"name": "A", "id": f"c{n}" if with_ids else None} if start == 0 else {}
            reader.feed(fragment(arguments=text[start : start + size], index=index, **opening))
    assert [json.loads(call.arguments) for call in reader.reply("end", 100).blocks] == arguments
