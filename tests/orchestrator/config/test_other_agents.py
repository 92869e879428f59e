import json
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from mewcode.config.loader import load_config
from mewcode_cli.chat.commands.custom import fill_in
from mewcode_steps.agent.shared_conversations import shared_conversation
from mewcode_steps.features.skills.manager import list_skills
from support.chat import asked, bash, chatting, results, told
from support.cli import Project, configure
from support.repos import make_repo

SERVER = Path(__file__).parents[2] / "steps/features/mcp/sdk_server.py"


@pytest.fixture
def user():
    return Project(Path.home())


def page(name, body="Do it.", extra=""):
    return f"---\nname: {name}\ndescription: {body}\n{extra}---\n{body}\n"


def claude(project, **permissions):
    project.write(".claude/settings.json", json.dumps({"permissions": permissions}, indent="\t"))


@pytest.mark.parametrize("is_on", [True, False])
async def test_text_is_used_where_it_lies_and_our_own_wins(project, user, engine, is_on):
    configure(other_agents=is_on)
    make_repo(project.path, {"src/a.py": ""})
    project.write(".agents/skills/ship/SKILL.md", page("ship", "MARK-skill"))
    (project.path / ".claude").mkdir()
    (project.path / ".claude/skills").symlink_to("../.agents/skills")
    user.write(".claude/skills/both/SKILL.md", page("both", "LOSER"))
    project.write(".mewcode/skills/both/SKILL.md", page("both", "WINNER"))
    project.write(
        ".claude/agents/tester.md", page("tester", "MARK-agent", "tools: Read, Bash\nmodel: sonnet\n")
    )
    user.write(".claude/agents/both.md", page("both", "LOSER"))
    project.write(".mewcode/agents/both.md", page("both", "WINNER"))
    user.write(".claude/CLAUDE.md", "MARK-user")
    project.write(".cursorrules", "MARK-cursor")
    project.write(
        ".cursor/rules/asked.mdc", "---\ndescription: MARK-topic\nglobs:\nalwaysApply: false\n---\nLOSER"
    )
    project.write(".claude/rules/python.md", "---\npaths: src/*.py\n---\nMARK-rule")
    project.write(".claude/commands/review.md", "MARK-command")
    model = engine.script({"replies": [asked("", {"ReadFile": {"file_path": "src/a.py"}})]})
    async with chatting(project, model=model) as talk:
        await talk.say("go")
        await talk.say("/project:review")
        sent = shared_conversation(talk.chat.context, "main").prefix.system + told(talk)
    marks = ("skill", "agent", "user", "cursor", "topic", "rule", "command")
    assert [each for each in marks if f"MARK-{each}" in sent] == list(marks) * is_on
    assert (
        sent.count("WINNER") == 2 and "LOSER" not in sent and not list_skills(project.path).overridden[is_on:]
    )


async def test_deny_rules_hold_at_once_and_cannot_be_edited_away(project, user, engine):
    claude(project, deny=["Read(./.env)", "Bash(git push:*)", "Skill(commit)", "Task(explore)"])
    claude(user, deny=["Edit(/docs/**)"], ask=["Bash(make:*)"])
    project.write(".env", "swordfish")
    calls = [{"ReadFile": {"file_path": ".env"}}, bash("git push"), {"LoadSkill": {"name": "commit"}}]
    calls += [
        {"Agent": {"prompt": "x", "subagent_type": "explore"}},
        bash("make"),
        bash("rm .claude/settings.json"),
    ]
    calls += [{"WriteFile": {"file_path": "docs/a", "content": ""}}]
    async with chatting(
        project, model=engine.script({"replies": [asked("", *calls)]}), permission_mode="bypass"
    ) as talk:
        await talk.say("go", "no", "no")
        assert [each[:17] for each in results(talk)] == ["Permission denied"] * len(calls)
        assert ".claude/settings.json:4" in results(talk)[0]


@pytest.mark.exhaustive
def test_what_allows_or_runs_waits_for_trust_and_lapses_alone(project, user):
    project.write(".mewcode/config.yaml", "permission_mode: acceptEdits")
    project.run("trust")
    claude(project, allow=["Bash(npm test:*)", "WebSearch"])
    claude(user, allow=["Edit"])
    entry = {
        "type": "stdio",
        "command": sys.executable,
        "args": [f"${{NO_SUCH:-{SERVER}}}"],
        "autoApprove": ["a"],
    }
    project.write(".mcp.json", "// Ours.\n" + json.dumps({"mcpServers": {"my.tools": entry}}))
    config = load_config(project.path)
    assert not (config.settings.permissions.allow or config.settings.mcp_servers or config.notice)
    assert config.settings.permission_mode == "acceptEdits" and ".mcp.json" in config.borrowed.notice

    assert "npm test:*" in project.run("trust").stdout
    assert project.run("permissions", "explain", "Bash(npm test -- a)", "--json").json["layer"] == "rule"
    assert [(e["name"], e["status"]) for e in project.run("mcp", "list", "--json").json] == [
        ("my_tools", "connected")
    ]
    assert load_config(Project(project.path.parent / "other").path).settings.permissions.allow == [
        "EditFile",
        "WriteFile",
    ]

    claude(project, allow=["Bash(curl:*)", "Bash(npm test:*)"])
    project.write(".mcp.json", json.dumps({"mcpServers": {"my.tools": entry | {"command": "other"}}}))
    later = load_config(project.path).settings
    assert later.permissions.allow == ["Bash(npm test *)", "EditFile", "WriteFile"] and not later.mcp_servers


def test_servers_as_each_agent_writes_them_and_our_own_entry_wins_or_amends(project, user, monkeypatch):
    monkeypatch.setenv("MEWCODE_TRUST", "1")
    user.write(
        ".codex/config.toml", '[mcp_servers.a]\nurl = "http://localhost/a"\nbearer_token_env_var = "T"\n'
    )
    servers = {
        "b": {"command": "x", "args": ["${workspaceFolder}", 8], "env": {"K": "${env:K}"}, "timeout": 5000}
    }
    servers |= {"c": {"type": "sse", "url": "http://localhost/c"}, "d": {"command": "x", "args": ["theirs"]}}
    project.write(".vscode/mcp.json", json.dumps({"servers": servers | {"e": {"command": "${input:x}"}}}))
    configure(mcp_servers=[{"name": "c", "enabled": False}, {"name": "d", "type": "stdio", "command": "y"}])
    found = {each.name: each for each in load_config(project.path).settings.mcp_servers}
    assert found["a"].headers == {"Authorization": "Bearer ${T}"} and "e" not in found
    assert (found["b"].args, found["b"].env, found["b"].timeout) == ([".", "8"], {"K": "${K}"}, 5)
    assert (found["c"].type, found["c"].enabled, found["d"].command, found["d"].args) == (
        "sse",
        False,
        "y",
        [],
    )


def test_an_amendment_does_not_stop_the_command_that_would_trust_its_server(project):
    configure(mcp_servers=[{"name": "a", "read_only": "*"}])
    project.write(".mcp.json", '{"mcpServers": {"a": {"command": "x"}}}')
    assert not load_config(project.path).settings.mcp_servers[0].enabled
    project.run("trust")
    [server] = load_config(project.path).settings.mcp_servers
    assert (server.enabled, server.command, server.read_only) == (True, "x", ["*"])


def test_doctor_names_what_is_used_and_what_is_not_and_opens_no_credentials(project, user):
    project.write(
        ".claude/skills/web/SKILL.md", page("web", extra="allowed-tools: Bash(cd web && npm test)\n")
    )
    project.write(".claude/agents/a.md", page("a", extra="hooks: {Stop: []}\n"))
    permissions = {"deny": ["Read({a,b})", "Read(.env)"], "defaultMode": "plan"}
    project.write(
        ".claude/settings.json",
        json.dumps({"hooks": {"Stop": [1]}, "env": {"K": "swordfish"}, "permissions": permissions}),
    )
    project.write(".mcp.json", '{"mcpServers": {"swordfish": ')
    user.write(".claude.json", '{"mcpServers": {"swordfish": {"command": "x"}}}')
    configure(permissions={"deny": ["WebSearch"]})
    said = project.run("doctor", expect=None).stdout
    for line in (
        ".claude/skills: uses web",
        "is read as Bash(cd web), Bash(npm test)",
        "not acted on: hooks of a",
        ".claude/settings.json: uses deny rules",
        "not acted on: hooks; env; a Read rule has no effect. Braces",
        "permissions.defaultMode",
        "none of its rules or servers is used",
        "~/.claude.json: not acted on",
        "no installed tool is called WebSearch",
    ):
        assert line in said
    assert "swordfish" not in said


def test_other_agents_spellings_work_in_our_own_rules(project):
    configure(permissions={"allow": ["Bash(npm test:*)"], "deny": ["Skill(commit)", "Task(explore)"]})
    calls = ("Bash(npm test -- a)", "LoadSkill(commit)", "Agent(explore)")
    verdicts = [project.run("permissions", "explain", each, "--json").json["decision"] for each in calls]
    assert verdicts == ["allow", "deny", "deny"]


def test_a_dollar_in_a_code_sample_stays_beside_arguments():
    assert (
        fill_in("Ship $ARGUMENTS as $1\n```sh\nV=$1\n```\n`$2`", "a b")
        == "Ship a b as a\n```sh\nV=$1\n```\n`$2`"
    )
    assert fill_in("Run `git show $1`", "abc") == "Run `git show abc`"


KEYS = st.sampled_from(
    "permissions allow deny mcpServers a command url args env headers oauth timeout type scopes clientId".split()  # noqa: SIM905
)
LEAVES = (
    st.none() | st.booleans() | st.integers() | st.text("Bash(Red/*:) &,", max_size=12) | st.just("http://a")
)
DATA = st.recursive(
    LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=4)
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(rules=DATA, server=st.dictionaries(KEYS, DATA, max_size=3))
def test_no_file_of_theirs_stops_the_settings_from_loading(project, monkeypatch, rules, server):
    monkeypatch.setenv("MEWCODE_TRUST", "1")
    data = {
        "permissions": {"deny": rules, "allow": ["Edit"]},
        "mcpServers": {"a": {"url": "http://a"} | server},
    }
    project.write(".claude/settings.json", json.dumps(data))
    assert "WriteFile" in load_config(project.path).settings.permissions.allow


def test_a_rule_for_notebooks_covers_only_notebooks(project):
    claude(project, deny=["NotebookEdit"])
    assert load_config(project.path).settings.permissions.deny == ["EditFile(*.ipynb)"]
