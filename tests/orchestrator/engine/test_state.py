COUNT = """
    inputs: {fail: {default: false}}
    phases:
      - {id: count, remember: {runs: "{{ (state.runs or 0) + 1 }}", version: "1.10"}}
      - {id: gate, ask: Go on, if: inputs.fail}
      - {id: broken, if: inputs.fail, run: "false"}
    outputs: {seen: ["{{ state.runs }}", "{{ state.version }}", "{{ state.never.set }}"]}
"""


async def test_later_runs_read_what_was_remembered_even_by_a_run_that_failed(engine):
    assert (await engine.run(COUNT, {"fail": True})).status == "waiting"
    failed = await engine.answer("yes")
    assert (failed.status, failed.outputs) == ("failed", {"seen": [None, None, None]})
    assert (await engine.run(COUNT)).outputs == {"seen": [1, "1.10", None]}


async def test_state_belongs_to_the_schedule_or_else_to_the_project_and_workflow(engine):
    async def runs_before(workflow=COUNT, **options):
        return (await engine.run(workflow, **options)).outputs["seen"][0]

    engine.project.write("../other/.mewcode/config.yaml", "")
    assert [await runs_before() for _ in range(2)] == [None, 1]
    assert [await runs_before(schedule="nightly") for _ in range(2)] == [None, 1]
    assert await runs_before(directory="../other") is None
    assert await runs_before("\n    name: another" + COUNT) is None
