"""The adapters against llama.cpp and Ollama. The model is tiny, so these judge only the protocol."""

import json
import os

import pytest

from mewcode_steps.models.messages import Message, Text, ToolCall, ToolResult
from mewcode_steps.models.protocol import ModelError, Prefix
from support.model_server import PROTOCOLS
from support.model_server_client import READ, Conversation, user

pytestmark = pytest.mark.real_model


@pytest.fixture(params=[*PROTOCOLS, "ollama"])
async def talk(request):
    if "REAL_MODEL_URL" not in os.environ:
        pytest.fail("These tests need their server. Run: make test-real")
    provider = {"name": "llama", "model": "smollm2", "base_url": f"{os.environ['REAL_MODEL_URL']}/v1"}
    if request.param == "anthropic":
        provider |= {"protocol": "anthropic"}
    elif request.param == "ollama":
        provider |= {
            "name": "ollama",
            "protocol": "openai",
            "base_url": f"{os.environ['REAL_OLLAMA_URL']}/v1",
        }
    else:
        provider |= {"protocol": "openai", "api": request.param}
    conversation = Conversation(provider)
    await conversation.model.measure()
    conversation.prefix = Prefix("Always answer with a tool call.", "", (READ,))
    yield conversation
    await conversation.model.close()


def show_examples(talk):
    """A model of this size calls a tool reliably only after it has seen it done, here by another model."""
    for name in ("a.txt", "c.txt", "d.txt"):
        call = ToolCall("example", "ReadFile", json.dumps({"file_path": name}))
        talk.messages += [user(f"Call ReadFile on {name}"), Message("assistant", (call,), "another")]
        talk.messages += [user(ToolResult("example", "apple")), Message("assistant", (Text("Done."),))]


async def test_a_tool_call_is_streamed_and_its_result_accepted(talk):
    show_examples(talk)
    first = await talk.send("Call ReadFile on b.txt", limit=80)
    assert first.stop == "end"
    call = talk.last.tool_calls[0]
    assert call.name == "ReadFile"
    assert isinstance(json.loads(call.arguments)["file_path"], str)
    assert 100 < first.usage.input_tokens < 800
    assert 10 < first.usage.output_tokens <= 80

    second = await talk.answer_calls("banana", limit=16)
    assert second.usage.input_tokens > first.usage.tokens
    # Ollama reports no cached tokens.
    assert talk.model.endpoint.is_ollama or 0 < second.usage.cache_read_tokens < second.usage.input_tokens


async def test_text_is_streamed_and_the_output_limit_holds(talk):
    talk.prefix = Prefix("", "", ())
    reply = await talk.send("Write a long story about a cat.", limit=16)
    assert (reply.stop, reply.usage.output_tokens) == ("length", 16)
    assert len(talk.deltas) > 5
    assert "".join(text for _, text in talk.deltas) == talk.last.text


async def test_overflow_is_recognised(talk):
    with pytest.raises(ModelError) as caught:
        await talk.send("one two " * int(os.environ["REAL_MODEL_WINDOW"]), limit=16)
    assert (caught.value.kind, caught.value.billed) == ("overflow", False)


@pytest.mark.parametrize("talk", ["ollama"], indirect=True)
async def test_ollama_tells_its_window_and_refuses_an_effort(talk):
    assert talk.model.info.context_window == int(os.environ["REAL_MODEL_WINDOW"])
    with pytest.raises(ModelError) as caught:
        await talk.send("Hello", limit=4, effort="high")
    assert caught.value.mended and (await talk.send(limit=4, effort="high")).usage
