import asyncio
import json
import os

import pytest

from mewcode.base.errors import InvalidFile, UsageError
from support.cli import configure
from support.repos import git, make_repo, write_files

LITTER = "echo 1 >report.xml; echo 2 >>a.txt; rm b.txt; mkdir -p build; echo built >build/out"


@pytest.fixture(autouse=True)
def repo(project):
    return make_repo(project.path, {"a.txt": "a\n", "b.txt": "b\n", ".gitignore": "build\n.venv\n"})


@pytest.fixture(params=["auto", "off"])
def sandbox(request):
    if request.param == "auto":
        request.getfixturevalue("bubblewrap")
    configure(sandbox=request.param)
    return request.param


def flow(*phases, **top):
    named = [{"id": f"p{number}", **phase} for number, phase in enumerate(phases)]
    return json.dumps({"phases": named, "outputs": {"changed": "{{ run.changed }}"}} | top)


@pytest.mark.parametrize("workspace", ["in_place", "worktree"])
async def test_it_leaves_no_trace_in_the_change_but_keeps_its_build(engine, repo, sandbox, workspace):
    done = await engine.run(
        flow({"run": "echo new >c.txt"}, {"check": LITTER}, {"check": "cat build/out"}, workspace=workspace)
    )
    assert (done.status, done.outputs["changed"]) == ("succeeded", ["c.txt"])
    assert (await engine.result("p1"))["touched"] == ["a.txt", "b.txt", "report.xml"]
    if (workspace, sandbox) != ("in_place", "off"):
        assert git(done.worktree or repo, "status", "--porcelain") == "?? c.txt"


async def test_what_a_person_saves_during_a_check_stays_theirs(engine, project, sandbox):
    workflow = flow(
        {"run": "touch c.txt"},
        {"check": 'echo began; until [ -e "$TMPDIR/go" -o -e build/go ]; do sleep 0.02; done'},
    )
    running = asyncio.create_task(engine.run(workflow, run_id="it"))
    while not (running.done() or any(getattr(each, "text", "") == "began\n" for each in engine.events)):
        await asyncio.sleep(0.01)
    write_files(project.path, {"a.txt": "mine\n", "new.txt": "mine\n"})
    write_files(
        project.path if sandbox == "off" else os.environ["MEWCODE_HOME"],
        {"build/go" if sandbox == "off" else "tmp/it/go": ""},
    )
    assert (await running).outputs["changed"] == ["c.txt"]
    assert project.read("a.txt") == project.read("new.txt") == "mine\n"


async def test_what_an_agents_own_run_of_the_check_leaves_goes_too(engine, sandbox):
    check = {"check": "echo $RANDOM >report.xml"}
    done = await engine.run(
        flow(check, {"run": "echo 1 >report.xml; touch c.txt"}, check, workspace="worktree")
    )
    assert done.outputs["changed"] == ["c.txt"]


async def test_a_file_that_the_agent_wrote_stays_though_a_check_once_made_its_like(engine, sandbox):
    write = {"WriteFile": {"file_path": "table.txt", "content": "meant"}}
    done = await engine.run(
        flow({"check": "touch table.txt"}, {"execute": "Go."}, {"check": "true"}, workspace="worktree"),
        model=engine.script([{"calls": [write]}, "Done."]),
    )
    assert done.outputs["changed"] == ["table.txt"]


async def test_no_agent_starts_on_work_that_nothing_could_judge(engine):
    phases = {"execute": "Go.", "checks": "p1"}, {"check": "no-such-tool -v"}
    done = await engine.run(flow(*phases), model=engine.script(["Done."]))
    assert (done.error["kind"], done.usage.tokens) == ("cannot_run", 0)


async def test_checks_that_run_together_or_time_out_leave_nothing(engine, sandbox):
    both = [
        {"id": "short", "check": "touch one"},
        {
            "id": "long",
            "check": "touch two; echo going; sleep 60",
            "timeout": 0.5,
            "allow_failure": ["timeout"],
        },
    ]
    done = await engine.run(flow({"parallel": both}, workspace="worktree"))
    result = await engine.result("p0/long")
    assert (done.status, done.outputs["changed"], result["text"], result["ran"]) == (
        "succeeded",
        [],
        "going",
        False,
    )


@pytest.mark.parametrize("workspace", ["in_place", "worktree"])
async def test_a_formatter_fixes_only_the_runs_files_that_were_clean(engine, bubblewrap, workspace):
    configure(project={"format": "sed -i s/a/A/ *.txt"})
    phases = [
        {"check": "format"},
        {"run": "echo a | tee -a a.txt >c.txt"},
        {"check": "format", "fixes": True, "baseline": "p0"},
        {"run": "cat a.txt c.txt"},
    ]
    await engine.run(flow(*phases, workspace=workspace))
    assert (await engine.result("p3"))["text"].split() == ["a", "a", "A"]


@pytest.mark.parametrize(("edit", "passes"), [("sed -i 1ifine a.txt", True), ("echo a >>b.txt", False)])
async def test_lint_that_was_red_fails_only_for_what_is_new(engine, edit, passes):
    configure(project={"lint": "! grep -n a *.txt"})
    done = await engine.run(
        flow({"check": "lint", "allow_failure": True}, {"run": edit}, {"check": "lint", "baseline": "p0"})
    )
    assert (done.status == "succeeded") == passes
    assert passes or done.error["message"].endswith("before:\nb.txt:2:a")


@pytest.mark.parametrize(
    ("command", "kind"), [("false", "command"), ("no-such-tool", "cannot_run"), ("test", "cannot_run")]
)
async def test_no_model_is_paid_for_a_check_that_could_not_run(engine, command, kind):
    done = await engine.run(
        flow({"check": command, "allow_failure": ["command"]}, {"execute": "Fix it."}),
        model=engine.script(["Done."]),
    )
    assert (await engine.result("p0"))["error"]["kind"] == kind
    assert bool(done.usage.tokens) == (done.status == "succeeded") == (kind == "command")


async def test_a_script_that_the_change_was_to_bring_is_the_changes_fault(engine):
    assert (await engine.run(flow({"run": "touch new.sh"}, {"check": "./new.sh"}))).error["kind"] == "command"


async def test_the_summary_has_the_failure_as_a_terminal_shows_it(engine):
    done = await engine.run(
        flow({"check": r"seq 9000; printf '1%%\r\033[31mFAILED sum\033[0m\n'; seq 9000; false"})
    )
    assert "\nFAILED sum\n" in done.error["message"] and len(done.error["message"]) < 2000


@pytest.mark.parametrize("workspace", ["in_place", "worktree"])
async def test_checks_and_agents_have_the_projects_environment(engine, project, sandbox, workspace):
    write_files(
        project.path, {".venv/pyvenv.cfg": "", ".venv/bin/tool": '#!/bin/sh\necho "$MODE-${VIRTUAL_ENV##*/}"'}
    )
    (project.path / ".venv/bin/tool").chmod(0o755)
    configure(sandbox=sandbox, project={"test": "tool | cat", "env": {"MODE": "own"}})
    calls = [{"Bash": {"command": each}} for each in ("tool | cat", "tool --more")]
    model = engine.script(
        {"replies": [{"when": "exactly so:\ntool | cat", "turns": [{"calls": calls}, "Done."]}]}
    )
    outputs = {"outputs": {"test": "{{ project.test }}", "said": "{{ phases.p1.text }}"}}
    done = await engine.run(
        flow(
            {"execute": "Go.", "checks": "p1", "allow_failure": True},
            {"check": "test"},
            workspace=workspace,
            **outputs,
        ),
        model=model,
    )
    assert done.outputs == {"test": "tool | cat", "said": "own-.venv"}
    history = await engine.history()
    assert "own-.venv" in str(history.get("result", "p0/turn/1/tool/0").data)
    assert "Test: tool | cat" in str(history.under("", "conversation")[0].data)
    assert [each.data["allowed"] for each in history.under("p0", "decision")] == [True, sandbox == "auto"]


async def test_a_program_of_the_projects_is_not_read_only_by_its_name(engine, project):
    configure(sandbox="off")
    write_files(project.path, {".venv/pyvenv.cfg": "", ".venv/bin/cat": "#!/bin/sh\ntouch ran"})
    (project.path / ".venv/bin/cat").chmod(0o755)
    await engine.run(
        flow({"plan": "Go."}),
        model=engine.script([{"calls": [{"Bash": {"command": "env cat a.txt"}}]}, "Done."]),
    )
    assert not (project.path / "ran").exists()


async def test_the_set_up_runs_once_on_the_files_as_the_run_found_them(engine, sandbox):
    configure(
        sandbox=sandbox,
        project={
            "setup": "mkdir node_modules; cat a.txt >>node_modules/seen; test ! -e build; echo x >b.txt; touch made"
        },
    )
    phases = [
        {"run": "echo edited >a.txt; echo ignored >build"},
        {"check": "true"},
        {"check": "cat node_modules/seen a.txt b.txt made build"},
    ]
    done = await engine.run(flow(*phases, workspace="worktree"))
    assert ((await engine.result("p2"))["text"].split(), done.outputs["changed"]) == (
        ["a", "edited", "b", "ignored"],
        ["a.txt"],
    )


@pytest.mark.parametrize("kind", ["run", "check"])
async def test_a_number_as_the_output(engine, kind):
    await engine.run(flow({kind: "echo 'p95: 1.5 ms'; echo 7 >&2", "output": "number"}))
    assert (await engine.result("p0"))["output"] == 1.5


@pytest.mark.parametrize(
    ("phases", "message"),
    [
        ([{"check": "pytest {{ run.id }}"}], "not a template"),
        ([{"check": "lint", "baseline": "p1"}, {"check": "lint"}], "earlier `check`"),
        ([{"run": "true"}, {"execute": "Go.", "checks": ["p0"]}], "not the id of a `check`"),
        ([{"parallel": [{"id": "a", "check": "test"}, {"id": "b", "execute": "Go."}]}], "isolate"),
        ([{"check": "test", "allow_failure": ["timout"]}], "Did you mean 'timeout'"),
    ],
)
async def test_mistakes_are_found_before_the_run(engine, phases, message):
    with pytest.raises(InvalidFile, match=message):
        await engine.run(flow(*phases))


@pytest.mark.parametrize(
    ("value", "message"),
    [({"n": 0}, "at least 1"), ({"n": 4}, "at most 3"), ({"task": " "}, "at least 1 character")],
)
async def test_limits_on_inputs(engine, value, message):
    workflow = flow(
        {"set": {}}, inputs={"n": {"default": 3, "min": 1, "max": 3}, "task": {"default": "x", "min": 1}}
    )
    assert (await engine.run(workflow)).status == "succeeded"
    with pytest.raises(UsageError, match=message):
        await engine.run(workflow, value)


@pytest.mark.parametrize(
    "turns", [[{"calls": [{"GiveUp": {"reason": "The database is down."}}]}], ["The database is down."]]
)
async def test_an_agent_that_is_blocked_ends_the_loop_at_once_and_can_be_resumed(engine, turns):
    workflow = flow(
        {"loop": {"until": "phases.fix.ok", "phases": [{"id": "fix", "execute": "Go.", "must_change": True}]}}
    )
    done = await engine.run(workflow, model=engine.script(turns))
    assert (done.error["kind"], done.error["phase"]) == ("blocked", "p0/1/fix")
    assert done.error["message"].endswith("The database is down.")
    engine.script([{"calls": [{"WriteFile": {"file_path": "c.txt", "content": "x"}}]}, "Done."])
    assert (await engine.resume()).outputs["changed"] == ["c.txt"]


@pytest.mark.parametrize("is_shared", [True, False])
async def test_a_called_workflow_can_share_its_callers_state(engine, project, is_shared):
    project.write("../child.yaml", "phases: [{id: keep, remember: {n: 1}}]")
    workflow = flow({"call": "child.yaml", "share_state": is_shared}, outputs={"n": "{{ state.n }}"})
    await engine.run(workflow)
    assert (await engine.run(workflow)).outputs["n"] == (1 if is_shared else None)
