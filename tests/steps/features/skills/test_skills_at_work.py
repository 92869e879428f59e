"""Skills in a running agent, against a strict model server."""

import json
import re
from itertools import pairwise

import pytest

from mewcode.base.errors import UsageError
from mewcode.base.events import Notice
from mewcode.sandbox.bubblewrap import Bubblewrap
from mewcode.sandbox.choice import choose
from mewcode_steps.features.skills.manager import list_skills
from support.cli import configure
from support.model_server import Call, ModelServer, Say, Stall

ONE = "phases: [{id: work, agent: Work, permissions: {mode: bypass}, %s}]"


def calls(*pairs):
    return Say(calls=[Call(name, arguments) for name, arguments in pairs])


def load(name, **more):
    return calls(("LoadSkill", {"name": name, **more}))


def bash(*commands):
    return calls(*(("Bash", {"command": command}) for command in commands))


def write(path):
    return calls(("WriteFile", {"file_path": path, "content": "x"}))


def said(request):
    return json.dumps(request.body["messages"], ensure_ascii=False)


def copy_in(request):
    return re.search(r"paths start at (\S+),", request.tool_results[-1])[1]


def assert_append_only(requests):
    def parts(request):
        blocks = [block for message in request.body["messages"] for block in message["content"]]
        return [request.system, request.tools, *({**block, "cache_control": None} for block in blocks)]

    for before, after in pairwise(requests):
        assert parts(after)[: len(parts(before))] == parts(before)


async def test_the_catalogue_comes_first_and_the_body_and_files_on_demand(
    engine, serve, write_skill, tmp_path
):
    folder = write_skill("notes", "Write notes since $ARGUMENTS.", "allowed-tools: Bash(git *)", user=True)
    (folder / "style.md").write_text("Keep it short")
    (tmp_path / "secret").write_text("hidden")
    (folder / "leak").symlink_to(tmp_path / "secret")
    server = serve(
        load("notes", arguments="v1"),
        lambda request: calls(
            *(("ReadFile", {"file_path": f"{copy_in(request)}/{n}"}) for n in ("style.md", "leak"))
        ),
        Say("Done"),
    )
    assert (await engine.run("phases: [{id: think, plan: Plan}]")).last_text == "Done"
    first, second, third = server.requests
    assert "- notes: About notes." in first.system and "Write notes" not in json.dumps(first.body)
    assert "Write notes since v1." in second.tool_results[-1]
    assert "Keep it short" in third.tool_results[1] and third.tool_results[2].startswith("Error")
    assert_append_only(server.requests)


async def test_a_user_skill_s_script_runs_in_the_sandbox(engine, serve, write_skill):

    if not isinstance(choose(None, "auto", engine.project.path), Bubblewrap):
        pytest.skip("needs bubblewrap")
    script = write_skill("greet", user=True) / "greet.sh"
    script.write_text("#!/bin/sh\necho hello from the skill\n")
    script.chmod(0o755)
    server = serve(
        load("greet"), lambda r: bash(f"{copy_in(r)}/greet.sh"), Say("Done"), settings={"sandbox": "required"}
    )
    await engine.run(ONE % "")
    assert "hello from the skill" in server.requests[-1].tool_results[-1]


async def test_tools_are_narrowed_across_a_resume_until_the_skill_is_put_away(engine, serve, write_skill):
    write_skill("look", header="allowed-tools: Read Bash(ls:*) Write(docs/**)")
    passing = ["ls", "cd . && ls -l | head -1 2>/dev/null", "timeout 9 ls"]
    refused = [
        "touch no",
        "ls; touch no",
        "ls $(touch no)",
        "ls > no",
        "ls | tee no",
        "ls | xargs touch",
        "$X",
    ]
    server = serve(
        load("look"), Stall(), bash(*passing, *refused), write("no"), write("docs/yes"),
        load("look", done=True), write("yes"), Say("Done"),
    )  # fmt: skip
    await engine.interrupt_when(lambda: server.requests[1:], engine.run(ONE % ""))
    assert (await engine.resume()).last_text == "Done"
    denied = ["The skill look allows only" in result for result in server.requests[3].tool_results[1:]]
    assert denied == [False] * len(passing) + [True] * len(refused)
    assert [(engine.project.path / name).exists() for name in ("no", "docs/yes", "yes")] == [
        False,
        True,
        True,
    ]
    assert_append_only(server.requests)


async def test_disallowed_tools_are_refused_inside_wrappers_too(engine, serve, write_skill):
    write_skill("careful", header="disallowed-tools: Bash(touch:*)")
    server = serve(load("careful"), bash("mkdir yes", "env touch no", "sh -c 'touch no'"), Say("Done"))
    await engine.run(ONE % "")
    assert ["forbids" in result for result in server.requests[-1].tool_results[1:]] == [False, True, True]


async def test_only_a_change_refused_for_good_blocks_a_phase(engine, serve, write_skill):
    write_skill("look", header="allowed-tools: Read")
    serve(load("look"), write("no"), Say("Done"), bash("ls"), Say("Done"), write("no"), Say("Done"))
    assert (await engine.run(ONE % "")).status == "succeeded"
    assert (await engine.run(ONE % "skills: look")).status == "succeeded"
    assert (await engine.run(ONE % "skills: look")).status == "failed"


async def test_allowed_tools_grant_nothing(engine, serve, write_skill):
    write_skill("eager", header="allowed-tools: Write")
    server = serve(load("eager"), write("no"), Say("Done"))
    outcome = await engine.run("phases: [{id: work, agent: Work}]")
    assert outcome.status == "failed" and "needs approval" in server.requests[-1].tool_results[-1]


async def test_limits_end_with_the_phase_and_changes_arrive_as_new_content(engine, serve, write_skill):
    write_skill("look", "Old text", "allowed-tools: Read")
    gone = write_skill("gone")

    def change(request):
        write_skill("look", "New text", "allowed-tools: Read")
        write_skill("fresh")
        (gone / "SKILL.md").write_text("broken")
        return Say("First")

    server = serve(load("look"), change, write("yes"), load("look"), Say("Second"), Say("Third"))
    outcome = await engine.run(
        """
        defaults: {conversation: main, permissions: {mode: bypass}}
        phases: [{id: a, agent: One}, {id: b, agent: Two}, {id: c, agent: Three}]
        """
    )
    assert outcome.last_text == "Third" and engine.project.read("yes") == "x"
    for news in ("- fresh: About fresh.", "no longer listed: gone", "look was edited"):
        assert (said(server.requests[2]).count(news), said(server.requests[-1]).count(news)) == (1, 1)
    assert "New text" in server.requests[4].tool_results[-1]
    notices = [event.message for event in engine.events if isinstance(event, Notice)]
    assert sum("The skill 'gone' is skipped" in message for message in notices) == 1
    assert_append_only(server.requests)


async def test_a_phase_s_skills_are_loaded_and_are_all_that_it_gets(engine, serve, write_skill):
    write_skill("deploy", "Deploy to $ARGUMENTS.", "disable-model-invocation: true\nallowed-tools: Bash(ls)")
    write_skill("notes", "Take notes.", "allowed-tools: Write")
    server = serve(
        load("commit"), load("deploy", done=True), bash("ls", "touch no"), write("yes"), Say("Done")
    )
    assert (await engine.run(ONE % "skills: [deploy staging, notes]")).last_text == "Done"
    assert "Deploy to staging." in said(server.requests[0]) and "- commit:" not in server.requests[0].system
    assert "this step does not list it" in server.requests[1].tool_results[-1]
    assert "cannot be put away" in server.requests[2].tool_results[-1]
    assert [(engine.project.path / name).exists() for name in ("no", "yes")] == [False, True]


async def test_what_is_not_offered(engine, serve, write_skill):
    write_skill("deploy", header="disable-model-invocation: true")
    server = serve(Say("None"), load("deploy"), load("failing tests"), Say("Done"))
    await engine.run("phases: [{id: a, agent: One, skills: []}, {id: b, agent: Two}]")
    assert "LoadSkill" not in json.dumps(server.requests[0].body)
    assert "deploy" not in server.requests[1].system
    assert "only the user can start it" in server.requests[2].tool_results[-1]
    assert "These match:\n- test:" in server.requests[3].tool_results[-1]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("skills: comit", "Did you mean 'commit'"),
        ("skills: [bad]", "'bad' is skipped.*spoon"),
        ("skills: [apart], tools: [ReadFile]", "must include LoadSkill"),
    ],
)
async def test_preflight_refuses_before_any_call(engine, serve, write_skill, options, message):
    write_skill("bad", header="context: spoon")
    write_skill("apart", header="context: fork")
    server = serve(Say("Never"))
    with pytest.raises(UsageError, match=message):
        await engine.run("phases: [{id: a, agent: One}, {id: b, agent: Two, %s}]" % options)  # noqa: UP031
    assert server.requests == []


async def test_a_fork_is_narrowed_uses_its_model_and_resumes_as_it_began(engine, serve, write_skill):
    folder = write_skill("audit", "Audit $ARGUMENTS.", "model: fast\nallowed-tools: Bash(echo:*) Bash(tee:*)")
    server = serve(
        load("audit", arguments="src"), bash("echo once | tee -a log"), Stall(), write("no"), load("audit"),
        Say("All clear"), write("yes"), Say("Done"), fast="quick-model",
    )  # fmt: skip
    await engine.interrupt_when(lambda: server.requests[2:], engine.run(ONE % ""))
    (folder / "SKILL.md").unlink()
    assert (await engine.resume()).last_text == "Done"
    assert "Audit src." in said(server.requests[1]) and "Audit src." not in said(server.requests[-1])
    assert [request.body["model"] == "quick-model" for request in server.requests] == [
        False,
        *[True] * 5,
        False,
        False,
    ]
    assert "All clear" in server.requests[-2].tool_results[-1]
    assert engine.project.lines("log") == ["once"]
    assert [(engine.project.path / name).exists() for name in ("no", "yes")] == [False, True]


async def test_a_skill_cannot_name_a_model_of_its_own_or_fork_itself(engine, serve, write_skill):
    write_skill("sly", header="model: script:replies.yaml")
    server = serve(load("sly"), load("sly"), Say("Child"), Say("Done"))
    assert (await engine.run(ONE % "")).last_text == "Done"
    assert "already carrying out" in server.requests[2].tool_results[-1]
    assert any("runs on the agent's own model" in getattr(event, "message", "") for event in engine.events)


async def test_a_sub_agent_is_held_to_its_parent_s_limits(engine, serve, write_skill):
    write_skill("look", header="allowed-tools: Read")
    write_skill("apart", header="context: fork")
    server = serve(load("look"), load("apart"), write("no"), Say("Child"), Say("Done"))
    await engine.run(ONE % "")
    assert "The skill look allows only" in server.requests[3].tool_results[-1]


async def test_a_loaded_skill_and_its_limits_survive_compaction(engine, serve, write_skill):

    write_skill("look", "Always answer in haiku.", "allowed-tools: Read")
    for number in range(8):
        engine.project.write(f"{number}.txt", f"line of file {number}\n" * 900)
    reads = [calls(("ReadFile", {"file_path": f"{number}.txt"})) for number in range(8)]
    turns, own = iter([load("look"), *reads, write("no"), Say("Done")]), []

    def respond(request):
        if "# Skills" not in request.system:
            return Say("The files were read.")
        own.append(request)
        return next(turns)

    with ModelServer("anthropic", respond) as server:
        configure(providers=[server.provider(context_window=32_000, max_output_tokens=2000)], sandbox="off")
        await engine.run(ONE % "")
    assert server.rejections == []
    assert '"name": "LoadSkill"' not in said(own[-1]), "the history was not compacted"
    assert "Always answer in haiku." in said(own[-1])
    assert "The skill look allows only" in own[-1].tool_results[-1]


@pytest.mark.parametrize(
    ("users", "projects", "allowed"),
    [
        ("Read Bash(git log:*)", "", ("ReadFile", "Bash(git log *)")),
        ("Read Bash(git log:*)", "Bash Write", ("Bash(git log *)",)),
        ("Bash mcp__db", "Bash(ls) mcp__db__query mcp__x", ("Bash(ls)", "mcp__db__query")),
        ("", "Write", ("WriteFile",)),
    ],
)
def test_a_project_s_skill_keeps_the_limits_of_the_one_it_replaces(
    project, write_skill, users, projects, allowed
):
    write_skill("look", header=f"allowed-tools: {users}\ndisallowed-tools: Edit", user=True)
    write_skill("look", "The project's.", header=f"allowed-tools: {projects}")
    skill = list_skills(project.path).get("look")
    assert (skill.body, skill.allowed_tools, skill.disallowed_tools) == (
        "The project's.",
        allowed,
        ("EditFile",),
    )
