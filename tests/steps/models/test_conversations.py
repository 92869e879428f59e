"""What every adapter must do, against a server that rejects what the real ones reject."""

import asyncio
import json
import threading
from dataclasses import astuple, replace

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mewcode.base.usage import Usage
from mewcode_steps.models.messages import (
    Image,
    Message,
    Reasoning,
    Text,
    ToolCall,
    ToolResult,
    load_block,
    store_block,
)
from mewcode_steps.models.protocol import Prefix, Request, ToolDefinition
from mewcode_steps.models.providers import history
from support.model_server import PROTOCOLS, Call, Say
from support.model_server_client import PREFIX, talking_to, user

pytestmark = pytest.mark.parametrize("protocol", PROTOCOLS)

READ_A = Call("ReadFile", {"file_path": "a.py"})
READ_B = Call("ReadFile", {"file_path": "目录/b 🐈.py"})
PICTURE = Image("image/png", "iVBORw0KGgo=")


def resumed(messages):
    stored = json.loads(json.dumps([[store_block(block) for block in each.blocks] for each in messages]))
    pairs = zip(messages, stored, strict=True)
    return [Message(each.role, tuple(map(load_block, blocks)), each.model) for each, blocks in pairs]


async def test_a_tool_turn_streams_and_its_reasoning_goes_back(protocol):
    async with talking_to(protocol, Say("Reading both.", [READ_A, READ_B]), Say("Fine.")) as talk:
        reply = await talk.send("Look.")
        assert reply.stop == "end"
        assert [type(block) for block in reply.blocks] == [Reasoning, Text, ToolCall, ToolCall]
        assert [json.loads(call.arguments) for call in talk.last.tool_calls] == [
            READ_A.arguments,
            READ_B.arguments,
        ]
        assert "".join(text for kind, text in talk.deltas if kind == "text") == "Reading both."
        assert "".join(text for kind, text in talk.deltas if kind == "thinking") == "Let me think."

        await talk.answer_calls("contents")
        assert talk.last.text == "Fine."
        assert talk.sent.system == "You are a careful engineer.\n\nDirectory: /project"
        assert (talk.sent.prompt, talk.sent.last_text, talk.sent.turn) == ("Look.", "", 2)
        assert (talk.sent.tools, talk.sent.tool_results) == (["ReadFile"], ["contents", "contents"])
        assert (talk.sent.reasoning, talk.sent.output_limit) == (1, 4000)
        assert len(talk.server.connections) == 1


async def test_usage_is_what_was_billed_and_the_history_is_read_from_the_cache(protocol):
    # More calls than a cache breakpoint looks back over.
    async with talking_to(protocol, Say(calls=[READ_A] * 15)) as talk:
        usages = [(await talk.send("word " * 2000)).usage]
        for _ in range(3):
            usages.append((await talk.answer_calls()).usage)
            assert usages[-1].cache_read_tokens == usages[-2].input_tokens
        assert Usage(*map(sum, zip(*usages, strict=True)))[:4] == astuple(talk.server.usage)[:4]


async def test_unreported_usage_is_none(protocol):
    async with talking_to(protocol, Say("Hi", usage=False)) as talk:
        assert (await talk.send("Hello")).usage is None


@pytest.mark.parametrize("limit", [16, 20, 60])
async def test_a_reply_cut_by_the_limit_keeps_no_call_and_can_be_continued(protocol, limit):
    long_call = Call("ReadFile", {"file_path": "x" * 400})
    async with talking_to(protocol, Say(calls=[READ_A, long_call]), Say("Shorter.")) as talk:
        reply = await talk.send("Go", limit=limit)
        assert (reply.stop, talk.last.tool_calls, reply.usage.output_tokens) == ("length", [], limit)
        await talk.send("You were cut off.")
        assert talk.last.text == "Shorter."


async def test_a_refusal_keeps_no_call(protocol):
    async with talking_to(protocol, Say("No.", [READ_A], stop="refusal")) as talk:
        assert (await talk.send("Go")).stop == "refusal"
        assert (talk.last.text, talk.last.tool_calls) == ("No.", [])


async def test_invalid_arguments_reach_the_loop_as_written_and_do_not_spoil_the_history(protocol):
    written = ['{"file_path": a.py}', "[1]", '{"n": NaN}', '{"n": 1e999}', '{"s": "\\ud800"}']
    calls = [Call("Read File!", text) for text in [*written, ""]]
    async with talking_to(protocol, Say(calls=calls), Say("Sorry.")) as talk:
        await talk.send("Go")
        assert [call.arguments for call in talk.last.tool_calls] == [*written, "{}"]
        await talk.answer_calls()
        assert talk.last.text == "Sorry."


async def test_missing_and_repeated_call_ids_are_made_distinct(protocol):
    calls = [replace(READ_A, id=call_id) for call_id in ("", "", "call_0", "call_0")]
    async with talking_to(protocol, Say(calls=calls)) as talk:
        await talk.send("Go")
        assert len({call.id for call in talk.last.tool_calls} - {""}) == 4
        for _ in range(3):
            await talk.answer_calls()
            talk.messages = resumed(talk.messages)
        assert (len(talk.sent.tool_results), talk.sent.reasoning) == (12, 3)


@pytest.mark.parametrize("earlier", PROTOCOLS)
async def test_another_models_conversation_continues_without_its_reasoning(protocol, earlier):
    odd_id = "toolu_" + "x" * 40 if earlier == "anthropic" else "functions.ReadFile:0"
    first = Say("Looking.", [READ_A, replace(READ_B, id=odd_id)])
    async with talking_to(earlier, first, provider={"model": "another"}) as before:
        await before.send("Go")
    async with talking_to(protocol, Say(calls=[READ_A])) as talk:
        talk.messages = before.messages
        await talk.answer_calls()
        assert (talk.sent.reasoning, talk.sent.tool_results) == (0, ["done", "done"])
        talk.messages = resumed(talk.messages)
        await talk.answer_calls()
        assert talk.sent.reasoning == 1


async def test_images_travel_in_prompts_and_in_results_spread_over_messages(protocol):
    async with talking_to(protocol, Say(calls=[READ_A, READ_B]), Say("A cat.")) as talk:
        await talk.send("What is this?", PICTURE)
        first, second = talk.last.tool_calls
        talk.messages.append(user("A reminder.", ToolResult(first.id, "a.png", images=(PICTURE, PICTURE))))
        await talk.send(ToolResult(second.id, "", is_error=True))
        assert (talk.sent.images, talk.sent.tool_results) == (3, ["a.png", "(no output)"])
        assert "A reminder." in talk.sent.last_text


async def test_nothing_at_all_is_still_a_valid_request(protocol):
    async with talking_to(protocol, Say(), Say(" \n"), Say("Hello?")) as talk:
        talk.prefix = Prefix("", "", ())
        for text in ("", "  ", "Anyone?"):
            await talk.send(text)
        assert talk.last.text == "Hello?"
        assert "tools" not in talk.sent.body
        assert talk.sent.system == ""


async def test_lone_surrogates_are_replaced(protocol):
    async with talking_to(protocol, Say("ok")) as talk:
        talk.prefix = replace(PREFIX, environment="Directory: /caf\udce9")
        await talk.send("bad \ud83d, good \ud83d\udc08")
        assert talk.sent.prompt == "bad \ufffd, good 🐈"
        assert talk.sent.system.endswith("/caf\ufffd")


async def test_a_schema_with_alternatives_at_its_root_is_accepted(protocol):
    schema = {"oneOf": [{"properties": {"by_id": {"type": "integer"}}}, {"properties": {"by_name": {}}}]}
    async with talking_to(protocol, Say("ok")) as talk:
        talk.prefix = replace(
            PREFIX, tools=(ToolDefinition("Find", "", schema), ToolDefinition("Now", "", {}))
        )
        await talk.send("Go")
        assert talk.sent.tools == ["Find", "Now"]
        assert "by_name" in json.dumps(talk.sent.body["tools"])


async def test_each_message_is_encoded_once(protocol, monkeypatch):
    encoded, dump = [], history.dump
    monkeypatch.setattr(history, "dump", lambda item: encoded.append(item) or dump(item))
    async with talking_to(protocol, Say(calls=[READ_A])) as talk:
        await talk.send("Go")
        for _ in range(5):
            await talk.answer_calls()
    assert len(encoded) == len(set(map(dump, encoded))) > 10


async def test_an_edited_copy_of_a_message_is_encoded_afresh(protocol):
    async with talking_to(protocol, Say("ok")) as talk:
        await talk.send("Before")
        talk.messages = [replace(talk.messages[0], blocks=(Text("After"),))]
        await talk.send()
        assert talk.sent.prompt == "After"


async def test_two_continuations_of_one_conversation_stay_apart(protocol):
    async with talking_to(protocol, Say(calls=[READ_A])) as talk:
        await talk.send("Go")
        await talk.answer_calls("shared")
        forks = {"left": list(talk.messages), "right": list(talk.messages)}
        for rounds in (1, 2, 3):
            for name, talk.messages in forks.items():
                await talk.answer_calls(name)
                assert talk.sent.tool_results == ["shared", *[name] * rounds]


@pytest.mark.exhaustive
async def test_one_model_serves_many_calls_at_once(protocol):
    everyone = threading.Barrier(120, timeout=60)

    def echo(request):
        everyone.wait()
        return Say(request.prompt)

    async with talking_to(protocol, respond=echo) as talk:
        requests = [Request(PREFIX, [user(f"call {n}")], 100) for n in range(120)]
        replies = await asyncio.gather(*(talk.model.stream(each, lambda *_: None) for each in requests))
    assert [reply.blocks[-1].text for reply in replies] == [f"call {n}" for n in range(120)]


ANY_TEXT = st.text(st.characters() | st.sampled_from("\ud800\udfff \n{}"), max_size=6)
CALLS = st.lists(
    st.builds(ToolCall, st.sampled_from(["", "a", "b", "x:" * 40]), ANY_TEXT, ANY_TEXT), max_size=3
)
EXCHANGES = st.lists(st.tuples(ANY_TEXT, CALLS, ANY_TEXT), max_size=4)


@pytest.mark.exhaustive
@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(exchanges=EXCHANGES)
def test_any_paired_history_is_accepted(protocol, exchanges):
    messages = [user("Go")]
    for said, calls, answer in exchanges:
        messages.append(Message("assistant", (Reasoning({"type": "thinking"}), Text(said), *calls), "other"))
        messages += [user(answer), *(user(ToolResult(call.id, answer)) for call in calls)]

    async def send():
        async with talking_to(protocol, Say("ok")) as talk:
            talk.messages = messages
            await talk.send()
            assert len(talk.sent.tool_results) == sum(len(calls) for _, calls, _ in exchanges)

    asyncio.run(send())
