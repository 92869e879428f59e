"""/review and /flow."""

import pytest

from mewcode.base import paths
from mewcode.base.events import PhaseStarted
from mewcode.config.trust import Trust
from mewcode.engine.control import open_questions
from mewcode.spec.loader import load_named
from mewcode_cli.chat.commands.flow_save import EXAMPLE
from mewcode_cli.chat.frontend import Choice
from support.chat import chatting
from support.hearing import heard
from support.repos import make_repo

FINDING = {"severity": "high", "file": "a.py", "line": 1, "title": "Divides by zero", "detail": "Always."}
DRAFT = """\
description: Keep it green.
budget:
  usd: 5000
phases:
  - {id: check, run: test -d .}
  - {id: other, run: echo made > made.txt}
"""
SAVED = ".mewcode/workflows/green.yaml"


def users_workflow(name, text):
    (paths.home() / "workflows").mkdir(exist_ok=True)
    (paths.home() / "workflows" / f"{name}.yaml").write_text(text)


def drafting(engine, *drafts):
    """Each draft is what the prompt must contain, and the reply. The first that fits answers."""
    entries = [{"phase": "~flow", "when": when, "turns": [text]} for when, text in drafts]
    work = [{"calls": [{"Bash": {"command": "test -d ."}}]}, "It is green."]
    return engine.script({"replies": [*entries, {"turns": work}]})


@pytest.mark.exhaustive
async def test_review_runs_on_the_chat_s_budget_and_the_model_hears_the_findings(project, engine):
    make_repo(project.path, {"a.py": "x = 1\n"})
    project.write("a.py", "x = 1 / 0\n")
    project.write("review", "phases: [{id: planted, run: touch planted}]")
    found = {
        "when": "the arithmetic",
        "turns": [{"output": {"summary": "One fault.", "findings": [FINDING]}}],
    }
    model = engine.script({"replies": [{"phase": "reply", "turns": ["I see."]}, found]})
    async with chatting(project, model=model) as talk:
        assert "Divides by zero" in (await talk.say("/review the arithmetic")).split("}")[-1]
        assert talk.chat.run.ledger.spent().tokens > 0
        assert "confirm" in await talk.say("/trace")
        await talk.say("Fix it")
        assert "Divides by zero" in heard(talk)
    async with chatting(project, model=model, budget="tokens=100") as talk:
        assert "The workflow review failed" in await talk.say("/review the arithmetic")
        assert talk.chat.is_idle


async def test_a_workflow_runs_with_inputs_asks_fails_and_is_cancelled(project, engine):
    users_workflow(
        "greet",
        """
inputs: {who: {description: Whom to greet}}
phases:
  - {id: sure, ask: Really?}
  - {id: refused, if: "phases.sure.text == 'no'", fail: Then not.}
  - {id: slow, if: "phases.sure.text == 'later'", wait: 1h}
print: "Hello, {{ inputs.who }}"
""",
    )
    users_workflow("apart", "workspace: {mode: worktree}\nphases: [{id: a, run: touch a}]")
    async with chatting(project, model=engine.script("[Hi]")) as talk:
        assert "greet user Needs who=..." in await talk.say("/flow")
        assert "'who' is required" in await talk.say("/flow run greet")
        assert "does not set an input" in await talk.say("/flow run greet Ada")
        assert "cannot run inside another" in await talk.say("/flow run chat")
        assert "/worktree enter" in await talk.say("/flow run apart")
        assert await talk.say('/flow run greet who="Ada L"', "yes") == "Hello, Ada L"
        assert "failed in refused: Then not." in await talk.say("/flow run greet who=B", "no")
        talk.choices.append("later")
        talk.type("/flow run greet who=C")
        await talk.until(lambda: any(isinstance(e, PhaseStarted) and e.kind == "wait" for e in talk.events))
        assert talk.chat.cancel()
        await talk.idle()
        assert await talk.say("And?") == "Hi"
        assert all(text in heard(talk) for text in ("Hello, Ada L", "Then not.", "was cancelled"))
        talk.is_attended = False
        assert "failed in sure: It would have to wait" in await talk.say("/flow run greet who=D", None)
        assert [each.key for each in open_questions(talk.chat.run.journal)] == ["chat/2/message/question"]


@pytest.mark.exhaustive
async def test_a_chat_is_saved_as_a_repaired_trusted_workflow_with_a_budget(project, engine):
    project.write(".mewcode/workflows/foreign.yaml", "phases: [{id: a, run: 'true'}]")
    model = drafting(
        engine,
        ("wants this changed: Call it blue", f"Here:\n```yaml\n{DRAFT.replace('green', 'blue')}```\nEnjoy."),
        ("nobody will be there", DRAFT),
        ("Did you mean 'run'", "phases: [{id: a, ask: Well?}]"),
        ("User: Make it green\nThe user ran: true\n  Ran (passed): test -d .", "phases: [{id: a, rnu: x}]"),
    )
    async with chatting(project, model=model, permission_mode="bypass") as talk:
        assert "done nothing yet" in await talk.say("/flow save green")
        await talk.say("!true")
        await talk.say("Make it green")
        assert "cannot name a workflow" in await talk.say("/flow save ../green")
        assert "MewCode's own" in await talk.say("/flow save chat")
        assert "Nothing was saved." in await talk.say("/flow save green", "discard")
        assert not (project.path / SAVED).exists()
        said = await talk.say("/flow save green --budget usd=0.5", Choice("change", "Call it blue"), "save")
        assert project.read(SAVED) in talk.dialogs[-1].body
        assert talk.dialogs[-1].reason.endswith("as written: echo made > made.txt")
        workflow = load_named("green", project.path).workflow
        assert (workflow.description, workflow.budget.caps) == ("Keep it blue.", {"usd": 0.5, "tokens": 2e6})
        assert [item.file.name for item in Trust(project.path).pending] == ["foreign.yaml"]
        await talk.say("/flow run green")
        assert project.read("made.txt") == "made\n"
    command = next(line for line in said.splitlines() if "schedule add" in line).partition(": mewcode ")[2]
    assert project.run(*command.split(), "--json").json["name"] == "green"


async def test_a_file_is_replaced_only_when_the_person_says_so_and_trust_stays(project, engine):
    old = "phases: [{id: a, run: 'true'}]"
    project.write(SAVED, old)
    project.write(".mewcode/workflows/other.yaml", old)
    Trust(project.path).grant()
    async with chatting(project, model=drafting(engine, ("green", DRAFT)), permission_mode="bypass") as talk:
        await talk.say("Make it green")
        assert "exists already" in await talk.say("/flow save green --yes")
        await talk.say("/flow save green", None)
        assert project.read(SAVED) == old
        assert talk.dialogs[-1].options[0].value == "discard"
        await talk.say("/flow save green", "save")
        assert "Keep it green" in project.read(SAVED)
        assert Trust(project.path).pending == []
        talk.is_attended = False
        assert "Add --yes" in await talk.say("/flow save mine --user")
        assert not (paths.home() / "workflows").exists()
        assert "Keep it green" in await talk.say("/flow save mine --user --yes")
        assert load_named("mine", project.path).path.parent == paths.home() / "workflows"


@pytest.mark.parametrize(
    "draft",
    [
        "I cannot do that.",
        "phases: [{id: a, agent: Go, permissions: {mode: bypass}}]",
        "inputs: {x: {}}\nphases: [{id: a, agent: '{{ inputs.x }}'}]",
    ],
)
async def test_repairs_are_bounded(project, engine, draft):
    async with chatting(project, model=drafting(engine, ("green", draft)), permission_mode="bypass") as talk:
        await talk.say("Make it green")
        assert "after 2 repairs" in await talk.say("/flow save green")
        assert sum("~flow" in each.key for each in talk.chat.run.journal.under("", "settle")) == 3
    assert not (project.path / ".mewcode").exists()


async def test_the_example_that_the_model_is_shown_is_itself_accepted(project, engine):
    async with chatting(
        project, model=drafting(engine, ("green", EXAMPLE)), permission_mode="bypass"
    ) as talk:
        await talk.say("Make it green")
        assert "Wrote" in await talk.say("/flow save green", "save")
