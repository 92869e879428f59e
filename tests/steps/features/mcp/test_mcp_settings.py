"""`mcp_servers` in the configuration, and the functions behind `mcp list`."""

import asyncio

import pytest

from mewcode.base.errors import InvalidFile, UsageError
from mewcode.config.loader import load_config
from mewcode.config.trust import Trust
from mewcode_steps.features.mcp.errors import Unanswered
from mewcode_steps.features.mcp.servers import Servers
from support.cli import configure, wait_until

USERS = [
    {"name": "a", "command": "one", "env": {"A": "1"}},
    {"name": "b", "command": "two", "args": ["x"]},
    {"name": "c", "command": "three"},
]


def test_a_project_s_servers_need_trust_and_merge_by_name(project):
    configure(mcp_servers=USERS)
    project.write(
        ".mewcode/config.yaml",
        """
        mcp_servers:
          - {name: a, args: [--port, 80], env: {B: true}}
          - {name: b, url: "http://127.0.0.1:1/mcp"}
          - {name: c, enabled: false}
          - {name: d, command: four}
        """,
    )
    untrusted = load_config(project.path)
    assert [each.model_dump(exclude_unset=True) for each in untrusted.settings.mcp_servers] == USERS
    assert "mcp_servers" in untrusted.notice
    Trust(project.path).grant()
    assert [
        each.model_dump(exclude_unset=True) for each in load_config(project.path).settings.mcp_servers
    ] == [
        {"name": "a", "command": "one", "args": ["--port", "80"], "env": {"A": "1", "B": "true"}},
        {"name": "b", "url": "http://127.0.0.1:1/mcp"},
        {"name": "c", "command": "three", "enabled": False},
        {"name": "d", "command": "four"},
    ]


@pytest.mark.parametrize(
    ("servers", "message"),
    [
        ([{"name": "a"}], "neither 'command' nor 'url'"),
        ([{"name": "a", "command": "x", "url": "http://127.0.0.1:1"}], "'command' does not go with 'url'"),
        ([{"name": "a", "command": "x", "headers": {"A": "b"}}], "'headers' does not go with 'command'"),
        ([{"name": "a", "url": "localhost"}], "must start with http"),
        ([{"name": "a__b", "command": "x"}], "cannot be part of a tool's name"),
        ([{"name": "a", "comand": "x"}], "Did you mean 'command'"),
        ([{"name": "a", "command": "x"}] * 2, "defined twice"),
    ],
)
def test_faults_are_named(project, servers, message):
    configure(mcp_servers=servers)
    with pytest.raises(InvalidFile, match=message):
        load_config(project.path)


async def test_a_session_can_disable_and_reconnect_a_server(project, small):
    configure(mcp_servers=[small()])
    servers, root = Servers(load_config(project.path)), project.path
    try:
        assert [each.status for each in await servers.survey(root)] == ["connected"]
        await servers.disable("small")
        assert ([each.status for each in await servers.survey(root)], small.alive()) == (["disabled"], [])
        assert (await servers.reconnect("small", root)).prompts[0]["name"] == "greet"
        assert len(small.noted("starts")) == 2
        with pytest.raises(UsageError, match="Did you mean 'small'"):
            await servers.disable("smal")
    finally:
        await servers.close()


async def test_disabling_a_server_ends_the_call_that_waits_for_it(project, small):
    configure(mcp_servers=[small()])
    servers = Servers(load_config(project.path))
    server = servers.get("small", project.path)
    call = asyncio.create_task(server.ask(lambda each: each.call_tool("hang", {}, print), may_repeat=False))
    await asyncio.to_thread(wait_until, lambda: small.noted("calls"))
    await servers.disable("small")
    with pytest.raises(Unanswered):
        async with asyncio.timeout(60):
            await call


async def test_a_server_can_be_reconnected_while_its_start_hangs(project, small):
    configure(mcp_servers=[small(env={"MEET": "me you"})])
    servers, root = Servers(load_config(project.path)), project.path
    hanging = asyncio.create_task(servers.survey(root))
    await asyncio.to_thread(wait_until, (small.folder / "me").exists)
    again = asyncio.create_task(servers.reconnect("small", root))
    assert "It was stopped" in (await hanging)[0].error
    (small.folder / "you").touch()
    assert (await again).status == "connected"
    await servers.close()


@pytest.mark.exhaustive
def test_mcp_list(project, small):
    broken = {"name": "broken", "command": "sh", "args": ["-c", "exit 3"]}
    configure(mcp_servers=[small("small", 120, read_only=["echo"]), broken, small("resting", enabled=False)])
    finished = project.run("mcp", "list", "--json")
    working, failed, resting = finished.json
    assert [each["status"] for each in finished.json] == ["connected", "failed", "disabled"]
    assert working["tools"][0] == {
        "name": "mcp__small__echo",
        "description": "Repeat a text.",
        "read_only": True,
    }
    assert (len(working["tools"]), len(working["resources"]), resting["tools"]) == (130, 2, [])
    assert "exited with code 3" in failed["error"] and finished.stderr == ""
