"""Tool calls, phases and notices, drawn from the events of real chats where that is possible."""

import random
import re
import subprocess

import pytest
from rich.cells import cell_len

from mewcode.base.events import (
    ModelFailed,
    ModelText,
    Notice,
    Output,
    PhaseEnded,
    PhaseStarted,
    Spent,
    ToolEnded,
    ToolStarted,
)
from mewcode.base.usage import Usage
from mewcode_cli.chat.display.diffs import diff_rows
from mewcode_cli.chat.frontend import Dialog, Listed, Opened, Said, ToolResulted, UserSaid
from mewcode_steps.tools import line_diffs
from support import CHECKOUT
from support.chat import chatting
from support.cli import configure
from support.drawing import Screen
from support.model_server import Cut, ModelServer, Say, in_order

CHAT = (CHECKOUT / "workflows/chat.yaml").read_text()
EDIT = """
    - calls: [{ReadFile: {file_path: a.txt}}, {Nonesuch: {what: this}}]
    - calls: [{EditFile: {file_path: a.txt, old_string: "two", new_string: "二"}}]
    - Done.
"""


def after_banner(screen):
    return screen.text.partition("\n\n")[2]


def result(tool, subject, text, *, path="r", call="c", diff="", **arguments):
    return ToolResulted(path, call, tool, subject, arguments, text, False, diff)


async def test_a_turn_shows_its_calls_and_diff_and_nothing_of_the_built_in_phases(project, engine):
    project.write("a.txt", "one\ntwo\n")
    async with chatting(project, model=engine.script(EDIT), permission_mode="acceptEdits") as talk:
        await talk.say("edit")
    screen = Screen(80, talk.events)
    assert after_banner(screen).startswith("> edit\n\n✓ ReadFile a.txt  2 lines\n✗ Nonesuch this\n  Error: ")
    assert screen.text.endswith("✓ EditFile a.txt  +1 -1\n  1   one\n  2 - two\n  2 + 二\n\nDone.\n")
    assert "\x1b[32m二" in screen.written
    assert screen.live() == ""


async def test_a_refusal_is_shown_once_and_is_no_failure(project, engine):
    configure(sandbox="off")
    script = "[{calls: [{Bash: {command: rm a.txt}}]}, Okay.]"
    async with chatting(project, model=engine.script(script), permission_mode="default") as talk:
        await talk.say("go", "no")
    shown = "> go\n\n✗ Bash rm a.txt\n  Permission denied. The user declined.\n\nOkay.\n"
    assert after_banner(Screen(80, talk.events)) == shown


async def test_a_cancelled_call_keeps_its_output_and_a_failed_reply_says_why(project, engine):
    script = "replies: [{when: wait, turns: [{calls: [{Bash: {command: echo begun; sleep 600}}]}]}]"
    async with chatting(project, model=engine.script(script), permission_mode="bypassPermissions") as talk:
        talk.type("wait")
        await talk.until(lambda: any(isinstance(each, Output) for each in talk.events))
        assert Screen(80, talk.events).live().endswith("sleep 600\n  begun")
        talk.chat.cancel()
        await talk.idle()
        await talk.say("other")
    screen = Screen(300, talk.events)
    assert "■ Bash echo begun; sleep 600  stopped\n  begun\n\n■ Cancelled.\n\n> other\n\n✗ " in screen.text
    assert screen.text.count("has no reply") == 1


async def test_added_phases_are_shown_by_name(project, engine):
    added = """\
        - {id: second, agent: Opinion?}
        - {id: tests, run: 'seq 30; exit 2', allow_failure: true}
    """
    workflow = str(project.write("../chat.yaml", CHAT + added.rstrip()))
    script = "replies: [{phase: second, turns: [Agreed.]}, {turns: [Hello.]}]"
    async with chatting(project, model=engine.script(script), workflow=workflow) as talk:
        await talk.say("hi")
    text = after_banner(Screen(80, talk.events))
    assert text.startswith("> hi\n\nHello.\n\n▸ second\n\nAgreed.\n\n✓ second")
    assert "\n✗ tests  failed" in text
    assert "  … 18 more lines (Ctrl+O)\n  19\n" in text
    assert text.endswith("  30\n  The command exited with 2.\n")


async def test_a_sub_agent_leaves_only_its_changes_and_its_report(project, engine):
    script = """
        replies:
          - phase: "~agent"
            turns:
              - {text: Musing, calls: [{Glob: {pattern: "*"}}, {WriteFile: {file_path: b, content: "x\\n"}}]}
              - Report.
          - turns: [{calls: [{Agent: {description: help, prompt: Go}}]}, Done.]
    """
    async with chatting(project, model=engine.script(script), permission_mode="bypassPermissions") as talk:
        await talk.say("go")
    screen, frames = Screen(), []
    for event in talk.events:
        screen.show(event)
        frames.append(screen.live())
    assert any(frame.endswith("\n  Glob *\n  WriteFile b") for frame in frames)
    assert "  ✓ WriteFile b  +1 -0\n    1 + x\n✓ Agent general-purpose: help  2 calls" in screen.text
    assert ("Musing" in screen.text, "Glob" in screen.text, screen.text.count("Report.")) == (False, False, 1)
    screen.transcript.toggle_details()
    assert "  ✓ Glob *" in screen.text


async def test_the_text_of_a_call_that_broke_off_is_not_joined_to_the_next(project, monkeypatch):
    monkeypatch.setattr("mewcode_steps.models.routing.failover.MAX_BACKOFF", 0.001)
    with ModelServer("chat", in_order(Cut(Say("Half of it")), Say("Whole."))) as server:
        configure(providers=[server.provider()])
        async with chatting(project) as talk:
            streamed = await talk.say("hi")
    assert "Half" in streamed
    said, _, notice, *reply = after_banner(Screen(300, talk.events)).split("\n\n")
    assert (said, notice[:8], reply) == ("> hi", "Retrying", ["∴ Let me think.", "Whole.\n"])


def test_a_child_workflow_passes_below_its_call_and_a_background_agent_beside_it():
    screen = Screen(80, [ToolStarted("r", "r/turn/2/tool/0", "Workflow", "fix")])
    screen.show(PhaseStarted("r/turn/2/tool/0/~workflow/tests", "run"))
    screen.show(ToolStarted("r/turn/1/~agent/0", "c", "Grep", "x"))
    workflow, step, background = screen.live().split("\n")
    assert ("Workflow fix" in workflow, step, "In the background: Grep x" in background) == (
        True,
        "  tests",
        True,
    )
    screen.show(ToolEnded("r/turn/1/~agent/0", "c", False))
    assert ("background" in screen.live(), screen.text) == (False, "")


async def test_a_called_workflow_shows_its_phases_and_its_failure_once(project, engine):
    project.write("../check.yaml", "phases: [{id: lint, run: echo clean}, {id: tests, run: exit 1}]")
    workflow = project.write(
        "../chat.yaml", CHAT + "        - {id: check, call: ./check.yaml, allow_failure: true}"
    )
    async with chatting(project, model=engine.script("[Hello.]"), workflow=str(workflow)) as talk:
        await talk.say("hi")
    text = Screen(80, talk.events).text
    assert re.findall(r"(?m)^[✓✗] \S+", text) == ["✓ check/lint", "✗ check/tests", "✗ check"]
    assert text.count("exited with 1") == 1


def test_void_text_that_is_in_the_scrollback_is_marked():
    screen = Screen(80, [ModelText("r", "text", "Kept.\n\nOpen"), ModelFailed("r"), Spent("r", Usage())])
    assert (screen.text, screen.live()) == ("Kept.\n\n! The reply above broke off, and is discarded.\n", "")


def test_details_show_what_was_shortened_once_and_hold_until_turned_off():
    output = "\n".join(f"row {number}" for number in range(30))
    thinking = ModelText("r", "thinking", "First thought.\n" + "More. " * 30 + "Last thought.")
    screen = Screen(60, [thinking, result("Bash", "make", output, timeout=9)])
    assert ("row 29" in screen.text, "row 3\n" in screen.text, "Last" in screen.text) == (True, False, False)
    for _ in range(3):
        screen.transcript.toggle_details()
    assert [screen.text.count(each) for each in ("row 3\n", "Last thought.", "timeout: 9")] == [1, 1, 1]
    screen.show(result("Grep", "row", output))
    assert screen.text.count("row 3\n") == 2


def test_calls_at_once_share_the_rows_and_a_progress_bar_shows_its_last_state():
    screen = Screen(40, [ToolStarted("r", str(number), "Grep", f"p{number}") for number in range(9)])
    assert screen.live(4).split("\n")[-1] == "… and 6 more"
    screen.show(*(ToolEnded("r", str(number), False) for number in range(8)))
    screen.show(Output("r", "10%\r\x1b[K"), Output("r", "\x1b[32m90%\x1b[0m\r"))
    assert screen.live(30).endswith("\n  90%")


def test_replies_at_once_are_not_mixed():
    screen = Screen(80, [PhaseStarted("a", "agent"), PhaseStarted("b", "agent")])
    for word in ("one", "two"):
        screen.show(*(ModelText(path, "text", f"{path} {word}\n\n") for path in "ab"))
    screen.show(Spent("a", Usage()), Spent("b", Usage()))
    assert [line for line in screen.lines if line] == ["▸ a", "a one", "a two", "▸ b", "b one", "b two"]


@pytest.mark.parametrize("path", ["r/turn/1/~critic", "@hooks/1/check", "r/turn/1/~agent/0/~memory"])
def test_side_calls_and_hooks_show_only_their_notices(path):
    screen = Screen(80, [PhaseStarted(path, "run"), ModelText(path, "text", "a\n\nb"), Output(path, "c\n")])
    assert screen.live() == ""
    screen.show(Spent(path, Usage()), Notice(path, "warning", "Careful."))
    assert screen.text == "! Careful.\n"


def test_an_approved_diff_is_not_shown_again_and_a_command_hides_nothing():
    diff, screen = line_diffs.unified_diff("a", "-- old\n", "++ new\n"), Screen(40)
    screen.transcript.introduce(Dialog("approval", "Allow?", body=diff, body_format="diff", reason="Why."))
    screen.show(result("EditFile", "a", "Edited.", diff=diff))
    assert screen.text == "a\n- -- old\n+ ++ new\nWhy.\n\n✓ EditFile a  +1 -1\n"
    screen.transcript.introduce(Dialog("approval", "", body="rm \x1b[8mx\rls", body_format="bash"))
    assert screen.lines[-1] == r"rm \x1b[8mx\rls"


@pytest.mark.parametrize("columns", [20, 40, 100])
def test_text_from_outside_stays_text_within_the_width(columns, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", secret := "hunter2-hunter2-hunter2")
    odd = f"{secret} [link=x]中文👩‍🔬\t\x1b]8;;x\x07\x1b[2J\x9b1A\u202e\udc80\x08 {'y' * 120}\n" * 2
    screen = Screen(columns, [Opened("", "s", [], odd), UserSaid("", odd, [odd]), Notice("", "info", odd)])
    screen.show(*(Said("", odd, tone) for tone in ("plain", "markdown", "diff", "error")))
    screen.show(Listed("", [odd, odd], [[odd, odd], [odd]]), PhaseStarted("p", "run"), Output("p", odd))
    screen.show(ToolStarted("r", "c", odd, odd), Output("r", odd), ModelText("r", "thinking", odd))
    live = screen.live()
    screen.show(result(odd, odd, odd, key=odd), result("EditFile", odd, odd, diff=f"+{odd}"))
    screen.show(PhaseEnded("p", "run", "failed", odd, 1, Usage()))
    screen.transcript.introduce(Dialog("approval", odd, body=odd, body_format="bash", reason=odd))
    screen.transcript.toggle_details()
    for line in [*screen.text.split("\n"), *live.split("\n")]:
        assert line.replace("\u200d", "").isprintable()
        assert "hunter" not in line
        assert cell_len(line) <= columns


@pytest.mark.parametrize("seed", range(12))
def test_a_diff_applies_and_its_numbers_are_the_files(seed, tmp_path, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(line_diffs, "MAX_MATCHED_LINES", chance.choice([5, 4000]))
    old = chance.choices(["a", "b", "", "-- c", "@@ -1 +1 @@", "d\fe"], k=chance.choice([0, 3, 40]))
    new = list(old)
    for number in range(3):
        at = chance.randint(0, len(new))
        new[at : at + chance.randint(0, 2)] = [f"++ {number}"]
    before, after = "\n".join([*old, ""]), "\n".join(new) + chance.choice(["", "\n"])
    diff = line_diffs.unified_diff("f", before, after)
    (tmp_path / "f").write_text(before)
    subprocess.run(["git", "apply", "--unidiff-zero", "-"], input=diff, text=True, cwd=tmp_path, check=True)
    assert (tmp_path / "f").read_text() == after
    for row in diff_rows(diff):
        assert not row.sign or (old if row.sign == "-" else new)[row.number - 1] == row.text


@pytest.mark.parametrize("path", ["check", "check/part/1"])
@pytest.mark.parametrize(
    ("text", "is_data"),
    [('{"fine": 1}', True), ('\n```json\n["fine"]\n```', True), ("[fine](x)", False), ("`fine`", False)],
)
def test_a_phases_json_shows_only_in_the_details(path, text, is_data):
    screen = Screen(40, [PhaseStarted("check", "review"), *(ModelText(path, "text", each) for each in text)])
    assert ("fine" in screen.live() + screen.text) != is_data
    screen.show(Spent(path, Usage()), PhaseEnded("check", "review", "succeeded", "", 1, Usage()))
    assert ("fine" in screen.text) != is_data
    screen.transcript.toggle_details()
    assert screen.text.count("fine") == 1
