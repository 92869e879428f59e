import pytest

from mewcode.base.errors import InvalidFile, UsageError

EDIT_THEN_THINK = """
    replies:
      - {phase: 1/edit, turns: [{calls: [{WriteFile: {file_path: one, content: "1"}}]}, done]}
      - phase: 2/edit
        turns:
          - {text: "%s", calls: [{WriteFile: {file_path: two, content: "2"}}]}
          - done
""" % ("long " * 12_000)


async def test_a_loop_ends_on_its_best_state(engine, repo):
    outcome = await engine.run("""
        phases:
          - id: climb
            loop:
              max: 4
              keep_if: phases.try.output > (kept.try.output or 0)
              phases:
                - id: try
                  run: cat value >> "$LOG"; echo $N | tee value; touch "file$N"
                  env: {N: "{{ [3, 2, 5, 4][iteration - 1] }}"}
                  output: true
        outputs:
          kept: "{{ phases.climb.results | map(attribute='kept') }}"
          scores: ["{{ phases.climb.kept.try.output }}", "{{ phases.try.output }}"]
          changed: "{{ run.changed }}"
    """)
    assert outcome.outputs == {
        "kept": [True, False, True, False],
        "scores": [5, 4],
        "changed": ["file3", "file5", "value"],
    }
    assert (repo.lines("value"), repo.lines("../log")) == (["5"], ["0", "3", "3", "5"])


@pytest.mark.parametrize("until", ["until: budget, ", ""])
async def test_an_iteration_that_the_budget_cuts_is_rolled_back_and_not_paid_twice(engine, repo, until):
    outcome = await engine.run(
        f"phases: [{{id: l, loop: {{{until}max: 2, keep_if: true, phases: [{{id: edit, execute: Go}}]}}}}]",
        budget="tokens=32k",  # Pays for the long reply, but not for sending it back.
        model=engine.script(EDIT_THEN_THINK),
    )
    assert (await engine.history()).get("result", "l/2/edit/turn/1/tool/0")
    assert outcome.status == ("succeeded" if until else "out_of_budget")
    assert (repo.lines("one"), repo.lines("two")) == (["1"], [])
    if not until:
        repo.write("other", "edited meanwhile")
        assert (await engine.resume(budget="tokens=1M")).status == "succeeded"
        assert (repo.lines("two"), repo.lines("other")) == (["2"], ["edited meanwhile"])
        assert len([each for each in (await engine.history()).records if each.kind == "reserve"]) == 4


@pytest.mark.exhaustive
@pytest.mark.parametrize(("option", "command"), [("", "false"), ("timeout: 2s, ", "sleep 60")])
async def test_a_failed_or_timed_out_iteration_is_rolled_back_and_can_be_resumed(
    engine, repo, option, command
):
    outcome = await engine.run(f"""
        phases:
          - {{id: l, {option}loop: {{max: 1, keep_if: true, phases: [
              {{id: edit, run: 'echo 1 > value; echo edit >> "$LOG"'}},
              {{id: check, run: '[ -e ../go ] || {command}'}}]}}}}
    """)
    assert (outcome.status, repo.lines("value")) == ("failed", ["0"])
    repo.write("../go", "")
    assert (await engine.resume()).status == "succeeded"
    assert (repo.lines("value"), repo.lines("../log")) == (["1"], ["edit"])


async def test_a_tolerated_failure_does_not_undo_later_items_on_resume(engine, repo):
    outcome = await engine.run("""
        phases:
          - id: each
            for_each:
              items: [bad, good, rejected, last]
              max_failures: 1
              keep_if: item != 'rejected'
              phases:
                - {id: edit, run: 'touch $X; [ $X != bad ]', env: {X: "{{ item }}"}}
                - {id: gate, if: item == 'last', ask: Go on}
        outputs: {changed: "{{ run.changed }}"}
    """)
    assert outcome.status == "waiting"
    assert (await engine.answer("yes")).outputs == {"changed": ["good", "last"]}


async def test_keep_if_needs_git_and_isolation_from_other_writers(engine):
    loop = "{id: l, loop: {keep_if: true, phases: [{id: a, run: 'true'}]}}"
    with pytest.raises(UsageError, match="needs a git repository"):
        await engine.run(f"phases: [{loop}]")
    for workflow in (
        f"phases: [{{id: p, parallel: [{loop}, {{id: b, run: 'true'}}]}}]",
        "phases: [{id: e, for_each: {items: [1], concurrency: 2, keep_if: true, phases: [{id: a, run: x}]}}]",
    ):
        with pytest.raises(InvalidFile, match="isolate: true"):
            await engine.run(workflow)


async def test_a_rolled_back_iteration_cannot_meet_the_condition(engine, repo):
    outcome = await engine.run("""
        phases:
          - id: l
            loop: {until: phases.fix.ok, keep_if: iteration == 2, phases: [{id: fix, run: echo fixed > value}]}
        outputs: {iterations: "{{ phases.l.iterations }}"}
    """)
    assert (outcome.outputs, repo.lines("value")) == ({"iterations": 2}, ["fixed"])


async def test_a_rollback_spares_what_a_person_did_while_the_run_was_parked(engine, repo):
    await engine.run("""
        phases:
          - id: l
            loop:
              max: 1
              keep_if: phases.q.text == 'yes'
              phases: [{id: edit, run: echo try > value}, {id: q, ask: Keep it}]
    """)
    repo.write("other", "mine")
    repo.write("new", "mine")
    await engine.answer("no")
    assert [repo.lines(name) for name in ("value", "other", "new")] == [["0"], ["mine"], ["mine"]]
