"""`permissions explain` reads a call as the tool itself would."""

import pytest

from mewcode.base import plugins
from mewcode.base.errors import UsageError
from mewcode.config.settings import all_settings
from mewcode_cli.common.calls import read_call

SETTINGS = all_settings().model_validate(
    {"mcp_servers": [{"name": "files", "command": "x", "read_only": ["read_*"]}]}
)


@pytest.mark.parametrize(
    ("text", "subject", "read_only"),
    [
        ("Agent", "general-purpose", True),
        ("Agent(Code Reviewer)", "code-reviewer", True),
        ("LoadSkill(/Commit)", "commit", True),
        ("Workflow(review)", "review", False),
        ("InstallSkill(https://git.example/a/b)", "https://git.example/a/b", False),
        ("mcp__files__read.text", "", True),
        ("mcp__files__write", "", False),
    ],
)
def test_the_subject_is_the_one_that_rules_meet(tmp_path, text, subject, read_only):
    _, reads, access = read_call(text, SETTINGS, tmp_path)
    assert (access.subject, reads) == (subject, read_only)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("mcp__file__read", "Did you mean 'files'"),
        ("mcp__files__*", "Name one tool"),
        ("mcp__files__read(x)", "Name one tool"),
        ("CallTool(Bash)", "the tool that it runs"),
    ],
)
def test_a_call_that_is_never_judged_is_refused(tmp_path, text, message):
    with pytest.raises(UsageError, match=message):
        read_call(text, SETTINGS, tmp_path)


def test_every_installed_tool_can_be_asked_about(tmp_path):
    for name in set(plugins.names("mewcode.tools")) - {"CallTool"}:
        assert read_call(f"{name}(x)", SETTINGS, tmp_path)[0] == name
