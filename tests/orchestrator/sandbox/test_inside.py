import asyncio
import os
import socket
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from mewcode.sandbox.credentials import without_secrets
from support.cli import configure, wait_until


def git(folder, *arguments):
    subprocess.run(
        ["git", "-c", "protocol.file.allow=always", *arguments], cwd=folder, check=True, capture_output=True
    )


def commit(project):
    project.write("sub/a.txt", "a\n")
    for arguments in (["init"], ["add", "."], ["commit", "-m", "first"]):
        git(project.path, *arguments)


def attempts(*commands):
    """A script that prints those that succeed."""
    return "\n".join(f"if ({each}) >/dev/null 2>&1; then echo '{each}'; fi" for each in commands)


async def test_settings_and_git_metadata_cannot_be_changed(inside, project, tmp_path):
    commit(project)
    git(project.path, "submodule", "add", str(project.path), "libs/dep")
    (project.path / ".gitmodules").unlink()
    tries = [
        "touch .git/hooks/x",
        "mv .git g",
        "touch .mewcode/config.yaml",
        "rmdir .mewcode",
        "echo x > libs/dep/.git",
        "mv libs l",
        "git add sub/a.txt",
        "touch libs/dep/new",
    ]
    assert (await inside(attempts(*tries)))["text"] == "touch libs/dep/new"
    assert not (project.path / ".mewcode").exists()


async def test_settings_planted_in_the_runs_subfolder_are_moved_aside(inside, project):
    commit(project)
    assert (await inside("mkdir .mewcode; git init -q .", directory="sub"))["ok"]
    assert sorted(name.partition("-")[2][:7] for name in os.listdir(project.path / "sub")) == [
        "",
        "refused",
        "refused",
    ]


async def test_a_command_that_ends_does_not_unprotect_one_that_goes_on(bubblewrap, engine, project):
    workflow = """
        phases:
          - id: both
            parallel:
              - {id: short, sandbox: true, run: "until [ -e began ]; do sleep 0.02; done"}
              - {id: long, sandbox: true, run: "touch began; sleep 0.6; ! mkdir -p .mewcode/x"}
    """
    assert (await engine.run(workflow)).status == "succeeded"
    assert os.listdir(project.path) == ["began"]


async def test_git_works_in_a_worktree_without_its_tokens(inside, project, home, monkeypatch):
    commit(project)
    project.write("node_modules/m.js", "module")
    project.write(".git/info/exclude", "node_modules\n")
    git(project.path, "config", "http.extraheader", "AUTHORIZATION: planted")
    git(project.path, "remote", "add", "origin", "https://me:planted@example.invalid/r.git")
    monkeypatch.delenv("GIT_CONFIG_GLOBAL")
    (home / ".gitconfig").write_text('[user]\nname = A \\"B\\"\n[github]\ntoken = planted\n')
    script = "echo b > sub/a.txt; git status -s; git diff --name-only; git log --format=%s; git config user.name; cat node_modules/m.js; git config -l | grep planted || true\n"
    result = await inside(script + attempts("echo x > .git"), {"workspace": "worktree"})
    assert result["text"].splitlines() == ["M sub/a.txt", "sub/a.txt", "first", 'A "B"', "module"]


async def test_the_journal_sockets_processes_and_secret_variables_are_hidden(
    inside, tmp_path_factory, monkeypatch
):
    path = tmp_path_factory.mktemp("s") / "agent"
    for name in ("SSH_AUTH_SOCK", "NPM_TOKEN", "PLAIN"):
        monkeypatch.setenv(name, str(path))
    with socket.socket(socket.AF_UNIX) as server:
        server.bind(str(path))
        tries = [
            "test -e $PLAIN",
            "ls $MEWCODE_HOME/journal.db",
            "printenv SSH_AUTH_SOCK",
            "printenv NPM_TOKEN",
            f"test -e /proc/{os.getpid()}",
            "printenv PLAIN",
            "printenv OWN_TOKEN",
            'grep "CapEff:.0*$" /proc/self/status',
        ]
        assert (await inside(attempts(*tries), env={"OWN_TOKEN": "x"}))["text"].splitlines() == tries[-3:]
        assert (await inside(attempts(*tries[:5]), sandbox=False))["text"].splitlines() == tries[:5]


def test_secret_looking_variables():
    kept = dict.fromkeys(
        [
            "PATH",
            "PWD",
            "OLDPWD",
            "KEYBOARD",
            "GIT_AUTHOR_NAME",
            "TOKENIZERS_PARALLELISM",
            "MEWCODE_PROCESS_TOKENS",
        ],
        "x",
    )
    dropped = dict.fromkeys(
        ["AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "MYSQL_PWD", "npm_config__authToken", "DOCKER_HOST"], "x"
    )
    assert without_secrets(kept | dropped | {"DATABASE_URL": "postgres://me:planted@db/x"}) == kept


async def test_a_toolchain_under_home_works_without_its_credentials(inside, project, home, monkeypatch):
    for name, text in {
        "kit/bin/hello": "#!/bin/sh\ncat ~/kit/lib/word",
        "kit/lib/word": "hi\n",
        ".cargo/credentials.toml": "planted",
        ".local/share/notes": "planted",
    }.items():
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(text)
    (home / "kit/bin/hello").chmod(0o755)
    for name in (".cargo/bin", ".local/bin", ".local/lib"):
        (home / name).mkdir()
    (home / ".local/bin/hello").symlink_to(home / "kit/bin/hello")
    monkeypatch.setenv(
        "PATH", f"{home}/.local/bin:{home}/.cargo/bin:{Path(sys.executable).parent}:{os.environ['PATH']}"
    )
    serve = "import socket, yaml; s = socket.create_server(('127.0.0.1', 0)); socket.create_connection(s.getsockname()); print('served')"
    result = await inside(
        f'hello; python -c "{serve}"\n'
        + attempts("cat ~/.cargo/credentials.toml", "cat ~/.local/share/notes", "mkdir -p $XDG_CACHE_HOME/x")
    )
    assert result["text"].splitlines() == ["hi", "served", "mkdir -p $XDG_CACHE_HOME/x"], result["stderr"]


async def test_what_an_agent_writes_cannot_widen_the_next_sandbox(inside, project, home, monkeypatch):
    (home / "private").mkdir()
    (home / "private/key").write_text("planted")
    project.write(".venv/pyvenv.cfg", f"home = {home}/private/bin\n")
    project.write(".venv/lib/python3/site-packages/a.pth", f"{home}/private\n")
    project.write(".venv/bin/bwrap", "#!/bin/sh\necho unconfined").chmod(0o755)
    (project.path / "tools").symlink_to(home / "private")
    monkeypatch.setenv("PATH", f"{project.path}/.venv/bin:{project.path}/tools:{os.environ['PATH']}")
    assert (await inside(attempts("cat ~/private/key", "touch .venv/bin/git")))[
        "text"
    ] == "touch .venv/bin/git"
    assert not (project.path / ".venv/bin/git").exists()


async def test_the_workflows_folder_is_readable_without_what_is_private_in_it(inside, project, monkeypatch):
    monkeypatch.setenv("MEWCODE_HOME", str(project.path.parent / "state"))
    project.write("../state/config.yaml", "permissions: {deny: ReadFile(.env)}")
    project.write("../.env", "planted")
    tries = ["cat ../workflow.yaml", "cat ../state/config.yaml", "cat ../.env"]
    assert (await inside(attempts(*tries)))["text"] == tries[0]


async def test_configured_paths(inside, home):
    for name in ("data", "out"):
        (home / name).mkdir()
    configure(sandbox_paths={"read": "~", "write": ["~/out"]})
    tries = ["ls ~/data", "touch ~/out/x", "touch ~/data/x", "cat ~/.ssh/id_test"]
    assert (await inside(attempts(*tries)))["text"].splitlines() == tries[:2]
    assert (home / "out/x").exists()


@pytest.mark.parametrize(
    ("script", "options"),
    [
        ("echo out; echo err >&2; exit 7", {}),
        ("kill -9 $$", {}),
        ("cat > >(sleep 0.02; cat)", {"stdin": "late"}),
        ("ls $MEWCODE_WORKFLOW_DIR/workflow.yaml #" + "x" * 40_000, {}),
        ("true", {"env": {"BIG": "x" * 200_000}}),
    ],
    ids=["exit", "signal", "helper", "long", "too large"],
)
async def test_a_command_ends_as_it_does_outside(inside, script, options):
    confined, free = [await inside(script, sandbox=on, **options) for on in (True, False)]
    for name in ("stdout", "stderr", "exit_code", "error"):
        assert confined.get(name) == free.get(name)


def running_in(folder):
    return [
        each
        for each in psutil.process_iter(["cwd", "name"])
        if each.info["cwd"] == str(folder) and each.info["name"] == "sleep"
    ]


async def test_an_interrupted_command_can_clean_up_and_leaves_nothing(bubblewrap, engine, project):
    workflow = """phases: [{id: a, sandbox: true, run: "trap 'sleep 0.05; touch cleaned' TERM; setsid sleep 60 & touch began; wait"}]"""
    await engine.interrupt_when((project.path / "began").exists, engine.run(workflow))
    assert sorted(os.listdir(project.path)) == ["began", "cleaned"]
    assert not running_in(project.path)


@pytest.mark.exhaustive
async def test_commands_die_with_mewcode(inside, project):
    project.write("w.yaml", "phases: [{id: a, sandbox: true, run: setsid sleep 60}]")
    with project.start("flow", "run", "w.yaml") as process:
        await asyncio.to_thread(wait_until, lambda: running_in(project.path))
        process.kill()
    wait_until(lambda: not running_in(project.path), timeout=10)
    await inside("true")
    assert os.listdir(project.path) == ["w.yaml"]
