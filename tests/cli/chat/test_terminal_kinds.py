"""Windows and terminals other than the usual."""

import re

import pytest

from support.cli import configure
from support.model_server import ModelServer, Say
from support.screen import ENTER, ESC, ChatScreen, ctrl, pasted, scripted

pytestmark = pytest.mark.exhaustive
CHINESE = "这是一段很长的中文文字，用来检查窄窗口里的换行是否正确。" * 3
WRITE = {"calls": [{"WriteFile": {"file_path": "a.py", "content": "print('你好')\n"}}]}


def test_a_narrow_window_without_colour_loses_and_repeats_nothing(project):
    lines = "\n".join(f"- item {number}." for number in range(100))
    model = scripted(project, {"turns": [WRITE, f"{CHINESE}\n\n{lines}"]})
    with ChatScreen(project, *model, columns=80, rows=14, NO_COLOR="1") as chat:
        chat.ready()
        chat.resize(30, 14)
        chat.press(CHINESE)
        chat.until(lambda: CHINESE in re.sub(r"\s", "", chat.screen))
        chat.press(ENTER)
        chat.see(r"1\. Yes, once.*4\. No.*Enter chooses")
        chat.press("1")
        chat.ready("item 99")
        assert re.sub(r"\s", "", chat.text).count(CHINESE) == 2
        assert re.findall(r"item (\d+)", chat.text) == [str(number) for number in range(100)]
        assert "1. Yes" not in chat.text and chat.text.count("Yes, once") == 1
        styles = {code for each in re.findall(rb"\x1b\[([\d;]*)m", chat.written) for code in each.split(b";")}
        assert not [code for code in styles if code and int(code) >= 30]


def test_a_dumb_terminal_gets_whole_lines_and_no_escape_codes(project):
    with ChatScreen(project, *scripted(project, {"turns": [WRITE, "**Written.**"]}), TERM="dumb") as chat:
        chat.see(r"What next\?\n>")
        chat.press("write it", ENTER)
        chat.see("Number, or nothing")
        chat.press("17", ENTER)
        chat.see("17.*Number, or nothing")
        chat.press("1", ENTER)
        chat.see(r"Written\..*What next")
        chat.press(ctrl("d"))
        assert chat.wait() == 0
        assert b"\x1b" not in chat.written
    assert project.read("a.py") == "print('你好')\n"


def test_a_long_picker_is_filtered_and_history_outlasts_the_process(project):
    model = scripted(project, {"turns": ["Noted."]})
    with ChatScreen(project, *model) as chat:
        chat.ready()
        chat.press(*(f"topic {word}{ctrl('q')}" for word in [*"abcdefghij", "zebra", "k"]))
        chat.ready("> topic k.*Noted")
        chat.press("/rewind", ENTER)
        chat.choose("which message", "zeb")
        chat.see(r"▸ topic zebra.*1 of 1")
        chat.press(ENTER)
        chat.ready("Rewound to before: topic zebra")
        chat.press(ctrl("u"), pasted("\x1b]0;title\x07"))
        chat.see("title")
        assert b"\x1b]0;" not in chat.written
    with ChatScreen(project, *model) as chat:
        chat.ready()
        chat.press(ctrl("r"), "zeb")
        chat.see("› topic zebra\n")


def test_esc_at_an_approval_cancels_and_a_question_takes_the_persons_own_words(project):
    asks = {"calls": [{"AskUser": {"question": "Which colour?", "options": ["red", "blue"]}}]}
    loud = {"calls": [{"Bash": {"command": "seq 101 140"}}]}
    model = scripted(
        project,
        {"phase": "chat/1/reply", "turns": [WRITE, "It went on."]},
        {"phase": "chat/2/reply", "turns": [asks, loud, "Thanks."]},
    )
    with ChatScreen(project, *model) as chat:
        chat.ready()
        chat.press("write", ENTER, "later", ctrl("q"))
        chat.choose("Yes, once", ESC)
        chat.ready(r"Cancelled")
        assert "\n› later\n" in chat.screen
        assert "It went on" not in chat.text
        assert not (project.path / "a.py").exists()
        chat.press(ENTER)
        chat.choose("Which colour", "3", "绿色", ENTER)
        chat.ready("绿色.*Thanks")
        assert "  120\n" not in chat.text
        chat.press(ctrl("o"))
        chat.see("  120\n")


def test_the_engine_and_then_the_sdk_load_behind_the_prompt(project):
    with ModelServer("chat", lambda request: Say("Hello.")) as server:
        configure(providers=[server.provider()])
        with ChatScreen(project, PYTHONPROFILEIMPORTTIME="1") as chat:
            chat.until(lambda: re.search(rb"\| +openai\._base_client\r", chat.written))
            order = [
                chat.written.index(each.encode())
                for each in ("›", " mewcode.engine.run\r", " openai._base_client\r")
            ]
            assert order == sorted(order)
            assert not server.requests
