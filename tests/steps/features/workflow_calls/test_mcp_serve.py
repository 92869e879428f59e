"""The SDK's client against the installed command."""

import asyncio
import json
import os
import signal
import subprocess
import sys

import pytest

from mewcode.config.trust import Trust
from support.cli import MEWCODE, wait_until

WORKFLOWS = {
    "greet": """
        description: Greets someone.
        inputs:
          who: {type: string, description: The name.}
          times: {default: 1, choices: [1, 2]}
        phases: [{id: noise, run: "echo noise; echo more >&2"}]
        outputs: {greeting: "Hello, {{ inputs.who }}", times: "{{ inputs.times }}"}
    """,
    "flaky": "phases: [{id: a, run: echo a >> marks}, {id: b, run: test -e mended}]",
    "asks": "phases: [{id: q, ask: 'Ship it?'}]",
    "costly": "phases: [{id: think, agent: Think.}]",
    "slow": """
        phases:
          - {id: a, run: echo a >> slow}
          - {id: b, run: "touch began; test -e go || sleep 600"}
    """,
}


@pytest.fixture
def served(project):
    for name, text in WORKFLOWS.items():
        project.write(f".mewcode/workflows/{name}.yaml", text)
    Trust(project.path).grant()
    return project


def connect(project, *arguments, **options):
    from mcp import Client, StdioServerParameters, stdio_client

    command = ["mcp", "serve", "--directory", str(project.path), *arguments]
    server = StdioServerParameters(command=MEWCODE, args=command, env=dict(os.environ))
    # By default it is whatever stderr an earlier test had when the SDK was imported.
    return Client(stdio_client(server, errlog=sys.stderr), read_timeout_seconds=120, **options)


@pytest.mark.exhaustive
async def test_a_client_runs_workflows_and_learns_how_each_ended(served, engine):
    progress = []

    async def note(number, total, message):
        progress.append(message)

    async with connect(
        served, *WORKFLOWS, "--budget", "tokens=10", "--model", engine.script(["Hm."])
    ) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert set(tools) == {*WORKFLOWS, "resume_run"}
        assert tools["greet"].input_schema["required"] == ["who"]
        assert tools["greet"].input_schema["properties"]["times"] == {
            "type": "integer", "enum": [1, 2], "default": 1
        }  # fmt: skip

        done = await client.call_tool("greet", {"who": "Ada"}, progress_callback=note)
        assert not done.is_error and done.structured_content["outputs"] == {
            "greeting": "Hello, Ada",
            "times": 1,
        }
        assert (
            progress[0] == f"Started run {done.structured_content['run_id']}" and "noise: started" in progress
        )

        for name, arguments, why in [
            ("greet", {}, "required: who"),
            ("greet", {"who": "Ada", "times": 3}, "cannot be '3'"),
            ("review", {}, "no tool 'review'"),
            ("resume_run", {"run_id": 7}, "None is unfinished"),
        ]:
            refused = await client.call_tool(name, arguments)
            assert refused.is_error and why in refused.content[0].text

        for name, status, advice in [
            ("asks", "waiting", "mewcode flow answer"),
            ("costly", "out_of_budget", "--budget"),
            ("flaky", "failed", "resume_run"),
        ]:
            ended = await client.call_tool(name, {})
            assert ended.is_error and ended.structured_content["status"] == status
            assert advice in " ".join(ended.structured_content["next"]) and advice in ended.content[0].text
        served.write("mended", "")
        again = await client.call_tool("resume_run", {"run_id": ended.structured_content["run_id"]})
        assert not again.is_error and served.lines("marks") == ["a"]

        call = asyncio.create_task(client.call_tool("slow", {}))
        await asyncio.to_thread(wait_until, (served.path / "began").exists)
        call.cancel()
        await asyncio.wait([call])
        listed = (await client.call_tool("resume_run", {})).content[0].text
        run_id, status = listed.split("newest first: ")[1].split()[:2]
        assert status == "(interrupted),"
        served.write("go", "")
        assert not (await client.call_tool("resume_run", {"run_id": run_id})).is_error
        assert served.lines("slow") == ["a"]

        served.write(".mewcode/workflows/helper.sh", "echo new")
        assert "mewcode trust" in (await client.call_tool("flaky", {})).content[0].text


@pytest.mark.exhaustive
async def test_an_untrusted_project_offers_only_the_other_workflows(served):
    Trust(served.path).revoke()
    async with connect(served, mode="legacy") as client:
        names = {tool.name for tool in (await client.list_tools()).tools}
    assert "review" in names and not names & set(WORKFLOWS)
    assert "not trusted" in served.run("mcp", "serve", "greet", expect=2).stderr


@pytest.mark.exhaustive
async def test_a_run_that_the_user_started_is_not_the_clients_to_resume(served):
    run_id = served.run("flow", "run", "flaky", "--json", expect=1).json["run_id"]
    async with connect(served) as client:
        refused = await client.call_tool("resume_run", {"run_id": run_id})
    assert refused.is_error and "None is unfinished" in refused.content[0].text


@pytest.mark.exhaustive
@pytest.mark.parametrize("ending", ["closed", "signal"])
def test_stdout_is_protocol_and_a_shutdown_leaves_the_run_resumable(served, ending):
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    server = served.start("mcp", "serve", stdin=subprocess.PIPE)

    def send(**message):
        print(json.dumps({"jsonrpc": "2.0", **message}), file=server.stdin, flush=True)

    try:
        send(id=1, method="initialize", params=hello)
        lines = [server.stdout.readline()]
        send(method="notifications/initialized")
        send(id=2, method="tools/call", params={"name": "greet", "arguments": {"who": "Ada"}})
        lines.append(server.stdout.readline())
        send(id=3, method="tools/call", params={"name": "slow"})
        wait_until((served.path / "began").exists)
        server.send_signal(signal.SIGTERM) if ending == "signal" else server.stdin.close()
        assert server.wait(60) == (130 if ending == "signal" else 0)
        assert all(json.loads(line)["jsonrpc"] == "2.0" for line in [*lines, *server.stdout])
        assert "Traceback" not in server.stderr.read()
    finally:
        server.kill()
        for pipe in (server.stdin, server.stdout, server.stderr):
            pipe.close()
    served.write("go", "")
    served.run("flow", "resume")
    assert served.lines("slow") == ["a"]
