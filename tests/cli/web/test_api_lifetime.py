"""Runs that are started over HTTP, while servers come and go."""

import os
import signal
import socket
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import httpx2
import pytest

from support.cli import finish, wait_until
from support.serving import Server

GATED = """
inputs: {word: {type: string}}
phases:
  - id: begin
    env: {WORD: "{{ inputs.word }}"}
    run: echo $WORD ${MEWCODE_SERVE_TOKEN:-none} >> began; echo $PPID > pid
  - {id: gate, run: "touch waits; until [ -e open ]; do sleep 0.05; done"}
  - {id: last, run: echo done >> ended}
"""
BODY = {"workflow": "gated", "inputs": {"word": "a b"}}
TOKEN = "0123456789abcdef"


@pytest.fixture(autouse=True)
def gated(project, isolated_environment):
    file = Path(os.environ["MEWCODE_HOME"]) / "workflows" / "gated.yaml"
    file.parent.mkdir()
    file.write_text(GATED)
    yield file
    project.write("open", "")


def send(server, body=BODY):
    return server.client.post("/runs", json=body, headers={"Idempotency-Key": "k"})


@pytest.mark.exhaustive
def test_a_key_starts_one_run_that_outlives_the_server(project, gated):
    with Server(project, MEWCODE_SERVE_TOKEN=TOKEN) as server, ThreadPoolExecutor(6) as pool:
        assert TOKEN not in str(server.announced)
        assert "word" in server.post("/runs", {"workflow": "gated"}, 400, "k")["error"]["message"]
        responses = list(pool.map(send, [server] * 6))
        assert sorted(each.status_code for each in responses) == [200] * 5 + [201]
        [run_id] = {each.json()["run_id"] for each in responses}
        stream = server.events(run_id)
        before = [next(stream)]
        assert server.stop() == 0
        before += stream
    gated.unlink()
    with Server(project) as server:
        assert server.post("/runs", BODY, key="k") == {"run_id": run_id, "status": "running"}
        server.post("/runs", BODY | {"inputs": {"word": "c"}}, 409, "k")
        server.post(f"/runs/{run_id}/resume", expect=409)
        project.write("open", "")
        numbers = [number for number, _, _ in before if number]
        numbers += [number for number, _, _ in server.events(run_id, numbers[-1]) if number]
        assert numbers == [number for number, _, _ in server.events(run_id) if number]
        assert server.post("/runs", BODY, key="k")["status"] == "succeeded"
    assert (project.lines("began"), project.lines("ended")) == (["a b none"], ["done"])


@pytest.mark.exhaustive
def test_a_server_killed_while_it_starts_a_run_leaves_one_run(project):
    def children_of(server):
        found = subprocess.run(["pgrep", "-P", str(server.process.pid)], capture_output=True, check=False)
        return found.stdout

    with Server(project) as first, Server(project) as second, ThreadPoolExecutor(1) as pool:
        second.get("/runs")
        cut_off = pool.submit(send, first)
        wait_until(lambda: children_of(first))
        first.stop(signal.SIGKILL)
        with suppress(httpx2.TransportError):
            cut_off.result()
        project.write("open", "")
        second.run_when(send(second).json()["run_id"], "succeeded")
        assert len(second.get("/runs")["runs"]) == 1
    assert len(project.lines("began")) == 1


@pytest.mark.exhaustive
def test_a_live_run_is_paused_resumed_and_cancelled(project):
    with Server(project) as server:
        run_id = server.post("/runs", BODY, 201)["run_id"]
        wait_until((project.path / "waits").exists)
        assert server.post(f"/runs/{run_id}/pause")["status"] == "running"
        project.write("open", "")
        assert server.run_when(run_id, "paused")["actions"] == ["cancel", "resume"]
        assert not project.lines("ended")
        server.post(f"/runs/{run_id}/resume")
        server.run_when(run_id, "succeeded")
        assert len(project.lines("began")) == len(project.lines("ended")) == 1
        (project.path / "open").unlink()
        other = server.post("/runs", BODY, 201)["run_id"]
        assert server.post(f"/runs/{other}/cancel")["status"] == "cancelled"


@pytest.mark.exhaustive
def test_the_stream_tells_when_a_runs_process_dies(project):
    with Server(project) as server:
        run_id = server.post("/runs", BODY, 201)["run_id"]
        wait_until((project.path / "waits").exists)
        statuses = (data["status"] for _, name, data in server.events(run_id) if name == "status")
        assert next(statuses) == "running"
        os.kill(int(project.read("pid")), signal.SIGKILL)
        assert next(statuses) == "interrupted"
        assert server.get(f"/runs/{run_id}")["phases"][1]["status"] == "interrupted"
        assert server.post("/runs/" + run_id + "/cancel")["status"] == "cancelled"
        # Whoever cancels it owns it for a moment.
        assert list(statuses) in (["cancelled"], ["running", "cancelled"])


@pytest.mark.exhaustive
def test_a_server_that_cannot_start_says_why(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "--port" in project.run("serve", "--port", taken.getsockname()[1], expect=2).stderr
    short = os.environ | {"MEWCODE_SERVE_TOKEN": "short"}
    assert "16 or more" in project.run("serve", "--port", 0, expect=2, env=short).stderr
    program = (
        "import sys; sys.modules['fastapi'] = None; import mewcode_cli.web.views; "
        "from mewcode_cli.main import main; main()"
    )
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    without = subprocess.Popen([sys.executable, "-c", program, "serve", "--port", "0"], **pipes)
    assert ".[web]" in finish(without, 2).stderr
