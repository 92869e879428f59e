import pytest


@pytest.mark.exhaustive
def test_a_recording_carries_the_state_and_expects_what_was_remembered(project):
    workflow = "phases: [{id: count, remember: {nights: '{{ (state.nights or 0) + 1 }}'}}]"
    project.write("count.yaml", workflow)
    for run in ("first", "second"):
        project.run("flow", "run", "./count.yaml", "--run-id", run)
    project.run("flow", "test", "--record", "second", "-o", "case.yaml")
    assert "\nstate:\n  nights: 1\n" in project.read("case.yaml")
    project.run("flow", "test", "case.yaml")

    project.write("count.yaml", workflow.replace("+ 1", "+ 2"))
    assert "state nights differs" in project.run("flow", "test", "case.yaml", expect=1).stdout
