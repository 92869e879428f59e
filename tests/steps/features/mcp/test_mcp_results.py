"""Results and names, as the model gets them."""

import base64
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode_steps.features.mcp.names import full_names, server_of
from mewcode_steps.features.mcp.results import MAX_IMAGES, prompt_output, tool_output
from support.cli import configure


def text(words):
    return {"type": "text", "text": words}


@pytest.mark.parametrize(
    ("result", "shown"),
    [
        ({"content": []}, "(The server returned nothing.)"),
        ({"content": [text("No such row")], "isError": True}, "Error: No such row"),
        ({"content": [], "structuredContent": {"a": "é"}}, '{"a": "é"}'),
        ({"content": [], "structuredContent": []}, "[]"),
        ({"content": [text('{\n "a": 1}')], "structuredContent": {"a": 1}}, '{\n "a": 1}'),
        ({"content": [text("hi")], "structuredContent": {"content": "hi"}}, "hi"),
        ({"content": [text("1"), text("2")], "structuredContent": {"result": [1, 2]}}, "1\n2"),
        ({"content": [text("Two")], "structuredContent": {"ids": [4, 5]}}, 'Two\n{"ids": [4, 5]}'),
        ({"content": [{"type": "resource", "resource": {"uri": "a://b", "text": "c"}}]}, "[Resource a://b]\nc"),
        ({"content": [{"type": "resource_link", "uri": "a://b", "name": "B"}]}, "[Resource, for ReadMcpResource: a://b (B)]"),
        ({"content": [{"type": "image", "data": "A", "mimeType": "image/png"}]}, "[Damaged image/png data was left out.]"),
    ],
)  # fmt: skip
def test_what_the_model_reads(tmp_path, result, shown):
    assert tool_output(result, tmp_path).text == shown


def test_data_that_cannot_be_shown_is_saved_and_never_sent_as_text(tmp_path, small):
    png = small.module["PNG"]
    images = [{"type": "image", "data": png, "mimeType": "image/png"}] * (MAX_IMAGES + 1)
    sound = {"type": "audio", "data": base64.b64encode(b"RIFF").decode(), "mimeType": "audio/mpeg"}
    output = tool_output({"content": [*images, sound], "structuredContent": {"all": images}}, tmp_path)
    assert len(output.images) == MAX_IMAGES and png not in output.text
    assert {file.read_bytes() for file in tmp_path.glob("mcp-*")} == {base64.b64decode(png), b"RIFF"}


def test_a_prompt_that_is_a_dialogue_names_its_roles(tmp_path):
    messages = [{"role": "user", "content": text("Q")}, {"role": "assistant", "content": text("A")}]
    assert prompt_output({"messages": messages}, tmp_path).text == "user: Q\nassistant: A"


async def test_half_a_character_does_not_lose_the_answer(agent, small):
    configure(mcp_servers=[small(timeout=60)])
    assert await agent(("mcp__small__reply", {"cut": True})) == ["cut ?"]


@given(st.sets(st.text(max_size=90) | st.text("a._*", max_size=3)), st.sampled_from(["s", "a_b", "x" * 32]))
def test_names_are_distinct_and_acceptable_to_every_provider(own_names, server):
    names = set(full_names(server, own_names).values())
    assert len(names) == len(own_names)
    assert all(re.fullmatch(r"[A-Za-z0-9_-]{1,64}", name) and server_of(name) == server for name in names)


def test_a_plain_name_is_kept_whatever_else_the_server_has():
    names = full_names("s", ["a.b", "a_b", "c.d"])
    assert (names["a_b"], names["c.d"]) == ("mcp__s__a_b", "mcp__s__c_d")
