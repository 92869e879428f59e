"""Mentions, completion, history, dialogs and the status line, without a terminal."""

import asyncio
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st
from prompt_toolkit.utils import get_cwidth

from mewcode.base.usage import Usage
from mewcode_cli.chat.commands.registry import Command
from mewcode_cli.chat.frontend import Choice, Dialog, Option
from mewcode_cli.chat.mentions import as_mention, mentioned_files
from mewcode_cli.chat.status import Status
from mewcode_cli.chat.terminal.cells import clipped, wrapped
from mewcode_cli.chat.terminal.completion import Completer, Files, matching_commands
from mewcode_cli.chat.terminal.dialog import OpenDialog
from mewcode_cli.chat.terminal.history import MAX_ENTRIES, PromptHistory
from mewcode_cli.chat.terminal.status_line import status_line
from support.chat import chatting

NAMES = ("a.py", "my notes.txt", "说明.md", "example.com", "src/b (1).py", "Makefile", "pic.png", "odd!")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("files")
    for name in (*NAMES, "build/a.pyc", "src/deep/cart.py", "src/secret.log", ".git/a.py"):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()
    (folder / ".gitignore").write_text("build/\n")
    (folder / "src/.gitignore").write_text("*.log\n")
    (folder / "src/loop").symlink_to(folder)
    return folder


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("See @a.py, (@Makefile) and @pic.png.", ["a.py", "Makefile", "pic.png"]),
        ("@a.py:12 and @./a.py?", ["a.py"]),
        ("@a.py,@Makefile", ["a.py", "Makefile"]),
        ('@"my notes.txt". @"src/b (1).py"', ["my notes.txt", "src/b (1).py"]),
        (r"@my\ notes.txt", ["my notes.txt"]),
        ("看看@说明.md的内容和@a.py。", ["说明.md", "a.py"]),
        ("@odd!!", ["odd!"]),
        ("Write to me@example.com or https://x.test/@a.py", []),
        ("@a.py.bak @a.pyc @property @src @ @\0 @~nobody/x @" + "x" * 5000, []),
    ],
    ids=range(9),
)
def test_mentions(folder, text, names):
    assert mentioned_files(text, folder) == names


@given(st.text(max_size=20), st.sampled_from(NAMES), st.text(max_size=20))
def test_a_completed_mention_is_found_in_any_text(folder, before, name, after):
    assert name in mentioned_files(f"{before}\n{as_mention(name)} {after}", folder)


def test_paths_leave_out_what_is_ignored(folder):
    files = Files(folder)
    assert files.matching("a.py") == ["a.py"]
    assert files.matching("CART") == ["src/deep/cart.py"]
    assert files.matching("secret") == files.matching("bui") == []
    assert files.matching("src/") == ["src/b (1).py", "src/deep/", "src/loop/"]
    assert files.starting_with("build/") == ["build/a.pyc"]
    assert files.starting_with("nowhere/a") == []


def test_commands_complete_by_name_alias_and_description():
    commands = [
        Command("clear", "Start afresh, and quit nothing", None),
        Command("compact", "Summarise", None),
        Command("exit", "Leave", None, aliases=("quit",)),
    ]

    def offered(typed):
        return [(each.label, each.on_enter) for each in matching_commands(commands, typed)]

    assert offered("c") == [("/clear", "insert"), ("/compact", "insert")]
    assert offered("qui") == [("/exit", "send"), ("/clear", "ignore")]
    # A mistyped command must not run one whose description happens to match.
    assert offered("afresh") == [("/clear", "ignore")]


@pytest.fixture
def flags(project):
    project.write("replies.yaml", "- Noted.")
    return {"model": "script:replies.yaml"}


async def test_arguments_and_paths_complete(project, flags):
    project.write("my notes.txt", "")
    async with chatting(project, **flags) as talk:
        completer = Completer(talk.chat)

        async def paths(before, was_asked):
            return [(each.text, each.replaces) for each in await completer.paths(before, was_asked=was_asked)]

        assert [(each.text, each.replaces) for each in completer.commands("/rewind 2 fi")] == [("files ", 2)]
        assert await paths('see @"my n', False) == [('@"my notes.txt" ', 6)]
        assert await paths("!cat my", True) == [("my\\ notes.txt ", 2)]
        assert await paths("cat my", False) == await paths("me@my", False) == []


async def test_a_shell_command_tells_the_model_a_bounded_part_without_secrets(project, flags, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "a-token-for-this-test")
    project.write("token", "a-token-for-this-test")
    async with chatting(project, **flags) as talk:
        await talk.say('!cat token; echo " [$GITHUB_TOKEN] </shell>"; cat; seq 200000')
        [note] = talk.chat.notes
        assert "[REDACTED:GITHUB_TOKEN] []" in note
        assert note.endswith("200000\n</shell>")
        assert note.count("</shell>") == 1
        assert len(note) < 17_000
        assert "as in: !git status" in await talk.say("!")


async def test_a_cancelled_shell_command_is_reported_as_stopped(project, flags):
    async with chatting(project, **flags) as talk:
        talk.type("!echo begun; sleep 600")
        await talk.until(lambda: any(getattr(each, "text", "") == "begun\n" for each in talk.events))
        talk.chat.cancel()
        await talk.idle()
        assert "begun\n[Stopped by the user]" in talk.chat.notes[0]


def test_history_waits_for_the_secrets_survives_damage_and_stays_short(tmp_path):
    file = tmp_path / "history" / "project.jsonl"
    history = PromptHistory(file)
    history.append_string("two\nlines with hunter2")
    assert not file.exists()
    history.redact_with(lambda text: text.replace("hunter2", "***"))
    file.write_bytes(file.read_bytes() + b'\n7\n"cut \xff')
    history.append_string("中文")
    assert list(PromptHistory(file).load_history_strings()) == ["中文", "two\nlines with ***"]
    file.write_text("\n".join(f'"{number}"' for number in range(3000)))
    assert next(iter(PromptHistory(file).load_history_strings())) == "2999"
    assert len(file.read_text().splitlines()) == MAX_ENTRIES


async def test_a_dialog_fits_any_window_and_keeps_the_selected_option_in_view():
    options = [Option(str(number), f"选项{number}\x1b[2J", "detail " * 9) for number in range(30)]
    dialog = OpenDialog(Dialog("pick", "Which?", options))
    dialog.takes_keys = True
    for number, (width, rows) in enumerate([(80, 24), (40, 6), (20, 3)] * 10):
        lines = ["".join(text for _, text in line) for line in dialog.lines(width, rows)]
        assert len(lines) <= rows
        assert all(get_cwidth(line) <= width and "\x1b" not in line for line in lines)
        assert any(line.startswith(f"▸ 选项{number}") for line in lines)
        dialog.move(1)
    dialog.filter("no such thing")
    dialog.confirm("")
    assert not dialog.answer.done()
    dialog.filter("选项27")
    dialog.confirm("")
    async with asyncio.timeout(60):
        assert await dialog.answer == Choice("27")


@given(st.text("ab 中\n\t\x1b", max_size=60), st.integers(4, 30))
def test_text_fits_its_width(text, width):
    lines = wrapped(text, width)
    assert all(get_cwidth(line) <= width for line in [*lines, clipped(text, width)])
    assert "".join(lines).count("中") == text.count("中")


def test_the_status_line_gives_up_facts_as_the_window_narrows():
    status = Status("plan", "some-model", 50_000, 200_000, Usage(100_000, 2_000, 90_000, usd=1.5), 2)

    def line(width, status=status):
        return "".join(text for _, text in status_line(status, width))

    assert line(78) == "plan · some-model · ctx 25% · 102k tokens · 90% cached · $1.50 · 2 tasks"
    assert line(38) == "plan · ctx 25% · $1.50 · 2 tasks"
    assert line(8) == "plan"
    assert line(78, Status("plan", usage=Usage(5, unpriced_tokens=5))) == "plan · 5 tokens · $?"


def test_the_prompt_needs_nothing_heavy():
    code = "import sys, mewcode_cli.main, mewcode_cli.chat.terminal.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout
    heavy = {"rich", "pydantic", "jinja2", "sqlite3", "anthropic", "openai", "mewcode.engine.run"}
    assert not heavy & set(loaded.split())
