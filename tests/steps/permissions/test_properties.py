"""The generated scripts can name nothing outside their folder, so Bash itself can be the judge."""

import os
import subprocess

from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mewcode_steps.agent.tool import Access
from mewcode_steps.permissions.policy import decide, exact_rules
from mewcode_steps.permissions.shell.parse import analyse

with_world = settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])

MARKS = [" ", "\n", "\\\n", "\\", "'", '"', "`", "#", ";", "|", "&&", "$", "$(", "(", ")", "${y:-", "{", "}"]
MARKS += [">", "<", "2", "<<E\n", "<<'E'\n", "\nE\n", "\r", "\t", "=", "a", "é", "echo ", "touch m"]
noise = st.lists(st.sampled_from(MARKS), max_size=4).map("".join)
scripts = st.builds("echo {}touch m{}".format, noise, noise)
WORD_PARTS = ["a", "s", "*", "?", "[rs]", "{a,b}", "{", "}", ",", "'* '", '"a b"', "\\*", "\\ ", "''", "="]
WORD_PARTS += ['"\\$"', '"\\a"', "$'\\t'", "{1..3}", "é", "#", "!", " ", "'{'", "\\,"]


def run(script, folder):
    return subprocess.run(
        ["bash", "-c", script],
        cwd=folder,
        env={"PATH": os.environ["PATH"], "LC_ALL": "C"},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        timeout=10,
    ).stdout


@with_world
@given(scripts)
def test_what_passes_as_read_only_writes_nothing(own_world, script):
    if own_world.bash(script, "plan", directory=own_world.scratch) == "allow":
        run(script, own_world.scratch)
        assert not os.listdir(own_world.scratch)


@with_world
@given(st.lists(st.sampled_from(WORD_PARTS), min_size=1, max_size=6).map("".join))
def test_words_are_expanded_as_bash_does(world, text):
    command = f"printf '%s\\0' first {text}"
    script = analyse(command, str(world.root))
    if not script.doubts and all(word.known for word in script.commands[0].words):
        assert script.commands[0].expanded[2:] == run(command, world.root).decode().split("\0")[:-1]


@with_world
@given(scripts | st.text(max_size=30), st.sampled_from(["default", "acceptEdits", "plan", "bypass"]))
def test_any_text_gets_a_reason_and_a_deny_rule_only_tightens(world, script, mode):
    order = ["allow", "ask", "deny"].index
    decision = world.decision(script, mode)
    assert decision.reason.endswith(".") and decision.reason.isprintable()
    assert order(world.bash(script, mode, deny=["Bash(touch *)", "ReadFile(m)"])) >= order(decision.verdict)


@with_world
@given(st.text("ab *?[]{},!#~$\\'\"()\né", min_size=1, max_size=8))
def test_an_exact_rule_opens_one_file(world, name):
    access = Access(writes=(world.root / name,))
    rules = exact_rules(world.policy(), "WriteFile", access)
    assert decide(world.policy(allow=rules), "WriteFile", False, access).verdict == "allow"
    assert world.write(f"src/{name}", allow=rules) == world.write(name + "b", allow=rules) == "ask"
