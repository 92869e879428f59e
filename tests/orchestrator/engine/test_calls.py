import pytest

from mewcode.base.errors import InvalidFile

CHILD = """
    inputs: {version: {type: string}, gate: {default: false}}
    phases:
      - {id: mark, run: "echo child >> marker"}
      - {id: gate, if: inputs.gate, ask: "Ship {{ inputs.version }}?", choices: [yes, no]}
      - {id: done, stop: Early.}
      - {id: never, run: "false"}
    finally: [{id: last, run: "echo last >> marker"}]
    outputs: {version: "{{ inputs.version }}", answer: "{{ phases.gate.text }} {{ phases.gate.note }}"}
"""


async def test_a_child_has_its_own_scope_and_its_stop_ends_only_itself(engine):
    engine.project.write("../child.yaml", CHILD)
    outcome = await engine.run("""
        phases:
          - {id: mark, call: child, with: {version: 1.10}}
          - {id: after, run: "echo after >> marker"}
        outputs: {version: "{{ phases.mark.output.version }}"}
    """)
    assert outcome.outputs == {"version": "1.10"}
    assert engine.project.lines("marker") == ["child", "last", "after"]


async def test_a_question_in_a_child_parks_the_run_and_the_journaled_child_goes_on(engine):
    child = engine.project.write("../child.yaml", CHILD)
    outcome = await engine.run("""
        phases: [{id: ship, call: child.yaml, with: {version: "2", gate: true}}]
        outputs: {answer: "{{ phases.ship.output.answer }}"}
    """)
    assert (outcome.status, outcome.exit_code) == ("waiting", 3)
    assert outcome.waiting == [
        {"phase": "ship/gate", "text": "Ship 2?", "choices": ["yes", "no"], "due": None}
    ]
    child.unlink()
    assert (await engine.answer("YES", note="carefully")).outputs == {"answer": "yes carefully"}
    assert engine.project.lines("marker") == ["child", "last"]


async def test_a_childs_fail_and_own_budget_fail_the_calling_phase(engine):
    engine.project.write("../failing.yaml", "phases: [{id: a, fail: No good.}]")
    engine.project.write("../poor.yaml", "budget: {tokens: 10}\nphases: [{id: a, agent: Hi}]")
    outcome = await engine.run(
        """
        phases:
          - {id: a, call: failing, allow_failure: true}
          - {id: b, call: poor, budget: {tokens: 1M}, allow_failure: true}
        outputs: {errors: ["{{ phases.a.error.message }}", "{{ phases.b.error.kind }}"]}
        """,
        model=engine.script(["Hello."]),
    )
    assert outcome.outputs == {"errors": ["No good.", "budget"]}


async def test_one_ledger_covers_ten_children(engine):
    engine.project.write("../talk.yaml", "phases: [{id: a, agent: Hi, tools: []}]")
    outcome = await engine.run(
        "phases: [{id: each, for_each: {items: range(10), concurrency: 10, phases: [{id: one, call: talk}]}}]",
        budget="tokens=5000",
        model=engine.script(["Hello."]),
    )
    assert outcome.status == "out_of_budget" and 0 < outcome.usage.tokens <= 5000
    assert (await engine.resume(budget="tokens=1M")).status == "succeeded"
    assert len([record for record in (await engine.history()).records if record.kind == "reserve"]) == 10


@pytest.mark.parametrize(
    ("phase", "message"),
    [
        ("call: workflow", "ends up calling itself"),
        ("call: nowhere", "no file or workflow named 'nowhere'"),
        ("call: child", "needs the input 'version'"),
        ("call: child, with: {version: 1, gaet: true}", "Did you mean 'gate'?"),
        ("call: child, with: {version: 1, gate: maybe}", "true or false"),
        ("call: broken", "broken.yaml:1"),
    ],
)
async def test_bad_calls_are_found_before_the_run(engine, phase, message):
    engine.project.write("../child.yaml", CHILD)
    engine.project.write("../broken.yaml", "phases: [{id: a, rnu: x}]")
    with pytest.raises(InvalidFile) as error:
        await engine.run(f"phases: [{{id: a, {phase}}}]")
    assert message in str(error.value)
