import os

import pytest

from mewcode.base import paths
from mewcode.base.errors import InvalidFile
from mewcode_cli.cases.loader import load_cases
from support.cli import configure

WORKFLOW = """
    inputs: {version: {type: string, default: "1"}}
    phases:
      - {id: build, run: "echo built", retry: {max: 1, delay: 1h}}
      - {id: pause, wait: 2d}
      - {id: ship, ask: "Ship {{ inputs.version }}?", choices: [yes, no]}
      - {id: notes, if: "phases.ship.text == 'yes'", agent: Write notes., allow_failure: true}
    outputs: {built: "{{ phases.build.text }}", ok: "{{ phases.build.ok }}", version: "{{ inputs.version }}"}
"""
NO = "answers: {ship: no}\n"


def write_case(project, text):
    project.write(".mewcode/workflows/release.yaml", WORKFLOW)
    return project.write(
        ".mewcode/workflows/tests/case.yaml", f"workflow: ../release.yaml\ngit: false\n{text}"
    )


@pytest.mark.exhaustive
def test_every_built_in_workflow_has_cases_and_they_pass(project):
    built_in = paths.builtin("workflows")
    report = project.run("flow", "test", built_in, "--json").json
    assert {case["workflow"] for case in report["cases"]} == {file.stem for file in built_in.glob("*.yaml")}
    assert report["failed"] == 0


@pytest.mark.parametrize(
    "text",
    [
        NO,
        NO + "inputs: {version: 1.10}\nexpect: {outputs: {version: '1.10', built: built}}",
        "expect: {status: waiting, phases: {ship: waiting}}",
        NO + "stubs: [{phase: build, attempt: 1, error: Flaky.}]\nexpect: {outputs: {built: built}}",
        "stubs: [{phase: build, result: {exit_code: 2}}]\nexpect: {error: {kind: command, phase: build}}",
        "answers: {ship: yes}\nreplies: [{when: Write notes, turns: [Done.]}]",
    ],
)
async def test_a_case_passes(project, failures_of, text):
    assert await failures_of(write_case(project, text)) == ""


@pytest.mark.parametrize(
    ("text", "failure"),
    [
        ("", "expected succeeded, got waiting"),
        ("answers: {ship: maybe}", "'maybe' does not answer ship"),
        ("answers: {ship: yes}", "no reply for turn 1 of notes"),
        ("answers: {ship: yes}\nreplies: [{turns: [One., Two.]}]", "Turn 2 of the reply for '*' was never"),
        (NO + "replies: [{phase: notes, turns: [Hi.]}]", "reply for 'notes' was never used"),
        (NO + "stubs: [{phase: notes}]", "stub for 'notes' was never used"),
        (NO + "stubs: [{phase: biuld}]", "names no phase. Did you mean 'build'?"),
        (NO + "stubs: [{phase: build, result: {stdot: x}}]", "Did you mean 'stdout'?"),
        (NO + "stubs: [{phase: build, given: {run: make}}]", "-make\n+echo built"),
        (NO + "expect: {phases: {nots: skipped}}", "Did you mean 'notes'?"),
        (NO + "expect: {phases: {notes: succeeded}}", "expected succeeded, got skipped"),
        (NO + "expect: {outputs: {built: made}}", "-made\n+built"),
        (NO + "expect: {outputs: {ok: 1}}", "-1\n+true"),
        (NO + "expect: {outputs: {gone: null}}", "no output 'gone'"),
        (NO + "expect: {stdout: {lacks: built}}", "stdout contains 'built'"),
        (NO + "expect: {files: {a: text}}", "file a: it is missing"),
        (NO + "files: {a: text}\nexpect: {files: {a: null}}", "file a: it exists"),
    ],
)
async def test_a_case_fails(project, failures_of, text, failure):
    assert failure in await failures_of(write_case(project, text))


@pytest.mark.parametrize(
    ("text", "error"),
    [
        ("expect: {statsu: failed}", "(?s)case.yaml:3.*Did you mean 'status'"),
        ("files: {../out: text}", "case.yaml:3.*not a file of the workspace"),
        ("inputs: {verison: 2}", "case.yaml:3.*Did you mean 'version'"),
        ("files: {a: {$file: gone}}", "case.yaml:3.*'gone' cannot be read"),
        ("cases: []", "case.yaml:3.*is empty"),
    ],
)
def test_a_bad_case_file_is_explained(project, text, error):
    with pytest.raises(InvalidFile, match=error):
        load_cases(write_case(project, text), project.path)


async def test_a_stub_times_out_the_phase_around_it(project, failures_of):
    project.write("flow.yaml", "phases: [{id: all, timeout: 1h, parallel: [{id: slow, run: exit 1}]}]")
    case = """
        workflow: flow.yaml
        stubs: [{phase: slow, timed_out: all}]
        expect: {error: {kind: timeout, phase: all, message: Timed out after 1h.}}
    """
    assert await failures_of(project.write("case.yaml", case)) == ""


async def test_a_case_sees_no_key_or_configuration(project, failures_of, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", "set")
    configure(not_a_setting=True)
    before = dict(os.environ)
    project.write("flow.yaml", """phases: [{id: look, run: 'test -z "$OPENAI_BASE_URL"'}]""")
    assert await failures_of(project.write("case.yaml", "workflow: flow.yaml")) == ""
    assert os.environ == before
    assert os.listdir(paths.home()) == ["config.yaml"]


@pytest.mark.exhaustive
def test_exit_codes(project):
    assert "no cases" in project.run("flow", "test", expect=2).stderr
    write_case(project, f"cases:\n- {NO}- name: unanswered")
    project.run("trust", "--yes")
    shown = project.run("flow", "test", "release", expect=1).stdout
    assert "FAIL  .mewcode/workflows/tests/case.yaml: unanswered" in shown
    assert shown.endswith("1 passed, 1 failed\n")
