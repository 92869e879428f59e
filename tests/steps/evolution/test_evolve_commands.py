"""The five tools, and the same under `mewcode evolve`."""

import json

import pytest

from mewcode.base.errors import UsageError
from mewcode.config.settings import all_settings
from mewcode_steps.agent.options import AgentOptions
from mewcode_steps.agent.toolbox import declared, installed_tools
from support.auto_skills import allow_evolution, draft, plant, states
from support.cli import wait_until

TOOLS = {"TriggerEvolution", "ListEvolutions", "GetEvolutionDetail", "ListAutoSkills", "DeprecateSkill"}


async def call(engine, *calls, options="permissions: {mode: bypass}"):
    """The results' texts."""
    model = engine.script([{"calls": list(calls)}, "Done"])
    await engine.run(f"phases: [{{id: work, agent: Work, {options}}}]", model=model)
    history = await engine.history()
    results = (history.get("result", f"work/turn/1/tool/{index}") for index in range(len(calls)))
    return [each.data["value"]["blocks"][0]["text"] for each in results]


def test_the_tools_are_deferred_and_off_by_default():
    options = AgentOptions.model_construct()
    assert not TOOLS & set(installed_tools(options, all_settings()()))
    tools = installed_tools(options, all_settings()(allow_self_evolution=True))
    assert set(tools) >= TOOLS and not TOOLS & set(declared(tools, options))


async def test_naming_a_tool_does_not_switch_it_on(engine, project):
    library, deprecating = plant(project), {"DeprecateSkill": {"name": "auto-notes"}}
    options = "tools: [DeprecateSkill], permissions: {mode: bypass}"
    with pytest.raises(UsageError, match="allow_self_evolution"):
        await call(engine, deprecating, options=options)
    allow_evolution(enabled=False)
    (result,) = await call(engine, deprecating, options=options)
    assert "evolution.enabled" in result and states(library) == {"auto-notes": "active"}


async def test_an_agent_lists_inspects_and_deprecates(engine, project):
    allow_evolution(success_match_enabled=False)
    library = plant(project)
    plant(project, "imports", "candidate", path="failure")
    *results, unknown = await call(
        engine,
        {"ListAutoSkills": {"state": "active"}},
        {"ListEvolutions": {"path": "failure"}},
        {"GetEvolutionDetail": {"id": "auto-imports"}},
        {"GetEvolutionDetail": {"id": 2}},
        {"DeprecateSkill": {"name": "auto-notes", "reason": "outdated"}},
        {"DeprecateSkill": {"name": "commit"}},
    )
    skills, records, skill, record, deprecated = map(json.loads, results)
    assert [each["name"] for each in skills] == ["auto-notes"]
    assert [(each["event"], each["skill"]) for each in records] == [("created", "auto-imports")]
    assert skill["skill"]["sources"] == ["r1"] and "Steps for" not in results[2]
    assert record["record"]["event"] == "activated"
    assert deprecated == {"name": "auto-notes", "state": "deprecated", "reason": "outdated"}
    assert "no generated skill 'commit'" in unknown and states(library)["auto-notes"] == "deprecated"


async def test_no_mode_lets_an_agent_start_a_cycle(engine):
    allow_evolution()
    (result,) = await call(engine, {"TriggerEvolution": {}})
    assert "denied" in result


@pytest.mark.exhaustive
async def test_a_rule_lets_an_agent_start_a_cycle(engine, project):
    allow_evolution()
    (result,) = await call(
        engine, {"TriggerEvolution": {}}, options="permissions: {allow: [TriggerEvolution]}"
    )
    cycle = json.loads(result)["cycle"]

    def status():
        shown = project.run("flow", "show", cycle, "--json", expect=None)
        return shown.stdout and shown.json["status"]

    wait_until(lambda: status() == "succeeded")


@pytest.mark.exhaustive
def test_the_commands(project, engine):
    library = plant(project, description="Clears \x1b[2Jnothing.")
    library.add("add", draft("useless", "failure"), limit=5, backup="b")
    library.roll_back("b", "it did not help")
    library.record("match", "success", "match", skill="auto-notes")
    assert "allow_self_evolution" in project.run("evolve", "run", expect=2).stderr
    listed = project.run("evolve", "skills").stdout
    assert "auto-notes  active  success" in listed and "\x1b" not in listed
    assert "Steps for useless." in project.run("evolve", "show", "auto-useless").stdout
    assert "Did you mean" in project.run("evolve", "show", "auto-nots", expect=2).stderr
    assert project.run("evolve", "deprecate", "notes", "--json").json["state"] == "deprecated"
    records = project.run("evolve", "list", "--path", "success", "--json").json["records"]
    assert [each["event"] for each in records] == ["deprecated", "activated", "created"]
    allow_evolution()
    assert (
        project.run("evolve", "run", "--model", engine.script(["-"]), "--json").json["status"] == "succeeded"
    )
