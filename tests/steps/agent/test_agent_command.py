"""The installed command against each wire format."""

import base64
import threading
from itertools import pairwise

import pytest

from support.cli import finish, wait_until
from support.model_server import PROTOCOLS, Call, Say, Stall
from support.repos import make_repo

PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)
LOOP = """
phases:
  - id: work
    loop:
      max: 2
      phases:
        - {id: before, run: echo before >> log}
        - {id: act, execute: "Round {{ iteration }}", permissions: {mode: bypass}}
"""


def bash(command):
    return Call("Bash", {"command": command})


def unmarked(value):
    """Cache breakpoints move from one request to the next; nothing else may."""
    if isinstance(value, dict):
        return {key: unmarked(each) for key, each in value.items() if key != "cache_control"}
    return [unmarked(each) for each in value] if isinstance(value, list) else value


def assert_append_only(requests):
    bodies = [unmarked(request.body) for request in requests]
    histories = [body.pop("messages", None) or body.pop("input") for body in bodies]
    assert all(body == bodies[0] for body in bodies)
    for earlier, later in pairwise(histories):
        assert later[: len(earlier)] == earlier


def assert_billed(usage, server):
    tokens = {name: count for name, count in usage.items() if name != "usd"}
    assert tokens | {"long_write_tokens": 0} == vars(server.usage)


@pytest.mark.exhaustive
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_an_edit_over_several_turns(project, serve, protocol):
    make_repo(project.path, {"calc.py": "total = 1 - 1\n", "notes.txt": "It should add.\n", "plot.png": PNG})
    project.write(
        "../fix.yaml",
        """
        phases: [{id: fix, execute: Fix it, permissions: {allow: "Bash(cat *)"}}]
        outputs: {text: "{{ phases.fix.text }}", changed: "{{ phases.fix.changed }}"}
        """,
    )
    reads = [Call("ReadFile", {"file_path": name}) for name in ("calc.py", "plot.png", "notes.txt")]
    edit = Call("EditFile", {"file_path": "calc.py", "old_string": "-", "new_string": "+"})
    server = serve(
        Say("Looking.", reads),
        Say(calls=[edit]),
        Say(calls=[bash("cat calc.py")]),
        Say("Fixed 猫."),
        protocol=protocol,
    )

    result = project.run("flow", "run", "../fix.yaml", "--json").json

    assert result["outputs"] == {"text": "Fixed 猫.", "changed": ["calc.py"]}
    assert project.read("calc.py") == "total = 1 + 1\n"
    last = server.requests[-1]
    code, _, notes, _, shown = last.tool_results
    assert ("1 - 1" in code, "It should add." in notes, "1 + 1" in shown) == (True, True, True)
    assert (last.images, last.turn) == (1, 4)
    assert_append_only(server.requests)
    assert_billed(result["usage"], server)
    assert server.usage.cache_read_tokens > 0


@pytest.mark.exhaustive
@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_a_kill_during_the_second_of_three_tool_calls_repeats_nothing(project, serve, protocol):
    def respond(request):
        if request.turn > 1:
            return Say("Done")
        if "Round 1" in request.prompt:
            return Say(calls=[bash("echo first >> log")])
        return Say(calls=[bash("echo a >> log"), bash("echo b >> log; sleep 60"), bash("echo c >> log")])

    server = serve(respond, protocol=protocol)
    process = project.start("flow", "run", project.write("../loop.yaml", LOOP))
    try:
        wait_until(lambda: "b" in project.lines("log") or process.poll() is not None)
    finally:
        process.kill()
    finish(process, -9)

    result = project.run("flow", "resume", "--json").json

    assert project.lines("log") == ["before", "first", "before", "a", "b", "c"]
    assert [request.turn for request in server.requests] == [1, 2, 1, 2]
    assert ["interrupted" in text for text in server.requests[-1].tool_results] == [False, True, False]
    assert_append_only(server.requests[2:])
    assert_billed(result["usage"], server)


@pytest.mark.exhaustive
def test_a_kill_during_a_model_call_sends_it_again_and_counts_its_reservation(project, serve):
    stalled = threading.Event()

    def respond(request):
        if request.turn == 1:
            return Say(calls=[bash("echo tool >> log")])
        if "Round 2" in request.prompt and not stalled.is_set():
            stalled.set()
            return Stall()
        return Say("Done")

    server = serve(respond)
    process = project.start("flow", "run", project.write("../loop.yaml", LOOP))
    try:
        wait_until(lambda: stalled.is_set() or process.poll() is not None)
    finally:
        process.kill()
    finish(process, -9)

    usage = project.run("flow", "resume", "--json").json["usage"]

    assert project.lines("log") == ["before", "tool", "before", "tool"]
    assert not project.lines("half.txt")
    assert [request.turn for request in server.requests] == [1, 2, 1, 2, 2]
    cut, again = server.requests[-2:]
    assert again.body == cut.body
    assert usage["input_tokens"] >= server.usage.input_tokens
    assert cut.output_limit < usage["output_tokens"] < cut.output_limit + server.usage.output_tokens


@pytest.mark.exhaustive
def test_a_single_prompt_takes_its_flags(project, serve):
    server = serve(Say(calls=[Call("WriteFile", {"file_path": "new.txt", "content": "hi\n"})]), Say("Wrote"))
    flags = "--model mock --thinking high --tools ReadFile,WriteFile --permission-mode acceptEdits"

    done = project.run("-p", "Write {{ it }}", *flags.split(), "--budget", "tokens=15k")

    first = server.requests[0]
    assert (done.stdout, project.read("new.txt")) == ("Wrote\n", "hi\n")
    assert (first.prompt, first.tools) == ("Write {{ it }}", ["ReadFile", "WriteFile"])
    assert first.body["output_config"]["effort"] == "high"
    assert first.input_tokens + first.output_limit <= 15_000
