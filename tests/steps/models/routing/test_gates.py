"""The circuit breaker, and the cap on calls in flight."""

import asyncio
import threading
from itertools import count
from types import SimpleNamespace

import pytest

from mewcode.base import paths
from mewcode.config.settings import BreakerSettings
from mewcode.journal.sqlite import SqliteStore
from mewcode_steps.models.protocol import ModelError
from mewcode_steps.models.routing.gate import Gate
from support.model_server import HttpError, Say

DOWN = HttpError(503)
SIX = "{id: all, for_each: {items: [1, 2, 3, 4, 5, 6], concurrency: 6, phases: [{id: work, agent: Go}]}}"
THREE_THEN_SIX = f"""
phases:
  - {{id: first, for_each: {{items: [1, 2, 3], concurrency: 1, phases: [{{id: early, agent: Early}}]}}}}
  - {SIX}
"""


async def fail(gate, kind="transient"):
    with pytest.raises(ModelError):
        async with gate.attempt("m"):
            raise ModelError(kind, "Down.")


async def test_an_open_breaker_sends_other_agents_straight_to_the_fallback(engine, providers):
    a = providers.add("a", DOWN, circuit_breaker={"cooldown": "1h"})
    b = providers.add("b", Say("Done"))
    assert (await engine.run(THREE_THEN_SIX, model="a,b")).status == "succeeded"
    assert (len(a.requests), len(b.requests)) == (3, 9)


async def test_exactly_one_call_probes_while_the_others_use_the_fallback(engine, providers):
    others_served = threading.Event()

    def recovering(request):
        if "Early" in request.prompt:
            return DOWN
        assert others_served.wait(60)
        return Say("Back")

    def standing_in(request):
        if len(b.requests) == 3 + 5:
            others_served.set()
        return Say("Done")

    a, b = providers.add("a", recovering, circuit_breaker={"cooldown": 0}), providers.add("b", standing_in)
    assert (await engine.run(THREE_THEN_SIX, model="a,b")).status == "succeeded"
    assert (len(a.requests), len(b.requests)) == (3 + 1, 3 + 5)


async def test_calls_with_no_fallback_share_the_fate_of_the_probe():
    gate = Gate(BreakerSettings(failures=1), None)
    await fail(gate)
    with pytest.raises(ModelError):
        async with gate.attempt("m"):
            same, other = (asyncio.create_task(gate.await_probe(name)) for name in ("m", "other"))
            await asyncio.sleep(0)
            raise ModelError("transient", "Still down.", billed=True, retry_after=9)
    await other
    with pytest.raises(ModelError, match="Still down") as shared:
        await same
    assert (shared.value.retry_after, shared.value.billed) == (9, False)


async def test_a_cancelled_probe_hands_over_and_a_reply_closes_the_breaker():
    gate = Gate(BreakerSettings(failures=1, cooldown=0), None)
    await fail(gate)
    with pytest.raises(asyncio.CancelledError):
        async with gate.attempt("m"):
            assert not gate.invites("m")
            raise asyncio.CancelledError
    assert gate.is_open and gate.invites("m")
    async with gate.attempt("m"):
        pass
    assert not gate.is_open


async def test_a_long_outage_is_probed_less_and_less_often(monkeypatch):
    clock = SimpleNamespace(now=0, monotonic=lambda: clock.now)
    monkeypatch.setattr("mewcode_steps.models.routing.gate.time", clock)
    gate = Gate(BreakerSettings(failures=1, cooldown=10), None)
    for wait in (10, 20, 40, 80, 160, 160):
        await fail(gate)
        clock.now += wait - 1
        assert not gate.invites("m")
        clock.now += 1
        assert gate.invites("m")


async def test_only_transient_failures_in_a_row_open_the_breaker():
    gate = Gate(BreakerSettings(failures=2), None)
    for kind in ("transient", "overflow", "transient", "rejected", "transient"):
        await fail(gate, kind)
        assert not gate.is_open
    await fail(gate)
    assert gate.is_open


async def test_everyone_gets_through_an_outage_of_the_only_model(engine, providers, no_backoff):
    providers.add("a", *[DOWN] * 8, Say("Done"), max_concurrent_calls=2, max_retries=20)
    assert (await engine.run(f"phases: [{SIX}]")).status == "succeeded"


async def most_reservations_at_once(engine):
    store = SqliteStore(paths.home())
    try:
        records = await store.read(engine.run_id)
    finally:
        await store.close()
    held = most = 0
    for record in records:
        held += {"reserve": 1, "settle": -1}.get(record.kind, 0)
        most = max(most, held)
    return most


async def test_calls_over_the_cap_wait_without_a_reservation(engine, providers):
    pair, numbers = threading.Barrier(2, timeout=60), count(1)

    def reply(request):
        # The first goes alone, to fill the cache, which leaves the last without a partner.
        if next(numbers) not in (1, 6):
            pair.wait()
        return Say("Done")

    a = providers.add("a", reply, max_concurrent_calls=2)
    outcome = await engine.run(f"phases: [{SIX}]", budget="usd=50")
    assert outcome.status == "succeeded" and len(a.requests) == 6
    assert await most_reservations_at_once(engine) == 2


async def test_a_cap_and_a_tight_budget_do_not_deadlock(engine, providers):
    providers.add("a", Say("Done"), max_concurrent_calls=2, price={"input": 0, "output": 100})
    outcome = await engine.run(f"phases: [{SIX}]", budget="usd=1")
    assert outcome.status == "succeeded" and await most_reservations_at_once(engine) == 1
