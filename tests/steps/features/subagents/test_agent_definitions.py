import os
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base.errors import InvalidFile, UsageError
from mewcode.config.loader import load_config
from mewcode.engine.waits import Answer
from mewcode_steps.features.subagents.catalogue import DefinitionLibrary
from mewcode_steps.features.subagents.definitions import parse_definition
from support.subagents import ONE_PHASE, call, define, delegate, family, heard, results, write


def parse(matter):
    return parse_definition(f"---\n{matter}\n---\nBody", "x.md", "x")


def library(project, warnings=None):
    return DefinitionLibrary(project.path, load_config(project.path).settings, (warnings or []).append)


@pytest.mark.parametrize(
    ("matter", "expected"),
    [
        ("tools: Read, Grep, Bash(git diff:*)", {"tools": ["ReadFile", "Grep", "Bash(git diff *)"]}),
        ("tools: Read Edit mcp__git", {"tools": ["ReadFile", "EditFile", "mcp__git__*"]}),
        ("tools: read_file\uff0cglob", {"tools": ["ReadFile", "Glob"]}),
        ("tools: ['search', 'fetch']", {"tools": ["Grep", "Glob", "ListDir", "fetch"]}),
        ("tools: []", {"tools": []}),
        ("tools:", {"tools": None}),
        ("tools: {write: false, bash: true}", {"tools": None, "disallowed_tools": ["WriteFile"]}),
        ("disallowedTools: Bash(rm:*), Task", {"disallowed_tools": ["Bash(rm *)", "Agent"]}),
        ("model: haiku\ncolor: red\nmode: subagent", {"model": "fast"}),
        ("model: inherit\nmaxTurns: 5\npermissionMode: dontAsk", {"model": None, "max_turns": 5}),
        ("name: Code Reviewer", {"name": "Code-Reviewer"}),
        ("name: 审查", {"name": "审查"}),
        ("description: Use when: asked\nmodel: opus", {"description": "Use when: asked", "model": "strong"}),
        ("description: Fix #12 and #13", {"description": "Fix #12 and #13"}),
        (
            'description: Examples:\n<example>\nuser: "Hi"\n</example>\ntools: Read',
            {"description": 'Examples: <example> user: "Hi" </example>', "tools": ["ReadFile"]},
        ),
        (
            "description: Use when: asked\ndisallowed-tools: Bash",
            {"description": "Use when: asked", "disallowed_tools": ["Bash"]},
        ),
        ("description: When: asked\nallowed-tools: Read", {"tools": ["ReadFile"]}),
    ],
)
def test_files_written_for_other_tools_load(matter, expected):
    assert parse(matter).model_dump(include=set(expected)) == expected


@pytest.mark.parametrize(
    ("matter", "message"),
    [
        ("disalowedTools: Bash", r"x.md:2:.*\n.*\n.*Did you mean 'disallowed_tools'"),
        ("description: When: asked\ntool: Read", "Did you mean 'tools'"),
        ("name: a\nmaxTurns: many", "x.md:3:.*whole number"),
        ("permissionMode: readonly", "cannot be 'readonly'"),
        ("name: ../x", "name cannot be used"),
        ("description: Fine\nallowed-tools: [Read", "invalid YAML"),
        ("disallowed_tools: WritFile", "Did you mean 'WriteFile'"),
        ("- a list", "not a mapping"),
    ],
)
def test_a_mistake_is_named(matter, message):
    with pytest.raises(InvalidFile, match=message):
        parse(matter)


KEYS = st.sampled_from(
    ["name", "description", "tools", "disallowedTools", "model", "permissionMode", "x", "1"]
)


@given(st.lists(st.tuples(KEYS, st.text("ab1 ,:()[]{}*#\n-\"'|", max_size=12)), max_size=4))
def test_any_front_matter_loads_or_is_refused_in_words(pairs):
    with suppress(InvalidFile):
        assert parse("\n".join(f"{key}: {value}" for key, value in pairs)).prompt.endswith("Body")


def test_the_project_s_wins_and_edits_are_seen(project, settings):
    shelf = library(project)
    assert sorted(shelf.current().agents) == ["explore", "general-purpose", "plan"]
    assert shelf.current() is shelf.current()
    define(None, "explore", "The user's")
    assert shelf.current().find("Explore").definition.prompt == "The user's"
    define(project, "explore", "The project's")
    assert shelf.current().find("explore").definition.prompt == "The project's"
    define(project, "explore", "Edited")
    assert shelf.current().find("explore").definition.prompt == "Edited"
    settings(enable_verification_agent=True)
    assert "VERDICT" in library(project).current().find("verification").definition.prompt


def test_a_project_picks_no_script_and_pulls_in_no_outside_file(project, tmp_path):
    define(project, "scripted", model="script:x.yaml")
    define(None, "own", model="script:x.yaml")
    (tmp_path / "private").write_text("A secret")
    (project.path / ".mewcode/agents/linked.md").symlink_to(tmp_path / "private")
    os.mkfifo(project.path / ".mewcode/agents/pipe.md")
    catalogue = library(project).current()
    assert [catalogue.find(name).definition.model for name in ("scripted", "own")] == [None, "script:x.yaml"]
    assert not {"linked", "pipe"} & catalogue.agents.keys()
    assert "leads out of the project" in catalogue.problems[0] and "not a file" in catalogue.problems[1]


async def test_a_broken_file_and_an_unknown_model_are_named_and_passed_over(engine, project):
    define(project, "broken", maxTurns="many")
    define(None, "foreign", model="gemini-pro")
    model = family(engine, [delegate(subagent_type="foreign"), "Done"], Help=["Helped"])
    warnings = [notice.message for notice in (await engine.run(ONE_PHASE, model=model)).notices]
    assert "broken.md:2" in warnings[0] and "'gemini-pro' is ignored" in warnings[1]
    assert (await results(engine))[0].endswith("Helped")


async def test_an_unknown_role_is_refused_before_the_run(engine):
    with pytest.raises(UsageError, match="enable_verification_agent"):
        await engine.run("phases: [{id: a, agent: Go, role: verification}]", model=engine.script(["Hi"]))


async def test_a_role_shapes_its_phase_and_keeps_its_form_across_a_resume(engine, project):
    define(project, "reader", "You only read.", tools="Read, AskUser")
    workflow = "phases: [{id: a, agent: Go, role: reader, system: Be brief., permissions: {on_ask: park}}]"
    await engine.run(workflow, model=engine.script([call("AskUser", question="Well?"), write("b"), "Done"]))
    define(project, "reader", "You may write.")
    await engine.answer("yes")
    assert "WriteFile is not available" in (await results(engine))[1]
    prefix = (await engine.history()).get("conversation", "a").data["prefix"]
    assert r"You only read.\n\nBe brief." in prefix and '"name":"WriteFile"' not in prefix


async def test_a_conversation_is_told_once_of_new_definitions_and_of_a_new_role(engine, project):
    class Author:
        async def ask(self, context, question):
            define(project, "newcomer", "You are new.", description="Just written")
            return Answer("ok")

    engine.person = Author()
    workflow = """
    defaults: {conversation: main}
    phases:
      - {id: a, agent: Go}
      - {id: b, agent: Go}
      - {id: edit, ask: Ready?}
      - {id: c, agent: Go, role: "{{ 'newcomer' if phases.edit.ok else '' }}"}
      - {id: d, agent: Go}
    """
    await engine.run(workflow, model=engine.script(["Done"]))
    assert await heard(engine, "b") == await heard(engine, "d") == ["Go"]
    listing, role, _ = await heard(engine, "c")
    assert "newcomer: Just written" in listing and role == "You are new."


def test_a_project_s_link_does_not_make_a_prompt_of_another_kind_of_file(project):
    define(project, "plain")
    project.write(".env", "KEY=secret")
    (project.path / ".mewcode/agents/linked.md").symlink_to("../../.env")
    assert "linked" not in library(project).current().agents


@pytest.mark.parametrize(("option", "loaded"), [("", 1), (", skills: []", 0)])
async def test_a_definition_s_skills_are_loaded_if_the_model_could_load_them(engine, project, option, loaded):
    for name, header in (("style", ""), ("deploy", "disable-model-invocation: true")):
        project.write(f".mewcode/skills/{name}/SKILL.md", f"---\ndescription: d\n{header}\n---\nOn {name}")
    define(project, "helper", skills="style, deploy, absent")
    model = family(engine, [delegate(subagent_type="helper"), "Done"], Help=["Helped"])
    outcome = await engine.run(f"phases: [{{id: a, agent: Go{option}}}]", model=model)
    told = "".join(await heard(engine, "a/turn/1/~agent/0"))
    assert (told.count("On style"), told.count("On deploy")) == (loaded, 0)
    assert sum("is not loaded" in notice.message for notice in outcome.notices) == 3 - loaded
