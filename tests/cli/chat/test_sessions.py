import asyncio
import time

import pytest

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.base.events import PhaseStarted
from mewcode.config.worktree import WorktreeSettings
from mewcode.engine.gc import Wanted, collect
from mewcode.journal.store import RunEntry, scope_of_run
from mewcode_cli.chat import catalogue
from mewcode_cli.chat.features import installed as absence
from mewcode_cli.chat.request import ChatRequest
from mewcode_cli.commands.chat import with_implied_values
from mewcode_cli.common.runner import with_store
from mewcode_steps.agent.shared_conversations import shared_conversation
from mewcode_steps.features.tasks.manager import list_children
from support.chat import Talk, chatting
from support.cli import configure, finish, wait_until
from support.model_server import ModelServer, Say
from support.repos import make_repo

SLOW = "replies: [{phase: chat/1/reply, when: slow, turns: [{text: Late., delay: 10m}]}, {turns: [Hello.]}]"


@pytest.fixture
def model(engine):
    return engine.script(SLOW)


def said(talk):
    conversation = shared_conversation(talk.chat.context, "main")
    messages = conversation.messages if conversation else []
    return [each.text.partition("\n\nIn this step")[0] for each in messages if each.role == "user"]


async def chat_of(project, *lines, **flags):
    async with chatting(project, **flags) as talk:
        for line in lines:
            await talk.say(line)
    return talk


async def stored():
    return await asyncio.to_thread(with_store, lambda store: store.entries())


def customise(after):
    folder = paths.home() / "workflows"
    folder.mkdir(exist_ok=True)
    (folder / "chat.yaml").write_text((paths.builtin("workflows") / "chat.yaml").read_text() + after)


async def test_continue_takes_the_chat_last_used_and_empty_ones_leave_nothing(project, model):
    first = await chat_of(project, "one", model=model)
    await chat_of(project, "two", model=model)
    await chat_of(project, "three", resume=first.outcome.run_id)
    empty = await chat_of(project, "/session list", model=model)
    assert first.chat.is_kept and not empty.chat.is_kept and len(await stored()) == 2
    async with chatting(project, continue_latest=True) as talk:
        assert said(talk) == ["one", "three"]


async def test_the_picker_and_names_find_a_chat(project, model):
    first = await chat_of(project, "one", "/session save my work", model=model)
    second = await chat_of(project, "two", "/session save My Work", model=model)
    assert "already stands for" in second.text()
    async with chatting(project, second.outcome.run_id, resume="") as talk:
        assert [each.label for each in talk.dialogs[0].options] == ["two", "my work: one"]
        assert "There is no chat 'other'" in await talk.say("/resume other")
        await talk.say("/session switch my work")
        assert (talk.chat.run.id, said(talk)) == (first.outcome.run_id, ["one"])
        done = await collect(paths.home(), talk.chat.store, Wanted(0), WorktreeSettings())
        assert done.removed == [second.outcome.run_id]
        assert await talk.chat.store.read_state(scope_of_run(second.outcome.run_id)) == {}
        await talk.say("/new")
        done = await collect(paths.home(), talk.chat.store, Wanted(0), WorktreeSettings())
        assert "saved as 'my work'" in done.kept[first.outcome.run_id]


async def test_new_keeps_the_options_and_a_fork_leaves_its_original_alone(project, model):
    async with chatting(project, model=model, permission_mode="acceptEdits", session_id="first") as talk:
        await talk.say("one")
        await talk.say("/fork copy")
        await talk.say("two")
        assert talk.chat.run.id == "copy" and said(talk)[0] == "one" and said(talk)[1].endswith("two")
        await talk.say("/clear")
        assert said(talk) == [] and talk.chat.run.options["permission_mode"] == "acceptEdits"
        await talk.say("/resume first")
        assert said(talk) == ["one"]
    assert {each.id for each in await stored()} == {"first", "copy"}


async def test_a_chat_in_use_is_refused_but_can_be_forked_without_its_turn(project, model):
    async with chatting(project, model=model, session_id="busy") as busy:
        busy.type("slow")
        await busy.until(lambda: said(busy))
        with pytest.raises(UsageError, match="--fork busy"):
            await chat_of(project, continue_latest=True)
        async with chatting(project, fork="busy") as talk:
            assert await talk.say("two") == "Hello."


async def test_a_fork_does_not_repeat_the_work_of_a_sub_agent(project, engine):
    task = {"description": "Look", "prompt": "Look.", "run_in_background": True}
    replies = [
        {"phase": "~agent", "turns": [{"text": "Late.", "delay": "10m"}]},
        {"turns": [{"calls": [{"Agent": task}]}, "Started."]},
    ]
    async with chatting(project, model=engine.script({"replies": replies}), session_id="first") as talk:
        await talk.say("one")
        await talk.say("/fork")
        assert [each.status for each in list_children(talk.chat.run, "main")] == ["stopped"]
        await talk.say("/resume first")
        assert [each.status for each in list_children(talk.chat.run, "main")] == ["running"]


@pytest.mark.exhaustive
async def test_the_fork_of_a_chat_in_a_worktree_has_its_own(project, engine):
    make_repo(project.path, {"a.txt": ""})
    customise("workspace: worktree\n")
    model = engine.script([{"calls": [{"WriteFile": {"file_path": "b.txt", "content": "b"}}]}, "Done."])
    async with chatting(project, model=model, permission_mode="acceptEdits") as talk:
        await talk.say("one")
        first = talk.chat.context.workspace.root
        await talk.say("/fork")
        assert (talk.chat.context.workspace.root / "b.txt").exists()
        await talk.say("/rewind 1 both")
        assert not (talk.chat.context.workspace.root / "b.txt").exists() and (first / "b.txt").exists()


async def test_no_session_leaves_nothing_unless_it_is_saved(project, model):
    talk = await chat_of(project, "one", "/new", "two", model=model, no_session=True)
    assert not talk.chat.is_kept and await stored() == []
    talk = await chat_of(project, "one", "/session save", model=model, no_session=True)
    assert talk.chat.is_kept


async def test_what_a_kill_left_of_an_empty_chat_is_swept_up_and_listing_reads_no_journal(project, model):
    async with chatting(project, model=model) as talk:
        store, header = talk.chat.store, (await talk.chat.store.read(talk.chat.run.id))[:1]
        for name, is_used in (("empty", False), ("used", True)):
            await store.acquire(name)
            await store.append(name, header, RunEntry(name, "chat", str(project.path.resolve()), 1, 1))
            await catalogue.describe(store, name, messages=int(is_used), is_used=is_used)
            await store.release(name)
        store.read = None
        assert [each.id for each in await catalogue.sessions_of(store, talk.chat.directory)] == ["used"]
        del store.read
    await chat_of(project, model=model)
    assert [each.id for each in await stored()] == ["used"]


async def test_flags_on_continuing_reach_the_provider(project):
    with ModelServer("anthropic", lambda request: Say("Hello.")) as server:
        configure(providers=[server.provider()])
        await chat_of(project, "one", tools="ReadFile")
        await chat_of(project, "two", "three", continue_latest=True, tools="Grep,Glob")
        await chat_of(project, "four", continue_latest=True, model="mock/other")
    names = [{tool["name"] for tool in each.body["tools"]} - {"ExitPlanMode"} for each in server.requests]
    assert names == [{"ReadFile"}] + [{"Glob", "Grep"}] * 3
    assert server.requests[-1].body["model"] == "other" and "one" in str(server.requests[-1].body["messages"])


async def test_the_unattended_cap_is_for_each_call_and_binds_no_later_chat(project, model, monkeypatch):
    def caps(talk):
        return talk.chat.context.accounts[0].budget.caps

    monkeypatch.setattr(Talk, "is_attended", False)
    async with chatting(project, model=model) as talk:
        assert caps(talk) == {"usd": 5, "tokens": 10_000_000}
        await talk.say("one")
    spent = talk.outcome.usage.tokens
    async with chatting(project, continue_latest=True) as talk:
        assert spent and caps(talk)["tokens"] == 10_000_000 + spent
    monkeypatch.setattr(Talk, "is_attended", True)
    async with chatting(project, continue_latest=True) as talk:
        assert caps(talk) == {}


async def test_a_spent_budget_is_raised_on_continuing_and_the_reply_follows(project, model):
    assert (await chat_of(project, "one", model=model, budget="tokens=10")).outcome.status == "out_of_budget"
    assert "Hello." in (await chat_of(project, continue_latest=True, budget="tokens=1M")).text()


async def test_a_changed_workflow_holds_from_now_on_and_its_failure_bars_nothing(project, model):
    await chat_of(project, "one", "two", model=model)
    customise("        - {id: tests, run: echo ran >> runs; exit 1}\n")
    talk = await chat_of(project, "three", continue_latest=True)
    assert talk.outcome.status == "failed" and project.lines("runs") == ["ran"]
    async with chatting(project, continue_latest=True) as talk:
        assert talk.chat.is_idle and said(talk) == ["one", "two", "three"]
    assert project.lines("runs") == ["ran"]


@pytest.mark.parametrize("text", ["phases: [{id: other, ask: Yes.}]", "phases: 3"])
async def test_a_workflow_that_cannot_be_adopted_strands_no_chat(project, model, text):
    await chat_of(project, "one", model=model)
    customise("")
    (paths.home() / "workflows/chat.yaml").write_text(text)
    shown = (await chat_of(project, "two", continue_latest=True)).text()
    assert "chat.yaml" in shown and shown.endswith("Hello.")


async def test_a_new_prompt_overrules_a_turn_that_was_stopped(project, model):
    async with chatting(project, model=model) as talk:
        talk.type("slow")
        await talk.until(lambda: said(talk))
        talk.chat.interrupt.set()
        await talk.task
    async with chatting(project, continue_latest=True, has_prompt=True) as talk:
        assert PhaseStarted("chat/1/reply", "agent") not in talk.events and said(talk) == ["slow"]


async def test_a_cancel_before_the_reply_has_begun_ends_it_and_not_the_chat(project, model):
    make_repo(project.path, {"a.txt": ""})
    async with chatting(project, model=model) as talk:
        talk.type("slow")
        while not talk.chat.cancel():
            await asyncio.sleep(0)
        await talk.idle()
        assert await talk.say("two") == "Hello."


async def test_the_model_is_told_once_of_a_long_absence(project, model, monkeypatch):
    await chat_of(project, "one", model=model)
    later = time.time() + 7 * 3600 + 5
    monkeypatch.setattr(absence, "time", type("Clock", (), {"time": lambda: later}))
    await chat_of(project, "two", continue_latest=True)
    async with chatting(project, continue_latest=True) as talk:
        await talk.say("three")
        assert [" rested for 7h" in each for each in said(talk)] == [False, False, True, False]


async def test_the_provider_is_picked_once(project):
    with ModelServer("anthropic", lambda request: Say("Hello.")) as server:
        configure(providers=[server.provider(), server.provider() | {"name": "second", "model": "other"}])
        for choices in (["second"], []):
            async with chatting(project, *choices) as talk:
                await talk.say("one")
            assert len(talk.dialogs) == len(choices)
    assert [each.body["model"] for each in server.requests] == ["other", "other"]


async def test_a_chat_learns_every_few_turns_and_at_its_end(project, engine):
    def remembered(text):
        return [
            {"output": {"memories": [{"kind": "preference", "level": "user", "text": text, "quote": text}]}}
        ]

    tabs, french = "Always indent with tabs.", "Write all commit messages in French."
    replies = [
        {"phase": "~memory", "when": french, "turns": remembered(french)},
        {"phase": "~memory", "turns": remembered(tabs)},
        {"turns": ["Hello."]},
    ]

    def learnt():
        return "".join(each.read_text() for each in (paths.home() / "memory/learnt").glob("*.md"))

    async with chatting(project, model=engine.script({"replies": replies})) as talk:
        for line in (tabs, "two", "three", "four", "five"):
            await talk.say(line)
        await talk.until(lambda: tabs in learnt())
        await talk.say(french)
        assert french not in learnt()
        talk.inbox.close()
        await talk.task
    assert french in learnt()


async def test_bad_requests_are_refused(project, model, engine):
    await engine.run("phases: [{id: a, set: {x: 1}}]", run_id="job")
    for flags, message in (
        ({"continue_latest": True}, "no chat to go on with"),
        ({"resume": "job"}, "not a chat"),
        ({"session_id": "job"}, "not a chat"),
        ({"tools": "Raed", "model": model}, "no tool 'Raed'"),
        ({}, "No model is set up"),
    ):
        with pytest.raises(UsageError, match=message):
            await chat_of(project, **flags)
    with pytest.raises(UsageError, match="--continue and --no-session contradict"):
        ChatRequest(project.path, continue_latest=True, no_session=True)


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (["--resume", "-p"], ["--resume=", "--prompt="]),
        (["chat", "--thinking", "--resume", "id"], ["chat", "--thinking=on", "--resume", "id"]),
        (["-p", "- a list"], ["-p", "- a list"]),
        (["flow", "answer", "id", "--", "-p"], ["flow", "answer", "id", "--", "-p"]),
    ],
)
def test_some_flags_stand_without_a_value(given, meant):
    assert with_implied_values(given) == meant


@pytest.mark.exhaustive
def test_a_killed_turn_goes_on_without_repeating_its_work(project, engine):
    turns = [{"calls": [{"Bash": {"command": "echo ran >> runs"}}]}, {"text": "Done.", "delay": "10m"}]
    process = project.start("-p", "go", "--model", engine.script(turns), "--permission-mode", "bypass")
    wait_until(lambda: project.lines("runs"))
    process.kill()
    finish(process, None)
    engine.script([turns[0], "Done."])
    assert project.run("-p", "--continue").stdout == "Done.\n"
    assert project.lines("runs") == ["ran"]


@pytest.mark.exhaustive
def test_a_chat_that_is_answered_from_outside_is_capped_and_listed(project, model):
    project.run("flow", "run", "chat", "--model", model, "--run-id", "parked", expect=3)
    assert "$5.00" in project.run("flow", "answer", "parked", "one", expect=3).stderr
    assert project.run("-c", "-p", "two", "--json").json["run_id"] == "parked"


async def test_a_chat_that_goes_on_in_bypass_says_so(project, engine):
    async with chatting(project, model=engine.script(["Hello."]), permission_mode="bypass") as talk:
        await talk.say("hi")
    async with chatting(project, continue_latest=True) as talk:
        assert "still bypasses permissions" in talk.text()
    async with chatting(project, continue_latest=True, permission_mode="default") as talk:
        assert "bypass" not in talk.text()
