import json
import os
import signal
import subprocess
import sys
import typing

import pytest

from mewcode_steps.features.hooks.settings import HookEvent
from support.cli import configure, wait_until

EXECUTE = "phases: [{id: a, execute: Go}]"
LOG = "echo $EVENT >> ../log"


def write(name):
    return {"WriteFile": {"file_path": name, "content": "x"}}


def hook(event, command=LOG, **keys):
    return {"id": event, "event": event, "command": command} | keys


def prompt(event, text, **keys):
    return {"id": event, "event": event, "action_type": "prompt", "prompt": text} | keys


def log_everything():
    configure(hooks=[hook(event) for event in typing.get_args(HookEvent)])


def warnings(outcome):
    return [each.message for each in outcome.notices if "hook" in each.message]


async def test_the_events_come_in_order(engine, project):
    log_everything()
    calls = [write("a"), {"ReadFile": {"file_path": "none"}}, {"Nope": {}}, write("../outside")]
    outcome = await engine.run(EXECUTE, model=engine.script([{"calls": calls}, "done"]))
    assert outcome.status == "succeeded"
    assert " ".join(project.lines("../log")) == (
        "run_start phase_start session_start user_prompt_submit turn_start pre_tool_use post_tool_use "
        "pre_tool_use post_tool_use error pre_tool_use permission_request error turn_end "
        "turn_start turn_end session_end phase_end run_end"
    )


async def test_parking_repeats_nothing(engine, project):
    log_everything()
    workflow = "phases: [{id: a, agent: Go, permissions: {on_ask: park}}]"
    assert (
        await engine.run(workflow, model=engine.script([{"calls": [write("a")]}, "ok"]))
    ).status == "waiting"
    parked = project.lines("../log")
    assert parked[-3:] == ["pre_tool_use", "permission_request", "run_end"]
    assert (await engine.answer("yes")).status == "succeeded"
    assert " ".join(project.lines("../log")[len(parked) :]) == (
        "session_resume post_tool_use turn_end turn_start turn_end session_end phase_end run_end"
    )


async def test_a_named_conversation_is_one_session_and_each_retry_is_another(engine, project):
    configure(hooks=[hook("session_start"), hook("session_end")])
    await engine.run(
        "phases: [{id: a, plan: A, conversation: c}, {id: b, plan: B, conversation: c}, {id: c, plan: C, output: {type: object}, retry: 1}]",
        model=engine.script(["no"] * 3),
    )
    assert [line.removeprefix("session_") for line in project.lines("../log")] == [
        *("start", "start", "end", "start", "end", "end")
    ]


@pytest.mark.parametrize(
    ("phase", "origin"),
    [
        ("loop: {max: 1, phases: [{id: p, parallel: [{id: x, run: exit 3}]}]}", "/x"),
        ("for_each: {items: [1], phases: [{id: x, run: exit 3}]}", "/x"),
        ("loop: {max: 1, phases: [{id: x, fail: Stop}]}", "/x"),
        ("loop: {max: 1, until: 'false', phases: [{id: x, set: {a: 1}}]}", "outer"),
    ],
)
async def test_a_failure_is_one_error_where_it_began(engine, project, phase, origin):
    configure(hooks=[hook("error", "cat >> ../log")])
    await engine.run(f"phases: [{{id: outer, {phase}}}]")
    (event,) = map(json.loads, project.lines("../log"))
    assert event["phase"].endswith(origin)
    assert event["error"]


async def test_a_retry_is_judged_anew(engine, project):
    configure(hooks=[hook("turn_start"), hook("pre_tool_use", "echo $FILE_PATH >> ../log")])
    replies = [{"attempt": 1, "turns": [{"calls": [write("a")]}]}, {"turns": [{"calls": [write("b")]}, "ok"]}]
    await engine.run("phases: [{id: a, execute: Go, retry: 1}]", model=engine.script({"replies": replies}))
    assert project.lines("../log") == ["turn_start", "a", "turn_start", "turn_start", "b", "turn_start"]


async def test_an_edit_repeats_only_the_hooks_of_what_runs_again(engine, project):
    configure(hooks=[hook("run_start"), hook("phase_end", "echo $MESSAGE >> ../log"), hook("run_end")])
    workflow = "phases: [{id: a, run: echo a}, {id: b, run: echo old}]"
    await engine.run(workflow)
    project.write("../workflow.yaml", workflow.replace("old", "new"))
    await engine.resume(edited=True)
    assert project.lines("../log") == ["run_start", "a", "old", "run_end", "new", "run_end"]


async def test_an_interrupt_ends_an_async_hook(engine, project):
    configure(hooks=[hook("run_start", LOG + "; sleep 60", **{"async": True})])
    run = engine.run("phases: [{id: a, set: {a: 1}}]")
    assert (await engine.interrupt_when(lambda: project.lines("../log"), run)).status == "interrupted"
    outcome = await engine.resume()
    assert (outcome.status, project.lines("../log"), len(warnings(outcome))) == (
        "succeeded",
        ["run_start"],
        1,
    )


async def test_once_holds_over_branches_retries_and_resumes(engine, project):
    configure(hooks=[hook("phase_end", once=True), hook("run_start"), hook("run_end"), hook("error")])
    await engine.run(
        "phases: [{id: p, parallel: [{id: a, set: {a: 1}}, {id: b, set: {a: 1}}]}, {id: c, run: exit 1, retry: 1}]"
    )
    await engine.resume()
    assert project.lines("../log") == ["run_start", "phase_end", "error", "run_end", "error", "run_end"]


@pytest.mark.parametrize(
    ("keys", "reason"),
    [
        ({"command": "echo no $FILE_PATH; exit 2"}, "no ./-a.py"),
        ({"command": "sleep 30", "timeout": 0.05}, "timed out"),
        ({"command": "true", "condition": "file_path.__class__.__mro__"}, "unsafe"),
        ({"command": "true", "env": {"A": "${NOT_SET_HERE}"}}, "NOT_SET_HERE is not set"),
    ],
)
async def test_a_guard_blocks_and_fails_closed(engine, project, told, keys, reason):
    configure(hooks=[hook("pre_tool_use", tool_name=["Write*", "Bash"], **keys), hook("post_tool_use")])
    await engine.run(EXECUTE, model=engine.script([{"calls": [write("-a.py")]}, "done"]))
    assert not (project.path / "-a.py").exists()
    assert reason in (await told("a"))[0]
    assert project.lines("../log") == []
    decision = (await engine.history()).get("decision", "a/turn/1/tool/0").data
    assert (decision["allowed"], decision["layer"]) == (False, "hook")


async def test_a_failed_lint_reaches_the_model_and_a_clean_one_does_not(engine, told):
    command = "echo checked $FILE_PATH; test $FILE_PATH = good.py"
    condition = "file_path.endswith('.py') and not tool_args.command"
    configure(hooks=[hook("post_tool_use", command, condition=condition)])
    calls = [write("good.py"), write("bad one.py"), write("other.md")]
    outcome = await engine.run(EXECUTE, model=engine.script([{"calls": calls}, "done"]))
    results = await told("a")
    assert ["checked" in text for text in results] == [False, True, False]
    assert "checked bad one.py" in results[1]
    assert (outcome.status, len(warnings(outcome))) == ("succeeded", 1)


async def test_prompts_are_appended_and_cannot_keep_an_agent_going(engine, told):
    events = ["session_start", "pre_tool_use", "turn_end"]
    configure(hooks=[prompt(event, "$EVENT $FILE_PATH.") for event in events])
    outcome = await engine.run(EXECUTE, model=engine.script([{"calls": [write("a")]}, "first", "second"]))
    assert outcome.status == "succeeded"
    assert [text.rpartition("] ")[2] for text in await told("a")] == [
        *("session_start .", "pre_tool_use a.", "turn_end .", "turn_end .")
    ]


async def test_async_hooks_do_not_hold_up_or_block_but_are_awaited(engine, project):
    wait = "until test -e a; do sleep 0.02; done; sleep 0.2; echo late >> ../log; exit 1"
    configure(
        hooks=[
            hook("pre_tool_use", wait, **{"async": True}),
            hook("run_end", "sleep 30", timeout=0.05, **{"async": True}),
        ]
    )
    outcome = await engine.run(EXECUTE, model=engine.script([{"calls": [write("a")]}, "done"]))
    assert (outcome.status, project.lines("../log"), len(warnings(outcome))) == ("succeeded", ["late"], 2)


async def test_a_sub_agent_is_read_only_paid_for_and_fires_no_hooks(engine, project, told):
    judge = {"id": "judge", "event": "pre_tool_use", "action_type": "agent", "prompt": "Judge $FILE_PATH"}
    configure(hooks=[judge | {"tools": ["WriteFile"]}, hook("session_start")])
    replies = [
        {
            "when": "Judge no",
            "turns": [{"calls": [write("own")]}, {"output": {"allow": False, "reason": "Nope"}}],
        },
        {"when": "Judge yes", "turns": [{"output": {"allow": True, "reason": ""}}]},
        {"turns": [{"calls": [write("no"), write("yes")]}, "done"]},
    ]
    outcome = await engine.run(EXECUTE, model=engine.script({"replies": replies}))
    assert (outcome.status, os.listdir(project.path)) == ("succeeded", ["yes"])
    assert "Nope" in (await told("a"))[0]
    assert project.lines("../log") == ["session_start"]
    assert outcome.usage.input_tokens > (await engine.result("a"))["usage"]["input_tokens"]


async def test_a_sub_agent_cannot_outspend_the_run(engine):
    configure(hooks=[prompt("run_end", "Sum up", action_type="agent")])
    outcome = await engine.run(
        "phases: [{id: a, set: {a: 1}}]", budget="tokens=10", model=engine.script(["x"])
    )
    assert (outcome.status, outcome.usage.tokens, len(warnings(outcome))) == ("succeeded", 0, 1)


async def test_credentials_are_passed_only_by_name_and_never_stored(engine, project, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", key := "planted-for-this-test")
    command = 'echo "${OPENAI_API_KEY:-none} $OWN" | tee ../log; exit 1'
    configure(hooks=[hook("run_start", command, env={"OWN": "${OPENAI_API_KEY}"})])
    await engine.run("phases: [{id: a, set: {a: 1}}]")
    assert project.lines("../log") == [f"none {key}"]
    assert key not in repr((await engine.history()).records)


@pytest.mark.exhaustive
@pytest.mark.parametrize(("event", "times"), [("run_end", 1), ("pre_tool_use", 2)])
async def test_after_a_kill_only_a_guard_in_flight_runs_again(engine, project, event, times):
    slow = hook(event, "echo slow >> ../log; test -e ../go || sleep 60", id="slow")
    before = ["run_start", "phase_start", "session_start", "turn_start", event]
    configure(hooks=[*map(hook, before), slow])
    model = engine.script([{"calls": [write("a")]}, "done"])
    with project.start(
        "flow", "run", project.write("../w.yaml", EXECUTE), "--model", model, "--run-id", "r"
    ) as process:
        try:
            wait_until(lambda: "slow" in project.lines("../log"))
        finally:
            process.send_signal(signal.SIGKILL)
    project.write("../go", "")
    engine.run_id = "r"
    outcome = await engine.resume()
    assert (outcome.status, len(warnings(outcome))) == ("succeeded", 2 - times)
    assert sorted(project.lines("../log")) == sorted([*before, "turn_start", *["slow"] * times])


def test_without_hooks_their_machinery_is_not_imported():
    code = "import sys, mewcode_steps.features.hooks.feature; print([m for m in sys.modules if 'hook' in m])"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert not any(name in loaded for name in ("firing", "actions", "hook_checks", "hook_variables"))
