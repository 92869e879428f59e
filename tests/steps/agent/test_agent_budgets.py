"""Budgets hold by the server's own count."""

import json

import pytest

from support.model_server import Call, Cut, HttpError, Say, Stall

BRANCHES = json.dumps(
    {"phases": [{"id": "all", "parallel": [{"id": f"b{n}", "agent": f"Go {n}"} for n in range(20)]}]}
)
GROWING = """
phases:
  - id: work
    loop:
      %s
      stall: 0
      phases: [{id: step, agent: "Step {{ iteration }}", conversation: main}]
"""


def dollars(usage):
    fresh = usage.input_tokens - usage.cache_read_tokens - usage.cache_write_tokens
    cached = 0.1 * usage.cache_read_tokens + 2.5 * usage.cache_write_tokens
    return (2 * fresh + cached + 10 * usage.output_tokens) / 1e6


@pytest.mark.exhaustive
@pytest.mark.parametrize(("measure", "cap"), [("tokens", 200_000), ("usd", 1.0)])
async def test_twenty_branches_never_exceed_their_one_budget(engine, serve, measure, cap):
    def respond(request):
        call = Call("ReadFile", {"file_path": f"{request.turn}.txt"})
        return Say(calls=[call], output_tokens=request.output_limit, delay=0.02)

    server = serve(respond, max_output_tokens=2000)
    outcome = await engine.run(BRANCHES, budget=f"{measure}={cap}")
    billed = server.usage.tokens if measure == "tokens" else dollars(server.usage)
    assert outcome.status == "out_of_budget"
    assert 0.8 * cap <= billed <= cap
    assert getattr(outcome.usage, measure) == pytest.approx(billed)
    assert len({request.prompt for request in server.requests}) == 20


@pytest.mark.exhaustive
async def test_until_budget_uses_most_of_a_budget_worth_fifty_calls(engine, serve):
    def respond(request):
        return Say("Some output. " * 90)

    measured = serve(respond)
    await engine.run(GROWING % "max: 50")
    assert len(measured.requests) == 50
    cap = measured.usage.tokens

    server = serve(respond)
    outcome = await engine.run(GROWING % "until: budget", budget=f"tokens={cap}")
    assert (outcome.status, (await engine.result("work"))["reason"]) == ("succeeded", "budget")
    assert 0.8 * cap <= server.usage.tokens <= cap


async def test_a_cancelled_call_costs_cents_and_is_marked(engine, serve):
    server = serve(lambda request: Stall(Say("word " * 200)))
    outcome = await engine.interrupt_when(
        lambda: any(getattr(each, "channel", "") == "text" for each in engine.events),
        engine.run("phases: [{id: it, agent: Go.}]", budget="usd=1"),
    )
    assert dollars(server.usage) <= outcome.usage.usd < 0.15
    assert outcome.to_json()["usage"]["estimated_tokens"] == outcome.usage.tokens


@pytest.mark.exhaustive
@pytest.mark.parametrize("answer", [HttpError(504), Cut()])
async def test_an_outage_never_ends_until_budget_well(engine, serve, answer):
    server = serve(lambda request: answer)
    outcome = await engine.run(GROWING % "until: budget", budget="tokens=30k")
    assert (outcome.status, outcome.error["kind"]) == ("failed", "provider")
    assert "no further attempt" in outcome.error["message"] and server.usage.tokens <= outcome.usage.tokens


@pytest.mark.exhaustive
async def test_an_outage_that_outlasts_a_time_budget_is_the_providers(engine, serve):
    server = serve(lambda request: Say("Done.") if len(server.requests) < 2 else HttpError(503))
    await engine.run("phases: [{id: warm, agent: Go.}]")
    server.requests.clear()
    outcome = await engine.run(GROWING % "until: budget", budget="time=2s")
    assert (outcome.status, outcome.error["kind"]) == ("failed", "provider")


@pytest.mark.exhaustive
async def test_the_cap_holds_against_reasoning_that_is_billed_until_the_connection_closes(engine, serve):
    server = serve(lambda request: Stall(Say("Hm"), reasons_per_second=500))
    workflow = "phases: [{id: it, agent: Go., timeout: 1s, retry: 20}]"
    outcome = await engine.run(workflow, budget="tokens=30k")
    assert outcome.status == "out_of_budget" and server.usage.output_tokens > 500
    assert server.usage.tokens <= outcome.usage.tokens <= 30_000


async def test_an_outage_is_no_stall_even_if_its_phase_may_fail(engine, serve):
    server = serve(lambda request: HttpError(504), max_retries=0)
    step = {"id": "step", "execute": "Go.", "allow_failure": True}
    workflow = json.dumps({"phases": [{"id": "work", "loop": {"until": "budget", "phases": [step]}}]})
    assert (await engine.run(workflow, budget="usd=2")).error["kind"] == "provider"
    server.respond = lambda request: Say("Nothing to do.")
    assert (await engine.resume()).status == "succeeded"
