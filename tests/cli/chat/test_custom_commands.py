"""Skills and Markdown files as commands."""

import json
import os
import shlex

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.base import paths
from mewcode.base.errors import InvalidFile, UsageError
from mewcode_cli.chat.commands.actions import take_flags
from mewcode_cli.chat.commands.custom import fill_in, read_command, read_folder, shell_commands
from mewcode_cli.chat.messages import messages_in
from support.chat import chatting
from support.hearing import heard

WRITE = {"calls": [{"WriteFile": {"file_path": "made.txt", "content": "x"}}]}


def skill(project, name, header="", body="Say $ARGUMENTS twice.", folder=".mewcode/skills"):
    project.write(f"{folder}/{name}/SKILL.md", f"---\ndescription: About {name}\n{header}\n---\n{body}\n")


@pytest.mark.parametrize(
    ("body", "arguments", "sent"),
    [
        ("Fix $ARGUMENTS.", "it's $1 & $ARGUMENTS", "Fix it's $1 & $ARGUMENTS."),
        ("$2 then $1", '"a b" $1', "$1 then a b"),
        ("Costs $10 or $1.50, not \\$1: $1$2", "x", "Costs $10 or $1.50, not $1: x"),
        ("Only $1", "a b", "Only a\n\nArguments: a b"),
        ("Plain", "", "Plain"),
        ("看${ARGUMENTS}和$ARGUMENTS吧", "\\1", "看\\1和\\1吧"),
    ],
)
def test_arguments_are_filled_in(body, arguments, sent):
    assert fill_in(body, arguments) == sent


@given(st.text("$12\\'\" a-\n"))
def test_typed_text_arrives_unchanged(text):
    assert fill_in("<$ARGUMENTS>", text) == f"<{text}>"
    assert take_flags(f"--user x{text}x", {"--user": ""}) == ({"user": "yes"}, f"x{text}x")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_people_write_it(tmp_path, encoding):
    text = "\n---\nDescription: Fix: issue #12\nargument_hint: [number] [why]\nauthor: me\n---\nFix $1\n"
    (tmp_path / "a.md").write_bytes(text.replace("\n", "\r\n").encode(encoding))
    found = read_command(tmp_path / "a.md", "Fix It")
    assert (found.name, found.description, found.body) == ("fix-it", "Fix: issue #12", "Fix $1")
    assert found.argument_hint == "[number] [why]"


def test_a_folder_with_a_pipe_and_a_circle_of_links_is_read_to_its_end(tmp_path):
    os.mkfifo(tmp_path / "pipe.md")
    for name in "abcdef":
        (tmp_path / name).symlink_to(".")
    faults = [str(each) for each in read_folder(tmp_path) if isinstance(each, InvalidFile)]
    assert faults == [f"{tmp_path}/pipe.md: is not a regular file"]


async def test_markdown_files_are_commands(project, engine):
    (paths.home() / "commands").mkdir()
    (paths.home() / "commands" / "fix.md").write_text("The user's")
    (paths.home() / "commands" / "mine.md").write_text("# My own\nGo")
    project.write(".mewcode/commands/fix.md", "---\ncontext: fork\n---\n!touch ran @a.txt $1")
    project.write(".mewcode/commands/git/Tidy Up.md", "/exit $ARGUMENTS")
    project.write(".mewcode/commands/broken.md", "---\ndescription: never closed\n")
    project.write(".mewcode/commands/help.md", "Mine")
    project.write("a.txt", "attached")
    (project.path / ".mewcode/commands/leak.md").symlink_to(project.write("../private.md", "private"))
    async with chatting(project, model=engine.script("[Done]")) as talk:
        shown = await talk.say("/help")
        assert "/mine My own (user)" in shown
        assert "/leak " not in shown
        assert "only a skill can set context" in await talk.say("/fix 12")
        assert await talk.say("/git:tidy-up now") == "Done"
        assert "!touch ran @a.txt 12\n" in heard(talk)
        assert "/exit now" in heard(talk)
        assert "attached" in heard(talk) and not (project.path / "ran").exists()
        assert messages_in(talk.chat.run.journal)[0].text == "/fix 12"
        project.write(".mewcode/commands/later.md", "New")
        assert await talk.say("/later") == "Done"
    for fault in ("front matter never ends", "leak.md: links out of the project", "/help is built in"):
        assert talk.text().count(fault) == 1


async def test_a_skill_s_limits_hold_for_its_reply_alone(project, engine):
    skill(project, "look", "allowed-tools: ReadFile\ndisable-model-invocation: true")
    skill(project, "hidden", "user-invocable: false")
    async with chatting(project, model=engine.script([WRITE, "Done"]), permission_mode="bypass") as talk:
        assert "There is no command /hidden" in await talk.say("/hidden")
        await talk.say("/look $1 hello")
        assert "Say $1 hello twice." in heard(talk)
        assert not (project.path / "made.txt").exists()
        await talk.say("Now write it")
        assert project.read("made.txt") == "x"


async def test_a_forked_skill_runs_apart_within_its_limits_even_after_an_interruption(project, engine):
    skill(project, "look", "context: fork\nallowed-tools: ReadFile\ndisable-model-invocation: true")
    load = {"calls": [{"LoadSkill": {"name": "look", "arguments": "hello"}}]}

    def script(first):
        child = {"phase": "~agent", "when": "Say hello twice.", "turns": [WRITE, "Hello hello"]}
        return engine.script({"replies": [child, {"turns": [first, "Done"]}]})

    flags = {"permission_mode": "bypass"}
    async with chatting(project, model=script(load | {"delay": "1h"}), **flags) as talk:
        talk.type("/look hello")
        await talk.until(lambda: talk.chat.run.journal.under("", "reserve"))
        talk.chat.interrupt.set()
        await talk.task
    async with chatting(project, model=script(load), continue_latest=True, **flags) as talk:
        assert "Hello hello" in heard(talk)
        assert "twice" not in heard(talk)
        assert not (project.path / "made.txt").exists()


async def test_skills_are_registered_inspected_and_reloaded(project, engine):
    skill(project, "plan", folder="../my skills")
    async with chatting(project, model=engine.script("[Done]")) as talk:
        assert "Nothing was installed" in await talk.say("/skill-register ../nowhere")
        assert "/skill run plan" in await talk.say('/skill-register "../my skills/plan" --project')
        assert "/skill run plan project About plan" in await talk.say("/skill")
        assert "Say $ARGUMENTS twice." in await talk.say("/skill info plan")
        project.write(".mewcode/skills/bad/SKILL.md", "No front matter")
        reloaded = await talk.say("/skill reload")
        assert "New: plan." in reloaded
        assert "'bad' is skipped" in reloaded
        skill(project, "plan", body="Other $ARGUMENTS")
        assert "Changed: plan." in await talk.say("/skill reload")
        await talk.say("/skill run plan words")
        assert "Other words" in heard(talk)


async def test_a_command_s_model_tools_and_shell_hold_for_its_reply_alone(project, engine):
    other = project.write("other.yaml", json.dumps([WRITE, "From the other model"]))
    header = f"---\nmodel: script:{other}\nallowed-tools: Read\n---\n"
    body = "Is !`cat $1` right?\n!`touch asked`\n!`touch refused`\n```\n!`touch sample`\n```"
    project.write(".mewcode/commands/check.md", header + body)
    project.write("a b.txt", "forty-two")
    async with chatting(project, model=engine.script([WRITE, "Done"]), sandbox="off") as talk:
        assert (await talk.say('/check "a b.txt"', "yes", "no")).endswith("From the other model")
        for words in (
            "$ cat 'a b.txt'\nforty-two",
            "$ touch refused\nPermission denied",
            "/check allows only ReadFile",
        ):
            assert words in heard(talk)
        assert {each.name for each in project.path.iterdir()} & {
            "asked",
            "refused",
            "sample",
            "made.txt",
        } == {"asked"}
        assert await talk.say("Now write it", "yes") == "Done"
    assert project.read("made.txt") == "x"
    async with chatting(project, continue_latest=True, model=engine.script(["Again"])) as talk:
        assert await talk.say("More") == "Again"


@given(st.text("$(`);\\' a"))
def test_an_argument_is_one_word_in_an_inline_command(word):
    bare, quoted, literal = shell_commands("""!`a\xa0$1` !`b "x $1 y"` !`awk '{print $1}'`""", f'"{word}"')
    assert (shlex.split(bare), shlex.split(quoted)) == (["a", word], ["b", f"x {word} y"])
    assert literal == "awk '{print $1}'"


def test_an_argument_never_becomes_syntax_inside_a_substitution():
    body = """!`echo "n: $(echo $1)"` !`grep '$ARGUMENTS' a`"""
    assert shell_commands(body, "plain") == ['echo "n: $(echo "plain")"', "grep ''plain'' a"]
    with pytest.raises(UsageError, match="Only plain words"):
        shell_commands(body, '"$(touch made)"')


@pytest.mark.exhaustive
def test_a_header_or_a_mention_that_cannot_be_used_costs_only_a_warning(project):
    project.write("../outside.txt", "private")
    project.write(".mewcode/commands/hi.md", "---\nallowed-tools: {Bash: true}\n---\nMind @../outside.txt")
    done = project.run("-p", "/hi", "--model", f"script:{project.write('replies.yaml', '[Hello]')}")
    assert (
        done.stdout == "Hello\n"
        and "allowed-tools is ignored" in done.stderr
        and "Cannot attach" in done.stderr
    )


@pytest.mark.parametrize(
    ("header", "allowed"), [("allowed-tools: []", []), ("allowed-tools: Read\nmodel: [a, b]", ["ReadFile"])]
)
def test_a_limit_on_tools_holds_when_it_is_empty_or_stands_beside_a_fault(project, header, allowed):
    command = read_command(project.write("look.md", f"---\n{header}\n---\nLook."), "look")
    assert command.limit["allowed"] == allowed and ("model is ignored" in str(command.warnings)) == bool(
        allowed
    )
