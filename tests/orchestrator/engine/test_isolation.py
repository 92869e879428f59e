import re
from pathlib import Path

import pytest

from support.repos import git


@pytest.mark.exhaustive
async def test_branches_do_not_see_each_other_and_only_successful_ones_are_merged(engine, repo):
    outcome = await engine.run("""
        phases:
          - id: all
            parallel:
              isolate: true
              phases:
                - {id: built, needs: slow, run: "cat slow > built; test ! -e quick"}
                - {id: slow, run: "sleep 0.3; test ! -e quick; echo s > slow"}
                - {id: quick, run: "touch quick"}
                - {id: broken, run: "touch broken; false", allow_failure: true}
        outputs: {changed: "{{ run.changed }}"}
    """)
    assert outcome.outputs == {"changed": ["built", "quick", "slow"]}
    assert repo.lines("built") == ["s"] and len(git(repo.path, "worktree", "list").splitlines()) == 1


@pytest.mark.exhaustive
async def test_a_conflict_fails_that_branch_keeps_its_work_and_resume_redoes_it_on_top(engine, repo):
    outcome = await engine.run("""
        phases:
          - id: all
            parallel:
              isolate: true
              phases:
                - {id: first, run: 'sleep 0.2; echo first >> value; echo first >> "$LOG"'}
                - {id: second, run: 'echo second >> value; touch extra'}
                - {id: third, run: 'touch third'}
        outputs: {ok: ["{{ phases.first.ok }}", "{{ phases.all.second.ok }}", "{{ phases.third.ok }}"]}
    """)
    assert (outcome.error["kind"], outcome.error["phase"]) == ("conflict", "all/second")
    assert outcome.outputs == {"ok": [True, False, True]} and "in value." in outcome.error["message"]
    kept = Path(re.search(r"kept in (.*)", outcome.error["message"])[1])
    assert (kept / "value").read_text() == "0\nsecond\n"
    assert repo.lines("value") == ["0", "first"] and not (repo.path / "extra").exists()
    assert (await engine.resume()).outputs == {"ok": [True, True, True]}
    assert (repo.lines("value"), repo.lines("../log")) == (["0", "first", "second"], ["first"])


@pytest.mark.exhaustive
async def test_items_merge_in_order_if_they_are_kept(engine, repo):
    outcome = await engine.run("""
        phases:
          - id: each
            for_each:
              items: [value, a, value, rejected]
              concurrency: 4
              isolate: true
              max_failures: 1
              keep_if: item != 'rejected'
              phases: [{id: edit, run: 'echo item$I > $X', env: {X: "{{ item }}", I: "{{ index }}"}}]
        outputs:
          kept: "{{ phases.each.results | map(attribute='kept') }}"
          failed: "{{ phases.each.failed | map(attribute='error.kind') }}"
          changed: "{{ run.changed }}"
    """)
    assert outcome.outputs == {
        "kept": [True, True, False, False],
        "failed": ["conflict"],
        "changed": ["a", "value"],
    }
    assert repo.lines("value") == ["item0"]


@pytest.mark.exhaustive
async def test_merges_wait_for_a_parked_branch(engine, repo):
    await engine.run("""
        phases:
          - id: all
            parallel:
              isolate: true
              phases:
                - {id: asks, loop: {max: 1, phases: [{id: a, run: touch a}, {id: q, ask: Go on}]}}
                - {id: b, run: 'touch b; echo b >> "$LOG"'}
        outputs: {changed: "{{ run.changed }}"}
    """)
    assert not (repo.path / "b").exists()
    assert (await engine.answer("yes")).outputs == {"changed": ["a", "b"]}
    assert repo.lines("../log") == ["b"]


@pytest.mark.parametrize(
    "phase",
    [
        "for_each: {items: [1], isolate: true, phases: %s}",
        "parallel: {isolate: true, phases: [{id: l, loop: {phases: %s}}]}",
    ],
)
async def test_a_branch_that_stops_the_run_is_merged(engine, repo, phase):
    body = "[{id: fix, run: echo fix > value}, {id: done, stop: Found it.}]"
    outcome = await engine.run(f"phases: [{{id: all, {phase % body}}}]")
    assert (outcome.message, repo.lines("value")) == ("Found it.", ["fix"])


@pytest.mark.exhaustive
async def test_a_failed_branch_keeps_its_work_and_sees_the_users_fix(engine, repo):
    await engine.run("""
        phases:
          - id: all
            for_each:
              items: [1]
              isolate: true
              phases: [{id: edit, run: echo once >> made}, {id: check, run: grep fixed value}]
    """)
    repo.write("value", "fixed")
    assert (await engine.resume()).status == "succeeded"
    assert (repo.lines("made"), repo.lines("value")) == (["once"], ["fixed"])
