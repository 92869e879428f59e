import pytest

from mewcode.base.errors import UsageError


async def test_a_failed_run_retries_only_what_failed(engine):
    await engine.run("""
        phases:
          - {id: soft, run: "echo soft >> marker; false", allow_failure: true}
          - id: repeat
            loop:
              max: 3
              phases:
                - {id: a, run: 'echo a$N >> marker', env: {N: "{{ iteration }}"}}
                - {id: b, run: 'echo b$N >> marker; [[ $N != 2 || -e fixed ]]', env: {N: "{{ iteration }}"}}
        finally: [{id: last, run: "echo last >> marker"}]
    """)
    engine.project.write("fixed", "")
    engine.project.write("../workflow.yaml", "not: the journaled definition")
    assert (await engine.resume()).status == "succeeded"
    assert " ".join(engine.project.lines("marker")) == "soft a1 b1 a2 b2 last b2 a3 b3 last"
    assert (await engine.resume()).status == "succeeded"
    assert len(engine.project.lines("marker")) == 10


async def test_the_item_list_is_the_journaled_one(engine):
    engine.project.write("list", '["a", "b", "c"]')
    session = engine.run("""
        phases:
          - {id: source, run: cat list, output: true}
          - id: each
            for_each:
              items: phases.source.output
              phases:
                - {id: work, run: 'echo $X >> marker; [[ $X != b || -e go ]] || sleep 60', env: {X: "{{ item }}"}}
    """)
    outcome = await engine.interrupt_when(lambda: "b" in engine.project.lines("marker"), session)
    assert (outcome.status, outcome.exit_code) == ("interrupted", 130)
    engine.project.write("list", '["x"]')
    engine.project.write("go", "")
    outcome = await engine.resume()
    assert engine.project.lines("marker") == list("abbc")
    assert [(each.path, each.message) for each in outcome.notices] == [
        ("each/1/work", "The command was interrupted; running it again.")
    ]


async def test_on_interrupt_fail_does_not_run_the_command_again(engine):
    session = engine.run("phases: [{id: deploy, run: 'echo x >> marker; sleep 60', on_interrupt: fail}]")
    await engine.interrupt_when(lambda: engine.project.lines("marker"), session)
    assert (await engine.resume()).error["kind"] == "interrupted"
    assert engine.project.lines("marker") == ["x"]


async def test_a_budget_read_is_replayed_not_read_again(engine):
    session = engine.run(
        """
        phases:
          - {id: note, run: 'echo $T >> marker; [ -e go ] || sleep 60', env: {T: "{{ budget.left.tokens }}"}}
        """,
        budget="tokens=500",
    )
    await engine.interrupt_when(lambda: engine.project.lines("marker"), session)
    engine.project.write("go", "")
    await engine.resume(budget="tokens=900")
    assert engine.project.lines("marker") == ["500", "500"]


@pytest.mark.exhaustive
async def test_a_timed_out_phase_keeps_its_finished_children(engine):
    outcome = await engine.run("""
        phases:
          - id: group
            timeout: 1.5s
            loop:
              max: 1
              phases:
                - {id: quick, run: "echo quick >> marker"}
                - {id: slow, run: "[ -e go ] || sleep 60"}
    """)
    assert outcome.error["kind"] == "timeout"
    engine.project.write("go", "")
    assert (await engine.resume()).status == "succeeded"
    assert engine.project.lines("marker") == ["quick"]


async def test_a_run_id_is_idempotent_for_the_same_job_only(engine):
    workflow = "inputs: {n: {default: x}}\nphases: [{id: a, run: 'echo x >> marker'}]\noutputs: {n: '{{ inputs.n }}'}"
    for _ in range(2):
        assert (await engine.run(workflow, {"n": "1"}, run_id="job")).outputs == {"n": "1"}
    assert engine.project.lines("marker") == ["x"]
    for inputs in ({"n": "2"}, {}):
        with pytest.raises(UsageError, match="other inputs"):
            await engine.run(workflow, inputs, run_id="job")
    with pytest.raises(UsageError, match="cannot be a run id"):
        await engine.run(workflow, {"n": "2"}, run_id="../job")
