"""However the chat ends, the terminal is left whole and the exit code is true."""

import os
import signal

import pytest

from mewcode_cli.chat.terminal.history import history_file
from support.cli import MEWCODE, wait_until
from support.screen import ENTER, ChatScreen, ctrl, scripted

pytestmark = pytest.mark.exhaustive
LINGER = "!echo $$ > pid; echo lingering; exec sleep 600"


def is_gone(pid):
    try:
        os.kill(pid, 0)
    except ProcessLookupError:
        return True
    return False


@pytest.mark.parametrize("way", ["SIGTERM", "SIGINT", "SIGHUP", "closed window"])
def test_a_signal_ends_the_shell_command_and_restores_the_terminal(project, way):
    with ChatScreen(project, *scripted(project, {"turns": ["Hello."]})) as chat:
        chat.ready()
        chat.say("hi", "Hello")
        chat.press(LINGER, ENTER)
        chat.see(r"\n  lingering")
        if way == "closed window":
            chat.hang_up()
        else:
            chat.process.send_signal(signal.Signals[way])
        assert chat.wait() == 130
        assert way == "closed window" or (chat.is_restored and "mewcode --resume" in chat.screen)
    wait_until(lambda: is_gone(int(project.read("pid"))))


def test_ctrl_c_cancels_and_then_exits(project):
    with ChatScreen(project, *scripted(project, {"turns": ["Hello."]}), "--no-session") as chat:
        chat.ready()
        chat.say("hi", "Hello")
        chat.press(LINGER, ENTER)
        chat.see(r"\n  lingering")
        chat.press(ctrl("c"))
        chat.ready("Cancelled")
        assert is_gone(int(project.read("pid")))
        chat.press(ctrl("c"))
        assert chat.wait() == 0
        assert chat.is_restored
        assert "--resume" not in chat.text
    assert not os.path.exists(os.path.join(os.environ["MEWCODE_HOME"], "history"))


def test_ctrl_z_gives_the_shell_a_whole_terminal_and_keeps_the_draft(project):
    model = " ".join(scripted(project, {"turns": ["Hello."]}))
    with ChatScreen(project, "--norc", "--noediting", program="bash", PS1="shell$ ", HISTFILE="") as chat:
        chat.see(r"shell\$")
        chat.press(f"{MEWCODE} {model}", ENTER)
        chat.ready()
        chat.press("a draft", ctrl("z"))
        chat.see(r"Stopped.*shell\$")
        assert chat.is_restored
        chat.press("fg", ENTER)
        chat.see(r"Stopped.*› a draft")
        chat.say("", "> a draft.*Hello")
        chat.press(ctrl("d"))
        chat.see(r"Continue with.*shell\$")


def test_a_spent_budget_is_reported_with_its_exit_code(project):
    with ChatScreen(project, *scripted(project, {"turns": ["Hello."]}), "--budget", "tokens=10") as chat:
        chat.ready()
        chat.press("hi", ENTER, "and then", ctrl("q"), "a draft")
        assert chat.wait() == 4
        assert "Not sent: and then" in chat.screen and "Cancelled" not in chat.screen
        assert "a draft" in history_file(project.path.resolve()).read_text()
        assert "out_of_budget" in chat.screen
        assert "mewcode --resume" in chat.screen
        assert chat.is_restored


def test_a_chat_that_cannot_start_says_why_below_a_restored_prompt(project):
    with ChatScreen(project, "--model", "script:missing.yaml") as chat:
        assert chat.wait() == 2
        assert "missing.yaml" in chat.screen
        assert "›" not in chat.text
        assert chat.is_restored


def test_a_crash_restores_the_terminal(project, tmp_path):
    (tmp_path / "rich.py").write_text("raise RuntimeError('a broken installation')")
    with ChatScreen(project, PYTHONPATH=str(tmp_path)) as chat:
        assert chat.wait() == 1
        assert "a broken installation" in chat.screen
        assert chat.is_restored
