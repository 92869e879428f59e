"""Permission modes, the prompt, secrets and the options of an agent phase."""

import os
from pathlib import Path

import pytest

from support.model_server import Call, Say
from support.repos import make_repo

WRITE = Call("WriteFile", {"file_path": "edit.txt", "content": "x\n"})
COMMAND = Call("Bash", {"command": "bash make.sh"})


def made(project):
    return [name for name in ("edit.txt", "command.txt") if (project.path / name).exists()]


@pytest.mark.parametrize(
    ("kind", "mode", "files", "error"),
    [
        ("agent", "default", [], "blocked"),
        ("agent", "acceptEdits", ["edit.txt"], None),
        ("agent", "bypass", ["edit.txt", "command.txt"], None),
        ("agent", "plan", [], None),
        ("execute", None, ["edit.txt"], None),
    ],
)
async def test_each_mode_unattended(engine, serve, kind, mode, files, error):
    engine.project.write("make.sh", "touch command.txt")
    server = serve(Say(calls=[WRITE, COMMAND]), Say("Done"))
    outcome = await engine.run(f"phases: [{{id: act, {kind}: Go, sandbox: off}}]", permission_mode=mode)
    assert (made(engine.project), (outcome.error or {}).get("kind")) == (files, error)
    denials = 2 - len(files)
    assert sum(notice.level == "denied" for notice in outcome.notices) == denials
    assert sum("Permission denied" in text for text in server.requests[1].tool_results) == denials


@pytest.mark.parametrize("phase", ["plan: Go", "review: Go, diff: none"])
async def test_plan_and_review_cannot_write_even_in_bypass(engine, serve, phase):
    engine.project.write("make.sh", "touch command.txt")
    server = serve(Say(calls=[WRITE, COMMAND]), Say('{"summary": "Fine", "findings": []}'))
    workflow = f"phases: [{{id: look, {phase}, permissions: {{allow: [Bash, WriteFile]}}}}]"
    assert (await engine.run(workflow, permission_mode="bypass")).status == "succeeded"
    assert len(server.requests[1].tool_results) == 2
    assert made(engine.project) == []


async def test_the_system_prompt_is_the_same_up_to_its_breakpoint(engine, serve, monkeypatch):
    monkeypatch.setenv("PLANTED", "only-in-the-environment")
    server = serve(Say("Done"))
    make_repo(engine.project.path / "first", {"a.txt": "a\n"})
    (engine.project.path / "second").mkdir()
    for directory in ("first", "second"):
        await engine.run("phases: [{id: ask, agent: Go}]", directory=directory)
    first, second = (request.body for request in server.requests)
    assert (first["system"][0], first["tools"]) == (second["system"][0], second["tools"])
    assert "cache_control" in first["system"][0]
    assert "on branch main" in first["system"][1]["text"]
    assert str(engine.project.path.resolve() / "second") in second["system"][1]["text"]
    assert "only-in-the-environment" not in str(first)


async def test_a_key_reaches_neither_the_model_nor_the_journal(engine, serve, monkeypatch):
    key = "sk-mock-0123456789abcdef"
    monkeypatch.setenv("MOCK_KEY", key)
    engine.project.write("notes.txt", f"The key is {key}\n")
    calls = [
        Call("ReadFile", {"file_path": "notes.txt"}),
        Call("Bash", {"command": "cat notes.txt; seq 15000"}),
        Call("Grep", {"pattern": "key"}),
    ]
    server = serve(Say(calls=calls), Say(f"It is {key}"), api_key="${MOCK_KEY}")
    workflow = "phases: [{id: ask, agent: Go, attachments: notes.txt}]"
    outcome = await engine.run(workflow, permission_mode="bypass")
    last = server.requests[-1]
    assert all("[REDACTED:" in text for text in (last.prompt, *last.tool_results, outcome.last_text))
    assert key not in str([request.body for request in server.requests])
    stored = [file for file in Path(os.environ["MEWCODE_HOME"]).rglob("*") if file.is_file()]
    assert any(b"[REDACTED:" in file.read_bytes() for file in stored)
    assert [file for file in stored if key.encode() in file.read_bytes()] == []


async def test_a_phase_s_options_reach_the_request(engine, serve):
    engine.project.write("notes.txt", "Attached words")
    (engine.project.path / "plot.png").write_bytes(b"\x89PNG\r\n\x1a\n" + bytes(40))
    server = serve(Say(calls=[WRITE]), Say("Done"))
    options = "tools: [Grep], system: Speak as a cat., effort: low, attachments: [notes.txt, plot.png]"
    await engine.run(f"phases: [{{id: ask, agent: Go, {options}}}]", permission_mode="bypass")
    request = server.requests[0]
    assert (request.tools, request.images, request.body["output_config"]["effort"]) == (["Grep"], 1, "low")
    assert "Speak as a cat." in request.system
    assert "Attached words" in request.prompt
    assert "not available" in server.requests[1].tool_results[0]
    assert made(engine.project) == []


@pytest.mark.parametrize("name", ["gone.txt", "denied.txt"])
async def test_an_attachment_that_cannot_be_read_fails_before_any_call(engine, serve, name):
    engine.project.write("denied.txt", "Private")
    server = serve(Say("Done"))
    options = f"attachments: {name}, permissions: {{deny: ReadFile(denied.txt)}}"
    outcome = await engine.run(f"phases: [{{id: ask, agent: Go, {options}}}]")
    assert (outcome.error["kind"], server.requests) == ("attachment", [])
