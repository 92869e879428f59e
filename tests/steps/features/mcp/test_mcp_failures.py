"""Servers that fail, and runs that are cut off."""

import json
import os
import signal

import pytest

from support.cli import configure, finish, wait_until
from support.repos import make_repo

ECHO = ("mcp__small__echo", {"text": "hello"})
EXITING = {"name": "exiting", "command": "sh", "args": ["-c", "echo no licence >&2; exit 3"]}


@pytest.mark.exhaustive
async def test_broken_servers_are_named_and_stop_no_other(agent, small, capfd):
    script = f"echo $$ >> {small.folder}/starts; exec sleep 600"
    silent = {"name": "silent", "command": "sh", "args": ["-c", script], "start_timeout": 0.5}
    configure(mcp_servers=[silent, EXITING, {"name": "absent", "command": "./absent"}, small()])
    found, _, echoed, refused = await agent(
        ("ToolSearch", "repeat"), ("ToolSearch", "peek"), ECHO, ("mcp__exiting__any",)
    )
    assert "## mcp__small__echo" in found and echoed == "hello"
    assert refused == (
        "Error: The MCP server 'exiting' did not start. It exited with code 3. It printed:\nno licence"
    )
    assert "'silent' did not start. It was not ready within" in found and "./absent" in found
    assert (agent.outcome.status, len(agent.notices())) == ("succeeded", 3)
    assert len(small.noted("starts")) == 2
    assert capfd.readouterr().err == ""


async def test_a_phase_that_lists_a_tool_of_a_broken_server_fails(agent):
    configure(mcp_servers=[EXITING])
    await agent(phase="agent: Work, tools: [mcp__exiting__any]")
    assert agent.outcome.status == "failed" and "no licence" in str(agent.outcome.error)


async def test_servers_start_at_the_same_time(agent, small):
    configure(mcp_servers=[small("a", env={"MEET": "a b"}), small("b", env={"MEET": "b a"})])
    [found] = await agent(("ToolSearch", "repeat"))
    assert "## mcp__a__echo" in found and "## mcp__b__echo" in found


async def test_a_call_that_may_have_had_effects_is_not_repeated(agent, small):
    configure(mcp_servers=[small()])
    _, crashed, after = await agent(("mcp__small__fork",), ("mcp__small__crash",), ECHO)
    assert small.noted("calls") == ["fork", "crash", "echo"]
    assert all(text in crashed for text in ("code 7", "out of cheese", "not repeated"))
    assert after.startswith("hello\n[The connection to the server was made anew")


async def test_a_garbled_answer_is_no_proof_that_nothing_happened(agent, small):
    configure(mcp_servers=[small()])
    [garbled] = await agent(("mcp__small__reply", {"content": "done"}))
    assert "breaks the protocol at content" in garbled and "not repeated" in garbled


async def test_a_whole_command_line_as_the_command_is_explained(agent):
    configure(mcp_servers=[{"name": "small", "command": "sh -c true"}])
    assert "Put the rest in `args`" in (await agent(ECHO))[0]


async def test_a_read_only_call_is_tried_once_more(agent, small):
    configure(mcp_servers=[small(read_only=["crash*"])])
    healed, hopeless = await agent(("mcp__small__crash_once",), ("mcp__small__crash",))
    assert healed.startswith("ran crash_once") and "code 7" in hopeless
    assert small.noted("calls") == ["crash_once", "crash_once", "crash", "crash"]


@pytest.mark.exhaustive
async def test_a_slow_call_is_cancelled_and_a_wedged_server_replaced(agent, small):
    configure(mcp_servers=[small(timeout=0.3)])
    slow, *_ = await agent(
        ("mcp__small__hang",), ("mcp__small__hang", {"for_good": True}), ("mcp__small__peek",)
    )
    assert "did not answer within" in slow and "not repeated" in slow
    assert "notifications/cancelled" in small.noted("notifications")
    assert len(small.noted("starts")) == 2


async def test_an_interrupted_call_is_not_repeated_even_if_its_server_is_gone(agent, small, engine):
    configure(mcp_servers=[small()])
    await engine.interrupt_when(lambda: "hang" in small.noted("calls"), agent(ECHO, ("mcp__small__hang",)))
    assert small.alive() == []
    configure(mcp_servers=[EXITING | {"name": "small"}])
    assert (await engine.resume()).last_text == "Done"
    echoed, cut = await agent.texts()
    assert echoed == "hello" and "interrupted and its effects are unknown" in cut


async def test_a_server_works_in_its_caller_s_workspace_and_ends_with_it(agent, small, engine):
    make_repo(engine.project.path, {"a.txt": "a"})
    configure(mcp_servers=[small()])
    outcome = await engine.run(
        f"""
        phases:
          - id: branches
            parallel: {{isolate: true, phases: [{{id: inner, agent: Work}}]}}
          - {{id: ended, run: "! kill -0 $(cat {small.folder}/starts)", sandbox: off}}
          - {{id: outer, agent: Work}}
          - {{id: again, agent: Work}}
        """,
        model=agent.model(("mcp__small__surroundings",)),
        permission_mode="bypass",
    )
    assert outcome.status == "succeeded"
    inner, outer, again = (json.loads(text)["cwd"] for text in await agent.texts())
    assert inner != outer == again == str(engine.project.path)
    assert len(small.noted("starts")) == 2


@pytest.mark.exhaustive
def test_resume_ends_the_servers_of_a_killed_run(agent, small, project):
    configure(mcp_servers=[small()])
    model = agent.model(("mcp__small__fork",), ("mcp__small__hang", {"for_good": True}), ECHO)
    workflow = project.write("../flow.yaml", "phases: [{id: work, agent: Work}]")
    process = project.start("flow", "run", workflow, "--model", model, "--permission-mode", "bypass")
    wait_until(lambda: "hang" in small.noted("calls"))
    os.kill(process.pid, signal.SIGKILL)
    finish(process, expect=None)
    assert len(small.alive()) == 2
    resumed = project.run("flow", "resume")
    assert "chatter" not in resumed.stdout + resumed.stderr
    assert (small.noted("calls"), small.alive()) == (["fork", "hang", "echo"], [])
