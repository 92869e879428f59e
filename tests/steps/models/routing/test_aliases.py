"""What names, lists and aliases stand for, and where side calls go."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.errors import UsageError
from mewcode.config.settings import Settings
from mewcode_steps.agent.agent import Feature
from mewcode_steps.agent.model_choice import preferring
from mewcode_steps.agent.side_calls import side_call
from mewcode_steps.models.providers.catalog import open_model
from mewcode_steps.models.routing.lineup import Lineups, names_in
from support.model_server import HttpError, Say

LOCAL = {"name": "local", "protocol": "openai", "model": "qwen3", "base_url": "http://127.0.0.1:8000/v1"}
SONNET, SOL = "anthropic/claude-sonnet-5-6", "openai/gpt-6.2-sol"
TWICE = "phases: [{id: one, agent: Go}, {id: two, agent: Go}]"


def lineup(own, wish=None, *providers):
    """Opening a model calls no server."""
    settings = Settings(providers=list(providers))
    lineups = Lineups(settings, lambda name: open_model(name, settings, Path()), pytest.fail)
    return " ".join(each.model.info.name for each in lineups.of(own, wish))


@pytest.fixture
def keys(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "unused")
    monkeypatch.setenv("OPENAI_API_KEY", "unused")


@pytest.mark.parametrize(
    ("own", "wish", "expected"),
    [
        (None, "fast", "claude-haiku-5-5 claude-sonnet-5-6"),
        ("strong", None, "claude-opus-5-6 claude-sonnet-5-6"),
        (SOL, "strong", "gpt-6.3-astra gpt-6.2-sol"),
        ([SOL, SONNET], "fast", "gpt-6-luna gpt-6.2-sol claude-haiku-5-5 claude-sonnet-5-6"),
        (f"{SOL},fast", None, "gpt-6.2-sol gpt-6-luna"),
        ("anthropic/claude-fable-5-2", "strong", "claude-fable-5-2"),
        ("anthropic/claude-haiku-5-5", "fast", "claude-haiku-5-5"),
        ("ollama/qwen3:8b", "fast", "qwen3:8b"),
        (SONNET, SOL, "gpt-6.2-sol"),
    ],
)
def test_an_alias_stays_with_the_provider(keys, own, wish, expected):
    assert lineup(own, wish) == expected


def test_another_server_is_not_asked_for_a_vendors_model(keys, monkeypatch):
    assert lineup(None, "fast", LOCAL | {"model": "gpt-6.2-sol"}) == "gpt-6.2-sol"
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:8000")
    assert lineup(SONNET, "fast") == "claude-sonnet-5-6"


def test_a_provider_says_what_its_aliases_mean():
    providers = (LOCAL | {"fast": "org/tiny", "strong": "big"}, LOCAL | {"name": "big", "model": "huge"})
    assert lineup(None, "fast", *providers) == "org/tiny qwen3"
    assert lineup("local/other", "strong", *providers) == "huge other"


def test_a_provider_keeps_its_name_even_if_that_looks_like_an_alias_or_a_list():
    providers = (LOCAL, LOCAL | {"name": "fast", "model": "one"}, LOCAL | {"name": "a,b", "model": "two"})
    assert lineup(["fast", "a,b"], None, *providers) == "one two"
    assert lineup("local", "fast", *providers) == "qwen3"


def test_commas_part_names_but_not_a_plugins_argument():
    assert names_in("a, ollama/q:8b,,script:x,y.yaml", Settings()) == ("a", "ollama/q:8b", "script:x,y.yaml")
    with pytest.raises(UsageError, match="may name 16"):
        names_in("a," * 17, Settings())


@given(st.lists(st.text("ab/:, ", max_size=8), max_size=4))
def test_reading_names_again_changes_nothing(choice):
    names = names_in(choice, Settings())
    assert all(names) and names_in(names, Settings()) == names


@pytest.fixture
def asides(monkeypatch):
    """Gives every agent a feature that makes one side call, and collects the replies."""

    class Aside(Feature):
        prefer = None
        prompt = "Aside"

        async def after_answer(self, answer):
            context = self.agent.context
            options = preferring(self.agent.options, context, self.prefer)
            key = context.path("~aside")
            Aside.replies.append(await side_call(context, options, key, system="Hi", prompt=self.prompt))

    Aside.replies = []
    monkeypatch.setattr("mewcode_steps.agent.assembly.installed_features", lambda: [Aside])
    return Aside


def naming_itself(request):
    return Say(request.body["model"])


async def test_side_calls_use_fast(engine, providers, asides):
    providers.add("a", naming_itself, fast="tiny")
    assert (await engine.run(TWICE)).last_text == "mock-reasoner" and asides.replies == ["tiny", "tiny"]


@pytest.mark.parametrize("budget", ["usd=5", "usd=5,tokens=1M"])
async def test_an_unpriced_fast_is_passed_over_under_a_usd_budget(engine, providers, asides, budget):
    providers.add("a", naming_itself, fast="tiny")
    assert (await engine.run(TWICE, model="fast", budget=budget)).last_text == "mock-reasoner"
    assert asides.replies == ["mock-reasoner"] * 2


async def test_a_fast_that_the_server_lacks_is_asked_once(engine, providers, asides):
    def lacking(request):
        return HttpError(404) if request.body["model"] == "tiny" else Say("Own")

    a = providers.add("a", lacking, fast="tiny", circuit_breaker={"cooldown": "1h"})
    await engine.run(TWICE)
    assert asides.replies == ["Own", "Own"] and len(a.requests) == 5


@pytest.mark.parametrize("flaw", [{"api_key": "${UNSET_KEY}"}, {"window": 2000}], ids=["key", "window"])
async def test_a_fast_that_cannot_take_the_call_is_passed_over(engine, providers, asides, flaw):
    providers.add("a", Say("Own"), fast="b")
    providers.add("b", Say("Unwanted"), **flaw)
    asides.prompt = "word " * 3000
    await engine.run(TWICE)
    assert asides.replies == ["Own", "Own"]


async def test_a_script_answers_its_own_side_calls(engine, providers, asides):
    real = providers.add("fast", Say("Unwanted"))
    script = engine.script({"replies": [{"turns": ["Done"]}, {"phase": "~aside", "turns": ["Scripted"]}]})
    await engine.run(TWICE, model=script)
    assert asides.replies == ["Scripted", "Scripted"] and not real.requests


async def test_an_agent_with_a_model_of_its_own_keeps_its_side_calls_there(engine, providers, asides):
    providers.add("a", naming_itself, fast="tiny-a")
    providers.add("b", naming_itself, fast="tiny-b")
    asides.prefer = "b"
    await engine.run(TWICE, model="a")
    assert asides.replies == ["tiny-b", "tiny-b"]
