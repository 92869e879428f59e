"""Fallback lists, against the strict servers."""

import base64
import time
from itertools import permutations

import pytest

from mewcode.base.errors import UsageError
from support.clock import later
from support.model_server import PROTOCOLS, Call, Cut, HttpError, Say, Stall

WORKFLOW = "phases: [{id: work, agent: Go, model: [a, b]}]"
DOWN = HttpError(503, "Down for now.")
PNG = base64.b64decode(
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


def reading(*names):
    return Say(calls=[Call("ReadFile", {"file_path": name}) for name in names])


@pytest.fixture(autouse=True)
def files(project):
    for number in range(9):
        project.write(f"{number}.txt", f"note {number}\n")
    (project.path / "plot.png").write_bytes(PNG)


@pytest.mark.parametrize(("first", "second"), list(permutations(PROTOCOLS, 2)))
async def test_a_conversation_moves_to_another_format_and_back(engine, providers, first, second):
    a = providers.add(
        "a",
        *(reading("0.txt", "plot.png"), DOWN, reading("2.txt"), Say("Done")),
        protocol=first,
        circuit_breaker={"cooldown": 0},
    )
    b = providers.add("b", reading("1.txt"), protocol=second, price={"input": 50, "output": 70})
    outcome = await engine.run(WORKFLOW, budget="usd=20")

    assert outcome.last_text == "Done"
    (taken_over,) = b.requests
    assert (taken_over.turn, taken_over.images, taken_over.reasoning) == (2, 1, 0)
    assert "note 0" in taken_over.tool_results[0]
    assert [request.reasoning for request in a.requests] == [0, 1, 1, 2]
    assert "note 1" in a.requests[2].tool_results[-1]
    history = await engine.history()
    charged = history.get("settle", "work/turn/2/model").data["usage"]
    assert charged["input_tokens"] == b.usage.input_tokens
    assert charged["usd"] >= (b.usage.input_tokens * 50 + b.usage.output_tokens * 70) / 1e6 - 1e-9
    assert history.get("reserve", "work/turn/2/model").data["usage"]["usd"] > charged["usd"]


@pytest.mark.parametrize(
    "fault",
    [DOWN, HttpError(401), HttpError(402), HttpError(404), HttpError(400), Cut()],
    ids=["transient", "auth", "quota", "missing", "rejected", "cut"],
)
async def test_the_agent_stays_with_the_model_that_took_over(engine, providers, fault):
    a = providers.add("a", fault, circuit_breaker={"cooldown": "1h"})
    b = providers.add("b", reading("0.txt"), reading("1.txt"), Say("Done"))
    outcome = await engine.run("phases: [{id: work, agent: Go}]", model="a, b")
    assert (outcome.last_text, len(a.requests), len(b.requests)) == ("Done", 1, 3)
    assert any("Switched to 'b'" in getattr(event, "message", "") for event in engine.events)


async def test_a_resumed_run_goes_on_with_the_fallback(engine, providers):
    a = providers.add("a", reading("0.txt"), DOWN, circuit_breaker={"cooldown": "1h"})
    b = providers.add("b", reading("1.txt"), Stall(), reading("2.txt"), Say("Done"), protocol="anthropic")
    await engine.interrupt_when(lambda: len(b.requests) == 2, engine.run(WORKFLOW))
    assert (await engine.resume()).last_text == "Done"
    assert len(a.requests) == 2 and [request.turn for request in b.requests] == [2, 3, 3, 4]
    assert b.requests[1].body == b.requests[2].body


@pytest.mark.exhaustive
async def test_with_every_model_down_the_rounds_are_counted(engine, providers, no_backoff):
    a = providers.add("a", DOWN, max_retries=4)
    b = providers.add("b", DOWN, max_retries=1)
    c = providers.add("c", HttpError(402, "No credit."))
    outcome = await engine.run(WORKFLOW, model="a,b,c")
    assert [len(each.requests) for each in (a, b, c)] == [5, 2, 1]
    assert outcome.error["kind"] == "provider"
    assert all(word in outcome.error["message"] for word in ("'a'", "'b'", "No credit", "after 5 attempt"))

    c.respond = lambda request: Say("Done")
    assert (await engine.resume()).last_text == "Done"


async def test_with_every_model_down_a_scheduled_run_parks(engine, providers):
    providers.add("a", DOWN, max_retries=0)
    providers.add("b", HttpError(402), Say("Done"))
    assert (await engine.run(WORKFLOW, schedule="nightly")).status == "waiting"
    with later(minutes=11):
        assert (await engine.resume()).last_text == "Done"


async def test_a_model_is_not_asked_before_its_retry_after(engine, providers, no_backoff):
    a = providers.add("a", HttpError(429, headers={"retry-after": "7200"}), Say("Done"))
    b = providers.add("b", DOWN, max_retries=2)
    outcome = await engine.run(WORKFLOW)
    assert (len(a.requests), len(b.requests)) == (1, 3)
    assert outcome.status == "waiting" and outcome.waiting[0]["due"] - time.time() > 7000
    with later(hours=3):
        assert (await engine.resume()).last_text == "Done"


def long_work(project):
    for number in range(8):
        project.write(f"{number}.txt", f"{number} some words that fill the window up\n" * 230)
    return [reading(f"{number}.txt") for number in range(8)]


async def test_a_smaller_window_waits_while_the_larger_may_come_back(engine, project, providers, no_backoff):
    providers.add("a", *long_work(project), DOWN, Say("Done"))
    b = providers.add("b", Say("Unwanted"), window=16_000)
    assert (await engine.run(WORKFLOW)).last_text == "Done" and not b.requests


async def test_the_conversation_is_compacted_for_a_smaller_window(engine, project, providers):
    a = providers.add("a", *long_work(project), HttpError(402), protocol="anthropic")
    b = providers.add("b", lambda request: Say("Done" if request.tools else "SUMMARY"), window=16_000)
    assert (await engine.run(WORKFLOW)).last_text == "Done"
    assert a.requests[8].input_tokens > 16_000 and "SUMMARY" in str(b.requests[-1].body)


async def test_a_window_that_nothing_fits_does_not_keep_a_run_from_parking(engine, providers):
    providers.add("a", DOWN, max_retries=0)
    providers.add("b", Say("Unwanted"), window=1100)
    assert (await engine.run(WORKFLOW, schedule="nightly")).status == "waiting"


async def test_a_text_only_fallback_is_told_of_the_images(engine, providers):
    providers.add("a", reading("plot.png"), DOWN)
    b = providers.add("b", Say("Done"), images=False)
    assert (await engine.run(WORKFLOW)).last_text == "Done"
    assert b.requests[0].images == 0 and "cannot see images" in b.requests[0].tool_results[0]


async def test_gemini_takes_over_calls_that_it_did_not_sign(engine, providers):
    providers.add("a", reading("0.txt", "1.txt"), DOWN)
    providers.add("b", Say("Done"), model="gemini-3-pro")
    assert (await engine.run(WORKFLOW)).last_text == "Done"


async def test_each_phase_of_a_conversation_renders_its_model_anew(engine, providers):
    a, b = providers.add("a", Say("b")), providers.add("b", Say("Done"), protocol="responses")
    workflow = """
    inputs: {model: {type: string}}
    phases:
      - {id: one, agent: Go, conversation: chat, model: "{{ inputs.model }}"}
      - {id: two, agent: More, conversation: chat, model: "{{ [phases.one.text, 'a'] }}"}
    """
    assert (await engine.run(workflow, {"model": "a,b"})).last_text == "Done"
    assert len(a.requests) == 1 and b.requests[0].turn == 2


async def test_every_model_of_a_list_is_checked_first(engine, providers):
    a = providers.add("a", Say("Unwanted"))
    providers.add("b", Say("Unwanted"), price=None)
    with pytest.raises(UsageError, match=r"(?s)no model 'nope'.*OPENAI_API_KEY is not set"):
        await engine.run(WORKFLOW, model="a,nope,openai/gpt-6.2-sol")
    with pytest.raises(UsageError, match="price of mock-reasoner is unknown"):
        await engine.run(WORKFLOW, budget="usd=1")
    with pytest.raises(UsageError, match="`model` is 2, which is not text"):
        await engine.run("phases: [{id: work, agent: Go, model: '{{ 1 + 1 }}'}]")
    assert not a.requests
