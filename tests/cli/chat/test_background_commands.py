import asyncio
import json
import re
import socket
import sys
import urllib.request

import psutil
import pytest

from mewcode.base.events import Notice
from mewcode_cli.chat.status import status_of
from support.chat import asked, bash, chatting, results, told
from support.cli import configure


@pytest.fixture(params=["auto", "off"])
def sandbox(request):
    if request.param == "auto":
        request.getfixturevalue("bubblewrap")
    configure(sandbox=request.param)
    return request.param


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        return taken.getsockname()[1]


def serve(port, **arguments):
    return bash(f"python3 -m http.server -b 127.0.0.1 {port}", run_in_background=True, **arguments)


def fetch(port):
    code = f"import urllib.request as r; print(r.urlopen('http://127.0.0.1:{port}/page').read())"
    return bash(f'until python3 -c "{code}" 2>/dev/null; do sleep 0.05; done')


def is_running(word):
    return any(str(word) in (each.info["cmdline"] or ()) for each in psutil.process_iter(["cmdline"]))


def task(tool, **arguments):
    return {tool: {"id": "bash-1", **arguments}}


async def test_a_server_lasts_from_reply_to_reply_and_ends_with_the_chat(project, engine, sandbox, port):
    project.write("page", "hello")
    model = engine.script(
        {
            "replies": [
                asked("first-message", serve(port)),
                asked("second-message", fetch(port), task("TaskGet"), {"TaskList": {}}),
            ]
        }
    )
    async with chatting(project, model=model, permission_mode="bypass") as talk:
        await talk.say("first-message")
        assert status_of(talk.chat).background_tasks == 1 and "bash-1 running" in await talk.say("/tasks")
        await talk.say("second-message")
        started, page, log, listed = results(talk)
        assert "bash-1" in started and "hello" in page and "GET /page" in log and "bash-1 [running]" in listed
        assert "GET /page" in await talk.say("/tasks open bash-1") and is_running(port)
    assert not is_running(port)


@pytest.mark.exhaustive
async def test_stopping_waiting_and_endings(project, engine, sandbox):
    short = bash("sleep 1.2; echo over; exit 3", run_in_background=True)
    calls = [bash("sleep 98761", run_in_background=True), task("TaskStop"), short]
    calls += [task("TaskGet", id="bash-2", wait=True), task("TaskGet", id="bash-9")]
    calls += [bash("sleep 98762", run_in_background=True)]
    model = engine.script({"replies": [asked("next"), asked("", *calls)]})
    async with chatting(project, model=model, permission_mode="bypass") as talk:
        await talk.say("go")
        assert "[stopped]" in results(talk)[1] and not is_running(98761)
        assert "[exit code 3]" in results(talk)[3] and "no command bash-9" in results(talk)[4]
        assert "Stopped bash-3" in await talk.say("/tasks stop all") and not is_running(98762)
        await talk.say("next")
        assert "bash-3 [stopped by the user]" in told(talk)


async def test_none_outlives_its_phase(project, engine, sandbox):
    model = engine.script({"replies": [asked("", bash("sleep 98763", run_in_background=True))]})
    look = "import psutil; print(any('98763' in (p.info['cmdline'] or ()) for p in psutil.process_iter(['cmdline'])))"
    phases = [{"id": "a", "agent": "go"}, {"id": "b", "run": f'{sys.executable} -c "{look}"'}]
    await engine.run(
        json.dumps({"budget": {"usd": 1}, "phases": phases}), model=model, permission_mode="bypass"
    )
    assert (await engine.result("b"))["text"] == "False"


@pytest.mark.parametrize("how", ["approved", "unsandboxed", "unasked"])
async def test_only_an_approved_server_can_be_reached_from_outside(project, engine, bubblewrap, port, how):
    project.write("page", "hello")
    outside = {"unsandboxed": True} if how == "unsandboxed" else {}
    wait = {"Bash": fetch(port)["Bash"] | outside}
    model = engine.script({"replies": [asked("", serve(port, **outside), wait)]})

    def get():
        return urllib.request.urlopen(f"http://127.0.0.1:{port}/page", timeout=60).read()

    async with chatting(project, model=model, permission_mode="bypass" if how == "unasked" else None) as talk:
        await talk.say("go", "yes", "yes")
        if how == "approved":
            await talk.until(
                lambda: any(f":{port}" in e.message for e in talk.events if isinstance(e, Notice))
            )
        if how != "unasked":
            assert await asyncio.to_thread(get) == b"hello"
            await talk.say("/tasks stop bash-1")
        with pytest.raises(OSError, match="refused"):
            await asyncio.to_thread(get)


async def test_a_server_answers_during_an_approval_but_cannot_redirect_the_edit(project, engine, bubblewrap):
    swap = "until [ -e go ]; do sleep 0.02; done; ln -s ../outside note; sleep 600"
    write = {"WriteFile": {"file_path": "note", "content": "x"}}
    model = engine.script({"replies": [asked("", bash(swap, run_in_background=True), write)]})
    async with chatting(project, model=model) as talk:
        answer = talk.decide

        async def dawdle(dialog):
            if "note?" in dialog.title:
                project.write("go", "")
                await talk.until((project.path / "note").is_symlink)
            return await answer(dialog)

        talk.decide = dawdle
        await talk.say("go", "yes", "yes")
        assert "lead elsewhere" in results(talk)[1]
    assert not (project.path.parent / "outside").exists()


async def test_cd_carries_over_and_rules_follow_it(project, engine, sandbox):
    configure(sandbox=sandbox, permissions={"deny": ["ReadFile(app/secret)"]})
    project.write("app/secret", "swordfish")
    first = asked("first", bash("cd app && false"), bash("cat secret"), bash("cd app && pwd"))
    second = asked("second", bash("pwd"), bash("cd /usr"), bash("pwd"))
    async with chatting(
        project, model=engine.script({"replies": [first, second]}), permission_mode="bypass"
    ) as talk:
        await talk.say("first")
        await talk.say("second")
        moved, denied, again, carried, left, back = results(talk)
    assert (
        "starts in app" in moved
        and denied.startswith("Permission denied")
        and "only in the workspace" in left
    )
    assert [re.sub(r".*/project", "", each.strip()) for each in (again, carried, back)] == [
        "/app",
        "/app",
        "",
    ]


async def test_a_cd_that_a_shell_would_refuse_does_not_find_another_folder(project, engine):
    project.write("app/a", "")
    project.write("build/keep", "")
    model = engine.script({"replies": [asked("", bash("cd app"), bash("cd build && rm keep"))]})
    async with chatting(project, model=model, permission_mode="bypass") as talk:
        await talk.say("go")
    assert (project.path / "build/keep").exists()


@pytest.mark.exhaustive
async def test_the_person_hears_of_what_ends_a_command(project, engine, bubblewrap):
    configure(permissions={"deny": ["ReadFile(.env)"]})
    model = engine.script({"replies": [asked("", bash("sleep 98764", run_in_background=True))]})
    async with chatting(project, model=model, permission_mode="bypass") as talk:
        await talk.say("go")
        project.write(".env", "")
        await talk.say("go")
        assert any("built anew" in each.message for each in talk.events if isinstance(each, Notice))
        assert "Stopped bash-2" in await talk.say("/sandbox required") and not is_running(98764)
