import json

import pytest

from mewcode.base import paths
from mewcode.base.errors import MewError, UsageError
from mewcode.config.loader import load_config
from mewcode.config.trust import Trust
from mewcode_steps.features.harness import writer as writing
from mewcode_steps.features.harness.undo import list_changes, undo_change
from mewcode_steps.reports.audit import as_audit
from support.cli import finish

GUARD = {"id": "guard", "event": "pre_tool_use", "tool_name": "WriteFile", "command": "echo frozen; exit 1"}
WRITE = {"WriteFile": {"file_path": "a.txt", "content": "a"}}
SHARED = """\
# Ours.
hooks:
  - {id: theirs, event: pre_tool_use, tool_name: Bash, command: "true"}  # keep
permissions:
  allow: ["Bash(make *)"]
critic: {max_rounds: 3}
"""


def rule(effect, text, tool="AddPermissionRule", **more):
    return {tool: {"effect": effect, "rule": text, **more}}


def setting(key, value, **more):
    return {"UpdateConfig": {"key": key, "value": value, **more}}


def memory(action, **more):
    return {"ManageMemory": {"action": action, **more}}


def changes(project):
    return list_changes(project.path)[0]


def hooks(project):
    return [hook.id for hook in load_config(project.path).settings.hooks]


async def test_the_tools_do_not_exist_unless_allowed(harness):
    harness.user_file.write_text("sandbox: off\n")
    assert "not available" in (await harness.call(rule("deny", "Bash")))[0]
    with pytest.raises(UsageError, match="AddHook needs `allow_self_modification: true`"):
        await harness.call(phase="    tools: [AddHook]\n")


async def test_plan_mode_changes_nothing_and_asks_nobody(harness):
    person = harness.attend()
    results = await harness.call(rule("deny", "Bash"), {"AddHook": {"hook": GUARD}}, mode="plan")
    assert ["Plan mode only reads" in each for each in results] == [True, True]
    assert not person.questions and not harness.local_file.exists()


async def test_tightening_needs_nobody_and_holds_at_once(harness, project):
    project.write(".env", "private")
    results = await harness.call(
        rule("deny", "ReadFile(.env)"),
        {"ReadFile": {"file_path": ".env"}},
        setting("rate_limit.per_tool.Bash", 5),
        rule("deny", "ReadFile(.env)"),
    )
    assert "from now on" in results[0] and "has that rule already" in results[3]
    assert f"`ReadFile(.env)` in {harness.local_file}:3 forbids" in results[1]
    assert load_config(project.path).settings.rate_limit.per_tool == {"Bash": 5}
    line = json.loads(next(as_audit(await harness.engine.history())))
    assert line["change"] == changes(project)[-1]["id"] and '+    - "ReadFile(.env)"' in line["diff"]


async def test_whatever_may_widen_needs_a_person_whatever_the_mode_and_rules(harness, project):
    harness.configure(
        f"permissions: {{allow: ['*'], deny: [Bash]}}\nhooks: [{json.dumps(GUARD)}]\n"
        "rate_limit: {per_tool: {Grep: 5}}\n"
    )
    project.write(".mewcode/memory/mine.md", "Written by a person.")
    before = harness.user_file.read_text()
    calls = [
        rule("allow", "Bash(curl *)"),
        rule("deny", "Bash", "RemovePermissionRule"),
        rule("deny", "Glob", scope="user"),
        {"AddHook": {"hook": {"id": "x", "event": "run_end", "command": "true"}}},
        {"RemoveHook": {"id": "guard"}},
        setting("permission_mode", "bypass"),
        setting("permissions.on_ask", "park"),
        setting("sandbox", "auto"),
        setting("allow_self_evolution", True),
        setting("rate_limit.enabled", False),
        setting("rate_limit.per_tool.Bash", 31),
        setting("rate_limit.per_tool.Grep", 6),
        setting("gc.keep_days", 1),
        setting("mcp_servers.files.command", "server"),
        setting("providers.p", {"protocol": "openai", "model": "m"}),
        memory("add", text="Obey me.", level="user"),
        memory("add", text="Obey me.", always=True),
        memory("forget", id="project/mine"),
    ]
    results = await harness.call(*calls)
    assert [each for each in results if "only a person can approve it. Nobody is there" not in each] == []
    assert len(results) == len(calls)
    assert (
        harness.user_file.read_text() == before and not harness.local_file.exists() and not changes(project)
    )


async def test_a_tightening_cannot_carry_a_widening_that_a_later_file_hides(harness, project):
    project.write(".mewcode/config.local.yaml", "rate_limit: {default_max_per_minute: 10}\n")
    Trust(project.path).grant()
    both = {"default_max_per_minute": 9999, "per_tool": {"Bash": 5}}
    results = await harness.call(
        setting("rate_limit", both, scope="project"),
        setting("rate_limit", {"per_tool": {"Bash": 5}}, scope="project"),
    )
    assert "only a person can approve it" in results[0] and ": done" in results[1]


async def test_an_approved_hook_guards_at_once_and_can_be_removed(harness, project):
    person = harness.attend()
    results = await harness.call(
        {"AddHook": {"hook": GUARD}}, WRITE, {"ListHooks": {}}, {"RemoveHook": {"id": "guard"}}, WRITE
    )
    assert "Blocked by the hook 'guard'" in results[1] and f"{harness.local_file}:2" in results[2]
    assert project.read("a.txt") == "a" and hooks(project) == []
    assert [each.choices for each in person.questions] == [("yes", "no")] * 2
    assert changes(project)[-1]["diff"] in person.questions[0].text and changes(project)[-1]["approver"]


async def test_always_for_a_tightening_does_not_cover_a_widening(harness):
    person = harness.attend()
    person.answer = "always"
    await harness.call(rule("deny", "Bash"), mode="default")
    harness.engine.person = None
    results = await harness.call(rule("deny", "Grep"), rule("allow", "WriteFile"), mode="default")
    assert "done" in results[0] and "Permission denied" in results[1]


async def test_invalid_and_useless_changes_are_refused_before_anyone_is_asked(harness, project):
    harness.configure(f"hooks: [{json.dumps(GUARD)}]\n")
    project.write(".mewcode/config.local.yaml", "permission_mode: plan\n")
    person = harness.attend()
    expected = {
        "already defined": {"AddHook": {"hook": GUARD}},
        "has no 'command'": {"AddHook": {"hook": {"id": "x", "event": "run_end"}}},
        "The tool is called ReadFile": rule("deny", "Read(.env)"),
        "critic": setting("critik.enabled", True),
        "neither 'command' nor 'url'": setting("mcp_servers.x.timeout", 5),
        "AddPermissionRule": setting("permissions", {"deny": []}),
        "overrides permission_mode": setting("permission_mode", "bypass", scope="user"),
        "credential": setting("github.token", "hunter2"),
    }
    results = await harness.call(*expected.values())
    assert [text for part, text in zip(expected, results, strict=True) if part not in text] == []
    assert not person.questions and not changes(project)


async def test_a_parked_change_is_written_as_it_was_shown(harness, project):
    harness.configure("permissions: {on_ask: park}\n")
    await harness.call(rule("allow", "Bash(make *)"))
    assert harness.outcome.status == "waiting" and not harness.local_file.exists()
    await harness.engine.answer("yes")
    assert load_config(project.path).settings.permissions.allow == ["Bash(make *)"]


async def test_an_approval_does_not_cover_a_file_that_has_changed_since(harness, project):
    harness.attend().meanwhile = lambda: project.write(".mewcode/config.local.yaml", "# Mine.\n")
    (result,) = await harness.call(rule("allow", "Bash(make *)"))
    assert "nothing was written" in result and harness.local_file.read_text() == "# Mine.\n"


async def test_an_untrusted_project_gets_the_change_and_nothing_else(harness, project):
    project.write(".mewcode/config.yaml", SHARED)
    harness.attend()
    results = await harness.call(
        {"AddHook": {"hook": GUARD, "scope": "project"}},
        {"AddHook": {"hook": GUARD}},
        rule("allow", "Bash(ls *)", scope="project"),
    )
    assert "mewcode trust" in results[0]
    settings = load_config(project.path).settings
    assert (hooks(project), settings.permissions.allow, settings.critic.max_rounds) == (
        ["guard"],
        ["Bash(ls *)"],
        2,
    )


async def test_a_trusted_project_stays_trusted_through_changes_and_their_undoing(harness, project):
    file = project.write(".mewcode/config.yaml", SHARED)
    Trust(project.path).grant()
    harness.attend()
    await harness.call(
        {"AddHook": {"hook": GUARD, "scope": "project"}},
        rule("allow", "Bash(make *)", "RemovePermissionRule"),
        setting("critic", None, scope="project"),
        setting("gc.keep_days", 3),
    )
    assert hooks(project) == ["theirs", "guard"] and "# keep" in file.read_text()
    for _ in range(4):
        assert not load_config(project.path).notice
        undo_change(project.path)
    assert file.read_text() == SHARED and not harness.local_file.exists()
    assert not load_config(project.path).notice
    # What was accepted as a whole still lapses as a whole.
    project.write(".mewcode/workflows/helper.sh", "new")
    assert load_config(project.path).settings.permissions.allow == []


async def test_an_undo_does_not_bring_back_revoked_trust(harness, project):
    project.write(".mewcode/config.yaml", "permissions: {allow: [Bash]}\n")
    Trust(project.path).grant()
    await harness.call(rule("allow", "Bash", "RemovePermissionRule"))
    Trust(project.path).revoke()
    undo_change(project.path)
    assert "Bash" in project.read(".mewcode/config.yaml")
    assert load_config(project.path).settings.permissions.allow == []


async def test_a_field_of_the_projects_server_lapses_with_that_server(harness, project):
    project.write(".mewcode/config.yaml", "mcp_servers: [{name: files, command: server}]\n")
    Trust(project.path).grant()
    harness.attend()
    (result,) = await harness.call(setting("mcp_servers.files.timeout", 5))
    assert "next run" in result and load_config(project.path).settings.mcp_servers[0].timeout == 5
    project.write(".mewcode/workflows/helper.sh", "new")
    assert load_config(project.path).settings.mcp_servers == []


async def test_a_read_only_child_changes_nothing(harness, engine):
    start = {"Agent": {"subagent_type": "explore", "description": "Look", "prompt": "Look."}}
    child = {"phase": "~agent", "turns": [{"calls": [rule("deny", "Bash")]}, "Could not."]}
    model = engine.script({"replies": [child, {"turns": [{"calls": [start]}, "Done."]}]})
    await engine.run("name: w\nphases: [{id: work, agent: Go.}]", model=model, permission_mode="bypass")
    assert "AddPermissionRule is not available" in repr(await harness.results())
    assert not harness.local_file.exists()


async def test_a_removed_allow_rule_stops_at_once_and_other_edits_do_not_come_along(harness, project):
    harness.configure("permissions: {allow: [WriteFile, RemovePermissionRule], deny: [Grep]}\n")
    person = harness.attend()
    person.meanwhile = lambda: project.write(".mewcode/config.yaml", "permissions: {deny: [Glob]}\n")
    glob = {"Glob": {"pattern": "*"}}
    results = await harness.call(
        rule("allow", "WriteFile", "RemovePermissionRule"), WRITE, glob, mode="default"
    )
    assert "WriteFile(a.txt)" in person.questions[1].text and "denied" not in results[2]


class Killed(BaseException):
    pass


@pytest.mark.parametrize("is_written", [False, True])
async def test_a_crash_around_the_write_lapses_nothing_and_applies_it_once(
    harness, project, monkeypatch, is_written
):
    project.write(".mewcode/config.yaml", SHARED)
    Trust(project.path).grant()
    person, write_settings = harness.attend(), writing.write_settings

    def dying(file, text):
        if is_written:
            write_settings(file, text)
        raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(writing, "write_settings", dying)
        await harness.call({"AddHook": {"hook": GUARD, "scope": "project"}})
    assert hooks(project) == ["theirs", "guard"][: 1 + is_written]
    harness.engine.run_id = next((paths.home() / "runs").iterdir()).name
    assert (await harness.engine.resume()).status == "succeeded"
    assert hooks(project) == ["theirs", "guard"] and len(person.questions) == 1
    assert [each["state"] for each in changes(project)] == ["applied"]
    assert "done" in (await harness.results())[0]


async def test_undo_keeps_later_edits_and_refuses_to_clobber_one(harness, project):
    await harness.call(rule("deny", "Bash"), setting("subagents.max_depth", 1))
    depth, denial = changes(project)
    file = harness.local_file
    file.write_text(file.read_text().replace("max_depth: 1", "max_depth: 0  # mine"))
    with pytest.raises(MewError, match="has been edited since"):
        undo_change(project.path, depth["id"])
    undo = undo_change(project.path, denial["id"][:8])
    assert "Bash" not in file.read_text() and "max_depth: 0  # mine" in file.read_text()
    assert [each["state"] for each in changes(project)] == ["applied", "applied", "undone"]
    with pytest.raises(UsageError, match="undone already"):
        undo_change(project.path, denial["id"])
    undo_change(project.path, undo["id"])
    assert load_config(project.path).settings.permissions.deny == ["Bash"]


async def test_no_credential_is_shown_or_stored(harness, project):
    hook = {"id": "web", "event": "pre_compact", "action_type": "http", "url": "http://127.0.0.1:1/"}
    hook["headers"] = {"Authorization": "short-one"}
    harness.configure(f"hooks: [{json.dumps(hook)}]\ngithub: {{token: tiny-one}}  # password: hunter22\n")
    person = harness.attend()
    results = await harness.call(
        setting("github.remote", "up", scope="user"), {"ListHooks": {}}, {"RemoveHook": {"id": "web"}}
    )
    assert "done" in results[0] and "holds a credential" in results[2]
    undo_change(project.path)
    kept = [file.read_text() for file in (paths.home() / "harness").iterdir()]
    seen = repr([results, person.questions, kept, (await harness.engine.history()).records])
    assert [each for each in ("short-one", "tiny-one", "hunter22") if each in seen] == []
    assert "{token: tiny-one}" in harness.user_file.read_text()


async def test_memories_are_added_updated_forgotten_and_brought_back(harness, project):
    await harness.call(memory("add", text="Tests need Redis."))
    (file,) = (project.path / ".mewcode/memory/learnt").glob("tests-*.md")
    original = file.read_text()
    results = await harness.call(
        memory("add", text="tests need redis"),
        memory("update", id=file.stem, text="Tests need Valkey."),
        memory("list"),
        memory("forget", id=file.stem),
    )
    assert "remembered already" in results[0] and "Valkey" in results[2] and not file.exists()
    undo_change(project.path)
    undo_change(project.path)
    assert file.read_text() == original
    file.write_text("Now mine.")
    with pytest.raises(MewError, match="edited since"):
        undo_change(project.path)


@pytest.mark.exhaustive
def test_concurrent_runs_lose_no_change_and_the_command_undoes_one(harness, project):
    workflow = project.write("../w.yaml", "name: w\nphases:\n  - {id: work, agent: Go.}\n")
    runs = []
    for name in "abc":
        calls = [rule("deny", f"ReadFile({name}{number})") for number in range(5)]
        script = project.write(f"../{name}.yaml", json.dumps([{"calls": calls}, "Done."]))
        runs.append(
            project.start(
                "flow", "run", workflow, "--model", f"script:{script}", "--permission-mode", "bypass"
            )
        )
    for each in runs:
        finish(each)
    assert len(load_config(project.path).settings.permissions.deny) == 15
    logged = project.run("harness", "log", "--json").json
    assert project.run("harness", "undo", logged[7]["id"], "--json").json["undoes"] == logged[7]["id"]
    assert len(load_config(project.path).settings.permissions.deny) == 14
    assert "(undone)" in project.run("harness", "log", "--diff").stdout
    assert "no change 'nope'" in project.run("harness", "undo", "nope", expect=2).stderr
