import asyncio
import shutil

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from mewcode.base.errors import UsageError
from mewcode.files.model import plain_data
from mewcode.files.yaml_file import read_document
from mewcode_cli.cases.loader import _included
from mewcode_cli.cases.recorder import record_case, write_case
from support.repos import make_repo


@pytest.fixture
def record(engine, tmp_path, failures_of):
    """Records the engine's run, removes the project, and checks that the case passes."""

    async def run():
        data, warnings = await record_case(await engine.history(), tmp_path, asyncio.Event())
        write_case(data, tmp_path / "case.yaml")
        shutil.rmtree(engine.project.path)
        assert (warnings, await failures_of(tmp_path / "case.yaml")) == ([], "")
        return data

    return run


@pytest.mark.exhaustive
def test_record_then_replay_elsewhere_and_see_what_changed(project, tmp_path):
    make_repo(project.path, {"a.txt": "old\n"})
    workflow = f"""
        phases:
          - {{id: look, run: "echo ran >> {tmp_path}/marker; pwd"}}
          - id: edit
            execute: "Edit {{{{ phases.look.text }}}} for {{{{ run.id }}}} on {{{{ run.started }}}}."
          - {{id: judge, review: Is it good?}}
        outputs: {{said: "{{{{ phases.look.text }}}} {{{{ run.id }}}} {{{{ run.changed }}}}"}}
    """
    project.write(".mewcode/workflows/w.yaml", workflow)
    project.write(
        "../script.yaml",
        """
        replies:
          - {phase: edit, turns: [{calls: [{Bash: {command: echo new > a.txt}}]}, Done.]}
          - {phase: judge, turns: [{output: {summary: Good., findings: []}}]}
        """,
    )
    project.run(
        "flow",
        "run",
        ".mewcode/workflows/w.yaml",
        "--run-id=r",
        "--model=script:../script.yaml",
        "--permission-mode=bypass",
    )
    assert str(project.path) not in project.read(project.run("flow", "test", "--record", "r").stdout.strip())
    project.path = project.path.rename(tmp_path / "moved")
    assert project.run("flow", "test").stderr == ""
    project.write(".mewcode/workflows/w.yaml", workflow.replace("Edit", "Mend").replace("judge", "second"))
    shown = project.run("flow", "test", expect=1).stdout
    assert all(each in shown for each in ("-Edit <workspace> for r", "+Mend <workspace>", "-judge succeeded"))
    assert (tmp_path / "marker").read_text() == "ran\n"


@pytest.mark.exhaustive
async def test_loops_fan_out_children_and_rollbacks(engine, project, record):
    make_repo(project.path, {"n": "0\n", "gone": "x"})
    project.write(
        "../child.yaml",
        "inputs: {x: {}}\nphases: [{id: go, run: 'echo $X > f$X', env: {X: '{{ inputs.x }}'}}]",
    )
    await engine.run("""
        workspace: {mode: worktree, setup: [test -e n]}
        phases:
          - id: outer
            loop:
              max: 2
              keep_if: iteration == 1
              phases:
                - id: inner
                  loop: {max: 2, phases: [{id: add, run: "echo 1 >> n; rm -f gone"}]}
          - id: each
            for_each: {items: [1, 2], concurrency: 2, isolate: true, phases: [{id: kid, call: child, with: {x: "{{ item }}"}}]}
        outputs: {changed: "{{ run.changed }}", branch: "{{ run.branch }}"}
    """)
    assert (await record())["expect"]["files"] == {"n": "0\n1\n1\n", "gone": None, "f1": "1\n", "f2": "2\n"}


async def test_retries_answers_and_resumes(engine, project, record):
    await engine.run("""
        phases:
          - {id: flaky, run: "echo >> n; test $(wc -l < n) -gt 1", retry: 2}
          - {id: late, run: test -e ready}
          - {id: sure, ask: Sure?}
        outputs: {answer: "{{ phases.sure.text }}"}
    """)
    project.write("ready", "")
    await engine.resume()
    with pytest.raises(UsageError, match="is waiting"):
        await record()
    await engine.answer("1.10")
    data = await record()
    assert [stub["phase"] for stub in data["stubs"]] == ["flaky", "flaky", "late", "sure"]
    assert data["expect"]["outputs"] == {"answer": "1.10"}


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    ("budget", "extra"), [("tokens: 9k", ""), ("time: 1.5s", ", {id: nap, run: sleep 0.2}")]
)
async def test_until_budget(engine, record, budget, extra):
    await engine.run("phases: [{id: warm, agent: Load.}]", model=engine.script(["Hm."]))
    outcome = await engine.run(
        f"""
        phases:
          - id: spend
            budget: {{{budget}}}
            loop: {{until: budget, stall: 0, phases: [{{id: think, agent: "Left: {{{{ budget.left }}}}"}}{extra}]}}
        outputs: {{reason: "{{{{ phases.spend.reason }}}}", usage: "{{{{ phases.spend.usage }}}}"}}
        """,
        model=engine.script(["Hm."]),
    )
    assert outcome.outputs["reason"] == "budget"
    assert (await record())["expect"]["outputs"] == outcome.outputs


@pytest.mark.exhaustive
async def test_a_call_that_was_cut_off_is_still_an_estimate_in_the_replay(engine, record):
    outcome = await engine.run(
        """
        phases: [{id: slow, agent: Think., timeout: 3s, allow_failure: true}]
        outputs: {usage: "{{ phases.slow.usage }}"}
        """,
        model=engine.script([{"text": "Late.", "delay": "1h"}]),
    )
    assert outcome.outputs["usage"]["estimated_tokens"]
    assert (await record())["expect"]["outputs"] == outcome.outputs


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "phase",
    [
        "parallel: [{id: slow, run: sleep 0.2}, {id: bad, run: exit 1}]",
        "parallel: [{id: slow, run: sleep 9}, {id: quick, run: sleep 0.1}, {id: end, stop: Done., needs: quick}]",
        "for_each: {items: [0.3, 0, x, 0], concurrency: 2, phases: [{id: nap, run: sleep $T, env: {T: '{{ item }}'}}]}",
        "timeout: 0.8s, loop: {max: 2, phases: [{id: slow, run: sleep 9}]}",
    ],
)
async def test_runs_that_end_by_timing(engine, record, phase):
    outcome = await engine.run(f"phases: [{{id: all, {phase}}}]")
    assert (await record())["expect"]["status"] == outcome.status


@pytest.mark.exhaustive
async def test_large_binary_and_secret_values(engine, project, record, tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", secret := "sk-test-0123456789abcdefghijklmnop")
    make_repo(project.path, {"env": f"{secret}\n"})
    await engine.run(r"""phases: [{id: big, run: 'seq 300000; printf "\377\0" > bin; echo more >> env'}]""")
    await record()
    written = [file.read_bytes() for file in (tmp_path / "case.yaml", *(tmp_path / "case.values").iterdir())]
    assert b"\xff\0" in written
    assert max(map(len, written)) > 2**20 > len(written[0])
    assert not any(secret.encode() in each for each in written)


TEXTS = st.text() | st.text("01.eE+-_: \n\t\r#'\"~\x85\u2028") | st.sampled_from(["True", "null", "<<", "="])
VALUES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS


@settings(max_examples=100)
@given(st.lists(VALUES, max_size=5))
@example([1e100, 1e-100, 10**40, {"$file": "written.yaml"}, {"$json": "1"}])
def test_what_is_written_reads_back(tmp_path_factory, values):
    path = tmp_path_factory.getbasetemp() / "written.yaml"
    write_case({"values": values}, path)
    document = read_document(path)
    assert plain_data(_included(document.data, (), document, path.parent)) == {"values": values}
