import asyncio
import json
import threading
from itertools import pairwise

import pytest

from mewcode.base import paths
from mewcode.base.events import PhaseStarted
from mewcode_cli.chat.frontend import UserSaid
from mewcode_cli.chat.inbox import Inbox, Typed
from mewcode_cli.chat.modes import cycle_mode
from support.chat import chatting, told, type_at_first_words
from support.cli import configure
from support.model_server import PROTOCOLS, Call, ModelServer, Say, Stall

LOOK = {"text": "Looking.", "calls": [{"ListDir": {}}]}


def said(talk):
    return [(each.text, each.steering) for each in talk.events if isinstance(each, UserSaid)]


@pytest.mark.parametrize("first", [LOOK, "I am done."])
async def test_steering_reaches_the_same_reply_once_with_its_files_and_is_journaled(project, engine, first):
    project.write("style.md", "Use tabs.")
    async with chatting(project, model=engine.script([first, "Steered."])) as talk:
        type_at_first_words(talk, Typed("mind @style.md", steers=True))
        assert (await talk.say("go")).endswith("Steered.")
        assert said(talk) == [("go", False), ("mind @style.md", True)]
    async with chatting(project, resume=talk.outcome.run_id) as talk:
        assert told(talk).count("mind @style.md") == told(talk).count("Use tabs.") == 1


async def test_what_was_said_to_steer_can_be_remembered(project, engine):
    wish = {"kind": "preference", "level": "user", "text": "Tabs.", "quote": "use tabs"}
    replies = [{"phase": "~memory", "turns": [{"output": {"memories": [wish]}}]}, {"turns": [LOOK, "Done."]}]
    async with chatting(project, model=engine.script({"replies": replies})) as talk:
        type_at_first_words(talk, Typed("Always use tabs.", steers=True))
        await talk.say("go")
        talk.inbox.close()
        await talk.task
    assert any("Always use tabs." in each.read_text() for each in paths.home().glob("memory/learnt/*.md"))


async def test_a_file_that_cannot_be_attached_does_not_cost_the_words(project, engine):
    async with chatting(project, model=engine.script([LOOK, "Steered."])) as talk:
        type_at_first_words(talk, Typed("see this", steers=True, attachments=["gone.png"]))
        assert "Cannot attach gone.png" in await talk.say("go")
        assert "see this" in told(talk) and talk.text().endswith("Steered.")


async def test_steering_fires_the_prompt_hook(project, engine):
    action = {"action_type": "prompt", "prompt": "Heard <$MESSAGE>"}
    configure(hooks=[{"id": "echo", "event": "user_prompt_submit", **action}])
    async with chatting(project, model=engine.script([LOOK, "Steered."])) as talk:
        type_at_first_words(talk, Typed("left", steers=True), Typed("right", steers=True))
        await talk.say("go")
        assert [told(talk).count(f"Heard <{each}>") for each in ("go", "left", "right")] == [1, 1, 1]


async def test_a_child_is_not_steered_and_a_cancel_loses_nothing(project, engine):
    replies = [
        {"phase": "~agent", "turns": [LOOK, LOOK, {"text": "never", "delay": "10m"}]},
        {"phase": "chat/1/reply", "turns": [{"calls": [{"Agent": {"prompt": "Look."}}]}]},
        {"turns": ["Followed up."]},
    ]
    async with chatting(project, model=engine.script({"replies": replies})) as talk:
        type_at_first_words(talk, Typed("hurry", steers=True))
        talk.type("go")
        await talk.until(lambda: talk.text().count("Looking.") == 2)
        talk.chat.cancel()
        await talk.until(lambda: "Followed up." in talk.text())
        assert said(talk) == [("go", False), ("hurry", False)]


async def test_notes_go_with_the_next_message_only(project, engine):
    async with chatting(project, model=engine.script(["Hi."])) as talk:
        talk.chat.notes.append("The user ran ls.")
        await talk.say("one")
        await talk.say("two")
        assert told(talk).count("The user ran ls.") == 1 and "The user ran ls.\none" in told(talk)


def test_steering_passes_a_follow_up_but_not_a_command():
    inbox = Inbox()
    lines = [Typed("later"), Typed("now", steers=True), Typed("/plan", steers=True), Typed("it", steers=True)]
    for line in lines:
        inbox.put(line)
    assert inbox.steering() == [lines[1]]


def sent_so_far(request):
    """Without the cache marks, which move, and block by block, since neighbouring messages merge."""
    body = json.loads(
        json.dumps(request.body),
        object_hook=lambda data: {k: v for k, v in data.items() if k != "cache_control"},
    )
    parts = [body.get("system"), body.get("instructions"), body["tools"]]
    for message in body.get("messages") or body["input"]:
        content = message.get("content")
        if isinstance(content, list):
            parts += [(message.get("role"), block) for block in content]
        else:
            parts.append(message)
    return parts


@pytest.mark.parametrize(
    "protocol", [PROTOCOLS[0], *(pytest.param(each, marks=pytest.mark.exhaustive) for each in PROTOCOLS[1:])]
)
async def test_requests_stay_valid_and_append_only_through_cancels_steering_and_modes(project, protocol):
    write = Call("WriteFile", {"file_path": "a.txt", "content": "one\n"})
    answers = [
        Say(calls=[Call("ListDir")]),
        Say("Done."),
        Stall(),
        Say(calls=[write, Call("ListDir")]),
        Say(calls=[Call("ExitPlanMode", {"plan": "Write a.txt."})]),
        Say(calls=[write]),
        Say("Written."),
    ]
    typed = threading.Semaphore(0)

    def respond(request):
        if len(answers) > 5:
            typed.acquire(timeout=60)
        return answers.pop(0)

    with ModelServer(protocol, respond) as server:
        configure(providers=[server.provider()], memory={"enabled": False})
        async with chatting(project) as talk:
            talk.type("go")
            for number in (1, 2):
                await talk.until(lambda number=number: len(server.requests) == number)
                talk.type(f"steer {number}", steers=True)
                cycle_mode(talk.chat)
                typed.release()
            await talk.until(lambda: len(server.requests) == 3)
            talk.chat.cancel()
            await talk.idle()
            cycle_mode(talk.chat)

            async def cancel_instead(dialog):
                del talk.decide
                talk.chat.cancel()
                await asyncio.Event().wait()

            talk.decide = cancel_instead
            await talk.say("write it")
            await talk.say("/plan again", "acceptEdits")
    assert not server.rejections and not answers
    assert PhaseStarted("chat/3/reply", "agent") in talk.events and (project.path / "a.txt").exists()
    assert "Plan mode is on" in server.requests[2].last_text
    sent = [sent_so_far(request) for request in server.requests]
    for earlier, later in pairwise(sent):
        assert later[: len(earlier)] == earlier
    assert [json.dumps(sent[-1]).count(f"steer {number}") for number in (1, 2)] == [1, 1]
