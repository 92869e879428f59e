"""Panes, with a real tmux whose sockets lie in a folder of the test's own."""

import json
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support.cli import wait_until
from support.subagents import ONE_PHASE
from support.teams import WAITS, create, team, told, until

needs_tmux = pytest.mark.skipif(not shutil.which("tmux"), reason="needs tmux")


@pytest.fixture
def sockets(monkeypatch):
    # A socket's path must be short.
    folder = Path(tempfile.mkdtemp(prefix="t", dir="/tmp"))
    monkeypatch.setenv("TMUX_TMPDIR", str(folder))
    yield folder
    for socket in folder.glob("*/*"):
        tmux(socket, "kill-server")
    shutil.rmtree(folder)


def tmux(socket, *arguments):
    command = ["tmux", "-u", "-S", str(socket), "-f", os.devnull, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=False).stdout


def panes(socket):
    listed = tmux(socket, "list-panes", "-a", "-F", "#{pane_title} #{pane_id}")
    return dict(line.rsplit(" ", 1) for line in listed.splitlines())


def screen(socket, name):
    return tmux(socket, "capture-pane", "-p", "-J", "-S", "-", "-t", panes(socket).get(name, "%999"))


@pytest.fixture
def terminal(sockets, monkeypatch):
    """As if the test ran in a pane."""
    (sockets / "own").mkdir()
    socket = sockets / "own" / "socket"
    pane = tmux(socket, "new-session", "-d", "-x", "200", "-y", "50", "-P", "-F", "#{pane_id}", "cat")
    monkeypatch.setenv("TMUX", f"{socket},1,0")
    monkeypatch.setenv("TMUX_PANE", pane.strip())
    return socket


def start(engine, project, gate):
    model = team(
        engine, [create("ann", "bob"), *WAITS], ann_1=["Ready \x1b]2;owned\x07"], bob=[until(gate), "Ended"]
    )
    engine.run_id = "r"
    file = project.write("../one.yaml", ONE_PHASE)
    return project.start(
        "flow", "run", file, "--model", model, "--permission-mode", "bypass", "--run-id", "r"
    )


@needs_tmux
@pytest.mark.exhaustive
async def test_a_person_watches_and_types_in_a_pane(
    engine, project, settings, terminal, tmp_path, monkeypatch
):
    monkeypatch.setenv("MEWCODE_HOME", str(home := tmp_path / "a #(touch ran) $(touch ran) home;"))
    home.mkdir()
    settings(teammate_mode="tmux")
    with start(engine, project, tmp_path / "gate") as run:
        wait_until(lambda: "[idle]" in screen(terminal, "ann") and "→ Bash" in screen(terminal, "bob"))
        tmux(terminal, "send-keys", "-t", panes(terminal)["ann"], "Use tabs; $HOME é", "Enter")
        wait_until(lambda: "Nothing to do" in screen(terminal, "ann"))
        assert "● Ready \\x1b]2;owned" in screen(terminal, "ann")
        (tmp_path / "gate").touch()
        assert run.wait() == 0
    assert (await told(engine, "ann")).count("Message from the user:\n> Use tabs; $HOME é") == 1
    assert len(panes(terminal)) == 1


@needs_tmux
@pytest.mark.exhaustive
@pytest.mark.parametrize("mode", ["tmux", "iterm2"])
async def test_outside_tmux_the_team_gets_a_server_that_ends_even_after_a_kill(
    engine, project, settings, sockets, tmp_path, mode
):
    settings(teammate_mode=mode)
    with start(engine, project, tmp_path / "gate") as run:
        wait_until(lambda: any("→ Bash" in screen(each, "bob") for each in sockets.glob("*/*")))
        run.kill()
    [socket] = sockets.glob("*/*")
    wait_until(lambda: not panes(socket))
    advice = f"Watch the team with: tmux -L {socket.name} {'-CC ' * (mode == 'iterm2')}attach"
    assert advice in [each.data["message"] for each in (await engine.history()).under("", "notice")]
    assert "not at work" in project.run("team", "send", "all", "Carry", "on").stdout
    project.run("flow", "resume", "r")
    assert not any(panes(each) for each in sockets.glob("*/*"))
    assert project.run("team", "show", "ann").stdout.count("> Carry on") == 1
    [listed] = json.loads(project.run("team", "list", "--json").stdout)
    assert [(each["name"], each["state"]) for each in listed["teammates"]] == [
        ("ann", "idle"),
        ("bob", "idle"),
    ]


@needs_tmux
@pytest.mark.parametrize(("mode", "status"), [("", "succeeded"), ("tmux", "failed")])
async def test_a_pane_that_cannot_open_fails_the_run_only_if_it_was_asked_for(
    engine, settings, terminal, mode, status
):
    tmux(terminal, "resize-window", "-x", "2", "-y", "2")
    settings(teammate_mode=mode)
    engine.person = object()
    outcome = await engine.run(ONE_PHASE, model=team(engine, [create("ann"), *WAITS]))
    assert outcome.status == status
    assert "Cannot open a tmux pane: no space" in (outcome.error or vars(outcome.notices[0]))["message"]
    if mode:
        settings(teammate_mode="in-process")
        assert (await engine.resume()).status == "succeeded"


@needs_tmux
async def test_a_run_that_nobody_watches_opens_no_pane(engine, terminal):
    await engine.run(ONE_PHASE, model=team(engine, [create("ann"), *WAITS]))
    assert tmux(terminal, "split-window", "-P", "-F", "#{pane_id}", "cat") == "%1\n"
