import pytest
import yaml
from jsonschema import Draft202012Validator

from mewcode.base.errors import UsageError
from mewcode.spec.editor_schema import workflow_schema
from mewcode.spec.lookup import find_workflow


@pytest.fixture(scope="module")
def schema():
    document = workflow_schema()
    Draft202012Validator.check_schema(document)
    return Draft202012Validator(document)


@pytest.mark.parametrize(
    ("phase", "valid"),
    [
        ("run: x, retry: 2, timeout: 5m, env: {A: 1}, output: true, if: true", True),
        ("run: x, retry: {max: '{{ 2 }}'}, budget: {tokens: 4M}", True),
        ("agent: x, tools: Grep, permissions: {mode: bypassPermissions, deny: Bash}", True),
        ("review: x, diff: {base: main}", True),
        ("parallel: [{id: b, run: x}, {id: c, needs: b, stop: null}]", True),
        ("parallel: {phases: [{id: b, set: {v: [1]}}]}", True),
        ("loop: {max: unlimited, until: iteration > 2, phases: [{id: b, run: x}]}", True),
        ("for_each: {items: [1], as: n, phases: [{id: b, fail: x}]}", True),
        ("run: x, timout: 5m", False),
        ("run: x, agent: y", False),
        ("run: x, needs: b", False),
        ("agent: {file: a, fil: b}", False),
        ("agent: x, permissions: {mode: pln}", False),
        ("parallel: [{id: b, rn: x}]", False),
        ("loop: {untl: x, phases: [{id: b, run: x}]}", False),
    ],
)
def test_the_editor_schema_agrees_with_the_reader(schema, load, problems, phase, valid):
    text = f"x-a: 1\ninputs: {{task: }}\nphases: [{{id: a, {phase}}}]"
    assert schema.is_valid(yaml.safe_load(text)) is valid
    assert (load if valid else problems)(text)


@pytest.mark.parametrize(
    "name", ["", "*", "[", "~no-such-user/x", "a/b/c", "x" * 300 + "/y"], ids=lambda name: name[:9]
)
def test_an_odd_name_is_just_not_found(tmp_path, name):
    with pytest.raises(UsageError, match="no file or workflow"):
        find_workflow(name, tmp_path)


@pytest.mark.exhaustive
def test_new_list_and_validate(project, monkeypatch):
    monkeypatch.setenv("MEWCODE_TRUST", "1")
    project.run("flow", "new", "mine")
    assert "exists already" in project.run("flow", "new", "mine", expect=2).stderr
    project.write(".mewcode/workflows/bad.yaml", "phases: 3")
    listed = {each["name"]: each["valid"] for each in project.run("flow", "list", "--json").json}
    assert (listed["mine"], listed["bad"]) == (True, False)
    found = project.run("flow", "validate", "mien", "mine", "bad", "--json", expect=2).json["problems"]
    assert [each["file"] for each in found] == ["mien", ".mewcode/workflows/bad.yaml"]
    assert "Did you mean 'mine'?" in found[0]["message"]


@pytest.mark.exhaustive
def test_a_copy_of_a_workflow_brings_the_folder_that_it_calls_into(project):
    project.write("theirs/top.yaml", "phases: [{id: it, call: parts/inner.yaml}]")
    project.write("theirs/parts/inner.yaml", "phases: [{id: it, run: 'true'}]")
    project.write("theirs/parts/common.sh", "")
    project.run("flow", "new", "mine.yaml", "--from", "theirs/top.yaml")
    assert (project.path / "parts/common.sh").exists()
    project.run("flow", "run", "mine.yaml")


@pytest.mark.exhaustive
def test_a_copy_of_a_nightly_job_is_one_file(project):
    project.run("flow", "new", "mine", "--from", "fix-tests")
    assert [each.name for each in (project.path / ".mewcode/workflows").iterdir()] == ["mine.yaml"]
    project.run("flow", "validate", "mine")
