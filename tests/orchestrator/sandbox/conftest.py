"""Every secret and listener here is the test's own."""

import json
import shutil
import socket
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path_factory, monkeypatch):
    folder = tmp_path_factory.mktemp("person")
    (folder / ".ssh").mkdir()
    (folder / ".ssh/id_test").write_text("planted-key")
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("PATH", f"{Path(shutil.which('bwrap') or '/usr/bin/bwrap').parent}:/usr/bin:/bin")
    return folder


@pytest.fixture
def listener():
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        yield server


@pytest.fixture
def inside(bubblewrap, engine):
    """Runs a script as a sandboxed phase, and returns the phase's result."""

    async def run(script, top=None, directory=".", **options):
        phase = {"id": "it", "run": script, "sandbox": True, "allow_failure": True, **options}
        outcome = await engine.run(json.dumps({"phases": [phase], **(top or {})}), directory=directory)
        assert outcome.status == "succeeded", outcome
        return await engine.result("it")

    return run


@pytest.fixture
def act(bubblewrap, engine):
    """Has the scripted model run each command, and returns what it was told of each."""

    async def run(*commands, kind="execute", **options):
        calls = [{"Bash": {"command": each} if isinstance(each, str) else each} for each in commands]
        workflow = json.dumps({"phases": [{"id": "it", kind: "Go.", **options}]})
        await engine.run(workflow, model=engine.script([{"calls": calls}, "Done."]))
        history = await engine.history()
        return [json.dumps(history.get("result", each.key).data) for each in history.under("it", "decision")]

    return run
