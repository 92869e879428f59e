"""Cycles that start by themselves."""

import asyncio
import time

import pytest

from mewcode.base import paths
from mewcode.journal.sqlite import SqliteStore
from mewcode_steps.evolution import background
from support.evolution import JOB, RUNS, SKILL, Evolving, needs_sandbox

AUTO = {"auto_trigger": True, "min_traces_to_trigger": 3}


def said(outcome):
    return [notice.message for notice in outcome.notices if "evolution cycle" in notice.message]


async def ended_cycle():
    store = SqliteStore(paths.home())
    try:
        patience = time.monotonic() + 120
        while time.monotonic() < patience:
            cycles = [entry for entry in await store.entries() if entry.workflow == "evolve"]
            if cycles and cycles[0].status != "running" and not await store.is_owned(cycles[0].id):
                (cycle,) = cycles
                return cycle
            await asyncio.sleep(0.1)
        pytest.fail((paths.home() / "evolution" / "background.log").read_text())
    finally:
        await store.close()


@pytest.mark.exhaustive
async def test_enough_runs_start_one_cycle_of_its_own(engine):
    evolving = Evolving(engine, in_git=False)
    evolving.configure(AUTO)
    second, third = await evolving.fail(RUNS[:2]), await evolving.fail(RUNS[2:])
    cycle = await ended_cycle()

    assert said(second) == []
    assert cycle.id in said(third)[0] and "$5" in said(third)[0]
    assert third.usage.tokens == pytest.approx(second.usage.tokens, rel=0.02)
    assert (cycle.status, evolving.states()) == ("succeeded", {SKILL: "candidate"})
    assert said(await evolving.fail(["job-4"])) == []


@needs_sandbox
@pytest.mark.exhaustive
async def test_neither_a_cycle_nor_its_forks_start_another(engine):
    evolving = Evolving(engine)
    await evolving.fail(RUNS[:2])
    evolving.configure(AUTO | {"min_traces_to_trigger": 1})
    await evolving.fail(RUNS[2:])
    engine.run_id = (await ended_cycle()).id
    assert evolving.states() == {SKILL: "active"}
    assert (await engine.history()).under("", "notice") == []


@pytest.mark.parametrize(
    ("evolution", "settings"),
    [({"auto_trigger": False}, {}), ({"enabled": False}, {}), ({}, {"allow_self_evolution": False})],
)
async def test_each_switch_turns_it_off(engine, evolution, settings):
    evolving = Evolving(engine, in_git=False)
    evolving.configure(AUTO | {"min_traces_to_trigger": 1} | evolution, **settings)
    assert said(await evolving.fail(RUNS[:1])) == []


async def test_a_cycle_that_cannot_start_does_not_fail_the_run(engine, monkeypatch):
    evolving = Evolving(engine, in_git=False)
    evolving.configure(AUTO | {"min_traces_to_trigger": 1})
    engine.project.write("answer.txt", "42\n")
    monkeypatch.setattr(background.sys, "executable", str(engine.project.path / "missing"))
    outcome = await engine.run(JOB, model=evolving.model)
    assert outcome.status == "succeeded"
    assert "is due, but was not started" in said(outcome)[0]
    assert (await evolving.cycle()).status == "succeeded"
