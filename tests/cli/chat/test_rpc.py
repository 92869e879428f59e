"""`mewcode chat --rpc`, through the installed command."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from support import CHECKOUT
from support.cli import MEWCODE, configure, wait_until
from support.model_server import Call, ModelServer, Say, in_order
from support.rpc import Editor

slow = pytest.mark.exhaustive
MODEL = ("--model", "script:replies.yaml")
BYPASS = ("--permission-mode", "bypass")
WRITE = {"calls": [{"WriteFile": {"file_path": "new.txt", "content": "hi\n"}}]}
HOLD = "touch started; until test -e go; do sleep 0.05; done"


def script(project, *turns_of_each_reply, **settings):
    replies = [
        {"phase": f"chat/{number}/reply", "turns": turns}
        for number, turns in enumerate(turns_of_each_reply, 1)
    ]
    project.write("replies.yaml", json.dumps({"replies": replies, **settings}))


@pytest.mark.exhaustive
def test_an_editor_approves_answers_cancels_and_survives_bad_lines(project):
    question = {"calls": [{"AskUser": {"question": "Which?", "options": ["red", "blue"]}}]}
    script(project, [WRITE, question, "Wrote"], [{"text": "Never", "delay": "10m"}], ["Still here"])

    with Editor(project, *MODEL) as editor:
        editor.write(b"nonsense\n\n\xff\n" + b"x" * 10_000_001 + b'\n{"type": "promt", "id": 0}\r\n')
        editor.send("prompt", id="write", text="Write")
        approval = editor.until("dialog", kind="approval")
        assert "+hi" in approval["body"] and not project.lines("new.txt")
        editor.send("answer", id=1, dialog=approval["dialog"], value="maybe")
        editor.send("approve", id=2, dialog=approval["dialog"], allow=True)
        asked = editor.until("dialog", kind="question")
        editor.send("approve", id=3, dialog=approval["dialog"], allow=True)
        editor.send("answer", id=4, dialog=asked["dialog"], value="blue")
        assert "blue" in editor.until("tool_result", tool="AskUser")["text"]
        assert editor.until("turn_end", id="write")["text"] == "Wrote"

        editor.send("prompt", id="slow", text="Think")
        editor.send("prompt", id="queued", text="Later")
        editor.until("turn_start", id="slow")
        editor.send("cancel", id=5)
        editor.send("prompt", id="last", text="Hello")
        assert editor.close()[0] == 0

    assert editor.events[0]["type"] == "hello"
    assert project.read("new.txt") == "hi\n"
    assert [(each["id"], each["code"]) for each in editor.all("error")] == [
        *[(None, "parse"), (None, "parse"), (None, "too_long")],
        *[(0, "unknown_type"), (1, "invalid"), (3, "no_dialog")],
    ]
    assert [each["id"] for each in editor.all("ack")] == ["write", 2, 4, "slow", "queued", 5, "last"]
    assert [(each["id"], each["status"]) for each in editor.all("turn_end")] == [
        *[("write", "succeeded"), ("queued", "cancelled")],
        *[("slow", "cancelled"), ("last", "succeeded")],
    ]


@pytest.mark.exhaustive
def test_the_client_in_the_docs_works(project):
    script(project, [WRITE, "Hello from the chat"])
    page = (CHECKOUT / "docs/scripting.md").read_text()
    client = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    environment = os.environ | {"PATH": f"{Path(MEWCODE).parent}:{os.environ['PATH']}"}

    printed = subprocess.check_output(
        [sys.executable, "-c", client, "Hi", *MODEL], cwd=project.path, env=environment, timeout=120
    )

    assert printed == b"Hello from the chat\n[succeeded]\n"
    assert not project.lines("new.txt")


@slow
def test_steering_reaches_the_agent_or_becomes_a_turn(project):
    answers = in_order(Say(calls=[Call("Bash", {"command": HOLD})]), Say("Steered"), Say("Own turn"))
    with ModelServer("anthropic", answers) as server:
        configure(providers=[server.provider()])
        with Editor(project, *BYPASS) as editor:
            editor.send("prompt", id=1, text="Work")
            editor.until("tool_start")
            editor.send("steer", id=2, text="Use tabs")
            editor.until("ack", id=2)
            project.write("go", "")
            editor.until("steered", id=2)
            editor.until("turn_end", id=1)
            editor.send("steer", id=3, text="And now?")
            editor.close()

    assert "Use tabs" in server.requests[1].last_text
    assert [(each["id"], each["text"]) for each in editor.all("turn_end")] == [
        (1, "Steered"),
        (3, "Own turn"),
    ]


@slow
def test_a_cancel_at_any_moment_ends_its_turn_and_not_the_chat(project):
    project.write("replies.yaml", "[{text: Never, delay: 10m}]")

    with Editor(project, *MODEL) as editor:
        editor.until("session")
        for number in range(40):
            editor.send("prompt", id=number, text="!sleep 600" if number % 8 == 7 else "Think")
            if number % 3:
                editor.until("ack" if number % 3 == 1 else "turn_start", id=number)
            editor.send("cancel")
            assert editor.until("turn_end", id=number)["status"] == "cancelled"
        assert editor.close()[0] == 0


@slow
def test_the_end_of_input_denies_an_open_approval(project):
    script(project, [WRITE, "Refused"])

    with Editor(project, *MODEL) as editor:
        editor.send("prompt", text="Write")
        editor.until("dialog")
        assert editor.close()[0] == 0

    assert editor.all("dialog_end") and not project.lines("new.txt")


@slow
def test_a_reader_that_does_not_read_holds_nothing_up(project):
    words = "word " * 100_000
    script(project, [{"text": words, **WRITE}, "Wrote"], max_output_tokens=200_000, context_window=2_000_000)

    with Editor(project, *MODEL, *BYPASS) as editor:
        editor.send("prompt", text="Write")
        wait_until(lambda: project.lines("new.txt"))
        editor.close()

    assert "".join(each["text"] for each in editor.all("text")) == f"{words}Wrote"


@slow
def test_a_killed_chat_is_picked_and_its_turn_goes_on(project):
    script(project, [{"calls": [{"Bash": {"command": HOLD}}]}, "Finished"])
    with Editor(project, *MODEL, *BYPASS) as editor:
        editor.send("prompt", text="Work")
        wait_until((project.path / "started").exists)

    with Editor(project, "--resume") as editor:
        picker = editor.until("dialog", kind="pick")
        editor.send("answer", dialog=picker["dialog"], value=picker["options"][0]["value"])
        assert editor.until("session")["history"][0] == {"role": "user", "text": "Work"}
        assert editor.until("turn_end", id=None)["text"] == "Finished"
        editor.close()


@slow
def test_an_editor_that_goes_away_interrupts_the_chat(project):
    script(project, [{"text": "Never", "delay": "10m"}])

    with Editor(project, *MODEL) as editor:
        editor.until("session")
        editor.process.stdout.close()
        editor.send("prompt", text="Think")
        assert editor.process.wait() == 130


@slow
def test_a_plugin_can_neither_write_to_the_editor_nor_read_from_it(project, tmp_path):
    script(project, ["Hello"])
    site = tmp_path / "site"
    (site / "noisy-1.dist-info").mkdir(parents=True)
    (site / "noisy-1.dist-info/METADATA").write_text("Name: noisy\nVersion: 1\n")
    (site / "noisy-1.dist-info/entry_points.txt").write_text("[mewcode.observers]\nnoisy = noisy:Noisy\n")
    (site / "noisy.py").write_text(
        "import atexit, os\nfrom mewcode.engine.observers import Observer as Noisy\n"
        "print('imported'); os.system('cat; echo child'); atexit.register(print, 'leaving')\n"
    )

    with Editor(project, *MODEL, env=os.environ | {"PYTHONPATH": str(site)}) as editor:
        editor.send("prompt", text="Hi")
        assert editor.until("turn_end")["text"] == "Hello"
        assert sorted(editor.close()[1].split()) == ["child", "imported", "leaving"]
