import json
import os
import pty
import re
from contextlib import suppress

import pytest

from mewcode.base import paths, plugins
from mewcode_cli.common.logs import log_file
from support.cli import configure
from support.terminal import Terminal

KEY = "sk-test-0123456789abcdef"
# Sets the title, writes the clipboard, clears the screen by a C1 code, and reverses the text.
HOSTILE = "<\x1b]0;owned\x07\x1b]52;c;eA==\x1b\\\x9b2J\x1b[9J\u202e>"
DRIVES_TERMINAL = re.compile("\x1b\\]|\x07|\x9b|\x1b\\[9J|\u202e")


def on_terminal(project, *arguments):
    screen, inside = pty.openpty()
    process = project.start(*arguments, stdout=inside, stderr=inside, env=os.environ | {"TERM": "xterm"})
    os.close(inside)
    shown = b""
    with suppress(OSError):
        while more := os.read(screen, 65536):
            shown += more
    os.close(screen)
    assert process.wait() in (0, 1)
    return shown.decode()


@pytest.mark.exhaustive
def test_no_display_lets_text_drive_the_terminal(project, engine, monkeypatch):
    phases = [
        {"id": "a", "execute": "Go"},
        {"id": "b", "run": "cat ./*.txt; echo; sleep 0.4"},
        {"id": "c", "fail": "{{ phases.a.text }}"},
    ]
    workflow = {"name": f"w{HOSTILE}", "phases": phases, "outputs": {"said": "{{ phases.a.text }}"}}
    file = project.write("../w.yaml", json.dumps(workflow))
    calls = [
        {"WriteFile": {"file_path": f"{HOSTILE}.txt", "content": HOSTILE}},
        {"Bash": {"command": f"sh count.sh '{HOSTILE}'"}},
    ]
    model = engine.script([{"text": HOSTILE, "calls": calls}, {"text": HOSTILE, "delay": "0.3s"}])
    read, seen = os.read, []
    with (
        monkeypatch.context() as patch,
        Terminal(project, "flow", "run", str(file), "--model", model) as terminal,
    ):
        patch.setattr(os, "read", lambda *arguments: seen.append(read(*arguments)) or seen[-1])
        terminal.answer(r"Allow Bash.*owned.*> ", "no")
        terminal.expect("were denied.*declined")
    screens = {"run": b"".join(seen).decode(errors="replace")}
    for command in ("show", "watch", "runs", "diff", "export", "export --audit", "export --format markdown"):
        screens[command] = on_terminal(project, "flow", *command.split())
    assert [name for name, shown in screens.items() if DRIVES_TERMINAL.search(shown)] == []
    assert [name for name, shown in screens.items() if "owned" not in shown] == []


@pytest.mark.exhaustive
def test_a_known_secret_reaches_no_log_journal_or_export(project, engine, monkeypatch):
    plugin = """
        from {module} import {tool} as Original

        class Crash(Original):
            name = "Crash"

            async def run(self, arguments, context):
                raise RuntimeError(open("key.txt").read())
    """
    original = plugins.load("mewcode.tools", "ListDir")
    project.write(
        "../site/crash.py",
        plugin.format(module=original.__module__, tool=original.__name__),
    )
    project.write("../site/crash-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: crash\nVersion: 1\n")
    project.write("../site/crash-1.dist-info/entry_points.txt", "[mewcode.tools]\nCrash = crash:Crash\n")
    monkeypatch.setenv("PYTHONPATH", str(project.path.parent / "site"))
    monkeypatch.setenv("MEWCODE_LOG_LEVEL", "DEBUG")
    monkeypatch.setenv("PLANTED_KEY", KEY)
    configure(
        sandbox="off",
        providers=[{"name": "p", "protocol": "openai", "model": "m", "api_key": "${PLANTED_KEY}"}],
    )
    project.write("key.txt", KEY)
    phases = "{id: a, agent: Go, tools: [Crash, ReadFile, Bash]}, {id: b, run: cat key.txt; exit 1}"
    calls = [
        {"Crash": {"path": "."}},
        {"ReadFile": {"file_path": "key.txt"}},
        {"Bash": {"command": f"echo {KEY}"}},
    ]
    model = engine.script([{"calls": calls}, KEY])
    file = project.write("../w.yaml", f"phases: [{phases}]")
    project.run("flow", "run", file, "--model", model, expect=1)
    assert re.search(r"Traceback.*RuntimeError: \[REDACTED:PLANTED_KEY\]", log_file().read_text(), re.DOTALL)
    for flags in ((), ("--audit",), ("--format", "markdown")):
        exported = project.run("flow", "export", *flags).stdout
        assert KEY not in exported
        assert "[REDACTED:PLANTED_KEY]" in exported
    stored = [log_file(), *paths.home().glob("journal.db*")]
    assert [file.name for file in stored if KEY.encode() in file.read_bytes()] == []
