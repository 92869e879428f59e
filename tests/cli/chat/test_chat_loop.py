from mewcode.base.events import PhaseEnded, PhaseStarted
from support.chat import chatting

SCRIPT = """
    replies:
      - {phase: chat/1/reply, turns: [{text: never, delay: 10m}]}
      - {turns: [Hello.]}
"""


async def test_a_cancelled_reply_ends_only_its_phase_and_the_end_of_input_stops_the_run(project, engine):
    async with chatting(project, model=engine.script(SCRIPT)) as talk:
        talk.type("first")
        await talk.until(lambda: PhaseStarted("chat/1/reply", "agent") in talk.events)
        assert talk.chat.cancel()
        await talk.idle()
        assert await talk.say("second") == "Hello."
        assert not talk.chat.cancel()
    ended = {each.path: each.status for each in talk.events if isinstance(each, PhaseEnded)}
    assert (ended["chat/1/reply"], ended["chat/2/reply"]) == ("cancelled", "succeeded")
    assert talk.outcome.status == "succeeded"


async def test_an_unknown_command_costs_no_call(project, engine):
    async with chatting(project, model=engine.script("[Hello.]")) as talk:
        assert "There is no command /nonsense" in await talk.say("/nonsense")
        assert await talk.say("/etc/hosts is odd") == "Hello."
