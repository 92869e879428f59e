"""Generated skills in a running agent, against a strict model server."""

import json
from contextlib import ExitStack

import pytest

from mewcode.base.events import Notice
from mewcode_steps.evolution.auto_skills.trial import trial_options
from mewcode_steps.evolution.success.verdicts import guides_followed
from mewcode_steps.evolution.traces import traces_of
from support.auto_skills import allow_evolution, events, plant
from support.model_server import Call, HttpError, ModelServer, Say, Stall, in_order

WORK = "phases: [{id: work, agent: Write the notes}]"
MATCH = Say('{"skill": "auto-notes"}')
DONE = Say("Done")
CHOICES = ("match", "adoption", "declined")


def load(name):
    return Say(calls=[Call("LoadSkill", {"name": name})])


def said(request):
    return json.dumps(request.body["messages"])


@pytest.fixture
def serve():
    with ExitStack() as stack:

        def start(*answers, settings=None, **evolution):
            server = stack.enter_context(ModelServer("anthropic", in_order(*answers)))
            patient = {"success_match_timeout": 600} | evolution
            allow_evolution({"providers": [server.provider()]} | (settings or {}), **patient)
            return server

        yield start


async def test_only_active_skills_are_matched_listed_and_loaded(engine, project, serve):
    library = plant(project)
    for state in ("candidate", "deprecated", "superseded"):
        plant(project, state, state)
    server = serve(MATCH, load("auto-candidate"), load("auto-notes"), DONE)
    assert (await engine.run(WORK)).last_text == "Done"
    matching, first, second, third = server.requests
    assert "Write the notes" in said(matching) and "About notes." in said(matching) and not matching.tools
    assert "- auto-notes: About notes." in first.system and "auto-notes, which was generated" in said(first)
    assert all(said(each).count("About ") == 1 for each in (matching, first))
    assert first.system.count("- auto-") == 1 and "Steps for" not in said(second)
    assert "Steps for notes." in third.tool_results[-1]
    assert events(library, *CHOICES) == [("match", "auto-notes"), ("adoption", "auto-notes")]
    assert library.records(event="adoption")[0].run == engine.run_id


async def test_a_sub_agent_is_not_matched_but_its_adoption_counts(engine, project, serve):
    library = plant(project)
    delegate = Say(calls=[Call("Agent", {"prompt": "Write them"})])
    serve(Say('{"skill": null}'), delegate, load("auto-notes"), Say("Written"), DONE)
    assert (await engine.run(WORK)).last_text == "Done"
    assert guides_followed(library, traces_of(await engine.history())) == {engine.run_id: {"auto-notes"}}


async def test_the_agent_may_decline(engine, project, serve):
    library = plant(project, path="failure")
    serve(MATCH, DONE)
    assert (await engine.run(WORK)).last_text == "Done"
    assert events(library, *CHOICES) == [("match", "auto-notes"), ("declined", "auto-notes")]
    assert {each.path for each in library.records()} == {"failure"}


@pytest.mark.parametrize(
    ("state", "options", "workflow", "is_listed"),
    [
        ("candidate", {}, WORK, False),
        ("active", {"settings": {"allow_self_evolution": False}}, WORK, False),
        ("active", {"enabled": False}, WORK, False),
        ("active", {"success_enabled": False}, WORK, False),
        ("active", {"success_match_enabled": False}, WORK, True),
        ("active", {}, "phases: [{id: work, agent: Work, skills: []}]", False),
        ("active", {}, "phases: [{id: work, agent: Work, permissions: {deny: [LoadSkill(auto-*)]}}]", True),
    ],
)
async def test_no_side_call_is_made_without_a_skill_to_match(
    engine, project, serve, state, options, workflow, is_listed
):
    plant(project, state=state)
    server = serve(DONE, **options)
    assert (await engine.run(workflow)).last_text == "Done"
    (request,) = server.requests
    assert ("auto-notes" in request.system) == is_listed


@pytest.mark.parametrize("answer", [HttpError(400), Say('{"skill": "commit"}'), Say('{"skill": null}')])
async def test_a_match_that_fails_is_silent(engine, project, serve, answer):
    library = plant(project)
    server = serve(answer, DONE)
    assert (await engine.run(WORK)).last_text == "Done"
    assert "may fit" not in said(server.requests[-1]) and not events(library, *CHOICES)
    assert [each for each in engine.events if isinstance(each, Notice)] == []


async def test_a_match_is_retried_in_silence(engine, project, serve):
    plant(project)
    server = serve(HttpError(529, headers={"retry-after": "0"}), MATCH, DONE)
    assert (await engine.run(WORK)).last_text == "Done" and "may fit" in said(server.requests[-1])
    assert [each for each in engine.events if isinstance(each, Notice)] == []


async def test_a_late_match_is_given_up(engine, project):
    library = plant(project)
    allow_evolution(success_match_timeout=0.05)
    late = {"phase": "~match", "turns": [{"output": {"skill": "auto-notes"}, "delay": "1h"}]}
    outcome = await engine.run(WORK, model=engine.script({"replies": [late, {"turns": ["Done"]}]}))
    assert outcome.last_text == "Done" and not events(library, *CHOICES)
    assert [each for each in engine.events if isinstance(each, Notice)] == []


async def test_a_resumed_task_is_not_matched_again(engine, project, serve):
    library = plant(project)
    server = serve(MATCH, Stall(), load("auto-notes"), DONE)
    await engine.interrupt_when(lambda: len(server.requests) == 2, engine.run(WORK))
    assert (await engine.resume()).last_text == "Done"
    assert len(server.requests) == 4 and said(server.requests[2]) == said(server.requests[1])
    assert events(library, *CHOICES) == [("match", "auto-notes"), ("adoption", "auto-notes")]
    assert library.records(event="adoption")[0].data["matched"]


@pytest.mark.parametrize(("state", "with_skill"), [("candidate", True), ("active", False)])
async def test_a_trial_has_one_skill_or_lacks_it_and_is_not_recorded(
    engine, project, serve, state, with_skill
):
    library = plant(project, state=state)
    plant(project, "other")
    server = serve(load("auto-other"), DONE)
    outcome = await engine.run(WORK, **trial_options("auto-notes", with_skill=with_skill))
    assert outcome.last_text == "Done" and "Steps for other." in server.requests[1].tool_results[-1]
    first = server.requests[0]
    assert ("Steps for notes." in said(first)) == ("auto-notes" in first.system) == with_skill
    assert not events(library, *CHOICES)


async def test_a_damaged_library_is_named_once_and_the_task_goes_on(engine, project, serve):
    plant(project).database.write_text("not a database " * 100)
    serve(DONE)
    assert (await engine.run(WORK)).last_text == "Done"
    (notice,) = [each for each in engine.events if isinstance(each, Notice)]
    assert "_library.db" in notice.message


async def test_a_review_is_not_told_to_follow_the_skill_that_it_judges(engine, project, serve):
    plant(project, state="candidate")
    server = serve(Say(calls=[Call("WriteFile", {"file_path": "a", "content": "a"})]), DONE, HttpError(400))
    phases = "phases: [{id: work, execute: Write}, {id: judge, review: Judge it, skills: ['*']}]"
    await engine.run(phases, **trial_options("auto-notes", with_skill=True))
    work, _, review = map(said, server.requests)
    assert "Steps for notes." in work and "Judge it" in review and "Steps for notes." not in review
