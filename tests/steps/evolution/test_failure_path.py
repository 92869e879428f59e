"""Whole cycles on real runs, forks, worktrees and sandboxes. Only the model is scripted."""

import json

import pytest

from mewcode.base import paths
from mewcode.journal.sqlite import SqliteStore
from support.evolution import ADVICE, ERROR, JOB, RUNS, SKILL, Evolving, draft, git, needs_sandbox, writes

pytestmark = needs_sandbox


@pytest.fixture
def evolving(engine):
    return Evolving(engine)


def outcomes(evolving):
    return [(pair["without"]["outcome"], pair["with"]["outcome"]) for pair in evolving.evaluation()["forks"]]


@pytest.mark.exhaustive
async def test_a_helpful_skill_is_kept(evolving):
    await evolving.fail()
    outcome = await evolving.cycle()

    assert (outcome.status, outcome.outputs["kept"]) == ("succeeded", [SKILL]), outcome
    assert "3 of 3 runs passed with it and 0 without" in outcome.printed
    assert evolving.states() == {SKILL: "active"}
    assert all(f'{run}: "{ERROR}"' in evolving.library.text_of(SKILL) for run in RUNS)
    assert outcomes(evolving) == [("failed", "passed")] * 3
    forks = sum(arm["tokens"] for pair in evolving.evaluation()["forks"] for arm in pair.values())
    assert (await evolving.engine.history()).spending.spent("evaluate").tokens == forks > 0
    assert evolving.leftovers() == []
    assert git(evolving.project, "status", "--porcelain") == ""
    store = SqliteStore(paths.home())
    assert {entry.id for entry in await store.entries()} == {*RUNS, outcome.run_id}
    await store.close()

    again = await evolving.cycle()
    assert (again.status, again.usage.tokens) == ("succeeded", 0)


@pytest.mark.exhaustive
async def test_a_useless_skill_is_rolled_back_and_not_written_again(evolving):
    evolving.script(drafted=draft("Try harder."))
    await evolving.fail()
    outcome = await evolving.cycle()

    assert outcome.outputs["rolled_back"] == [SKILL]
    assert "success did not rise. 0 of 3 runs passed" in outcome.printed
    assert evolving.states() == {}
    assert not evolving.library.file_of(SKILL).exists()
    assert "Try harder." in evolving.library.records(event="rolled_back")[0].data["text"]
    assert (await evolving.cycle()).usage.tokens == 0


@pytest.mark.exhaustive
async def test_a_skill_is_not_rolled_back_for_costing_more_than_giving_up(evolving):
    evolving.script(advised=[{"calls": [{"ListDir": {}}]}, writes("answer.txt"), "Done."])
    await evolving.fail()
    await evolving.cycle()

    assert outcomes(evolving) == [("failed", "passed")] * 3
    assert evolving.states() == {SKILL: "active"}


@pytest.mark.exhaustive
async def test_a_fork_starts_from_the_files_of_its_run(evolving):
    await evolving.fail()
    evolving.project.write("answer.txt", "42\n")
    await evolving.cycle()
    assert outcomes(evolving) == [("failed", "passed")] * 3


@pytest.mark.exhaustive
async def test_stopping_before_the_check_is_no_success(evolving):
    stop = "  - {id: idle, if: not phases.work.changed, stop: Nothing to do.}\n  - id: check"
    evolving.script(advised=["There is nothing to do."])
    await evolving.fail(workflow=JOB.replace("  - id: check", stop))
    await evolving.cycle()
    assert evolving.evaluation()["forks"][0]["with"]["reason"] == "The check 'check' did not pass."
    assert evolving.states() == {}


@pytest.mark.exhaustive
async def test_a_fork_reaches_nothing_outside_but_is_still_guarded(evolving, tmp_path):
    outside = tmp_path / "outside"
    outside.mkdir()
    later = f"""
  - {{id: deploy, run: "touch {outside}/deployed", allow_failure: true}}
  - {{id: note, remember: {{done: true}}}}
  - {{id: report, publish: {{file: {{path: "{outside}/report.md", content: Done.}}}}}}
defaults: {{memory: learn, permissions: {{mode: bypass}}}}
"""
    attempts = [
        {"WriteFile": {"file_path": str(outside / "written"), "content": "x"}},
        {"Bash": {"command": f"touch {outside}/touched"}},
        *writes("answer.txt")["calls"],
    ]
    lesson = {"phase": "~memory", "when": "Advised", "turns": [{"text": "x", "delay": "1h"}]}
    evolving.script(lesson, advised=[{"calls": attempts}, "Advised."])
    await evolving.fail(workflow=JOB + later)
    hooks = [
        {
            "id": name,
            "event": event,
            "action_type": "command",
            "command": f"touch {outside}/{name}",
        }
        for name, event in (("guard", "pre_tool_use"), ("after", "post_tool_use"))
    ]
    evolving.configure({"token_increase_threshold": 5}, hooks=hooks, sandbox_paths={"write": [str(outside)]})
    await evolving.cycle(budget="time=5m")

    assert evolving.states() == {SKILL: "active"}
    assert [file.name for file in outside.iterdir()] == ["guard"]
    store = SqliteStore(paths.home())
    assert await store.read_state(f"workflow job in {evolving.project.path.resolve()}") == {}
    await store.close()


@pytest.mark.exhaustive
async def test_forks_that_come_to_no_result_leave_a_candidate_for_the_next_cycle(evolving):
    await evolving.fail()
    script = evolving.project.path.parent / "script.yaml"
    whole = script.read_text()
    replies = [each for each in json.loads(whole)["replies"] if each["phase"] != "work"]
    script.write_text(json.dumps({"replies": replies}))
    outcome = await evolving.cycle()
    assert "stays a candidate: 0 runs came to a result" in outcome.printed
    assert (evolving.states(), evolving.leftovers()) == ({SKILL: "candidate"}, [])

    script.write_text(whole)
    assert (await evolving.cycle()).outputs == {
        "traces": 3,
        "written": [],
        "kept": [SKILL],
        "rolled_back": [],
    }


@pytest.mark.exhaustive
async def test_a_skill_that_no_agent_got_is_not_judged_nor_paid_for_twice(evolving):
    await evolving.fail(workflow=JOB.replace("down.}", "down., skills: []}"))
    outcome = await evolving.cycle()
    assert "stays a candidate: 0 runs came to a result, not 3 (No agent could load" in outcome.printed

    again = await evolving.cycle()
    assert (again.status, again.usage.tokens, evolving.states()) == ("succeeded", 0, {SKILL: "candidate"})


@pytest.mark.exhaustive
async def test_cycles_that_each_afford_some_forks_come_to_a_verdict_together(evolving):
    await evolving.fail()
    endings = []
    while "succeeded" not in endings and len(endings) < 8:
        endings.append((await evolving.cycle("tokens=20k")).status)
    assert (endings[0], endings[-1], evolving.states()) == ("out_of_budget", "succeeded", {SKILL: "active"})


async def test_a_run_without_a_check_cannot_judge(evolving):
    only_agent = "{name: job, budget: {tokens: 1M}, phases: [{id: work, execute: Answer., max_turns: 1}]}"
    evolving.script(drafted=draft(ADVICE, quote="had not finished after 1 turns"))
    await evolving.fail(workflow=only_agent)
    outcome = await evolving.cycle()
    assert "job-1 cannot be evaluated: it has no check after its agent" in outcome.printed
    assert evolving.states() == {SKILL: "candidate"}
