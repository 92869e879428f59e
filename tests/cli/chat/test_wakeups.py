import json

import pytest

from support.chat import asked, chatting, results
from support.clock import later


def wake_in(seconds):
    return asked("Watch", {"ScheduleWakeup": {"reason": "The build", "delay_seconds": seconds}})


def script(engine):
    replies = [wake_in(3600), {"when": "is due", "turns": ["Awake."]}, {"turns": ["Hello."]}]
    return {"model": engine.script({"replies": replies}), "permission_mode": "bypass"}


async def test_the_chat_goes_on_until_the_agent_wakes_even_across_a_restart(project, engine):
    async with chatting(project, **script(engine)) as talk:
        assert "The agent wakes at" in await talk.say("Watch it")
        assert "End your turn now" in results(talk)[0]
        assert (await talk.say("Meanwhile")).startswith("Hello.")
    async with chatting(project, continue_latest=True, **script(engine)) as talk:
        assert "The build" in talk.text() and "Awake." not in talk.text()
        with later("mewcode_cli.chat.wakeup", minutes=61):
            await talk.until(lambda: "Awake." in talk.text())
            await talk.idle()
            assert await talk.say("Again") == "Hello."


async def test_esc_cancels_it(project, engine):
    async with chatting(project, **script(engine)) as talk:
        await talk.say("Watch it")
        assert talk.chat.cancel() and not talk.chat.cancel()
        with later("mewcode_cli.chat.wakeup", minutes=61):
            assert await talk.say("Again") == "Hello."


@pytest.mark.exhaustive
def test_a_single_prompt_says_until_when_it_waits(project):
    project.write("replies.yaml", json.dumps({"replies": [wake_in(0.1)]}))
    done = project.run("-p", "Watch it", "--model", "script:replies.yaml", "--permission-mode", "bypass")
    assert done.stdout == "Done.\n" and "The agent waits until" in done.stderr
