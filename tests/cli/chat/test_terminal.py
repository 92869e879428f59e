"""The real program in a pseudo-terminal. Steps share a process, since starting one is slow."""

import re
import stat
import threading

import pytest

from mewcode.base import paths
from mewcode_cli.chat.terminal.history import history_file
from support.cli import configure
from support.model_server import ModelServer, Say, Stall
from support.screen import DOWN, ENTER, ESC, SHIFT_TAB, TAB, UP, ChatScreen, ctrl, pasted, scripted

WAIT_FOR_GO = "echo started | tee -a starts; until [ -e go ]; do sleep 0.05; done"


def write(name, content):
    return {"calls": [{"WriteFile": {"file_path": name, "content": content}}]}


def bash(command):
    return {"calls": [{"Bash": {"command": command}}]}


@pytest.mark.exhaustive
def test_streaming_cancelling_steering_and_the_keys(project):
    project.write("my notes.txt", "The password is swordfish.")
    released = threading.Event()

    def respond(request):
        if len(server.requests) == 1:
            return Stall(Say("# A story\n\n从前有一只猫。\n\n" + "It went on and on. " * 20))
        if "take your time" in request.last_text:
            released.wait(90)
        return Say(f"Reply {len(server.requests)}.")

    with ModelServer("chat", respond) as server:
        configure(providers=[server.provider()], memory={"enabled": False})
        with ChatScreen(project) as chat:
            # Sent before the prompt has appeared.
            chat.press("tell a story", ENTER)
            chat.see(r"A story.*从前有一只猫。.*It went on.*Esc cancels")
            chat.press("shorter", ENTER, "and then", ctrl("q"), "a draft")
            chat.see(r"steering: shorter\n  queued: and then\n› a draft")
            chat.press(ESC)
            chat.ready(r"Cancelled")
            assert "› shorter\n  and then\n  a draft\n" in chat.screen
            assert chat.text.count("从前有一只猫。") == 1
            assert len(server.requests) == 1

            chat.press(ctrl("c"))
            chat.see("Ctrl.C again")
            chat.say(f"one{ctrl('j')}two\x1b[13;2u" + pasted("three\r\n\tfour"), "Reply 2")
            assert "one\ntwo\nthree\n\tfour" in server.requests[-1].last_text
            assert re.search(r"default · .* · ctx \d+% · .* tokens .*· \$0\.\d+\Z", chat.screen)

            long = "\n".join(f"line {number}" for number in range(500))
            chat.press(pasted(long), "\x7f", "Log: ", pasted(long))
            chat.see(r"› Log: \[Pasted text 2: 500 lines\]\n")
            chat.press(ctrl("c"))
            chat.see("Ctrl.C again")
            chat.press(UP)
            chat.see(r"line 498\n  line 499\n")
            chat.press(ctrl("c"))

            chat.say("!echo $((6 * 7)); exit 3", r"42\n.*Exit code 3")
            chat.press("read @note")
            chat.see("▸ my notes.txt")
            chat.say(TAB + f"with {server.api_key}", "Reply 3")
            assert "swordfish" in server.requests[-1].last_text
            assert "42\n[Exit code 3]" in server.requests[-1].last_text

            chat.press("take your time", ENTER)
            chat.until(lambda: len(server.requests) == 4)
            chat.press("afterwards", ctrl("q"), "in French", ENTER)
            chat.see("steering: in French")
            released.set()
            chat.ready("Reply 6")
            assert "in French" in server.requests[4].last_text
            assert "afterwards" in server.requests[5].last_text

            chat.press(UP, UP)
            chat.see("› afterwards")
            chat.press(ctrl("u"), "/cache")
            chat.see("▸ /stats")
            chat.press(ctrl("u"), ctrl("c"), ctrl("c"))
            assert chat.wait() == 0
            assert re.search(r"Continue with: mewcode --resume chat-\S+\Z", chat.screen)
            assert chat.is_restored
            assert b"\x1b[?1049h" not in chat.written

    history = history_file(project.path.resolve())
    assert "take your time" in history.read_text()
    assert server.api_key not in history.read_text()
    assert stat.S_IMODE(history.stat().st_mode) == 0o600


@pytest.mark.exhaustive
def test_approvals_then_plan_and_do_then_rewind(project):
    model = scripted(
        project,
        {"phase": "chat/1/reply", "turns": [write("a.txt", "alpha\n"), "Wrote a."]},
        {"phase": "chat/2/reply", "turns": [write("b.txt", "beta\n"), "Left b alone."]},
        {"phase": "chat/3/reply", "turns": [write("c.txt", "early\n"), "1. Write c.txt."]},
        {"phase": "chat/4/reply", "turns": [write("c.txt", "gamma\n"), "Wrote c."]},
    )
    with ChatScreen(project, *model) as chat:
        chat.ready()
        # All of these keys come before the dialog, and any of the digits would answer it.
        chat.press("write a", ENTER, "1 2 3")
        chat.see(r"\+ ?alpha.*1\. Yes, once.*Enter chooses")
        assert not (project.path / "a.txt").exists()
        chat.press("1", ENTER)
        chat.ready("Wrote a")
        assert project.read("a.txt") == "alpha\n"
        assert "\n› 1 2 3\n" in chat.screen
        assert "? Create a.txt? Yes, once" in chat.text

        chat.press(ctrl("u"), "write b", ENTER)
        # Neither the digit nor Enter may answer, once a letter has shown that the prompt is meant.
        chat.choose("beta", "not 2", ENTER, "draft")
        chat.see("› draft")
        chat.choose("beta", UP, ENTER, "Not that one", ENTER)
        chat.ready("Not that one.*↳ not 2.*Left b alone")
        chat.press(ctrl("u"))
        assert not (project.path / "b.txt").exists()

        chat.say("/plan write c", "Write c.txt")
        assert re.search(r"\n  plan · [^\n]*\Z", chat.screen)
        assert not (project.path / "c.txt").exists()
        chat.press("/do", ENTER)
        chat.choose("gamma", ENTER)
        chat.ready("Wrote c")
        assert project.read("c.txt") == "gamma\n"

        chat.press("/rewind", ENTER)
        chat.choose("which message", ESC)
        chat.ready()
        assert project.read("c.txt") == "gamma\n"
        chat.press("/rewind", ENTER)
        chat.choose("which message", DOWN, DOWN, DOWN, ENTER)
        chat.choose("Restore what", "1")
        chat.ready("Rewound to before: write a")
        assert "\n› write a\n" in chat.screen
        assert "Wrote" not in chat.screen
        assert not list(project.path.glob("*.txt"))

        chat.press(ctrl("u"), SHIFT_TAB)
        chat.see(r"\n  acceptEdits · [^\n]*\Z")
        chat.press(ctrl("d"))
        assert chat.wait() == 0


@pytest.mark.exhaustive
def test_a_customised_chat_is_killed_and_continued(project):
    workflow = (paths.builtin("workflows") / "chat.yaml").read_text().replace("What next?", "Your wish?")
    check = "        - id: check\n          run: echo ran >> checks; echo 3 tests passed\n"
    (paths.home() / "workflows").mkdir()
    (paths.home() / "workflows" / "chat.yaml").write_text(workflow + check)
    model = scripted(
        project,
        {"phase": "chat/1/reply", "turns": ["Hello there."]},
        {"phase": "chat/2/reply", "turns": [bash(WAIT_FOR_GO), "Back again."]},
    )
    with ChatScreen(project, *model, "--permission-mode", "bypass") as chat:
        chat.ready()
        assert "› Your wish?" in chat.screen
        chat.say("hello", "Hello there.*check.*3 tests passed")
        chat.press("work", ENTER)
        chat.see(r"\n  started")
        chat.kill()
    with ChatScreen(project, "--continue", columns=40) as chat:
        chat.ready("hello.*Hello there.*work.*Back again.*3 tests passed")
        assert project.lines("starts") == ["started"]
        assert project.lines("checks") == ["ran", "ran"]
        chat.press("/exit", ENTER)
        assert chat.wait() == 0
