import asyncio
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

import mewcode

ASKS = """
    phases:
      - {id: first, run: echo first >>log}
      - {id: go, ask: "Ship it?", choices: [ship, hold]}
    outputs: {said: "{{ phases.go.text }}", note: "{{ phases.go.note }}"}
"""


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():
            await asyncio.sleep(0.01)


@pytest.fixture
def run(project):
    def start(text, inputs=None, **options):
        project.write("flow.yaml", text)
        return mewcode.run("flow.yaml", inputs, **{"directory": project.path} | options)

    return start


async def test_a_run_gives_outputs_usage_and_events(run, project):
    project.write("script.yaml", "[Hello.]")
    text = """
        inputs: {file: {type: string}, sizes: {type: list}}
        phases: [{id: greet, agent: Greet.}]
        outputs: {all: "{{ [phases.greet.text, inputs.file, inputs.sizes] }}"}
    """
    seen = []
    inputs = {"file": Path("a/b"), "sizes": (1, 2)}
    result = await run(text, inputs, model="script:script.yaml", on_event=seen.append)
    assert (result.status, result.exit_code, result.error, result.waiting) == ("succeeded", 0, None, ())
    assert result.outputs == {"all": ["Hello.", "a/b", [1, 2]]}
    assert result.usage.input_tokens > 0
    assert seen == [
        mewcode.RunStarted(run_id=result.run_id, workflow="flow", resumed=False),
        mewcode.PhaseStarted(phase="greet", kind="agent"),
        mewcode.PhaseEnded(phase="greet", kind="agent", status="succeeded", reused=False, usage=result.usage),
    ]


async def test_a_spent_budget_can_be_raised_and_the_mode_holds(run, project):
    project.write("script.yaml", "[{calls: [{WriteFile: {file_path: made, content: x}}]}, Done.]")
    options = {"model": "script:script.yaml", "permission_mode": "plan"}
    result = await run("phases: [{id: work, agent: Write.}]", budget={"tokens": 10}, **options)
    assert (result.status, result.exit_code) == ("out_of_budget", 4)
    seen = []
    assert (
        await mewcode.resume(result.run_id, budget="tokens=1M", on_event=seen.append)
    ).status == "succeeded"
    assert [event.level for event in seen if isinstance(event, mewcode.Notice)] == ["denied"]
    assert not (project.path / "made").exists()


async def test_a_failure_is_a_result_and_can_be_edited_and_rerun(run, project):
    text = "phases: [{id: first, run: echo x >>log}, {id: second, run: exit 3}]"
    result = await run(text)
    assert (result.exit_code, result.error.kind, result.error.phase) == (1, "command", "second")
    project.write("flow.yaml", text.replace("exit 3", "exit 0"))
    assert (await mewcode.resume(result.run_id, edited=True)).status == "succeeded"
    assert project.lines("log") == ["x"]
    await mewcode.resume(result.run_id, start_at="first")
    assert project.lines("log") == ["x", "x"]


async def test_a_question_parks_the_run_until_it_is_answered(run, project):
    result = await run(ASKS, run_id="release")
    assert (result.status, result.exit_code) == ("waiting", 3)
    assert result.waiting == (mewcode.Wait(phase="go", due=None, text="Ship it?", choices=("ship", "hold")),)
    with pytest.raises(mewcode.UsageError, match="no run 'rel'"):
        await mewcode.answer("rel", "ship")
    result = await mewcode.answer("release", "ship", note="Today.", phase="go")
    assert result.outputs == {"said": "ship", "note": "Today."}
    assert await run(ASKS, run_id="release") == result
    assert project.lines("log") == ["first"]


async def test_answering_a_run_that_another_task_owns_waits_for_it(run, project):
    text = """
        phases:
          - id: both
            parallel: [{id: go, ask: "Go?"}, {id: busy, run: "touch busy; until test -e free; do sleep 0.02; done"}]
        outputs: {said: "{{ phases.go.text }}"}
    """
    owner = asyncio.create_task(run(text, run_id="live"))
    await until((project.path / "busy").exists)
    answering = asyncio.create_task(mewcode.answer("live", "yes"))
    await asyncio.sleep(0.7)
    project.write("free", "")
    assert (await answering).outputs == {"said": "yes"}
    await owner


async def test_runs_go_on_at_once(run):
    text = """
        inputs: {me: {}, other: {}}
        phases:
          - id: meet
            run: touch $ME; until test -e $OTHER; do sleep 0.02; done; echo $ME
            env: {ME: "{{ inputs.me }}", OTHER: "{{ inputs.other }}"}
            timeout: 30s
        outputs: {me: "{{ phases.meet.text }}"}
    """
    results = await asyncio.gather(run(text, {"me": "a", "other": "b"}), run(text, {"me": "b", "other": "a"}))
    assert [result.outputs["me"] for result in results] == ["a", "b"]


async def test_cancelling_even_twice_ends_the_command_and_leaves_a_resumable_run(run, project):
    text = "phases: [{id: first, run: echo x >>log}, {id: slow, run: 'test -e pid || { echo $$ >pid; exec sleep 60; }'}]"
    task = asyncio.create_task(run(text, run_id="cut"))
    await until(lambda: project.lines("pid"))
    while not task.done():
        task.cancel()
        await asyncio.sleep(0.001)
    assert task.cancelled()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    assert not psutil.pid_exists(int(project.read("pid")))
    assert (await mewcode.resume("cut")).status == "succeeded"
    assert project.lines("log") == ["x"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"budget": {"dollars": 1}}, "In the budget"),
        ({"budget": {"usd": -1}}, "In the budget"),
        ({"budget": {"usd": float("nan")}}, "In the budget"),
        ({"budget": 0}, "not a budget"),
        ({"permission_mode": "yolo"}, "no permission mode"),
        ({"directory": "no-such-folder"}, "not a folder"),
        ({"inputs": {"x": object()}}, "JSON values"),
        ({"inputs": {"x": 1}}, "no input 'x'"),
        ({"run_id": "../up"}, "cannot be a run id"),
        ({"on_event": asyncio.sleep}, "plain function"),
    ],
)
async def test_bad_arguments_raise_before_anything_runs(run, project, options, message):
    with pytest.raises(mewcode.UsageError, match=message):
        await run(ASKS, **options)
    assert project.lines("log") == []


async def test_an_invalid_workflow_raises(run):
    with pytest.raises(mewcode.InvalidFile, match=r"flow\.yaml:1"):
        await run("phases: [{id: a, rnu: x}]")


@pytest.mark.exhaustive
def test_it_loads_lazily_prints_nothing_and_leaves_signals_alone(project):
    project.write("flow.yaml", "phases: [{id: noisy, run: echo out; echo err >&2; exit 1, retry: 1}]")
    program = """
import sys, mewcode
assert [name for name in sys.modules if name.startswith(("mewcode", "pydantic"))] == ["mewcode"]
import asyncio, signal
def handlers():
    return [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)]
async def main():
    before, during = handlers(), []
    result = await mewcode.run("flow.yaml", on_event=lambda event: during.append(handlers()) + 1)
    assert result.status == "failed" and during[-1] == before
asyncio.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], cwd=project.path, capture_output=True, text=True)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
