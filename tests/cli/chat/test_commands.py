"""The registry, /help, and the commands that look at or manage the agent's features."""

import json
import re
import sys

import pytest

from mewcode.base import plugins
from mewcode.base.events import PhaseStarted
from mewcode_cli.chat.commands.registry import all_commands, find_command
from support import CHECKOUT
from support.chat import chatting
from support.cli import configure
from support.hearing import heard
from support.repos import make_repo

ROOT = CHECKOUT
PROMISED = """help clear new fork compact exit status stats model permission plan do review resume session rewind
    memory mcp hooks skill skill-register tasks trace worktree flow"""
PLUGIN = """
from mewcode_cli.extension import Command

async def shout(chat, arguments):
    return arguments.upper()

def commands(chat):
    yield Command("shout", "Say it louder", shout, "TEXT", aliases=("yell", "help"))

def broken(chat):
    raise RuntimeError("no licence")
"""


def completions(talk, line):
    name, _, typed = line.partition(" ")
    return [word for word, _ in find_command(talk.chat, name)[0].complete(talk.chat, typed)]


async def test_every_command_is_in_the_registry_the_help_and_the_docs(project, engine):
    async with chatting(project, model=engine.script("[Hi]")) as talk:
        built_in = [each for each in all_commands(talk.chat) if not each.is_custom]
        shown = await talk.say("/help")
        assert "forget ID... Delete memories" in await talk.say("/help /memory")
        assert "Did you mean 'memory'?" in await talk.say("/help memroy")
        assert "Did you mean 'forget'?" in await talk.say("/memory forgot x")
        assert await talk.say("/memory add") == "Write it as: /memory add TEXT"
        assert completions(talk, "/mcp ") == ["list", "reconnect", "disable", "enable"]
        assert "--user" in completions(talk, "/memory add --")
        await talk.say("/quit")
        await talk.task
    names = {each.name for each in built_in}
    table = (ROOT / "docs" / "chat-commands.md").read_text().split("\n## ")[0]
    assert set(re.findall(r"(?m)^\| `/([\w-]+)", table)) == names >= set(PROMISED.split())
    assert all(f"`/{alias}`" in table for each in built_in for alias in each.aliases)
    assert all(f"/{name} " in shown for name in names)
    assert "Shift+Tab" in shown
    assert talk.outcome.status == "succeeded"


async def test_a_package_adds_a_command_and_a_broken_one_harms_no_other(project, engine, monkeypatch):
    site = project.write("../site/loud.py", PLUGIN).parent
    project.write("../site/loud-1.dist-info/METADATA", "Metadata-Version: 2.1\nName: loud\nVersion: 1\n")
    entries = "[mewcode.commands]\nloud = loud:commands\nsulky = loud:broken\n"
    project.write("../site/loud-1.dist-info/entry_points.txt", entries)
    monkeypatch.syspath_prepend(site)
    installed = plugins._installed.__wrapped__()
    monkeypatch.setattr(plugins, "_installed", lambda: installed)
    async with chatting(project, model=engine.script("replies: [{when: HEY, turns: [Ouch.]}]")) as talk:
        assert await talk.say("/yell hey") == "The commands of 'sulky' are left out: no licence\nOuch."
        assert "/shout Say it louder" in await talk.say("/help")


async def test_memories_are_added_as_typed_listed_and_forgotten(project, engine):
    async with chatting(project, model=engine.script("[Hi]")) as talk:
        said = await talk.say("/memory add --user --always Don't pass --user to pip")
        (name,) = completions(talk, "/memory forget ")
        assert said == f"Remembered as {name}"
        await talk.say("/memory add Releases are cut on Fridays")
        assert await talk.say("/memory list pip") == f"{name} preference, always Don't pass --user to pip"
        assert "There is no option --usr" in await talk.say("/memory add --usr x")
        assert "There is no memory" in await talk.say(f"/memory forget {name} nothing")
        assert "Forgot" in await talk.say(f"/memory forget {name}")
        assert "pip" not in await talk.say("/memory")
        await talk.say("Hello")
        assert "disregard it: Don't pass" in heard(talk)


@pytest.mark.exhaustive
async def test_mcp_servers_start_only_when_asked_and_their_prompts_are_commands(project, engine, tmp_path):
    server = ROOT / "tests/steps/features/mcp/small_server.py"
    small = {"name": "small", "command": sys.executable, "args": ["-IS", str(server), str(tmp_path)]}
    configure(mcp_servers=[small, {"name": "absent", "command": str(tmp_path / "nothing")}])
    model = engine.script("""replies: [{when: "Greet Ada O'Neil", turns: [Hello]}]""")
    async with chatting(project, model=model) as talk:
        assert "/small: " in await talk.say("/help")
        assert completions(talk, "/mcp disable ") == ["small", "absent"]
        assert not (tmp_path / "starts").exists()
        assert await talk.say("/small:greet Ada O'Neil") == "Hello"
        assert await talk.say("/small:greet") == "Write it as: /small:greet who"
        assert completions(talk, "/small:greet ") == ["who="]
        assert "Did you mean 'greet'?" in await talk.say("/small:great x")
        listed = await talk.say("/mcp")
        assert "small stdio connected" in listed
        assert "'absent' did not start" in listed
        assert "tool mcp__small__echo" in await talk.say("/mcp list small")
        await talk.say("/mcp reconnect small")
        assert len((tmp_path / "starts").read_text().split()) == 2
        await talk.say("/mcp disable small")
        assert "small stdio disabled" in await talk.say("/mcp list")
        assert "There is no command" in await talk.say("/small:greet Ada")
        assert "small stdio connected" in await talk.say("/mcp enable small")
        assert "Did you mean 'small'?" in await talk.say("/mcp disable smal")


async def test_hooks_are_listed_with_how_often_they_fired(project, engine):
    web = {"id": "web", "event": "pre_compact", "action_type": "http", "url": "http://127.0.0.1:9/"}
    note = {"id": "note", "event": "user_prompt_submit", "command": "exit 1"}
    configure(hooks=[note, web | {"headers": {"X-Key": "open-sesame"}}])
    async with chatting(project, model=engine.script("[Hi]")) as talk:
        await talk.say("Hello")
        assert "note user_prompt_submit command: exit 1 1, 1 failed" in await talk.say("/hooks")
        opened = await talk.say("/hooks web")
        assert "config.yaml:1" in opened
        assert "open-sesame" not in opened


def delegating(child, **options):
    start = {"Agent": {"description": "Look around", "prompt": "Help me", **options}}
    calls = [{"TaskCreate": {"subject": "Tidy up", "description": "All of it"}}, start]
    parent = {"phase": "chat/1/reply", "turns": [{"calls": calls}, "Done"]}
    rest = [{"phase": "~agent", "turns": child}, {"turns": ["Again"]}]
    return {"price": {"input": 10, "output": 10}, "replies": [parent, *rest]}


async def test_the_trace_nests_sub_agents_adds_up_and_opens_each_call(project, engine):
    project.write("a.txt", "the content\n")
    reads = [{"ReadFile": {"file_path": name}} for name in ("a.txt", "missing.txt")]
    async with chatting(project, model=engine.script(delegating([{"calls": reads}, "Found it"]))) as talk:
        assert await talk.say("/trace") == "No calls have been made yet."
        await talk.say("Look")
        spent = talk.chat.run.ledger.spent().usd
        await talk.say("More")
        assert (await talk.say("/trace")).startswith("2 reply More ")
        start = len(talk.events)
        await talk.say("/trace 1")
        rows = next(each.rows for each in talk.events[start:] if hasattr(each, "rows"))
        assert [(row[0], row[1]) for row in rows] == [
            ("1", "reply Look"),
            ("1.1", "├ model"),
            ("1.2", "├ TaskCreate Tidy up"),
            ("1.3", "├ Agent Look around"),
            ("1.3.1", "│ └ agent-1 general-purpose: Look around"),
            ("1.3.1.1", "│   ├ model"),
            ("1.3.1.2", "│   ├ ReadFile a.txt"),
            ("1.3.1.3", "│   ├ ReadFile (failed) missing.txt"),
            ("1.3.1.4", "│   └ model Found it"),
            ("1.4", "└ model Done"),
        ]
        assert abs(float(rows[0][3][1:]) - spent) < 0.0051 < spent
        assert all(row[2].endswith("s") for row in rows)
        opened = await talk.say("/trace 1.3.1.2")
        assert "file_path: a.txt" in opened
        assert "the content" in opened
        assert await talk.say("/trace 1.9") == "There is no call 1.9. The last there is 1.4."
        assert len((await talk.say("/trace list")).splitlines()) == 3
        child = await talk.say("/tasks open agent-1")
        assert "1.3.1.2 ├ ReadFile a.txt" in child
        assert child.endswith("Found it")
        assert "ended already" in await talk.say("/tasks stop agent-1")
        await talk.say("/fork")
        assert "the content" in await talk.say("/trace 1.3.1.2")


async def test_a_sub_agent_is_listed_and_stopped_during_the_turn_that_waits_for_it(project, engine):
    async with chatting(project, model=engine.script(delegating([{"delay": "1h"}]))) as talk:
        talk.type("Look")
        await talk.until(lambda: any("~agent" in e.key for e in talk.chat.run.journal.under("", "reserve")))
        for line in ("/memory add Wait for me", "/tasks", "/tasks open 1", "/trace"):
            talk.type(line)
        await talk.until(lambda: "opens a call" in talk.text())
        for text in ("1 pending Tidy up", "agent-1 running", "All of it", "model (unfinished)"):
            assert text in talk.text()
        assert [each.text for each in talk.inbox.waiting] == ["/memory add Wait for me"]
        assert completions(talk, "/tasks stop ") == ["agent-1", "all"]
        assert "Stopped agent-1." in await talk.say("/tasks stop all")
        assert "The user stopped it." in heard(talk)
        assert PhaseStarted("chat/2/reply", "agent") not in talk.events


@pytest.mark.exhaustive
async def test_a_worktree_is_entered_kept_and_merged_after_a_conflict(project, engine):
    make_repo(project.path, {"a.txt": "one\n"})
    write = {"calls": [{"Bash": {"command": "echo two > a.txt"}}]}
    model = engine.script(json.dumps([write, "Done"]))
    async with chatting(project, model=model, permission_mode="bypass") as talk:
        assert "cannot name a worktree" in await talk.say("/worktree enter ../x")
        assert "none to leave" in await talk.say("/worktree exit")
        await talk.say("/worktree enter try")
        await talk.say("Change it")
        assert project.read("a.txt") == "one\n"
        assert "still in the worktree" in await talk.say("/worktree exit", None)
        await talk.say("/worktree exit", "keep")
        assert (await talk.say("/worktree")).startswith("try kept ")
        assert completions(talk, "/worktree enter ") == ["try"]
        await talk.say("/worktree enter try")
        project.write("a.txt", "mine\n")
        assert "+mine" in await talk.say("/worktree exit merge")
        await talk.say("/worktree exit merge --resolved")
        assert project.read("a.txt") == "two\n"
        assert "no worktrees" in await talk.say("/worktree list")
