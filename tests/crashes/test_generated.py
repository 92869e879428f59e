"""The crash rules hold for generated workflows, killed up to three times."""

import random
from itertools import count

import pytest

from crashes import workflows as parts
from crashes.rules import check
from crashes.trial import run_trial

LEAVES = [parts.command, parts.flaky, parts.worker, parts.thinker, parts.question]
QUICK_SEEDS, ALL_SEEDS = 4, 30


def generate(chance):
    documents, numbers = {}, count()

    def phase(depth, alone):
        """`alone` is false where another branch writes to the same files, which forbids a rollback."""
        name = f"p{next(numbers)}"
        if depth == 0:
            return chance.choice(LEAVES)(name)
        shape = chance.choice(["loop", "for_each", "parallel", "call"])
        isolate = chance.random() < 0.25
        if shape in ("for_each", "parallel"):
            alone = alone and isolate
        body = [phase(depth - 1, alone)]
        if shape == "parallel" or chance.random() < 0.3:
            body.insert(chance.randrange(2), phase(0, alone))
        if shape == "loop":
            options = (
                {"keep_if": f"iteration == {chance.randint(1, 2)}"} if alone and chance.random() < 0.6 else {}
            )
            return parts.loop(name, *body, max=2, **options)
        if shape == "for_each":
            return parts.for_each(name, ["a", "b"], *body, isolate=isolate)
        if shape == "parallel":
            return parts.parallel(name, *body, isolate=isolate)
        documents[name] = parts.workflow(
            *body, last=[parts.command("tidy")] * chance.randrange(2), outputs={}
        )
        return parts.call(name)

    main = parts.workflow(phase(chance.randint(2, 3), alone=True))
    return documents | {"main": main}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "seed",
    [pytest.param(seed, marks=[pytest.mark.exhaustive] * (seed >= QUICK_SEEDS)) for seed in range(ALL_SEEDS)],
)
def test_any_workflow_survives_any_kills(driver, tmp_path, seed):
    chance = random.Random(seed)
    documents = generate(chance)
    undisturbed = run_trial(driver, tmp_path, documents)
    assert undisturbed.outcome["status"] == "succeeded", undisturbed.outcome
    commits = undisturbed.outcome["commits"]
    for times in (1, 3):
        # The bound leaves room for branches that happen to share more commits this time.
        latest = max(2, commits * 3 // 4 // times)
        kills = [(chance.choice(["before", "after"]), chance.randint(2, latest)) for _ in range(times)]
        print("Killing", kills, "in", documents)
        trial = run_trial(driver, tmp_path, documents, kills)
        assert trial.sessions[0].killed
        check(trial, undisturbed)
