import asyncio

import pytest

from mewcode_cli.chat.features.plan_mode import ENDED
from mewcode_cli.chat.frontend import Choice
from mewcode_cli.chat.modes import current_mode, cycle_mode
from mewcode_cli.chat.plans import latest_plan
from mewcode_steps.agent.shared_conversations import shared_conversation
from support.chat import chatting

PLAN = "# Greeting\n\n1. Write a.txt.\n2. Check it."
WRITE = {"calls": [{"WriteFile": {"file_path": "a.txt", "content": "one\n"}}]}
SUBMIT = {"calls": [{"ExitPlanMode": {"plan": PLAN}}]}


def by_reply(*turns):
    return {"replies": [{"phase": f"chat/{n}/reply", "turns": each} for n, each in enumerate(turns, 1)]}


def conversation(talk):
    return shared_conversation(talk.chat.context, "main")


def told(talk):
    users = (each for each in conversation(talk).messages if each.role == "user")
    return [block.text for each in users for block in each.blocks]


async def test_planning_only_reads_and_an_approved_plan_is_carried_out_in_the_same_reply(project, engine):
    async with chatting(project, model=engine.script([WRITE, SUBMIT, WRITE, "Done."])) as talk:
        await talk.say("/plan greet", "acceptEdits")
        assert sum("Plan mode only reads" in text for text in told(talk)) == 1
        assert current_mode(talk.chat) == "acceptEdits"
        assert conversation(talk).state["plan"] == PLAN
        assert latest_plan(talk.chat.run).file.read_text() == f"{PLAN}\n"
    [dialog] = talk.dialogs
    assert (dialog.kind, dialog.body, dialog.body_format) == ("plan", PLAN, "markdown")
    assert (project.path / "a.txt").read_text() == "one\n"


async def test_the_reminder_is_full_first_and_every_fourth_turn_across_replies(project, engine):
    look = {"calls": [{"ListDir": {}}]}
    async with chatting(
        project, model=engine.script(by_reply([look, look, "A."], [look, look, "B."], ["C."], ["D."]))
    ) as talk:
        for line in ("/plan one", "two", "/permission default", "three", "/plan four"):
            await talk.say(line)
        forms = {"Plan mode is on": "F", "Plan mode is still": "s", ENDED: "."}
        seen = [form for text in told(talk) for start, form in forms.items() if text.startswith(start)]
    assert "".join(seen) == "FsssFs.F"


@pytest.mark.parametrize("choice", [Choice("no", "Add tests."), None, Choice("bypass")])
async def test_a_plan_that_is_not_approved_stays_the_plan_and_planning_goes_on(project, engine, choice):
    async with chatting(project, model=engine.script([SUBMIT, WRITE, "- Which tests?\n- Where?"])) as talk:
        await talk.say("/plan greet", choice)
        assert current_mode(talk.chat) == "plan"
        assert any("Add tests." in text for text in told(talk)) == bool(choice and choice.note)
        assert latest_plan(talk.chat.run).text == PLAN
    assert not (project.path / "a.txt").exists()


async def test_do_carries_out_the_plan_as_edited_after_a_resume(project, engine):
    model = engine.script(by_reply([PLAN], ["Yes, it is safe."], [WRITE, "Done."]))
    async with chatting(project, model=model, permission_mode="acceptEdits") as talk:
        assert "There is no plan yet" in await talk.say("/do")
        assert "/do carries it out" in await talk.say("/plan greet")
        await talk.say("is it safe?")
        assert PLAN in await talk.say("/plan")
        latest_plan(talk.chat.run).file.write_bytes("\ufeff# Edited\r\n\r\nWrite it.\r\n".encode())
    async with chatting(project, resume=talk.outcome.run_id) as talk:
        assert current_mode(talk.chat) == "plan"
        await talk.say("/do quickly")
        assert "Carry out this plan.\n\n<plan>\n# Edited\n\nWrite it.\n</plan>\n\nquickly" in told(talk)
        assert conversation(talk).state["plan"] == "# Edited\n\nWrite it."
        assert current_mode(talk.chat) == "acceptEdits"
    assert (project.path / "a.txt").exists()


async def test_exit_plan_mode_is_always_declared_but_only_works_when_planning_and_not_in_a_child(
    project, engine
):
    start = {"calls": [{"Agent": {"prompt": "Plan it."}}]}
    script = by_reply([SUBMIT, "Oh."], [start, "Fine."])
    script["replies"].append({"phase": "~agent", "turns": [SUBMIT, "I could not."]})
    async with chatting(project, model=engine.script(script)) as talk:
        await talk.say("hello")
        assert "ExitPlanMode" in [tool.name for tool in conversation(talk).prefix.tools]
        assert any("You are not in plan mode" in text for text in told(talk))
        await talk.say("/plan greet")
        assert any("I could not." in text for text in told(talk))
        assert current_mode(talk.chat) == "plan"
    assert not talk.dialogs


@pytest.mark.parametrize(
    ("first", "following"),
    [(None, "acceptEdits plan default acceptEdits"), ("bypass", "default acceptEdits plan bypass")],
)
async def test_the_cycle_has_bypass_only_if_the_chat_began_with_it(project, engine, first, following):
    modes = []
    async with chatting(project, model=engine.script(["Hi."]), permission_mode=first) as talk:
        await talk.say("hello")
        cycle_mode(talk.chat)
    async with chatting(project, resume=talk.outcome.run_id) as talk:
        for _ in range(4):
            modes.append(current_mode(talk.chat))
            cycle_mode(talk.chat)
    assert modes == following.split()


async def test_cycling_into_plan_mode_does_not_choose_the_mode_on_the_way(project, engine):
    async with chatting(project, model=engine.script([PLAN])) as talk:
        cycle_mode(talk.chat)
        cycle_mode(talk.chat)
        await talk.say("greet")
        await talk.say("/do")
        assert current_mode(talk.chat) == "default"


async def test_a_cancel_at_the_dialog_keeps_the_plan_for_do(project, engine):
    async with chatting(project, model=engine.script(by_reply([SUBMIT], ["Done."]))) as talk:

        async def cancel_instead(dialog):
            talk.chat.cancel()
            await asyncio.Event().wait()

        talk.decide = cancel_instead
        await talk.say("/plan greet")
        assert current_mode(talk.chat) == "plan"
        assert (await talk.say("/do")).endswith("Done.")
        assert conversation(talk).state["plan"] == PLAN
