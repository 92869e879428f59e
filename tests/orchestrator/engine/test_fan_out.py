import pytest


async def test_branches_run_together_and_wait_for_what_they_need(engine):
    outcome = await engine.run("""
        phases:
          - id: all
            timeout: 30s
            parallel:
              - {id: last, needs: [middle], set: {seen: "{{ phases.left.text }} {{ phases.right.text }}"}}
              - {id: middle, needs: [left, right], run: "true"}
              - {id: left, run: "touch l; until [ -e r ]; do sleep 0.01; done; echo L"}
              - {id: right, run: "touch r; until [ -e l ]; do sleep 0.01; done; echo R"}
        outputs: {nested: "{{ phases.all.last.output.seen }}", flat: "{{ phases.left.text }}"}
    """)
    assert outcome.outputs == {"nested": "L R", "flat": "L"}


async def test_a_failed_branch_lets_siblings_finish_and_resume_runs_only_the_rest(engine):
    outcome = await engine.run("""
        phases:
          - id: all
            parallel:
              - {id: bad, run: "echo bad >> marker; test -e fixed"}
              - {id: slow, run: "sleep 0.2; echo slow >> marker"}
              - {id: dependent, needs: bad, run: "echo dependent >> marker"}
        outputs: {statuses: ["{{ phases.slow.status }}", "{{ phases.all.dependent.status }}"]}
    """)
    assert (outcome.error["phase"], outcome.outputs) == ("all/bad", {"statuses": ["succeeded", "skipped"]})
    engine.project.write("fixed", "")
    assert (await engine.resume()).status == "succeeded"
    assert sorted(engine.project.lines("marker")) == ["bad", "bad", "dependent", "slow"]


async def test_results_keep_item_order_whatever_the_timing(engine):
    outcome = await engine.run("""
        phases:
          - id: each
            for_each:
              items: [0.3, 0.1, 0]
              as: delay
              concurrency: 3
              phases:
                - {id: nap, run: 'sleep "$D"; echo "$I"', env: {D: "{{ delay }}", I: "{{ index }}"}}
        outputs:
          items: "{{ phases.each.results | map(attribute='item') }}"
          texts: "{{ phases.each.results | map(attribute='nap.text') }}"
    """)
    assert outcome.outputs == {"items": [0.3, 0.1, 0], "texts": ["0", "1", "2"]}


async def test_concurrency_is_a_limit(engine):
    await engine.run("""
        phases:
          - id: each
            for_each:
              items: range(6)
              concurrency: 2
              phases: [{id: work, run: "echo 1 >> marker; sleep 0.05; echo -1 >> marker"}]
    """)
    steps = list(map(int, engine.project.lines("marker")))
    assert len(steps) == 12 and max(sum(steps[:end]) for end in range(12)) <= 2


FAILING = """
    inputs: {allowed: {type: integer}}
    phases:
      - id: each
        for_each:
          items: [a, B, c, D, e]
          max_failures: "{{ inputs.allowed }}"
          phases:
            - {id: work, run: 'echo $X >> marker; [[ $X == [ace] || -e fixed ]]', env: {X: "{{ item }}"}}
    outputs: {failed: "{{ phases.each.failed | map(attribute='index') }}"}
"""


async def test_failures_within_max_failures_are_listed(engine):
    outcome = await engine.run(FAILING, {"allowed": 2})
    assert (outcome.status, outcome.outputs) == ("succeeded", {"failed": [1, 3]})


async def test_past_max_failures_no_item_starts_until_the_run_is_resumed(engine):
    outcome = await engine.run(FAILING, {"allowed": 1})
    assert (outcome.status, engine.project.lines("marker")) == ("failed", list("aBcD"))
    engine.project.write("fixed", "")
    assert (await engine.resume()).outputs == {"failed": []}
    assert engine.project.lines("marker") == list("aBcDBDe")


async def test_items_of_a_skipped_phase_are_none_and_text_is_an_error(engine):
    outcome = await engine.run("""
        phases:
          - {id: source, if: false, run: "true", output: true}
          - {id: none, for_each: {items: phases.source.output.list, phases: [{id: a, run: "false"}]}}
          - {id: text, for_each: {items: "'abc'", phases: [{id: b, run: "true"}]}}
    """)
    assert outcome.error["phase"] == "text" and "must be a list" in outcome.error["message"]


@pytest.mark.parametrize(
    "phase",
    [
        "parallel: [{id: s, stop: Done.}, {id: t, run: exit 1}]",
        "for_each: {items: [1, 0], concurrency: 2, phases: [{id: t, run: exit $N, env: {N: '{{ item }}'}}, {id: s, stop: Done.}]}",
        "loop: {until: budget, phases: [{id: p, parallel: [{id: a, agent: Hi, if: iteration > 1}, {id: t, run: exit 1, if: iteration > 1}]}]}",
    ],
)
async def test_neither_a_stop_nor_a_spent_budget_hides_a_siblings_failure(engine, phase):
    outcome = await engine.run(
        f"phases: [{{id: all, {phase}}}]", budget="tokens=10", model=engine.script(["Hi."])
    )
    assert (outcome.status, outcome.error["kind"]) == ("failed", "command")
