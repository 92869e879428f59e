"""Finding and calling a server's tools."""

import json

import pytest

from mewcode.base.errors import UsageError
from mewcode_steps.models.tokens import estimate_tokens
from support.cli import configure
from support.model_server import Call, Say

ECHO = ("mcp__small__echo", {"text": "你好"})
AGENT = "phases: [{id: work, agent: Work, permissions: {mode: bypass}}]"


def call(name, arguments=None):
    return Say(calls=[Call("CallTool", {"name": name, "arguments": arguments or {}})])


async def test_500_tools_cost_little_and_never_change_the_prefix(engine, serve, small):
    bare = serve(Say("Done"))
    await engine.run(AGENT)
    server = serve(
        Say(calls=[Call("ToolSearch", {"query": "report on region r499x"})]),
        call("mcp__small__report_499", {"text": "x"}),
        Say("Done"),
        mcp_servers=[small("small", 500)],
    )
    assert (await engine.run(AGENT)).last_text == "Done"
    first, second, last = server.requests
    sizes = [estimate_tokens(json.dumps(each.body)) for each in (bare.requests[0], first, second)]
    assert sizes[1] - sizes[0] < 100 and sizes[2] - sizes[0] < 2000
    assert (first.body["tools"], first.system) == (last.body["tools"], last.system)
    assert "mcp__small__*" in first.system
    assert second.tool_results[-1].startswith("Run these with CallTool.\n\n## mcp__small__report_499\n")
    assert last.tool_results[-1] == "ran report_499"


async def test_a_server_starts_only_when_it_is_needed(agent, small):
    configure(mcp_servers=[small(), small("other")])
    await agent(("ToolSearch", "CronList"))
    assert small.noted("starts") == []
    found, again, echoed = await agent(("ToolSearch", ECHO[0]), ("ToolSearch", "mcp__small__peek"), ECHO)
    assert (len(small.noted("starts")), echoed) == (1, "你好")
    assert '"required":["text"]' in found
    assert "Echo politely." in found and "Echo politely." not in again


async def test_arguments_are_checked_against_the_schema_before_the_call(agent, small):
    faulty = {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}, "b": {"pattern": "\\p{L}"}}}
    configure(mcp_servers=[small("small", {"name": "odd", "inputSchema": faulty})])
    wrong, unknown, odd = await agent(
        (ECHO[0], {"text": 3}), ("mcp__small__ecko",), ("mcp__small__odd", {"a": 1, "b": "x"})
    )
    assert "text: 3 is not of type 'string'" in wrong and "Arguments: {" in wrong
    assert "Did you mean 'mcp__small__echo'?" in unknown
    assert (odd, small.noted("calls")) == ("ran odd", ["odd"])


async def test_a_null_and_a_remark_that_the_schema_refuses_are_left_out(agent, small):
    strict = {"type": "object", "properties": {"limit": {"type": "integer"}}, "additionalProperties": False}
    configure(mcp_servers=[small("small", {"name": "odd", "inputSchema": strict})])
    ran, refused = await agent(
        ("mcp__small__odd", {"limit": None, "description": "Look"}), ("mcp__small__odd", {"other": 1})
    )
    assert ran == "ran odd" and "was not run" in refused


async def test_one_malformed_tool_does_not_hide_the_others(agent, small):
    untyped = {"name": "untyped", "inputSchema": {"oneOf": [{"required": ["a"]}, {"required": ["b"]}]}}
    nulls = {"name": "nulls", "inputSchema": {"properties": None, "required": None}, "outputSchema": 3}
    loose = {"name": "loose", "inputSchema": {"type": "object", "properties": {"a": True, "b": "text"}}}
    configure(mcp_servers=[small("small", untyped, nulls, loose, {"name": "bare"}, {"title": "Has no name"})])
    results = await agent(ECHO, ("mcp__small__untyped", {"a": 1}), ("mcp__small__bare",))
    assert results == ["你好", "ran untyped", "ran bare"]


@pytest.mark.parametrize("protocol", ["anthropic", "chat", "responses"])
async def test_listed_tools_are_declared_and_images_reach_the_model(engine, serve, small, protocol):
    either = {"name": "a.b/c", "inputSchema": {"type": "object", "anyOf": [{"required": ["x"]}]}}
    image = {"type": "image", "data": small.module["PNG"], "mimeType": "image/jpeg"}
    server = serve(
        Say(calls=[Call("mcp__small__reply", {"content": [image, image | {"data": "AAAA"}]})]),
        call(*ECHO),
        Say("Done"),
        protocol=protocol,
        mcp_servers=[small("small", either)],
    )
    tools = "tools: [mcp__small__reply, mcp__small__a.b/c]"
    assert (await engine.run(AGENT.replace("Work", f"Work, {tools}"))).last_text == "Done"
    last = server.requests[-1]
    assert (last.tools, last.images) == (["mcp__small__a_b_c", "mcp__small__reply"], 1)
    assert "[Image: image/png, 1x1]" in last.tool_results[0] and "were saved in" in last.tool_results[0]
    assert "not available" in last.tool_results[1]


async def test_a_phase_that_joins_a_conversation_is_told_of_its_own_tools(engine, serve, small):
    server = serve(Say("One"), call(*ECHO), Say("Two"), mcp_servers=[small()])
    outcome = await engine.run(
        """
        defaults: {conversation: main, permissions: {mode: bypass}}
        phases:
          - {id: first, agent: Look, tools: [ReadFile]}
          - {id: second, agent: Echo, tools: [mcp__small__echo]}
        """
    )
    first, second, last = server.requests
    assert (outcome.last_text, last.tool_results) == ("Two", ["你好"])
    assert first.tools == last.tools == ["CallTool", "ReadFile", "ToolSearch"]
    assert "mcp__small__echo" in second.last_text and "mcp__" not in first.system


@pytest.mark.parametrize(
    ("options", "usable"),
    [
        ("mcp: [b]", "b"),
        ("mcp: []", ""),
        ("tools: [ReadFile]", ""),
        ("tools: [], mcp: [a]", ""),
        ("tools: [ReadFile], mcp: a", "a"),
        ("tools: ['mcp__b__e*']", "b"),
        ("tools: [mcp__a__peek], mcp: [a, b]", "b"),
        ("tools: [ToolSearch]", "ab"),
    ],
)
async def test_a_phase_chooses_its_servers(agent, small, options, usable):
    configure(mcp_servers=[small("a"), small("b")])
    calls = [(f"mcp__{name}__echo", {"text": name}) for name in "ab"]
    results = await agent(calls, phase=f"agent: Work, {options}")
    assert "".join(text for text in results if "not available" not in text) == usable


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("mcp: [smal]", "There is no MCP server 'smal'. Did you mean 'small'?"),
        ("tools: [mcp__smal__echo]", "There is no MCP server 'smal'"),
        ("tools: [mcp__small]", "write mcp__small__\\*"),
        ("tools: [mcp__small__echo], mcp: []", "Add that server to `mcp`"),
        ("mcp: [resting]", "is disabled"),
        ("mcp: [keyed]", "UNSET_KEY is not set"),
    ],
)
async def test_preflight_refuses_what_the_configuration_cannot_meet(agent, small, options, message):
    keyed = small("keyed", env={"KEY": "${UNSET_KEY}"})
    configure(mcp_servers=[small(), small("resting", enabled=False), keyed])
    with pytest.raises(UsageError, match=message):
        await agent(phase=f"agent: Work, {options}")
    assert small.noted("starts") == []


async def test_a_listed_tool_that_the_server_lacks_fails_the_phase(agent, small):
    configure(mcp_servers=[small()])
    await agent(phase="agent: Work, tools: [mcp__small__ecko]")
    assert agent.outcome.status == "failed"
    assert "Did you mean 'mcp__small__echo'?" in str(agent.outcome.error)


async def test_changes_to_the_list_are_followed(agent, small):
    configure(mcp_servers=[small("a"), small("b")])
    _, found, gone, _, untold = await agent(
        ("mcp__a__grow",),
        ("ToolSearch", "sprout"),
        ("mcp__a__echo", {"text": "x"}),
        ("mcp__b__grow", {"quietly": True}),
        ("mcp__b__sprout",),
    )
    assert "## mcp__a__sprout" in found and "not available" in gone and untold == "ran sprout"


async def test_resources_and_prompts(agent, small):
    configure(mcp_servers=[small()])
    listed, read, absent, prompt, lacking, unknown = await agent(
        ("ListMcpResources",),
        ("ReadMcpResource", {"server": "small", "uri": "memo://one"}),
        ("ReadMcpResource", {"server": "small", "uri": "memo://two"}),
        ("GetMcpPrompt", {"server": "small", "name": "greet", "arguments": {"who": 7}}),
        ("GetMcpPrompt", {"server": "small", "name": "greet"}),
        ("ListMcpResources", {"server": "smal"}),
        mode="plan",
    )
    assert listed == "## small\nresource memo://one (One)\nresource memo://{id} (Any)\nprompt greet(who)"
    assert (read, prompt) == ("第一", "Greet 7")
    assert absent == "Error: The MCP server 'small' failed: No 'memo://two'."
    assert "needs the argument(s) who" in lacking and "Did you mean 'small'?" in unknown
