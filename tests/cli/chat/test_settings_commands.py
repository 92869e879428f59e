import json
import re

import pytest

from mewcode.base.usage import Usage
from mewcode_cli.chat.frontend import Choice
from mewcode_cli.chat.modes import current_mode
from mewcode_cli.chat.status import status_of
from support.chat import chatting
from support.cli import configure
from support.model_server import ModelServer, in_order

WRITE = {"calls": [{"WriteFile": {"file_path": "a.txt", "content": "one\n"}}]}


@pytest.fixture
def unpriced_provider():
    with ModelServer("chat", in_order()) as server:
        configure(providers=[server.provider(name="local", model="home-made", price=None)])
        yield
    assert not server.requests


def script(project, name, words, **settings):
    return f"script:{project.write(f'../{name}', json.dumps({'replies': [{'turns': words}], **settings}))}"


async def test_a_new_model_shows_at_once_lasts_and_leaves_a_phase_its_own(project, unpriced_provider):
    first, own = script(project, "first", ["First."]), script(project, "own", ["Own."])
    second = script(project, "second", ["Second."], context_window=50_000)
    phases = [
        {"id": "hear", "ask": "Well?"},
        {"id": "talk", "agent": "{{ phases.hear.text }}", "conversation": "ours"},
        {"id": "check", "agent": "Check.", "model": own},
    ]
    workflow = {"phases": [{"id": "all", "loop": {"max": "unlimited", "stall": 0, "phases": phases}}]}
    file = project.write("chat.yaml", json.dumps(workflow))
    async with chatting(project, workflow=str(file), budget="tokens=1M") as talk:
        await talk.say(f"/model {first}")
        assert await talk.say("hi") == "First.\nOwn."
        assert "There is no model 'nonsense'" in await talk.say("/model nonsense")
        await talk.say("/model", Choice("", second))
        assert status_of(talk.chat).context_window == 50_000
        assert await talk.say("hi") == "Second.\nOwn."
        before = status_of(talk.chat)
    async with chatting(project, resume=talk.outcome.run_id) as talk:
        assert status_of(talk.chat) == before and before.context_used > 0 and before.usage != Usage()


async def test_an_unpriced_model_is_refused_under_a_dollar_cap(project, unpriced_provider):
    async with chatting(project, model=script(project, "s", ["Hi."]), budget="usd=5") as talk:
        assert "The price of home-made is unknown" in await talk.say("/model", "local")
        assert [each.value for each in talk.dialogs[0].options] == ["local", "fast", "strong", ""]
        assert await talk.say("hi") == "Hi."
        assert "Budget left: $5.00" in await talk.say("/status")


async def test_permission_shows_sets_lists_and_explains(project, engine):
    configure(permissions={"deny": ["ReadFile(.env)"]})
    async with chatting(project, model=engine.script([WRITE, "Done."])) as talk:
        assert "default (now)" in await talk.say("/permission")
        assert (await talk.say("/permission explain ReadFile(.env)")).startswith("deny: The deny rule")
        assert (await talk.say("/permission explain WriteFile(a.txt)")).startswith("ask:")
        await talk.say("go", "session")
        rules = await talk.say("/permission rules")
        assert "deny ReadFile(.env)" in rules and "(./a.txt) your approval for this run" in rules
        await talk.say("/permission PLAN")
        assert "layer: plan" in await talk.say("/permission explain 'WriteFile(a.txt)'")
        assert "Did you mean 'acceptEdits'" in await talk.say("/permission acceptedit")
        assert "still plan" in await talk.say("/permission bypass", None)
        await talk.say("/permission bypass", "yes")
        assert current_mode(talk.chat) == "bypass"


async def test_stats_add_up_to_the_ledger(project):
    model = script(project, "s", [WRITE, "Done."], price={"input": 1000, "output": 1000})
    async with chatting(project, model=model) as talk:
        assert await talk.say("/stats") == "No model has been called yet."
        await talk.say("go", "no")
        stats, usage = await talk.say("/stats"), status_of(talk.chat).usage
    assert f"Model calls: 2\nInput: {usage.input_tokens:,} tokens" in stats
    # Half a cent may round either way.
    amounts = [float(each) for each in re.findall(r"\$([\d.]+)", stats)]
    assert amounts == pytest.approx([usage.tokens / 1000] * 2, abs=0.0051)
    assert stats.endswith("WriteFile 1 1")


async def test_compact_can_be_cancelled_and_shrinks_the_context_at_once(project, engine):
    replies = [
        {"phase": "~compact", "when": "slowly", "turns": [{"text": "never", "delay": "10m"}]},
        {"phase": "~compact", "when": "the parser", "turns": ["Notes on the parser."]},
        {"turns": ["Many words. " * 2000]},
    ]
    async with chatting(project, model=engine.script({"replies": replies})) as talk:
        assert "too short" in await talk.say("/compact")
        for number in range(4):
            await talk.say(f"message {number}")
        before, journal = status_of(talk.chat).context_used, talk.chat.run.journal
        talk.type("/compact slowly")
        await talk.until(lambda: journal.under(talk.chat.context.key, "reserve"))
        talk.chat.cancel()
        await talk.idle()
        assert status_of(talk.chat).context_used == before
        assert "The conversation is unchanged" in await talk.say("/compact what the script lacks")
        await talk.say("/compact the parser")
        after = status_of(talk.chat).context_used
        assert after < before / 2
    async with chatting(project, resume=talk.outcome.run_id) as talk:
        assert status_of(talk.chat).context_used == after
        assert (await talk.say("go on")).startswith("Many words.")
