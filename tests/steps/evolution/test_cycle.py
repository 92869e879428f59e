"""A cycle as a run: refused, killed, resumed, held to its budget, and alone."""

import asyncio
import json
import time
from contextlib import asynccontextmanager

import pytest

from mewcode.base import paths
from mewcode.base.errors import UsageError
from mewcode.journal.history import History
from mewcode.journal.sqlite import SqliteStore
from mewcode_steps.evolution.turns import digest_of, taking_turn
from support.evolution import RUNS, SKILL, Evolving, needs_sandbox, writes

FORKS = "evaluate/0/forks"


@asynccontextmanager
async def opened(folder):
    store = SqliteStore(folder)
    try:
        yield store
    finally:
        await store.close()


async def killed_in_the_second_fork(evolving):
    """Its agent has written the answer, and waits for the model's last reply. Returns what that fork used."""
    evolving.script(advised=[writes("answer.txt"), {"text": "Done.", "delay": "1h"}])
    await evolving.fail()
    process = evolving.project.start("flow", "run", "evolve", "--run-id", "cycle", "--model", evolving.model)
    bench = paths.home() / "evolution" / digest_of(str(evolving.project.path.resolve()))
    try:
        patience = time.monotonic() + 120
        while not (fork := await waiting_fork(bench)):
            assert process.poll() is None and time.monotonic() < patience
            await asyncio.sleep(0.1)
    finally:
        process.kill()
        process.communicate()
    evolving.script()
    return fork.spending.spent().tokens


async def waiting_fork(bench):
    if not list(paths.home().glob("worktrees/trial-*/*/answer.txt")):
        return None
    async with opened(bench) as store:
        entry = next(each for each in await store.entries() if each.id.startswith("trial-"))
        fork = History(entry, await store.read(entry.id))
    return fork if fork.get("reserve", "work/turn/2/model") else None


@pytest.mark.parametrize(
    ("settings", "remedy"),
    [
        ({"allow_self_evolution": False}, "allow_self_evolution: true"),
        ({"evolution": {"enabled": False}}, "paused"),
    ],
)
async def test_it_refuses_when_it_is_off(engine, settings, remedy):
    evolving = Evolving(engine, in_git=False)
    evolving.configure(**settings)
    with pytest.raises(UsageError, match=remedy):
        await evolving.cycle()


@pytest.mark.exhaustive
async def test_a_cycle_waits_for_no_running_one_and_can_be_resumed_after_it(engine):
    evolving = Evolving(engine, in_git=False)
    async with opened(paths.home()) as store:
        first = await evolving.cycle()
        async with taking_turn(store, str(engine.project.path.resolve()), first.run_id):
            second = await evolving.cycle()
    assert second.status == "failed"
    assert f"mewcode flow watch {first.run_id}" in second.error["message"]
    assert (await engine.resume()).status == "succeeded"


@needs_sandbox
@pytest.mark.exhaustive
async def test_a_killed_cycle_holds_others_off_and_resumes_without_repeating_work(engine):
    evolving = Evolving(engine)
    used = await killed_in_the_second_fork(evolving)
    assert "mewcode flow resume cycle" in (await evolving.cycle()).error["message"]

    engine.run_id = "cycle"
    before = await engine.history()
    outcome = await engine.resume()

    assert (outcome.status, evolving.states(), evolving.leftovers()) == ("succeeded", {SKILL: "active"}, [])
    after = await engine.history()
    for finished in ("classify", "drafts", f"{FORKS}/0/without"):
        assert after.spending.spent(finished) == before.spending.spent(finished)
        assert after.spending.spent(finished).tokens > 0
    begun = [record for record in after.records if record.kind == "intent" and "fork" in record.data]
    assert len(begun) == 2 * len(RUNS)
    # The call that was cut off is paid for, and yet does not count against the skill.
    first, second, _ = (pair["with"]["tokens"] for pair in evolving.evaluation()["forks"])
    assert abs(first - second) < second / 50
    assert used < after.spending.spent(f"{FORKS}/0/with_skill").tokens < used + first


@needs_sandbox
@pytest.mark.exhaustive
async def test_the_next_cycle_tidies_up_after_one_that_was_killed_and_cancelled(engine):
    evolving = Evolving(engine)
    await killed_in_the_second_fork(evolving)
    assert evolving.leftovers()
    engine.project.run("flow", "cancel", "cycle")
    assert (await evolving.cycle()).outputs["kept"] == [SKILL]
    assert evolving.leftovers() == []


@needs_sandbox
@pytest.mark.exhaustive
@pytest.mark.parametrize(("budget", "raised"), [("tokens=20k", "tokens=1M"), ("usd=0.02", "usd=1")])
async def test_forks_cannot_exceed_the_budget_and_are_not_judged_by_it(engine, budget, raised):
    evolving = Evolving(engine)
    await evolving.fail()
    outcome = await evolving.cycle(budget)

    assert outcome.status == "out_of_budget"
    assert (await engine.history()).spending.spent(FORKS).tokens > 0
    assert outcome.usage.tokens <= 20_000
    assert (evolving.states(), evolving.leftovers()) == ({SKILL: "candidate"}, [])
    assert (await engine.resume(budget=raised)).outputs["kept"] == [SKILL]
    assert "3 of 3 runs passed with it and 0 without" in json.dumps(evolving.evaluation())


async def test_a_run_that_called_a_cycle_holds_no_other_off(engine):
    evolving = Evolving(engine, in_git=False)
    await evolving.fail()
    caller = """
    budget: {tokens: 1M}
    phases: [{id: first, call: evolve}, {id: second, call: evolve}, {id: more, ask: "More?"}]
    """
    assert (await engine.run(caller, model=evolving.model)).status == "waiting"
    assert [(await engine.result(each))["output"]["written"] for each in ("first", "second")] == [[SKILL], []]
    assert (await evolving.cycle()).status == "succeeded"


@needs_sandbox
@pytest.mark.exhaustive
async def test_cancelling_a_cycle_removes_the_fork_that_is_at_work(engine):
    evolving = Evolving(engine)
    evolving.script(advised=[writes("answer.txt"), {"text": "Done.", "delay": "1h"}])
    await evolving.fail()
    cycle = asyncio.create_task(evolving.cycle(run_id="cycle"))
    while not (cycle.done() or list(paths.home().glob("worktrees/trial-*/*/answer.txt"))):
        await asyncio.sleep(0.05)
    await asyncio.to_thread(engine.project.run, "flow", "cancel", "cycle")
    assert (await cycle).status == "cancelled"
    assert (evolving.states(), evolving.leftovers()) == ({SKILL: "candidate"}, [])


@needs_sandbox
@pytest.mark.exhaustive
async def test_a_time_budget_cuts_a_fork_off_and_removes_it(engine):
    evolving = Evolving(engine)
    evolving.script(advised=[{"text": "Done.", "delay": "1h"}])
    await evolving.fail()
    assert (await evolving.cycle("time=10s")).status == "out_of_budget"
    assert evolving.leftovers() == []
    assert "active" not in evolving.states().values()
