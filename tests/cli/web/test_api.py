"""One real server for the whole file. Runs are made in this process, and read over HTTP."""

import asyncio
import http.client
import json
import shutil
import subprocess
from pathlib import Path

import pytest

from mewcode.base import paths
from support.cli import Project
from support.serving import Server

MARKUP = "<script>alert(1)</script>\n\nid: 9\ndata: forged\u2028"
TREE = """
    budget: {tokens: 900k}
    phases:
      - id: first
        description: Comes first
        set: {a: 1}
      - id: both
        parallel:
          - {id: left, set: {b: 1}}
          - {id: right, needs: left, set: {c: 1}}
          - {id: aside, set: {d: 1}}
      - id: again
        loop:
          max: 2
          phases:
            - {id: sure, ask: "Sure?", choices: [go, halt]}
            - {id: then, set: {e: 1}}
      - id: each
        for_each: {items: [x, y], phases: [{id: one, set: {f: 1}}]}
    finally:
      - {id: tidy, set: {g: 1}}
"""
AGENT = "budget: {usd: 5}\nphases: [{id: fix, agent: Write the file.}]"
PLAIN = "phases: [{id: only, set: {a: 1}}]"


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    with Server(Project(folder / "project"), folder / "home") as server:
        yield server


@pytest.fixture
def server(running, isolated_environment, monkeypatch):
    monkeypatch.setenv("MEWCODE_HOME", running.home)
    return running


async def write_a_file(engine):
    calls = [{"WriteFile": {"file_path": "a.txt", "content": "hello\n"}}, {"ReadFile": {"file_path": "none"}}]
    script = {"price": {"input": 1, "output": 2}, "replies": [{"turns": [{"calls": calls}, MARKUP]}]}
    return await engine.run(AGENT, model=engine.script(script), permission_mode="acceptEdits")


def raw(server, method, target, headers, body=None):
    connection = http.client.HTTPConnection(server.url.removeprefix("http://"), timeout=60)
    try:
        connection.request(method, target, body, headers)
        response = connection.getresponse()
        return response.status, response.headers, response.read().decode()
    finally:
        connection.close()


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Host": "localhost:9000", "Origin": "http://localhost:9000"}, 200),
        ({"Authorization": ""}, 401),
        ({"Authorization": "Bearer "}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Host": "example.com"}, 403),
        ({"Host": "localhost.example.com"}, 403),
        ({"Origin": "http://example.com"}, 403),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_token_host_and_origin(server, headers, status):
    got, sent, _ = raw(server, "GET", "/api/v1/runs", {"Authorization": f"Bearer {server.token}"} | headers)
    assert got == status
    assert "default-src 'none'" in sent["content-security-policy"]
    assert "unsafe" not in sent["content-security-policy"]
    assert (sent["referrer-policy"], sent["x-content-type-options"]) == ("no-referrer", "nosniff")
    assert "access-control-allow-origin" not in sent


def test_only_the_pages_files_need_no_token(server):
    assert server.link == f"{server.url}/#token={server.token}"
    assert raw(server, "GET", f"/api/v1/runs?token={server.token}", {})[0] == 401
    assert raw(server, "POST", "/api/v1/runs/x/cancel", {})[0] == 401
    for target in (
        "/static/../server.py",
        "/static/%2e%2e/server.py",
        "/static/../api/v1/runs",
        "/static/%00",
    ):
        assert raw(server, "GET", target, {})[0] == 404
    for target in ("/docs", "/redoc", "/openapi.json"):
        assert raw(server, "GET", target, {"Authorization": f"Bearer {server.token}"})[0] == 404
    for target, media_type in (("/", "text/html"), ("/static/main.js", "text/javascript")):
        status, headers, _ = raw(server, "GET", target, {})
        assert (status, headers.get_content_type()) == (200, media_type)
    assert server.token not in server.log.read_text()


def test_bodies_are_bounded_whether_or_not_they_state_their_length(server):
    headers = {"Authorization": f"Bearer {server.token}", "Content-Type": "application/json"}
    assert raw(server, "POST", "/api/v1/runs", headers | {"Content-Length": str(2**30)})[0] == 413
    assert server.client.post("/runs", content=iter([b" " * 2**20, b"{}"])).status_code == 413


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"[]", b"\xff", b"[" * 100_000, b'{"workflow": 1}', b'{"workflow": "\\ud800"}',
     b'{"workflow": "a\\u0000"}', b'{"workflow": "chat", "permission_mode": "bypass"}',
     b'{"workflow": "chat", "budget": "lots"}'],
    ids=lambda body: repr(body[:40]),
)  # fmt: skip
def test_a_bad_body_is_explained(server, body):
    response = server.client.post("/runs", content=body, headers={"Content-Type": "application/json"})
    assert (response.status_code, response.json()["error"]["code"]) == (400, "invalid")


@pytest.mark.exhaustive
async def test_bad_parameters_are_explained(server, engine):
    run = f"/runs/{(await engine.run(PLAIN)).run_id}"
    for route in ("/runs/none", "/runs/%00", "/runs/none/events", "/nothing", run[:-1]):
        assert server.get(route, 404)["error"]["code"] == "not_found"
    for action in ("pause", "cancel", "resume"):
        server.post(f"/runs/none/{action}", expect=404)
        server.post(f"{run}/{action}", expect=409)
    server.get(f"{run}/step", 404, key="only")
    server.get(f"{run}/phase", 404, path="other")
    server.get(f"{run}/events", 400, after=9999)
    server.get(f"{run}/events", 400, after=10**30)
    server.get("/runs", 400, limit=0)
    server.get("/runs", 400, cursor="?")
    server.get("/digest", 400, since="soon")
    server.get(f"{run}/cancel", 405)


@pytest.mark.exhaustive
def test_only_trusted_names_can_be_started(server):
    file = server.project.write(".mewcode/workflows/theirs.yaml", PLAIN)
    server.project.write("beside.yaml", PLAIN)
    for name, why in [
        ("theirs", "mewcode trust"),
        (str(file), "not a path"),
        ("./beside.yaml", "not a path"),
        ("beside.yaml", "not a path"),
        ("beside", "no workflow named"),
    ]:
        assert why in server.post("/runs", {"workflow": name}, 400)["error"]["message"]
    listed = {each["name"]: each for each in server.get("/workflows")["workflows"]}
    assert "theirs" not in listed
    assert (listed["prompt"]["source"], listed["prompt"]["problem"]) == ("built-in", None)
    assert listed["prompt"]["inputs"]
    shutil.rmtree(server.project.path / ".mewcode")


async def test_pages_neither_skip_nor_repeat_when_a_run_arrives(server, engine):
    made = [(await engine.run(PLAIN)).run_id for _ in range(3)]
    mine = {"project": str(paths.project_root(engine.project.path)), "limit": 2}
    first = server.get("/runs", **mine)
    await engine.run(TREE)
    second = server.get("/runs", cursor=first["next"], **mine)
    assert [run["run_id"] for run in first["runs"] + second["runs"]] == made[::-1]
    assert second["next"] is None
    assert [run["run_id"] for run in server.get("/runs", status="waiting", **mine)["runs"]] == [engine.run_id]


async def test_the_tree_has_needs_and_phases_not_yet_reached(server, engine):
    run = server.get(f"/runs/{(await engine.run(TREE)).run_id}")
    assert [(each["path"], each["status"], each["needs"]) for each in run["phases"]] == [
        ("first", "succeeded", []),
        ("both", "succeeded", ["first"]),
        ("both/left", "succeeded", []),
        ("both/right", "succeeded", ["both/left"]),
        ("both/aside", "succeeded", []),
        ("again", "waiting", ["both"]),
        ("again/1", "waiting", []),
        ("again/1/sure", "waiting", []),
        ("again/1/then", "pending", ["again/1/sure"]),
        ("each", "pending", ["again"]),
        ("each/0", "pending", []),
        ("each/0/one", "pending", []),
        ("@finally", "pending", ["each"]),
        ("@finally/tidy", "pending", []),
    ]
    assert (run["phases"][0]["description"], run["phases"][-1]["started"]) == ("Comes first", None)
    assert run["started"] <= run["phases"][0]["started"] <= run["phases"][1]["started"]
    assert run["actions"] == ["answer", "pause", "cancel", "resume"]
    assert [(each["text"], each["choices"]) for each in run["questions"]] == [("Sure?", ["go", "halt"])]
    await engine.answer("go")
    await engine.answer("go")
    run = server.get(f"/runs/{engine.run_id}", since=run["seq"])
    assert (run["partial"], run["actions"], run["questions"]) == (False, [], [])
    assert {each["status"] for each in run["phases"]} == {"succeeded"}
    assert {"again/2/then", "each/1/one"} < {each["path"] for each in run["phases"]}


async def test_steps_are_listed_briefly_and_read_whole_on_demand(server, engine):
    subprocess.run(["git", "init", "-q"], cwd=engine.project.path, check=True)
    outcome = await write_a_file(engine)
    run = f"/runs/{outcome.run_id}"
    first = server.get(f"{run}/steps", phase="fix", limit=2)
    rest = server.get(f"{run}/steps", phase="fix", after=first["next"])
    prompt, reply, wrote, read, answer = first["steps"] + rest["steps"]
    assert rest["next"] is None
    assert [call["key"] for call in reply["calls"]] == [wrote["key"], read["key"]]
    assert (wrote["tool"], wrote["subject"], wrote["is_error"]) == ("WriteFile", "a.txt", False)
    assert read["is_error"]
    assert reply["usage"]["usd"] + answer["usage"]["usd"] == pytest.approx(outcome.usage.usd)
    prompt, wrote, answer = (server.get(f"{run}/step", key=each["key"]) for each in (prompt, wrote, answer))
    assert prompt["system"]
    assert "Write the file." in prompt["text"]
    assert (json.loads(wrote["arguments"])["content"], wrote["decision"]["allowed"]) == ("hello\n", True)
    assert answer["text"] == MARKUP
    assert "+hello" in server.get(f"{run}/diff")["patch"]
    assert "+hello" in server.get(f"{run}/diff", phase="fix")["patch"]
    assert server.get(f"{run}/phase", path="fix")["result"]["changed"] == ["a.txt"]
    assert [(each["steps"], each["changed"]) for each in server.get(run)["phases"]] == [(5, 1)]
    assert server.get("/runs", limit=1)["runs"][0]["usage"] == outcome.usage.public()
    stats = server.get("/stats", project=str(paths.project_root(engine.project.path)))
    for row in (stats["total"], *stats["days"], *stats["workflows"], *stats["models"]):
        assert (row["calls"], row["usage"]) == (2, outcome.usage.public())
    assert [len(stats[group]) for group in ("days", "workflows", "models")] == [1, 1, 1]


async def test_called_workflows_sub_agents_and_retries(server, engine):
    engine.project.write("../child.yaml", f"{AGENT}\nfinally: [{{id: tidy, set: {{a: 1}}}}]")
    flaky = "{id: flaky, retry: 1, run: 'test -e tried || ! touch tried'}"
    delegate = {"calls": [{"Agent": {"description": "Look", "prompt": "Look around."}}]}
    replies = [{"phase": "~agent", "turns": ["Seen."]}, {"turns": [delegate, "Done."]}]
    workflow = f"budget: {{usd: 5}}\nphases: [{flaky}, {{id: sub, call: ./child.yaml}}]"
    outcome = await engine.run(workflow, model=engine.script({"replies": replies}))
    run = server.get(f"/runs/{outcome.run_id}")
    assert [(each["path"], each["parent"], each["status"], each["attempt"]) for each in run["phases"]] == [
        ("flaky", "", "succeeded", 2),
        ("sub", "", "succeeded", 1),
        ("sub/fix", "sub", "succeeded", 1),
        ("sub/@finally", "sub", "succeeded", 1),
        ("sub/@finally/tidy", "sub/@finally", "succeeded", 1),
    ]
    assert run["epoch"]
    steps = server.get(f"/runs/{outcome.run_id}/steps", phase="sub/fix")["steps"]
    replies = [(each["agent"] == "sub/fix", each["preview"]) for each in steps if each["type"] == "reply"]
    assert replies == [(True, ""), (False, "Seen."), (True, "Done.")]


async def test_a_stream_continues_from_any_event(server, engine):
    run_id = (await write_a_file(engine)).run_id
    events = list(server.events(run_id))
    assert [name for _, name, _ in events if name not in ("spent", "notice")] == [
        *("run_started", "phase_started", *["step"] * 5, "phase_ended", "run_stopped", "status")
    ]
    for index, (number, _, _) in enumerate(events[:-1]):
        assert list(server.events(run_id, number, after=1)) == events[index + 1 :]
    assert list(server.events(run_id, after=events[2][0])) == events[3:]


@pytest.mark.exhaustive
async def test_a_live_run_is_followed_in_pieces_that_add_up(server, engine):
    gated = """
        phases:
          - {id: done, set: {a: 1}}
          - id: each
            for_each:
              items: [a, b, c]
              concurrency: 1
              phases:
                - {id: gate, run: "until [ -e $F ]; do sleep 0.05; done", env: {F: "{{ item }}"}}
                - {id: after, parallel: [{id: deep, set: {b: 1}}]}
    """
    work = asyncio.create_task(engine.run(gated, run_id="live"))
    while not engine.events and not work.done():
        await asyncio.sleep(0.01)

    def follow():
        merged, since, last, seen = {}, 0, None, []
        for index, item in enumerate("abc"):
            for number, name, data in server.events("live", last):
                last = number or last
                seen += [number] * bool(number)
                if (name, data.get("path")) == ("phase_started", f"each/{index}/gate"):
                    break
            part = server.get("/runs/live", since=since)
            merged |= {each["path"]: each["status"] for each in part["phases"]}
            assert merged == {each["path"]: each["status"] for each in server.get("/runs/live")["phases"]}
            assert part["partial"] == bool(since) != any(each["path"] == "done" for each in part["phases"])
            since = part["seq"]
            engine.project.write(item, "")
        return seen + [number for number, _, _ in server.events("live", last) if number]

    try:
        seen = await asyncio.to_thread(follow)
    finally:
        for item in "abc":
            engine.project.write(item, "")
        await work
    assert seen == [number for number, _, _ in server.events("live") if number]


async def test_an_approval_is_for_one_question_only(server, engine):
    script = [{"calls": [{"WriteFile": {"file_path": name, "content": "x"}}]} for name in "ab"]
    workflow = AGENT.replace("file.}", "file., permissions: {on_ask: park}}")
    run_id = (await engine.run(workflow, model=engine.script([*script, "Done."]))).run_id
    [asked] = server.get(f"/runs/{run_id}")["questions"]
    assert asked["approval"]
    server.post(f"/runs/{run_id}/answer", {"question": asked["id"], "text": "perhaps"}, 400)
    server.post(f"/runs/{run_id}/answer", {"question": asked["id"], "text": "yes"})
    server.run_when(run_id, "waiting")
    server.post(f"/runs/{run_id}/answer", {"question": asked["id"], "text": "yes"}, 409)
    assert [file.name for file in engine.project.path.iterdir()] == ["a"]
    assert server.post(f"/runs/{run_id}/pause")["status"] == "paused"
    assert server.post(f"/runs/{run_id}/cancel")["status"] == "cancelled"
    assert server.get(f"/runs/{run_id}")["questions"] == []


@pytest.mark.exhaustive
async def test_a_run_out_of_budget_is_resumed_with_more(server, engine):
    outcome = await engine.run(AGENT, model=engine.script(["Done."]), budget="tokens=10")
    assert server.get(f"/runs/{outcome.run_id}")["status"] == "out_of_budget"
    server.post(f"/runs/{outcome.run_id}/resume", {"budget": "tokens=900k"})
    assert server.run_when(outcome.run_id, "succeeded")["budget"]["tokens"] == 900_000


@pytest.mark.exhaustive
def test_schedules_and_the_digest(server, project):
    assert server.get("/schedules") == {"schedules": [], "served": False, "cluster_schedules": []}
    project.write("job.yaml", PLAIN)
    project.write("nightly.yaml", "workflow: ./job.yaml\ncron: 0 3 * * *\nbudget: {tokens: 1k}\n")
    project.run("schedule", "add", "./nightly.yaml")
    [schedule], [job] = server.get("/schedules")["schedules"], server.get("/digest", since="7d")["jobs"]
    assert (schedule["name"], schedule["cron"]) == ("nightly", "0 3 * * *")
    assert (job["name"], job["items"][0]["result"]) == ("nightly", "not due")


def test_the_server_names_its_project(server):
    assert Path(server.get("/server")["project"]) == server.project.path.resolve()
