"""A team in a chat."""

import asyncio

import pytest

from mewcode.base.events import TeamChanged, Teammate, ToolStarted
from support.chat import chatting
from support.drawing import Screen
from support.subagents import call
from support.teams import STALL, WAITS, claim, complete, create, send, task, team


def claimed(talk):
    changes = [each for each in talk.events if isinstance(each, TeamChanged)]
    return any(each.doing for change in changes for each in change.teammates)


def said_to(talk, key):
    steps = [each.data["value"] for each in talk.chat.run.journal.under(key, "result")]
    return str([step["blocks"] for step in steps if isinstance(step, dict) and "blocks" in step])


async def test_the_tree_is_live_and_typing_reaches_a_coordinator_that_waits(engine, project):
    turns = [task("Parse"), create("ann"), "Waiting", call("TeamDelete", abandon="Told to"), "Stopped"]
    async with chatting(project, model=team(engine, turns, ann=[claim(1), STALL])) as talk:
        talk.type("Go")
        await talk.until(lambda: claimed(talk) and "Waiting" in talk.text())
        tree = Screen(events=talk.events).live().strip().splitlines()
        assert tree[0] == "▸ Team crew  0 of 1 tasks done"
        assert tree[1].endswith("ann  working · #1 Parse · TaskUpdate 1")
        talk.type("Stop them", steers=True)
        await talk.idle()
        assert "Stopped" in talk.text()
        assert Screen(events=talk.events).live() == ""


async def test_after_escape_the_team_rests_until_the_coordinator_turns_to_it(engine, project):
    replies = {
        "chat/1/reply": [task("Parse"), create("ann", "bob"), *WAITS],
        "chat/2/reply": ["Something else"],
        "chat/3/reply": [send("ann", "Go on"), *WAITS],
    }
    model = team(engine, replies, ann_1=[claim(1), STALL], ann_2=[claim(1), complete(1), "Did it"])
    async with chatting(project, model=model) as talk:
        talk.type("Go")
        await talk.until(lambda: claimed(talk))
        talk.chat.cancel()
        await talk.idle()
        await talk.say("Another matter")
        assert "Back on the list: task 1." in said_to(talk, "chat/2/reply")
        assert not talk.chat.run.journal.under("chat/2/reply", "job")
        await talk.say("Go on with the team")
        assert "Did it" in said_to(talk, "chat/3/reply")
        assert talk.chat.failure is None
        assert "1 completed, ann Parse" in await talk.say("/tasks")


@pytest.mark.parametrize("ticks", range(4))
async def test_escape_is_not_lost_to_news_of_the_team(engine, project, ticks):
    turns = [task("Parse"), create("ann"), "Waiting"]
    async with chatting(
        project, model=team(engine, turns, ann=[{**claim(1), "delay": "0.1s"}, STALL])
    ) as talk:
        show, loop = talk.chat.run.emit, asyncio.get_running_loop()

        def escape(after):
            loop.call_soon(escape, after - 1) if after else talk.chat.cancel()

        def escape_at_the_claim(event):
            show(event)
            if claimed(talk):
                talk.chat.run.emit = show
                escape(ticks)

        talk.chat.run.emit = escape_at_the_claim
        await talk.say("Go")
        assert claimed(talk) and talk.chat.is_idle


def test_a_large_tree_fits_and_its_text_stays_text():
    teammates = [Teammate(f"m{n}", "working" if n == 7 else "idle", "", f"a/~agent/m{n}/1") for n in range(8)]
    step = ToolStarted("a/~agent/m7/1", "call", "Bash", "\x1b]0;title\x07\n" + "long " * 30)
    screen = Screen(30, [TeamChanged("", "crew", tuple(teammates), 0, 0), step])
    lines = screen.live(5).strip().splitlines()
    assert ("m7" in lines[1], lines[-1], len(lines)) == (True, "  └ … and 6 more", 4)
    assert all(len(line) <= 30 and line.isprintable() for line in lines)
