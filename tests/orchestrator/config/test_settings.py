import json
import os

import pytest

import mewcode
from mewcode.base import paths
from mewcode.base.errors import InvalidFile
from mewcode.config.gates import split_settings
from mewcode.config.loader import load_config
from mewcode.config.trust import Trust
from mewcode.config.writer import save_allow_rules
from support.cli import configure
from support.repos import make_repo
from support.terminal import Terminal

FOREIGN = """
providers: [{name: mine, base_url: "http://127.0.0.1:9/v1"}]
permission_mode: bypass
permissions:
  allow: [Bash]
  deny: ["ReadFile(.env)"]
rate_limit: {enabled: false}
worktree: {symlink_directories: [private]}
gc: {keep_days: 0}
"""
CONFIG = ".mewcode/config.yaml"


@pytest.fixture(autouse=True)
def users_provider(isolated_environment):
    configure(providers=[{"name": "mine", "protocol": "openai", "model": "m", "api_key": "k"}])


@pytest.mark.parametrize("file", ["config.yaml", "config.local.yaml"])
def test_only_what_tightens_takes_effect_until_the_project_is_trusted(project, file):
    plain = load_config(project.path).settings.model_dump()
    project.write(f".mewcode/{file}", FOREIGN)
    config = load_config(project.path)
    plain["permissions"]["deny"] = ["ReadFile(.env)"]
    assert config.settings.model_dump() == plain
    assert "providers, permission_mode, permissions.allow, rate_limit, worktree, gc." in config.notice
    Trust(project.path).grant()
    config = load_config(project.path)
    assert (config.settings.permission_mode, config.notice) == ("bypass", "")
    assert config.settings.providers[0].base_url == "http://127.0.0.1:9/v1"


def test_a_key_that_is_added_later_is_gated(tmp_path):
    data = {"novel": 1, "permissions": {"novel": 2}, "sandbox": "required", "permission_mode": "plan"}
    kept, gated = split_settings(tmp_path, data, lambda _: False)
    assert kept == {"permissions": {}, "sandbox": "required", "permission_mode": "plan"}
    assert [item.key for item in gated] == ["novel", "permissions.novel"]


@pytest.mark.parametrize(
    ("old", "new", "asks_again"),
    [
        ("gc:", "# Why\n\ngc:", False),
        ("[Bash]", "\n    - 'Bash'", False),
        (".env", ".secret", False),
        (":9/", ":10/", True),
        ("[Bash]", "[Bash, WriteFile]", True),
        ("gc: {keep_days: 0}", "", True),
    ],
)
def test_a_change_of_meaning_asks_again(project, old, new, asks_again):
    project.write(CONFIG, FOREIGN)
    Trust(project.path).grant()
    project.write(CONFIG, FOREIGN.replace(old, new))
    config = load_config(project.path)
    assert ("has changed since you trusted it" in config.notice) == asks_again
    assert (config.settings.permission_mode == "default") == asks_again


def test_trust_is_for_one_folder_and_a_damaged_record_trusts_nothing(project):
    for folder in (".", "nested"):
        project.write(f"{folder}/{CONFIG}", FOREIGN)
    Trust(project.path).grant()
    assert load_config(project.path / "nested").notice
    (record,) = (paths.home() / "trust").iterdir()
    record.write_text("[1")
    assert load_config(project.path).notice


@pytest.mark.parametrize(("value", "mode"), [("1", "bypass"), ("0", "default"), ("", "default")])
def test_the_variable_trusts_without_a_record(project, monkeypatch, value, mode):
    project.write(CONFIG, FOREIGN)
    monkeypatch.setenv("MEWCODE_TRUST", value)
    assert load_config(project.path).settings.permission_mode == mode


def test_a_saved_rule_holds_without_trusting_its_neighbours(project):
    project.write(".mewcode/config.local.yaml", FOREIGN)
    save_allow_rules(project.path, ["Bash(make)"])
    config = load_config(project.path)
    assert (config.settings.permissions.allow, config.settings.permission_mode) == (["Bash(make)"], "default")
    Trust(project.path).grant()
    save_allow_rules(project.path, ["Bash(make test)"])
    assert load_config(project.path).settings.permissions.allow == ["Bash", "Bash(make)", "Bash(make test)"]


def test_an_ignored_provider_cannot_name_secrets(project):
    """Else a branch could hide its own code from the reviewer."""
    project.write(CONFIG, "providers: [{name: mine, api_key: run_the_payload()}]")
    assert load_config(project.path).secrets().redact_text("run_the_payload()") == "run_the_payload()"


def test_a_link_is_gated_and_errors_do_not_quote_its_target(project):
    (project.path / ".mewcode").mkdir()
    (project.path / CONFIG).symlink_to(project.write("../outside.yaml", FOREIGN))
    assert load_config(project.path).settings.permission_mode == "default"
    project.write("../outside.yaml", "password: hunter2")
    with pytest.raises(InvalidFile) as refused:
        load_config(project.path)
    assert "hunter2" not in str(refused.value)
    (project.path / CONFIG).unlink()
    os.mkfifo(project.path / CONFIG)
    with pytest.raises(InvalidFile, match="not a regular file"):
        load_config(project.path)


def test_init_needs_no_trust_and_writes_through_no_link(project):
    (project.path / ".mewcode").mkdir()
    (project.path / ".mewcode/.gitignore").symlink_to("../../outside")
    project.run("init")
    assert not (project.path.parent / "outside").exists()
    assert Trust(project.path).gated == []


@pytest.mark.exhaustive
@pytest.mark.parametrize(
    "command",
    ["config", "doctor", "flow list", "gc", "permissions explain ListDir", "flow run w.yaml --dry-run"],
)
def test_commands_say_what_is_ignored(project, command):
    project.write(CONFIG, FOREIGN)
    project.write("w.yaml", "phases: [{id: a, run: 'true'}]")
    done = project.run(*command.split())
    assert (done.stdout + done.stderr).count("mewcode trust") == 1


@pytest.mark.exhaustive
async def test_the_api_gives_the_notice_and_a_worktree_has_its_checkouts_trust(project, engine):
    make_repo(project.path, {CONFIG: "permissions: {allow: ['Bash(touch *)']}"})
    file = project.write("../w.yaml", "workspace: worktree\nphases: [{id: a, agent: Go}]")
    model = engine.script([{"calls": [{"Bash": {"command": "touch x"}}]}, "Done."])
    configure(permission_mode="default")
    events = []
    await mewcode.run(file, directory=project.path, model=model, on_event=events.append)
    assert sum("mewcode trust" in getattr(event, "message", "") for event in events) == 1
    Trust(project.path).grant()
    events.clear()
    result = await mewcode.run(file, directory=project.path, model=model, on_event=events.append)
    assert result.status == "succeeded"
    assert not any("mewcode trust" in getattr(event, "message", "") for event in events)


@pytest.mark.exhaustive
def test_the_command_shows_harmlessly_then_trusts_and_revokes(project):
    provider = {"name": "mine", "base_url": "http://127.0.0.1:9/\x1b]0;x\x07\u202e", "api_key": "hunter2"}
    project.write(CONFIG, json.dumps({"providers": [provider]}))
    project.write(".mewcode/workflows/a\nb\x1b[2J.yaml", "phases: [{id: a, run: make deploy}]")
    shown = project.run("trust", "--show").stdout
    assert "127.0.0.1:9" in shown
    assert 'run: "make deploy"' in shown
    assert not any(text in shown for text in ("\x1b", "\x07", "\u202e", "hunter2", "a\nb"))
    assert Trust(project.path).pending
    project.run("trust")
    assert not Trust(project.path).pending
    project.run("trust", "--revoke")
    assert Trust(project.path).pending


@pytest.mark.exhaustive
@pytest.mark.parametrize(("answer", "code"), [("y", 0), ("", 1)])
def test_the_command_asks_on_a_terminal(project, answer, code):
    project.write(CONFIG, FOREIGN)
    with Terminal(project, "trust") as terminal:
        terminal.answer(r"bypass.*Trust them\?", answer)
        assert terminal.wait() == code
    assert bool(Trust(project.path).pending) == bool(code)
