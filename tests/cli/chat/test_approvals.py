import asyncio
import random
import subprocess

import pytest

from mewcode.base.events import Notice, PhaseEnded
from mewcode_cli.chat.frontend import Choice
from mewcode_cli.chat.status import status_of
from mewcode_steps.agent.shared_conversations import shared_conversation
from mewcode_steps.models.messages import Text, ToolResult
from mewcode_steps.tools.line_diffs import unified_diff
from support.chat import chatting

WRITE = {"WriteFile": {"file_path": "a.txt", "content": "one\n"}}


def calling(*calls):
    return [*({"calls": [call]} for call in calls), "Done."]


def heard(talk, kind=ToolResult):
    messages = shared_conversation(talk.chat.context, "main").messages
    return [block.text for each in messages for block in each.blocks if isinstance(block, kind)]


async def test_an_edit_is_shown_as_its_diff_with_the_other_arguments_and_the_reason(project, engine):
    project.write("a.txt", "".join(f"line {n}\n" for n in range(1, 21)))
    edit = {"file_path": "a.txt", "old_string": "line 10", "new_string": "第十", "replace_all": True}
    model = engine.script(calling({"ReadFile": {"file_path": "a.txt"}}, {"EditFile": edit}))
    async with chatting(project, model=model) as talk:
        await talk.say("go", "yes")
    [dialog] = talk.dialogs
    assert (dialog.kind, dialog.title, dialog.body_format) == ("approval", "Change a.txt?", "diff")
    assert "@@ -7,7 +7,7 @@\n line 7\n line 8\n line 9\n-line 10\n+第十\n line 11\n" in dialog.body
    assert dialog.reason.startswith("replace_all: true\n") and "needs approval" in dialog.reason
    assert [each.value for each in dialog.options] == ["yes", "session", "always", "no", "edits"]
    assert "第十" in (project.path / "a.txt").read_text()


async def test_an_edit_that_cannot_apply_shows_its_arguments(project, engine):
    model = engine.script(calling({"EditFile": {"file_path": "b", "old_string": "x", "new_string": "y"}}))
    async with chatting(project, model=model) as talk:
        await talk.say("go", "no")
    assert talk.dialogs[0].body == "file_path: b\nold_string: x\nnew_string: y"
    assert "this would fail: b does not exist" in talk.dialogs[0].reason


async def test_a_command_is_shown_whole_and_without_secrets(project, engine, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "sk-made-up-0123456789abcdef")
    command = f"touch {'x' * 200}\necho sk-made-up-0123456789abcdef > y"
    model = engine.script(calling({"Bash": {"command": command, "timeout": 5}}))
    async with chatting(project, model=model) as talk:
        await talk.say("go", "no")
    [dialog] = talk.dialogs
    assert dialog.body_format == "bash" and dialog.body.startswith(f"touch {'x' * 200}\necho [REDACTED")
    assert dialog.reason.startswith("timeout: 5") and "sk-made-up" not in repr(dialog)


@pytest.mark.parametrize(("choice", "asked"), [("yes", (2, 3)), ("session", (1, 2)), ("always", (1, 1))])
async def test_how_long_an_approval_lasts(project, engine, choice, asked):
    model = engine.script(calling(WRITE))
    async with chatting(project, model=model) as talk:
        await talk.say("go", choice, "yes")
        await talk.say("again")
    async with chatting(project, model=model) as other:
        await other.say("in another chat", "yes")
    assert (len(talk.dialogs), len(talk.dialogs) + len(other.dialogs)) == asked


@pytest.mark.parametrize("choice", [Choice("no", "Use b.txt."), None, Choice("sure")])
async def test_all_but_an_offered_yes_refuses_and_the_reply_goes_on(project, engine, choice):
    async with chatting(project, model=engine.script(calling(WRITE))) as talk:
        assert await talk.say("go", choice) == "Done."
        assert heard(talk) == [
            f"Permission denied. The user declined. {choice.note if choice else ''}".strip()
        ]
    assert not (project.path / "a.txt").exists()
    assert {each.status for each in talk.events if isinstance(each, PhaseEnded) and each.kind == "agent"} == {
        "succeeded"
    }


async def test_with_nobody_there_no_refusal_is_put_in_their_mouth(project, engine):
    async with chatting(project, model=engine.script(calling(WRITE))) as talk:
        talk.is_attended = False
        await talk.say("go", None)
        assert heard(talk)[0].endswith("Nobody is there to approve it.")


@pytest.mark.parametrize(
    ("options", "choice", "answer"),
    [
        (["b", "a"], "a", "a"),
        (["b", "a"], Choice("", "Neither."), "Neither."),
        ([], "Port 80", "Port 80"),
        (["b"], None, "(nothing)"),
    ],
)
async def test_ask_user(project, engine, options, choice, answer):
    model = engine.script(calling({"AskUser": {"question": "Which?", "options": options}}))
    async with chatting(project, model=model) as talk:
        await talk.say("go", choice)
        assert heard(talk)[0].splitlines()[0] == f"The user answered: {answer}"
    assert talk.dialogs[0].title == "Which?"
    assert [each.value for each in talk.dialogs[0].options] == ([*options, ""] if options else [])


async def test_a_background_child_asks_by_name_and_its_end_reaches_person_and_model(project, engine):
    start = {"Agent": {"prompt": "Write it.", "description": "write a", "run_in_background": True}}
    replies = [
        {"phase": "~agent", "turns": [{"calls": [WRITE]}, "I wrote a.txt."]},
        {"phase": "chat/1/reply", "turns": calling(start)},
        {"turns": ["Noted."]},
    ]
    async with chatting(project, model=engine.script({"replies": replies})) as talk:
        may_answer = asyncio.Event()

        async def decide(dialog):
            talk.dialogs.append(dialog)
            await may_answer.wait()
            return Choice("yes")

        talk.decide = decide
        await talk.say("go")
        await talk.until(lambda: talk.dialogs)
        assert talk.dialogs[0].title == "Sub-agent agent-1 (general-purpose: write a) asks: Create a.txt?"
        assert status_of(talk.chat).background_tasks == 1
        may_answer.set()
        await talk.until(lambda: "agent-1: I wrote a.txt." in talk.text())
        assert status_of(talk.chat).background_tasks == 0
        assert any(
            isinstance(each, Notice) and "has ended: completed" in each.message for each in talk.events
        )
        await talk.say("and?")
        assert sum("I wrote a.txt." in text for text in heard(talk, Text)) == 1


def test_the_diff_that_is_shown_makes_exactly_the_change(tmp_path):
    chance = random.Random(7)

    def content(lines):
        return b"".join(chance.choices([b"a\n", b"b\n", b"\n", b"c\r\n", b"-- d\x0c\n", b"e"], k=lines))

    pairs = [(b"a\n" * 4000, b"b\n" * 3500)]
    for _ in range(40):
        start, end = content(chance.randrange(9)), content(chance.randrange(9))
        pairs.append(tuple(start + content(chance.randrange(12)) + end for _ in "ab"))
    pairs = [pair for pair in pairs if pair[0] != pair[1]]
    for number, (before, _) in enumerate(pairs):
        (tmp_path / str(number)).write_bytes(before)
    patch = "".join(unified_diff(str(n), a.decode(), b.decode()) for n, (a, b) in enumerate(pairs))
    subprocess.run(["git", "apply", "--whitespace=nowarn"], input=patch.encode(), cwd=tmp_path, check=True)
    assert [(tmp_path / str(number)).read_bytes() for number in range(len(pairs))] == [b for _, b in pairs]
