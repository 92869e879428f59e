"""Rules, hooks, limits and secrets apply to a server's tools under their real names."""

import json
import os
from pathlib import Path

import pytest

from mewcode.config.loader import load_config
from support.cli import configure

ECHO = ("mcp__small__echo", {"text": "hello"})
PEEK = ("mcp__small__peek",)


async def decisions(engine):
    return [
        (each.data["tool"], each.data["allowed"]) for each in (await engine.history()).under("", "decision")
    ]


async def test_rules_see_the_real_name(agent, small):
    rules = {"allow": ["mcp__small__*"], "deny": ["mcp__small__peek", "mcp__small__a.b"]}
    configure(mcp_servers=[small("small", "a.b"), small("other")], permissions=rules)
    *_, found = await agent(
        ECHO, PEEK, ("mcp__small__a_b",), ("mcp__other__peek",), ("ToolSearch", "peek"), mode="default"
    )
    assert small.noted("calls") == ["echo"]
    assert (await decisions(agent.engine))[:4] == [
        ("mcp__small__echo", True),
        ("mcp__small__peek", False),
        ("mcp__small__a_b", False),
        ("mcp__other__peek", False),
    ]
    assert "mcp__other__peek" in found and "mcp__small__peek" not in found


async def test_a_denied_server_is_never_started_and_its_resources_are_closed(agent, small):
    configure(mcp_servers=[small()], permissions={"deny": ["mcp__small__*"]})
    called, found, read = await agent(
        ECHO, ("ToolSearch", "echo"), ("ReadMcpResource", {"server": "small", "uri": "memo://one"})
    )
    assert "Permission denied" in called and "No other tool matches" in found and "not available" in read
    assert small.noted("starts") == []


@pytest.mark.parametrize(
    ("settings", "ran"),
    [({}, []), ({"read_only": "ec*"}, ["echo"]), ({"trust_read_only_hints": True}, ["peek"])],
)
async def test_only_the_user_decides_what_is_read_only(agent, small, settings, ran):
    configure(mcp_servers=[small(**settings)])
    *_, found = await agent(ECHO, PEEK, ("ToolSearch", "echo peek"), phase="plan: Think")
    assert small.noted("calls") == ran
    assert [name for name in ("echo", "peek") if f"## mcp__small__{name}" in found] == ran


async def test_read_only_calls_run_at_the_same_time(agent, small):
    configure(mcp_servers=[small(name, read_only=["meet"], timeout=60) for name in "ab"])
    calls = [("mcp__a__meet", {"me": "a", "other": "b"}), ("mcp__b__meet", {"me": "b", "other": "a"})]
    assert await agent(calls) == ["ran meet", "ran meet"]


async def test_hooks_see_the_real_name_and_arguments(agent, small):
    command = "cat > seen.json; exit 2"
    hook = {"id": "guard", "event": "pre_tool_use", "tool_name": "mcp__small__echo", "command": command}
    configure(mcp_servers=[small()], hooks=[hook])
    await agent(ECHO, PEEK)
    seen = json.loads(agent.engine.project.read("seen.json"))
    assert ECHO[0] in seen.values() and ECHO[1] in seen.values()
    assert small.noted("calls") == ["peek"]


async def test_a_rate_limit_may_name_a_whole_server(agent, small, engine):
    configure(mcp_servers=[small()], rate_limit={"per_tool": {"mcp__small__*": 1}})
    await engine.interrupt_when(
        lambda: "mcp__small__echo is limited" in str(agent.notices()), agent([ECHO, ECHO])
    )
    assert small.noted("calls") == ["echo"]


async def test_a_server_gets_only_what_it_is_given_and_secrets_are_hidden(
    agent, small, monkeypatch, tmp_path
):
    secrets = {"ANTHROPIC_API_KEY": "model-key-0123456789", "SERVICE_KEY": "service-key-0123456789"}
    for name, value in (secrets | {"UNRELATED": "1", "DATA": str(tmp_path)}).items():
        monkeypatch.setenv(name, value)
    env = {"KEY": "${SERVICE_KEY}", "OWN_TOKEN": "written-in-the-file", "FOLDER": "${DATA}", "LEVEL": "debug"}
    configure(mcp_servers=[small(env=env)])
    seen = json.loads((await agent(("mcp__small__surroundings",)))[0])
    assert seen["cwd"] == str(agent.engine.project.path)
    assert {name: seen["env"][name] for name in env} == {
        "KEY": "[REDACTED:SERVICE_KEY]",
        "OWN_TOKEN": "[REDACTED:small.OWN_TOKEN]",
        "FOLDER": str(tmp_path),
        "LEVEL": "debug",
    }
    assert not seen["env"].keys() & {*secrets, "UNRELATED", "MEWCODE_HOME"}
    stored = b"".join(
        file.read_bytes() for file in Path(os.environ["MEWCODE_HOME"]).rglob("*") if file.is_file()
    )
    assert b"service-key" not in stored
    for_commands = load_config(agent.engine.project.path).secrets().environment()
    assert "SERVICE_KEY" not in for_commands and "DATA" in for_commands


async def test_a_child_has_no_server_that_its_parent_lacks(agent, small, engine):
    configure(mcp_servers=[small("a"), small("b")])
    calls = [{f"mcp__{name}__echo": {"text": name}} for name in "ab"]
    parent = [{"calls": [{"Agent": {"description": "Echo", "prompt": "Echo"}}]}, "Done"]
    script = {"replies": [{"turns": parent}, {"phase": "~agent", "turns": [{"calls": calls}, "Echoed"]}]}
    workflow = "phases: [{id: work, agent: Work, tools: [Agent, 'mcp__a__*']}]"
    await engine.run(workflow, model=engine.script(script), permission_mode="bypass")
    assert "a" in await agent.texts()
    assert (small.noted("calls"), len(small.noted("starts"))) == (["echo"], 1)


async def test_a_server_that_a_definition_denies_is_closed(agent, small, project):
    configure(mcp_servers=[small()])
    project.write(".mewcode/agents/apart.md", "---\ndisallowedTools: mcp__small\n---\nWork.")
    read = ("ReadMcpResource", {"server": "small", "uri": "memo://one"})
    await agent(ECHO, ("ToolSearch", "echo"), read, phase="agent: Work, role: apart")
    assert small.noted("starts") == []
