"""What one sandbox keeps for a phase, and what it throws away."""

import json
import os
import shutil
import sys

import psutil
import pytest

from mewcode.spec.lookup import find_workflow
from mewcode_steps.agent.transcript import input_of
from support.cli import configure
from support.repos import commit, git, make_repo, write_files

LINKED = {".gitignore": "node_modules\n", "package.json": "{}", "packages/own/code": "checkout"}


async def test_a_server_files_and_cached_writes_last_for_the_phase_alone(act, home, project):
    write_files(
        home,
        {
            ".cache/uv/old": "warm",
            ".cache/other/x": "planted",
            ".npmrc": "registry=http://me:planted@r/\n_authToken=planted\n",
        },
    )
    server = "(while echo log; do sleep 0.02; done; sleep 987) & echo $! >/tmp/pid"
    _, kept, hidden = await act(
        f"{server}; echo new >~/.cache/uv/old; mkdir -p ~/.local/share/x",
        "sleep 0.1; kill -0 $(cat /tmp/pid) && pgrep=$(cat ~/.cache/uv/old) && echo is-$pgrep && ls -d ~/.local/share/x",
        "cat ~/.npmrc ~/.cache/other/x",
    )
    assert "is-new" in kept and "Exit code" not in kept
    assert "registry=http://r/" in hidden and "planted" not in hidden
    assert (home / ".cache/uv/old").read_text() == "warm" and not (home / ".local").exists()
    assert not [each for each in psutil.Process().children(recursive=True) if each.name() == "bwrap"]


async def test_a_command_that_is_stopped_or_kills_all_does_not_take_the_sandbox_with_it(act):
    told = await act(
        "echo 42 >/tmp/a; sleep 60 & kill -9 1; pkill python",
        {"command": "sleep 60", "timeout": 0.1},
        "jobs; cat /tmp/a /proc/*/comm | sort",
    )
    assert "Stopped after" in told[1] and "42" in told[2] and told[2].count("sleep") == 1


async def test_what_runs_in_the_background_stands_still_for_the_file_tools(bubblewrap, engine, project):
    state = {"id": "state", "event": "post_tool_use", "action_type": "command"}
    configure(hooks=[state | {"command": "wc -c <log >>sizes; sleep 0.1; wc -c <log >>sizes"}])
    start = "(while echo >>log; do sleep 0.01; done) >/dev/null 2>&1 & until [ -s log ]; do :; done"
    calls = [{"Bash": {"command": start}}, {"ReadFile": {"file_path": "log"}}]
    later = {"Bash": {"command": 'old=$(wc -c <log); until [ "$(wc -c <log)" != "$old" ]; do :; done'}}
    model = engine.script([{"calls": calls}, {"calls": [later]}, "Done."])
    await engine.run("phases: [{id: it, execute: Go.}]", model=model)
    sizes = list(map(int, project.read("sizes").split()))
    assert sizes[2] == sizes[3] < sizes[4]


async def test_a_planner_sees_what_the_person_saves_meanwhile(act, project):
    make_repo(project.path, {"a.txt": "first\n"})
    save = {"id": "save", "event": "post_tool_use", "action_type": "command"}
    configure(hooks=[save | {"command": "echo second >new; mv new a.txt"}])
    first, second = await act("bash -c 'cat a.txt'", "bash -c 'cat a.txt'", kind="plan")
    assert "first" in first and "second" in second


async def test_a_denied_file_that_is_replaced_stays_hidden(bubblewrap, engine, project):
    project.write(".env", "first")
    replace = {
        "id": "save",
        "event": "post_tool_use",
        "action_type": "command",
        "command": "echo planted >new; mv new .env",
    }
    configure(hooks=[replace], permissions={"deny": "ReadFile(.env)"})
    project.write("try.sh", "cat .env")
    await engine.run(
        "phases: [{id: it, execute: Go.}]",
        model=engine.script([{"calls": [{"Bash": {"command": "bash try.sh"}}] * 2}, "Done."]),
    )
    assert project.read(".env") == "planted\n"
    assert "Permission denied" in str((await engine.history()).get("result", "it/turn/1/tool/1").data)


async def test_a_socket_fits_below_the_temporary_folder(inside):
    bind = "import os, socket; socket.socket(socket.AF_UNIX).bind(os.path.realpath(os.environ['TMPDIR']) + '/' + 'x' * 95)"
    assert (await inside(f'{os.path.realpath(sys.executable)} -c "{bind}"'))["ok"]


@pytest.mark.parametrize("sandbox", [True, False])
async def test_a_worktree_runs_its_own_packages(inside, project, sandbox):
    make_repo(project.path, LINKED)
    write_files(project.path, {"node_modules/@app/dep/code": ""})
    (project.path / "node_modules/@app/own").symlink_to("../../packages/own")
    script = "echo worktree >packages/own/code; cat node_modules/@app/own/code"
    assert (await inside(script, {"workspace": "worktree"}, sandbox=sandbox))["text"] == "worktree"


async def test_the_checkouts_path_leads_to_the_worktree_and_its_dependencies_take_writes(
    bubblewrap, engine, project
):
    make_repo(project.path, LINKED)
    write_files(project.path, {"node_modules/dep/code": "old"})
    script = f"echo worktree >packages/own/code; echo new >node_modules/dep/code; cat {project.path}/packages/own/code node_modules/dep/code"
    workflow = json.dumps({"workspace": "worktree", "phases": [{"id": "it", "check": script}]})
    assert (await engine.run(workflow)).last_text.split() == ["worktree", "new"]
    assert (project.read("node_modules/dep/code"), project.read("packages/own/code")) == ("old", "checkout")
    configure(sandbox_paths={"write": str(project.path / "node_modules")})
    await engine.run(workflow)
    assert project.read("node_modules/dep/code") == "new\n"


async def test_node_never_sees_a_hidden_folder_in_its_path(bubblewrap, engine, project, home, monkeypatch):
    monkeypatch.setenv("MEWCODE_HOME", str(home / ".mewcode"))
    make_repo(project.path, LINKED)
    await engine.run(
        json.dumps(
            {
                "workspace": "worktree",
                "phases": [{"id": "it", "check": "pwd -P | grep -vF /.; git status -s"}],
            }
        )
    )
    result = await engine.result("it")
    assert result["ok"] and result["text"].startswith(f"{home}/.mewcode/worktrees/")


async def test_without_overlays_nothing_of_the_users_can_be_written(
    inside, engine, project, home, tmp_path, monkeypatch
):
    old = f'#!/bin/sh\ncase "$*" in *--overlay-src*) echo "bwrap: Unknown option" >&2; exit 1;; esac\nexec {shutil.which("bwrap")} "$@"'
    write_files(tmp_path, {"old/bwrap": old})
    (tmp_path / "old/bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", f"{tmp_path}/old:{os.environ['PATH']}")
    make_repo(project.path, LINKED)
    write_files(project.path, {"node_modules/dep/code": "old"})
    write_files(home, {".cache/uv/a": "", ".cargo/registry/a": "crate"})
    script = "mkdir -p ~/.cache/uv/b node_modules/.cache; cat ~/.cargo/registry/a node_modules/dep/code; ! touch node_modules/dep/code; ! touch ~/.cargo/registry/a"
    phases = [{"id": name, "run": script, "sandbox": True} for name in "ab"]
    done = await engine.run(json.dumps({"workspace": "worktree", "phases": phases}))
    assert done.last_text == "crateold" and done.status == "succeeded"
    assert sum("no overlays" in each.message for each in done.notices) == 1
    assert os.listdir(home / ".cache/uv") == ["a"]


@pytest.mark.parametrize("run_code", [False, True])
async def test_the_built_in_review_runs_a_branchs_code_only_if_asked(bubblewrap, engine, project, run_code):
    configure(permissions={"allow": "Bash(bash *)"})
    make_repo(project.path, {"try.sh": ""})
    commit(project.path, {"try.sh": "echo ran-$((6 * 7)); touch made"})
    promise = "You may run any command" if run_code else "no tests or builds"
    answer = {"output": {"summary": "Sound.", "findings": []}}
    replies = [
        {
            "phase": "logic/*",
            "when": promise,
            "turns": [{"calls": [{"Bash": {"command": "bash try.sh"}}]}, answer],
        },
        {"when": promise, "turns": [answer]},
    ]
    inputs = {"base": "HEAD~1..HEAD", "run_code": run_code}
    done = await engine.run(
        find_workflow("review", project.path).read_text(), inputs, model=engine.script({"replies": replies})
    )
    assert done.outputs["files"] == ["try.sh"]
    assert ("ran-42" in str((await engine.history()).records)) == run_code
    assert git(project.path, "status", "--porcelain") == ""


async def test_a_conversation_is_told_of_its_sandbox_again_only_once_that_has_changed(bubblewrap, engine):
    phases = [{"id": f"p{n}", "agent": "Go", "network": n == 2, "conversation": "c"} for n in range(4)]
    await engine.run(json.dumps({"phases": phases}), model=engine.script(["Done."]), sandbox="required")
    history = await engine.history()
    assert ["in a sandbox" in input_of(history, f"p{n}").text for n in range(4)] == [True, False, True, True]
