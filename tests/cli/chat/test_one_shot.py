"""`mewcode -p`, through the installed command."""

import json
import os
import signal
import subprocess
from pathlib import Path

import pytest

from support import CHECKOUT
from support.cli import configure, finish, wait_until
from support.model_server import HttpError, ModelServer, Say, in_order
from support.terminal import Terminal

slow = pytest.mark.exhaustive
MODEL = ("--model", "script:replies.yaml")
BYPASS = ("--permission-mode", "bypass")
WRITE = {"calls": [{"WriteFile": {"file_path": "new.txt", "content": "hi\n"}}]}
HOLD = {"calls": [{"Bash": {"command": "echo x >> started; until test -e go; do sleep 0.05; done"}}]}
CHAT = (CHECKOUT / "workflows/chat.yaml").read_text()


def script(project, *turns_of_each_reply):
    replies = [
        {"phase": f"chat/{number}/reply", "turns": turns}
        for number, turns in enumerate(turns_of_each_reply, 1)
    ]
    project.write("replies.yaml", json.dumps({"replies": replies}))


def stored_status(project):
    return project.run("flow", "runs", "--json").json[0]["status"]


def piping(project, data, *arguments, expect=0):
    (project.path.parent / "input").write_bytes(data)
    with (project.path.parent / "input").open("rb") as stdin:
        return project.run(*arguments, stdin=stdin, expect=expect)


@pytest.mark.exhaustive
def test_only_the_final_reply_is_printed_and_the_chat_can_go_on(project):
    script(project, [{"text": "Looking", "calls": [{"ListDir": {"path": "."}}]}, "你好"], ["Again"])

    first = project.run("-p", "Hello", *MODEL)
    second = project.run("--continue", "-p", "More", "--json").json

    assert (first.stdout, first.stderr) == ("你好\n", "")
    assert list(second) == ["run_id", "status", "outputs", "error", "usage"]
    assert (second["status"], second["outputs"], second["error"]) == ("succeeded", {"text": "Again"}, None)


@pytest.mark.exhaustive
def test_a_blocked_reply_is_a_failure_in_the_stream_and_the_journal(project):
    script(project, [WRITE, "I could not"])

    done = project.run("-p", "Write", *MODEL, "--output-format", "stream-json", expect=1)

    events = [json.loads(line) for line in done.stdout.splitlines()]
    assert (events[0]["type"], events[0]["protocol"]) == ("hello", 1)
    assert "".join(each["text"] for each in events if each["type"] == "text") == "I could not"
    assert [each["status"] for each in events if each["type"] in ("turn_end", "result")] == ["failed"] * 2
    assert (events[-1]["error"]["kind"], events[-1]["outputs"]) == ("blocked", {"text": "I could not"})
    assert stored_status(project) == "failed"


@slow
@pytest.mark.parametrize(
    ("prompt", "piped", "sent"),
    [
        ([], "/exit @private.txt", "/exit @private.txt"),
        ([], "!touch ran", "!touch ran"),
        (["!touch ran"], "", "!touch ran"),
        (["Sum up @notes.txt"], "@private.txt\n", "Sum up @notes.txt\n\n<stdin>\n@private.txt\n</stdin>"),
        (["/greet"], "@private.txt", "<stdin>\n@private.txt\n</stdin>"),
    ],
)
def test_piped_text_is_only_text(project, prompt, piped, sent):
    project.write("private.txt", "private words")
    project.write("notes.txt", "noted words")
    Path(os.environ["MEWCODE_HOME"], "commands").mkdir()
    Path(os.environ["MEWCODE_HOME"], "commands/greet.md").write_text("Greet them")
    with ModelServer("anthropic", in_order(Say("Done"))) as server:
        configure(providers=[server.provider()])
        assert piping(project, piped.encode("utf-16"), "-p", *prompt).stdout == "Done\n"

    body = json.dumps(server.requests[0].body)
    assert json.dumps(sent)[1:-1] in body
    assert "private words" not in body and not (project.path / "ran").exists()
    assert ("noted words" in body) == ("@notes.txt" in sent)


@slow
@pytest.mark.parametrize(
    ("data", "cause"),
    [(b" \n", "is empty"), (b"\x89PNG\0", "not text"), (b"x" * 10_000_001, "over 10 MB")],
    ids=["empty", "binary", "huge"],
)
def test_unusable_input_is_refused(project, data, cause):
    done = piping(project, data, "-p", "--output-format", "stream-json", expect=2)

    result = json.loads(done.stdout.splitlines()[-1])
    assert (result["type"], result["status"]) == ("result", "invalid")
    assert cause in result["error"]["message"] and cause in done.stderr


@slow
def test_a_silent_pipe_is_mentioned_and_can_be_interrupted(project):
    with project.start("-p", "Hello", "--json", stdin=subprocess.PIPE) as process:
        assert "Waiting for the end of the piped input" in process.stderr.readline()
        process.send_signal(signal.SIGINT)

        assert json.load(process.stdout)["status"] == "interrupted"
        assert process.wait() == 130


@slow
def test_a_providers_refusal_fails_one_turn_only(project):
    with ModelServer("anthropic", in_order(HttpError(401, "Wrong key"), Say("Back"))) as server:
        configure(providers=[server.provider()])
        failed = project.run("-p", "Hello", expect=1)
        assert (failed.stdout, stored_status(project)) == ("", "failed")
        assert "Wrong key" in failed.stderr

        assert project.run("-c", "-p", "Again").stdout == "Back\n"
        assert stored_status(project) == "succeeded"


@slow
def test_a_turn_out_of_budget_is_finished_under_a_higher_cap(project):
    script(project, ["Paid for"])

    spent = project.run("-p", "Hello", *MODEL, "--budget", "tokens=10", expect=4)
    assert (spent.stdout, stored_status(project)) == ("", "out_of_budget")
    assert "was not sent" in project.run("-c", "-p", "More", expect=4).stderr

    assert project.run("-c", "--budget", "tokens=1M", "-p").stdout == "Paid for\n"
    assert "no unfinished turn" in project.run("-c", "-p", expect=2).stderr


@slow
def test_an_approval_parks_the_chat_until_it_is_answered(project):
    script(project, [WRITE, "Wrote"])
    configure(permissions={"on_ask": "park"})

    parked = project.run("-p", "Write", *MODEL, "--json", expect=3).json
    assert (parked["status"], stored_status(project)) == ("waiting", "waiting")
    assert "new.txt" in parked["waiting"][0]["text"]

    project.run("flow", "answer", parked["run_id"], "yes", expect=None)
    assert project.read("new.txt") == "hi\n"


@slow
def test_an_approval_is_asked_at_a_terminal(project):
    script(project, [WRITE, "Wrote it"])

    with Terminal(project, "-p", "Write", *MODEL) as terminal:
        terminal.answer(r"new\.txt.*\+hi.*> ", "y")
        terminal.expect("Wrote it")
        assert terminal.wait() == 0
    assert project.read("new.txt") == "hi\n"


@slow
@pytest.mark.parametrize(("number", "code"), [(signal.SIGTERM, 130), (signal.SIGKILL, -9)])
def test_a_chat_goes_on_after_a_signal_in_mid_turn(project, number, code):
    script(project, [HOLD, "First"], ["Second"])
    process = project.start("-p", "Work", *MODEL, *BYPASS)
    wait_until(lambda: project.lines("started"))
    process.send_signal(number)
    assert finish(process, code).stdout == ""
    assert stored_status(project) == "interrupted"

    assert project.run("-c", "-p", "Next").stdout == "Second\n"
    assert project.lines("started") == ["x"]


@slow
def test_a_closed_stdout_costs_no_work_and_is_no_success(project):
    script(project, [WRITE, "Wrote"])
    reader, writer = os.pipe()
    os.close(reader)

    flags = (*MODEL, *BYPASS, "--output-format", "stream-json")
    done = project.run("-p", "Write", *flags, stdout=writer, expect=1)

    os.close(writer)
    assert "could not be written" in done.stderr
    assert project.read("new.txt") == "hi\n"


@slow
def test_a_command_prints_its_output_and_a_wrong_one_fails(project):
    script(project, ["Unused"])

    assert "/compact" in project.run("-p", "/help", *MODEL).stdout
    assert project.run("-p", "/nope", *MODEL, "--json", expect=1).json["error"]["kind"] == "command"


@slow
@pytest.mark.parametrize(("rounds", "code"), [(1, 1), (2, 0)])
def test_an_added_check_decides_the_exit_code_by_its_last_round(project, rounds, code):
    script(project, ["Done"])
    check = "{id: check, run: 'test -e seen || { touch seen; false; }', allow_failure: true}"
    added = f"        - {{id: checks, loop: {{max: {rounds}, stall: 0, phases: [{check}]}}}}\n"
    Path(os.environ["MEWCODE_HOME"], "workflows").mkdir()
    Path(os.environ["MEWCODE_HOME"], "workflows/chat.yaml").write_text(CHAT + added)

    assert project.run("-p", "Hello", *MODEL, expect=code).stdout == "Done\n"
    assert stored_status(project) == ("failed" if code else "succeeded")
