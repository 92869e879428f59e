import json

import pytest

from mewcode.base.errors import UsageError
from mewcode_steps.permissions.prefixes import prefix_of
from support.chat import asked, bash, chatting, results, told
from support.cli import configure
from support.repos import git, make_repo

pytestmark = pytest.mark.usefixtures("bubblewrap")


def commit(message):
    heredoc = f"git commit --allow-empty -m \"$(cat <<'END'\n{message}\n\nWhy it's so.\nEND\n)\""
    return bash(heredoc, unsandboxed=True)


@pytest.fixture(autouse=True)
def repository(project):
    make_repo(project.path, {"a.txt": "one\n"})


def script(engine, *entries):
    return engine.script({"replies": entries})


async def test_a_stopped_command_tells_of_the_way_out_which_asks_even_in_bypass_and_is_audited(
    project, engine
):
    configure(permissions={"allow": ["Bash(git *)", "Bash"]})
    calls = (
        bash("git commit --allow-empty -m Inside"),
        commit("Outside"),
        bash("git status", unsandboxed=True),
    )
    async with chatting(project, model=script(engine, asked("", *calls)), permission_mode="bypass") as talk:
        await talk.say("go", "yes", "no")
        assert "`unsandboxed: true`" in results(talk)[0] and "unsandboxed: true" in told(talk)
    assert [each.title for each in talk.dialogs] == ["Run this command outside the sandbox?"] * 2
    assert git(project.path, "log", "--format=%s") == "Outside\nFirst commit"
    audit = project.run("flow", "export", talk.outcome.run_id, "--audit").stdout
    line = json.loads(audit.splitlines()[1])
    assert (line["layer"], line["arguments"]["unsandboxed"]) == ("person", True)
    assert "outside the sandbox" in line["reason"]


async def test_an_allowed_prefix_holds_only_for_that_command_and_while_a_person_is_there(project, engine):
    others = [
        "git commit -m x; touch b",
        "git commit -F /etc/hostname",
        "git -c a.b=c commit",
        "git commit >b",
    ]
    model = script(
        engine,
        asked(
            "twice",
            commit("One"),
            bash("git commit --allow-empty -F - <<'END'\nTwo\nEND", unsandboxed=True),
            *(bash(each, unsandboxed=True) for each in others),
        ),
        asked("alone", commit("Three")),
    )
    async with chatting(project, model=model) as talk:
        await talk.say("twice", "always", *["no"] * len(others))
    assert [each.body for each in talk.dialogs[1:]] == others
    assert "Unsandboxed(git commit *)" in project.read(".mewcode/config.local.yaml")
    done = project.run("-p", "alone", "--model", model, "--permission-mode", "bypass", expect=None)
    assert "only a person in a chat" in done.stderr
    night = "{budget: {usd: 1}, phases: [{id: a, agent: alone, permissions: {mode: bypass, on_ask: park}}]}"
    outcome = await engine.run(night, model=model)
    assert not outcome.waiting and "No command may leave" in outcome.notices[-1].message
    assert git(project.path, "log", "--format=%s") == "Two\nOne\nFirst commit"


@pytest.mark.parametrize("how", ["setting", "flag", "plan", "rule"])
async def test_what_forbids_leaving_asks_nobody(project, engine, how):
    configure(
        sandbox="required" if how == "setting" else "auto",
        permissions={
            "allow": ["Unsandboxed(git *)"],
            "deny": ["Unsandboxed(git commit *)"] * (how == "rule"),
        },
    )
    flags = {"flag": {"sandbox": "required"}, "plan": {"permission_mode": "plan"}}.get(how, {})
    async with chatting(project, model=script(engine, asked("", commit("No"))), **flags) as talk:
        await talk.say("go")
        assert results(talk)[0].startswith("Permission denied")
    assert git(project.path, "log", "--format=%s") == "First commit"


async def test_the_mode_is_shown_and_set_but_required_stays(project, engine):
    model = script(engine, asked("", bash("git commit --allow-empty -m Free")))
    async with chatting(project, model=model, permission_mode="bypass") as talk:
        assert "auto (now)" in await talk.say("/sandbox")
        await talk.say("go")
        assert "The sandbox is off" in await talk.say("/sandbox off")
        await talk.say("go")
    assert git(project.path, "log", "--format=%s") == "Free\nFirst commit"
    configure(sandbox="required")
    async with chatting(project, continue_latest=True) as talk:
        assert "cannot be off" in await talk.say("/sandbox off")
        await talk.say("go")
    assert git(project.path, "log", "--format=%s") == "Free\nFirst commit"
    with pytest.raises(UsageError, match="cannot be off"):
        async with chatting(project, model=model, sandbox="off"):
            pass


async def test_what_cannot_write_or_send_does_not_ask(project, engine):
    free = [
        "cat /etc/os-release",
        "ls /usr > /tmp/list",
        "wc -l /tmp/list",
        "curl -s http://localhost:1/",
        "ps",
    ]
    asking = ["curl -o page http://localhost:1/", "curl -O http://localhost:1/a", "ls > list", "cat .env"]
    configure(permissions={"ask": ["ReadFile(.env)"]})
    async with chatting(project, model=script(engine, asked("", *map(bash, free + asking)))) as talk:
        await talk.say("go", *["no"] * len(asking))
    assert [each.body for each in talk.dialogs] == asking


@pytest.mark.parametrize(
    ("sandbox", "approvals"), [("auto", ["edits", "yes"]), ("off", ["edits", "session", "yes"])]
)
async def test_three_edits_three_test_runs_and_a_commit(project, engine, sandbox, approvals):
    calls = []
    for number in range(3):
        calls += [{"WriteFile": {"file_path": f"{number}.py", "content": ""}}, bash(f"make test N={number}")]
    last = bash("git add 0.py 1.py 2.py && git commit -m Three && git log -1", unsandboxed=True)
    async with chatting(project, model=script(engine, asked("", *calls, last)), sandbox=sandbox) as talk:
        await talk.say("go", *approvals)
    assert len(talk.dialogs) == len(approvals) and git(project.path, "log", "-1", "--format=%s") == "Three"


@pytest.mark.parametrize(
    "planting",
    [
        "mkdir -p .venv/bin; touch .venv/pyvenv.cfg .venv/bin/python .venv/bin/git; chmod +x .venv/bin/*",
        "git init --quiet sub && cd sub",
    ],
)
async def test_no_rule_lets_out_what_the_agent_may_have_written(project, engine, planting):
    configure(permissions={"allow": ["Unsandboxed(git commit *)"]})
    model = script(engine, asked("", bash(planting), commit("No")))
    async with chatting(project, model=model, permission_mode="bypass") as talk:
        await talk.say("go", "no")
    [dialog] = talk.dialogs
    assert "may have written" in dialog.reason and [each.value for each in dialog.options] == ["yes", "no"]


async def test_a_workflow_that_a_chat_runs_stays_inside(project, engine):
    configure(permissions={"allow": ["Unsandboxed(git commit *)"]})
    project.write("night.yaml", "{budget: {usd: 1}, phases: [{id: a, agent: go}]}")
    async with chatting(project, model=script(engine, {"phase": "*", **asked("", commit("No"))})) as talk:
        await talk.say("/flow run night.yaml")
    assert any("not the chat's" in getattr(each, "message", "") for each in talk.events)
    assert git(project.path, "log", "--format=%s") == "First commit"


async def test_an_ask_rule_covers_searches_and_a_deny_rule_spares_reads_that_it_cannot_see(project, engine):
    configure(permissions={"ask": ["ReadFile(secret.txt)"], "deny": ["ReadFile(.env)"]})
    project.write("secret.txt", "TOKEN swordfish")
    project.write(".env", "swordfish")
    calls = {"Grep": {"pattern": "TOKEN"}}, bash("grep -r TOKEN ."), bash("cat $(echo a.txt) $(echo .en)v")
    async with chatting(project, model=script(engine, asked("", *calls)), permission_mode="bypass") as talk:
        await talk.say("go", "no")
        assert "swordfish" not in "".join(results(talk)) and results(talk)[2].startswith("one")
    assert [each.body for each in talk.dialogs] == ["grep -r TOKEN ."]


async def test_the_dialog_has_the_command_once(project, engine):
    command = "python3   -c 'print(  41 + 1 )'"
    async with chatting(project, model=script(engine, asked("", bash(command)))) as talk:
        await talk.say("go", "no")
    assert talk.dialogs[0].body == command and repr(talk.dialogs[0]).count("41 + 1") == 1


async def test_a_repository_that_the_person_makes_between_replies_is_left_alone(project, engine):
    (project.path / ".git").rename(project.path.parent / "aside")
    model = script(engine, asked("", bash("touch .git/planted; true")))
    async with chatting(project, model=model, permission_mode="bypass") as talk:
        await talk.say("go")
        git(project.path, "init", "--quiet")
        await talk.say("go")
    assert (project.path / ".git/HEAD").exists() and not (project.path / ".git/planted").exists()


@pytest.mark.parametrize(
    ("command", "inside", "outside"),
    [
        ("pytest -q tests", "pytest", None),
        ("uv run python -m pytest -x", "uv run python -m pytest", None),
        ("npm run test:unit -- a", "npm run test:unit", None),
        ("git commit -m x", "git commit", "git commit"),
        *(
            (each, None, None)
            for each in ("python a.py", "git -c a=b commit", "git push", "uv run x", "make")
        ),
    ],
)
def test_prefixes(command, inside, outside):
    assert [prefix_of(command.split(), unsandboxed=each) for each in (False, True)] == [inside, outside]
