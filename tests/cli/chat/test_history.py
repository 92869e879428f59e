"""What a session shows again when it goes on."""

from mewcode.base.events import Output, ToolStarted
from mewcode_cli.chat import history
from mewcode_cli.chat.frontend import Opened
from support.chat import chatting
from support.cli import configure
from support.drawing import Screen

SCRIPT = """
    replies:
      - {phase: "~compact", turns: [A summary.]}
      - when: tinker
        turns:
          - {text: Looking., calls: [{WriteFile: {content: "one\\n", file_path: a}}, {Bash: {command: seq 9}}]}
          - {calls: [{EditFile: {file_path: a, old_string: one, new_string: two}}, {Nonesuch: {}}]}
          - All **done**.
      - {when: linger, turns: [{calls: [{Bash: {command: echo begun; sleep 600}}]}]}
      - {when: slowly, turns: [{calls: [{Bash: {command: "until [ -e go ]; do sleep 0.02; done"}}]}, Steered.]}
      - {turns: [Hello.]}
"""


def shown_again(talk):
    opened = Opened("", "s", history.shown_again(talk.chat.run.journal))
    screen = Screen(40, [opened])
    assert screen.live() == ""
    return screen.text.partition("\n\n")[2]


def talking(project, engine):
    return chatting(project, model=engine.script(SCRIPT), permission_mode="bypassPermissions")


async def test_the_history_looks_as_the_chat_did(project, engine):
    async with talking(project, engine) as talk:
        assert shown_again(talk) == ""
        await talk.say("tinker")
        talk.type("slowly")
        await talk.until(
            lambda: isinstance(talk.events[-1], ToolStarted) and "until" in talk.events[-1].subject
        )
        talk.type("this way", steers=True)
        project.write("go", "")
        await talk.idle()
        text = shown_again(talk)
    assert text == Screen(40, talk.events).text.partition("\n\n")[2]
    assert "+1 -1\n  - one\n  + two\n" in text
    assert text.endswith("↳ this way\n\nSteered.\n")


async def test_a_cancelled_call_is_shown_as_such(project, engine):
    configure(sandbox="off")
    async with talking(project, engine) as talk:
        talk.type("linger")
        await talk.until(lambda: any(isinstance(each, Output) for each in talk.events))
        assert shown_again(talk) == "> linger\n"
        talk.chat.cancel()
        await talk.idle()
        assert shown_again(talk).endswith(f"sleep 600\n  {history.UNFINISHED}\n\n■ Cancelled.\n")


async def test_only_the_latest_turns_and_steps_are_shown(project, engine, monkeypatch):
    monkeypatch.setattr(history, "MAX_TURNS", 1)
    async with talking(project, engine) as talk:
        for message in ("one", "two", "three"):
            await talk.say(message)
        assert shown_again(talk) == "2 earlier turns are not shown.\n\n> three\n\nHello.\n"
        await talk.say("tinker")
        monkeypatch.setattr(history, "MAX_RECORDS", 10)
        text = shown_again(talk)
    assert text.startswith("3 earlier turns are not shown.\n\n> tinker\n\nThe first steps")
    assert ("Looking." in text, "All done." in text) == (False, True)


async def test_a_command_is_shown_as_it_was_typed_and_compaction_takes_nothing_away(project, engine):
    project.write(".mewcode/commands/greet.md", "Greet $ARGUMENTS at length. " * 400)
    async with talking(project, engine) as talk:
        for line in ("/greet Ann", "/greet Bo", "hi", "/compact"):
            await talk.say(line)
        assert any("~compact" in record.key for record in talk.chat.run.journal.under("", "result"))
        text = shown_again(talk)
    assert text.startswith("> /greet Ann\n\nHello.\n\n> /greet Bo\n\nHello.\n\n> hi\n\nHello.\n")
    assert "A summary." not in text


async def test_a_rewound_turn_is_gone_from_the_history(project, engine):
    async with talking(project, engine) as talk:
        for line in ("one", "two"):
            await talk.say(line)
        await talk.say("/rewind 1 conversation")
        await talk.say("three")
        assert shown_again(talk) == "> one\n\nHello.\n\n> three\n\nHello.\n"


async def test_a_commands_phases_follow_the_line_that_started_them(project, engine):
    project.write("greet.yaml", "name: greet\nphases: [{id: wave, run: echo hi}]\n")
    async with talking(project, engine) as talk:
        await talk.say("/flow run greet.yaml")
        assert shown_again(talk).startswith("> /flow run greet.yaml\n\n✓ wave")
