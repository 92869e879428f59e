"""Classification, citations and the verdict. These runs are outside git, so nothing is forked."""

import pytest

from mewcode_steps.evolution.failure.classifier import recurring
from mewcode_steps.evolution.failure.decisions import weigh
from support.evolution import RUNS, SKILL, Evolving, draft, pattern


@pytest.fixture
def evolving(engine):
    return Evolving(engine, in_git=False)


async def test_two_failures_cost_no_model_call(evolving):
    await evolving.fail(RUNS[:2])
    outcome = await evolving.cycle()
    assert (outcome.status, outcome.usage.tokens, evolving.states()) == ("succeeded", 0, {})


async def test_the_same_failures_are_sorted_once_until_there_is_a_new_one(evolving):
    evolving.script(patterns=[pattern(RUNS[:2])])
    await evolving.fail()
    assert "0 patterns in 3 failures" in (await evolving.cycle()).printed
    assert (await evolving.cycle()).usage.tokens == 0
    await evolving.fail(["job-4"])
    assert "0 patterns in 4 failures" in (await evolving.cycle()).printed


async def test_what_has_no_snapshot_stays_a_candidate(evolving):
    await evolving.fail()
    assert "job-1 cannot be evaluated: it has no snapshot" in (await evolving.cycle()).printed
    await evolving.cycle()
    assert evolving.states() == {SKILL: "candidate"}
    assert [each.data["verdict"] for each in evolving.library.records(event="evaluation")] == ["unevaluated"]


@pytest.mark.parametrize(
    ("drafted", "fault"),
    [
        (draft(runs=[*RUNS, "job-9"]), '"job-9" is not a run of this pattern'),
        (draft(quote="The disk was full, it seems"), "do not hold the quoted passage"),
        (draft(quote="42"), "too short"),
        (draft(runs=[RUNS[0]] * 3), "Fewer than 3 different runs"),
    ],
)
async def test_a_skill_whose_citations_do_not_hold_is_refused(evolving, drafted, fault):
    evolving.script(drafted=drafted)
    await evolving.fail()
    outcome = await evolving.cycle()
    assert fault in outcome.printed
    assert (outcome.status, evolving.states()) == ("succeeded", {})
    assert len(evolving.library.records(event="refused")) == 1


async def test_the_writer_may_correct_its_citations_once(evolving):
    corrected = {"phase": "~write", "when": "Your draft was refused", "turns": [draft()]}
    evolving.script(corrected, drafted=draft(runs=RUNS[:1]))
    await evolving.fail()
    assert (await evolving.cycle()).outputs["written"] == [SKILL]


def test_an_occurrence_is_a_real_run_counted_once():
    failures = [*RUNS, "job-4", "job-5"]
    assert recurring([pattern(["job-1", "job-1", "job-2", "invented"])], failures) == []
    found = recurring([pattern(RUNS), pattern(failures[2:], "other")], failures)
    assert [(each["name"], each["runs"]) for each in found] == [("wrong-file", RUNS)]


def pair(before, after, tokens=100):
    return {
        "without": {"outcome": before, "tokens": 100, "reason": ""},
        "with": {"outcome": after, "tokens": tokens, "reason": ""},
    }


@pytest.mark.parametrize(
    ("forks", "verdict"),
    [
        ([pair("failed", "passed", 1000)] * 3, "kept"),
        ([pair("passed", "passed", 344), *[pair("failed", "passed", 344)] * 2], "kept"),
        ([pair("passed", "passed", 346), *[pair("failed", "passed", 346)] * 2], "rolled_back"),
        ([pair("passed", "passed", 50)] * 3, "rolled_back"),
        ([pair("failed", "passed"), pair("passed", "failed"), pair("failed", "failed")], "rolled_back"),
        ([pair("unknown", "passed"), *[pair("failed", "failed")] * 3], "rolled_back"),
        ([pair("unknown", "passed"), *[pair("failed", "passed")] * 2], "unevaluated"),
    ],
)
def test_the_verdict(forks, verdict):
    assert weigh(forks, 0.15)[0] == verdict
