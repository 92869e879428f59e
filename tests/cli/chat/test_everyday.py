import json
import socket

import pytest

from mewcode.base.events import CallText, ModelText, Output
from mewcode_cli.chat.frontend import Copied
from mewcode_cli.chat.mentions import pasted_image
from mewcode_cli.commands.chat import with_implied_values
from support.chat import asked, bash, chatting, told
from support.cli import configure
from support.model_server import Call, ModelServer, Say, Stall, in_order
from support.repos import git, make_repo
from support.screen import ENTER, ESC, ChatScreen, ctrl, pasted, scripted

WRITE = {"WriteFile": {"file_path": "new.txt", "content": "fresh\n"}}


@pytest.mark.parametrize("protocol", ["anthropic", "chat", "responses"])
async def test_the_model_gets_what_was_seen_before_esc(project, protocol):
    printing = Say("Let me see.", [Call("Bash", {"command": "echo $((6 * 7))nd; sleep 600"})])
    answers = in_order(Stall(Say("The first half. " * 20)), printing, Say("Fine."))
    with ModelServer(protocol, answers) as server:
        configure(providers=[server.provider()], memory={"enabled": False})
        async with chatting(project, permission_mode="bypass") as talk:
            for message, kind in (("talk", ModelText), ("run", Output)):
                start = len(talk.events)
                talk.type(message)
                await talk.until(
                    lambda kind=kind, start=start: any(
                        isinstance(each, kind) and getattr(each, "channel", "text") == "text"
                        for each in talk.events[start:]
                    )
                )
                talk.chat.cancel()
                await talk.idle()
        assert "sleep 600" in "".join(each.text for each in talk.events if isinstance(each, CallText))
        async with chatting(project, continue_latest=True) as talk:
            await talk.say("and now?")
            assert talk.chat.failure is None
    sent = json.dumps(server.requests[-1].body)
    assert "The first" in sent and "42nd" in sent and sent.count("The user interrupted") == 2
    assert sent.count("Let me see.") == 1 and "nobody watching" not in sent


async def test_the_everyday_commands(project, engine, monkeypatch):
    make_repo(project.path, {"a.txt": "one\n"})
    model = engine.script({"replies": [asked("go", WRITE), asked("")]})
    async with chatting(project, model=model, permission_mode="acceptEdits") as talk:
        assert "Nothing has been said" in await talk.say("/copy")
        await talk.say("go")
        project.write("a.txt", "mine\n")
        diff = await talk.say("/diff")
        assert "+fresh" in diff and "mine" not in diff and "nothing there" in await talk.say("/diff a.txt")
        context = await talk.say("/context")
        assert all(each in context for each in ("Tool definitions", "Results of WriteFile", "Free"))
        await talk.say("/export ../chat.md")
        assert "Call of `WriteFile`" in project.read("../chat.md")
        assert "exists" in await talk.say("/export ../chat.md")
        project.write("../bin/pbcopy", "#!/bin/sh\n/bin/cat > $0.out\n").chmod(0o755)
        with monkeypatch.context() as patch:
            patch.setenv("PATH", "/nowhere")
            await talk.say("/copy")
            patch.setenv("PATH", str(project.path.parent / "bin"))
            await talk.say("/copy")
        assert Copied("", "Done.") in talk.events and project.read("../bin/pbcopy.out") == "Done."
        await talk.say("/undo")
        await talk.idle()
        assert not (project.path / "new.txt").exists() and project.read("a.txt") == "mine\n"
        await talk.say("/init in French")
        assert "AGENTS.md" in told(talk) and "in French" in told(talk)


async def test_a_command_that_the_user_already_had_keeps_its_name(project, engine):
    project.write(".mewcode/commands/diff.md", "My own diff.")
    async with chatting(project, model=engine.script(["Done."])) as talk:
        assert await talk.say("/diff") == "Done." and "My own diff." in told(talk)


async def test_the_thinking_level_reaches_the_request(project):
    with ModelServer("responses", lambda request: Say("Yes.")) as server:
        configure(providers=[server.provider()], memory={"enabled": False})
        async with chatting(project) as talk:
            assert "Did you mean 'high'" in await talk.say("/thinking hihg")
            for line in ("/thinking high", "one", "/thinking on", "two"):
                await talk.say(line)
    assert [each.body.get("reasoning", {}).get("effort") == "high" for each in server.requests] == [
        True,
        False,
    ]


async def test_the_picker_has_real_models_by_their_short_names(project, engine, monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-made-up-0123456789")
    async with chatting(project, model=engine.script(["Done."])) as talk:
        assert "now claude-opus-5-6" in await talk.say("/model", "opus")
    offered = {each.value: each.detail for each in talk.dialogs[0].options}
    assert offered["haiku"] == "anthropic/claude-haiku-5-5" and "sol" not in offered


async def test_lines_of_a_file(project, engine):
    configure(permissions={"deny": ["ReadFile(.env)"]})
    project.write("big.txt", "".join(f"line {number}\n" for number in range(1, 50_000)))
    project.write(".env", "swordfish")
    async with chatting(project, model=engine.script(["Done."])) as talk:
        said = await talk.say("See @big.txt:10-11, @big.txt:7-7. And @.env:1-2 @big.txt:99999-100000")
        assert "<file>\nline 10\nline 11\n</file>" in told(talk) and "<file>\nline 7\n</file>" in told(talk)
        assert "swordfish" not in told(talk) and "deny rule" in said and "from 1 to 49,999" in said


def test_a_dropped_image_as_terminals_paste_it(project):
    path = str(project.write("my shot.PNG", ""))
    for text in (path, f"'{path}' ", path.replace(" ", "\\ "), f"file://{path.replace(' ', '%20')}"):
        assert pasted_image(text) == path
    assert pasted_image(f"see {path}") is pasted_image("missing.png") is None


@pytest.mark.parametrize(
    ("given", "read"),
    [
        (["fix the bug"], ["--message=fix the bug"]),
        (["--model", "a b", "修复"], ["--model", "a b", "--message=修复"]),
        (["chat", "hello"], ["chat", "--message=hello"]),
        *(
            (each, each)
            for each in (["flwo"], ["-p", "a b"], ["flow", "run", "a b"], ["chat"], ["memory", "a b"])
        ),
    ],
)
def test_what_is_a_prompt(given, read):
    assert with_implied_values(given) == read


def test_a_mistyped_command_gets_a_suggestion(project):
    assert "Did you mean 'doctor'" in project.run("docter", expect=2).stderr


def test_a_prompt_the_checklist_the_editor_and_an_image_at_a_terminal(project):
    editor = project.write("../editor", '#!/bin/sh\necho " and more" >> "$1"\n')
    editor.chmod(0o755)
    image = project.write("my shot.png", "")
    tasks = [{"TaskCreate": {"subject": each}} for each in ("Read it", "Mend it")]
    tasks += [{"TaskUpdate": {"id": 1, "status": "completed"}}]
    flags = scripted(project, {"turns": [{"calls": tasks}, {"text": "Never.", "delay": 600}]})
    with ChatScreen(project, *flags, "make a list", VISUAL=str(editor)) as chat:
        chat.see(r"> make a list.*Esc cancels\n  ✓ Read it\n  ○ Mend it")
        chat.press(ESC)
        chat.ready("Cancelled")
        chat.press("a draft", ctrl("g"))
        chat.see("› a draft and more")
        chat.press(" ", pasted(f"'{image}'"))
        chat.see(r'and more @"/')


@pytest.mark.exhaustive
def test_a_working_day_in_the_sandbox_takes_three_approvals(project, bubblewrap):
    make_repo(project.path, {"page.txt": "helo\n", "Makefile": "test:\n\tgrep hello page.txt\n"})
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
    get = bash(f"curl -s --retry 30 --retry-delay 1 --retry-connrefused http://127.0.0.1:{port}/page.txt")

    def edit(old, new):
        return {"EditFile": {"file_path": "page.txt", "old_string": old, "new_string": new}}

    first = [bash(f"python3 -m http.server -b 127.0.0.1 {port}", run_in_background=True), get]
    first += [{"ReadFile": {"file_path": "page.txt"}}, edit("helo", "hallo"), bash("make test")]
    first += [bash("echo wandering-$((1 + 1)); sleep 600")]
    second = [edit("hallo", "hullo"), bash("make test"), edit("hullo", "hello"), bash("make test"), get]
    commit = bash("git add -- page.txt && git commit -m 'Spell the greeting'", unsandboxed=True)
    flags = scripted(project, asked("# Commit", commit), asked("in English", *second), asked("", *first))
    with ChatScreen(project, *flags, "mend the greeting", rows=50) as chat:
        chat.choose("in the background", "1")
        chat.choose("Change page.txt", "5")
        chat.see(r"\n  wandering-2")
        chat.press(ESC)
        chat.ready("Cancelled")
        chat.say("in English, please", r"curl[^\n]*\n  hello.*Done")
        assert "acceptEdits" in chat.screen and "1 task" in chat.screen
        chat.press("/commit", ENTER)
        chat.choose("outside the sandbox", "1")
        chat.ready(r"1 file changed.*Done")
        assert chat.text.count("\n? ") == 3 <= chat.written.count(b"\a")
        assert b"]2;MewCode: project (needs you)" in chat.written
        chat.press(ctrl("d"))
        assert chat.wait() == 0 and chat.is_restored and b"\x1b[23;2t" in chat.written
    assert git(project.path, "log", "-1", "--format=%s") == "Spell the greeting"
    assert not git(project.path, "status", "--short") and project.read("page.txt") == "hello\n"
