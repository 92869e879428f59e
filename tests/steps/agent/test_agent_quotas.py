import time

import pytest

from support.clock import later
from support.model_server import HttpError, Say

WORKFLOW = "phases: [{id: work, agent: Go}]"


@pytest.mark.exhaustive
async def test_a_long_retry_after_parks_the_run_until_it_is_due(engine, serve):
    server = serve(HttpError(429, headers={"retry-after": "7200"}), Say("Done"), protocol="chat")
    outcome = await engine.run(WORKFLOW)
    assert outcome.exit_code == 3 and 7000 < outcome.waiting[0]["due"] - time.time() <= 7200
    assert (await engine.resume()).status == "waiting" and len(server.requests) == 1
    with later(hours=2, minutes=1):
        assert (await engine.resume()).last_text == "Done"


async def test_an_outage_parks_a_scheduled_run_and_fails_one_started_by_hand(engine, serve):
    serve(HttpError(503), HttpError(503), Say("Done"), protocol="chat", max_retries=0)
    assert (await engine.run(WORKFLOW)).error["kind"] == "provider"
    assert (await engine.run(WORKFLOW, schedule="nightly")).status == "waiting"
    with later(minutes=11):
        assert (await engine.resume()).last_text == "Done"
