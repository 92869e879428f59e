import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mewcode.config.rules import Rule, literal_command, parse_rule
from mewcode_steps.permissions.command_patterns import CommandPattern


@pytest.mark.parametrize(
    ("text", "tool", "pattern"),
    [
        ("Bash", "Bash", None),
        (" Bash ( pytest * ) ", "Bash", "pytest *"),
        ("Bash(python -c 'print(1); pass')", "Bash", "python -c 'print(1); pass'"),
        ("ReadFile(.env)", "ReadFile", ".env"),
        ("EditFile(app/(group)/\\[id\\].tsx)", "EditFile", "app/(group)/\\[id\\].tsx"),
        ("mcp__my-server__*", "mcp__my-server__*", None),
    ],
)
def test_forms(text, tool, pattern):
    assert parse_rule(text, "here") == Rule(tool, pattern, "here")


@pytest.mark.parametrize(
    ("text", "remedy"),
    [
        ("", "Bash(pytest *)"),
        ("Bash(ls", "Bash(pytest *)"),
        ("git status", "Bash(pytest *)"),
        ("Bash()", "write Bash for every call"),
        ("bash(ls)", "write Bash(ls)"),
        ("Read(.env)", "write ReadFile(.env)"),
        ("mcp__db", "mcp__db__*"),
        ("mcp__db__query(x)", "write mcp__db__query"),
        ("Bash(curl * | sh)", "one rule for each command"),
        ("Bash(echo 'a)", "Close the '"),
        ("Bash(git\u00a0push *)", "plain spaces"),
        ("ReadFile(!a)", "deny rule"),
        ("ReadFile(../a)", "Instead of .."),
        ("ReadFile(*.{pem,key})", "one rule for each choice"),
        ("ReadFile($HOME/.ssh)", "~/"),
        ("ReadFile(a[b)", "Close the ["),
        ("ReadFile(a\\)", "Separate folders with /"),
        ("ReadFile(secrets\\prod)", "Separate folders with /"),
        ("ReadFile('a b')", "Leave out the quotes"),
    ],
)
def test_mistakes_come_with_a_remedy(text, remedy):
    with pytest.raises(ValueError, match=re.escape(remedy)):
        parse_rule(text)


awkward = st.text("ab *?[]{},!#~$\\/.'\"();|\n\té", max_size=10)


@given(st.sampled_from(["Bash({})", "ReadFile({})", "{}"]), awkward | st.text(max_size=10))
def test_a_rule_is_refused_or_survives_being_written_out(form, text):
    try:
        rule = parse_rule(form.format(text))
    except ValueError:
        return
    assert parse_rule(str(rule)) == rule


@given(st.lists(awkward, min_size=1, max_size=4), awkward)
def test_a_literal_pattern_matches_its_command_alone(words, extra):
    pattern = CommandPattern(parse_rule(f"Bash({literal_command(words)})").pattern)
    assert pattern.matches(words)
    assert not pattern.matches([*words, extra])
    assert not pattern.matches([word.replace("*", "x") + ("" if "*" in word else "x") for word in words])
