import re

import pytest

from mewcode.base import paths
from mewcode.base.errors import InvalidFile
from mewcode.config.loader import load_config
from support import CHECKOUT


def load(project, text):
    (paths.home() / "config.yaml").write_text(text)
    return load_config(project.path).settings.hooks


def test_the_documented_hooks_load(project):
    blocks = re.findall(r"```yaml\n(.*?)```", (CHECKOUT / "docs/hooks.md").read_text(), re.S)
    assert [hook.id for block in blocks for hook in load(project, block)][:2] == ["lint", "alert"]


@pytest.mark.parametrize(
    ("good", "bad", "message"),
    [
        ("command: x", "event: pre_tool", "Did you mean 'pre_tool_use'"),
        ("event: error, command: x", "tool_name: Writefile", "Did you mean 'WriteFile'"),
        ("event: run_end, command: x", "tool_name: Bash", "run_end has no tool"),
        ("event: error, command: x", "condition: a ==", "condition is invalid"),
        ("event: error, command: x", "condition: filepath", "Did you mean 'file_path'"),
        ("event: error, command: x", "asinc: true", "Did you mean 'async'"),
        ("event: error", "command: echo $FILEPATH", "Did you mean $FILE_PATH"),
        ("event: error, tool_name: Bash", "command: echo $TOOL_ARGS.cmd", "no argument 'cmd'"),
        ("event: error", "command: echo $(($ERROR))", "run as code"),
        ("event: error", "command: a; eval echo $ERROR", "run as code"),
        ("event: error", "command: bash -ec 'echo $ERROR'", "run as code"),
        ("event: error", "command: 'echo ${FILE_PATH%.py}'", "no modifier"),
        ("event: error", "command: \"cat <<'E'\\n$ERROR\\nE\"", "quoted here-document"),
        ("event: run_end, prompt: x", "action_type: prompt", "no agent can receive"),
        ("event: error, action_type: http", "url: 'http://$ERROR/'", "cannot choose the host"),
        ("event: error, action_type: http", "url: 'http://a/$TOKEN'", "no variable $TOKEN"),
        ("event: error, action_type: http, url: 'http://a'", "body: '{a: $ERROR}'", "not valid JSON"),
    ],
)
def test_a_mistake_is_named_with_its_line(project, good, bad, message):
    with pytest.raises(InvalidFile) as raised:
        load(project, f"hooks:\n  - {{id: a, {good},\n     {bad}}}\n")
    (problem,) = raised.value.problems
    assert (problem.line, message in str(problem)) == (3, True), str(problem)


@pytest.mark.parametrize(
    ("keys", "message"), [("", "no 'command'"), ("url: 'http://a'", "action_type: http")]
)
def test_the_keys_must_fit_the_action(project, keys, message):
    with pytest.raises(InvalidFile, match=message):
        load(project, f"hooks: [{{id: a, event: error, {keys}}}]")


def test_hooks_add_up_and_ids_are_unique(project, monkeypatch):
    monkeypatch.setenv("MEWCODE_TRUST", "1")
    project.write(".mewcode/config.yaml", "hooks: [{id: b, event: error, command: x}]")
    assert [hook.id for hook in load(project, "hooks: [{id: a, event: error, command: x}]")] == ["a", "b"]
    with pytest.raises(InvalidFile, match=r"'b' is already defined at .*config.yaml:1"):
        load(project, "hooks: [{id: b, event: error, command: y}]")


def test_config_shows_what_was_written_but_no_credential(project):
    keys = "action_type: http, async: true, url: 'http://a', headers: {Authorization: planted}"
    load(project, f"hooks: [{{id: a, event: error, {keys}}}]")
    shown = project.run("config").stdout
    assert "hooks.0.async" in shown
    assert "planted" not in shown
    assert "hooks.0.command" not in shown
