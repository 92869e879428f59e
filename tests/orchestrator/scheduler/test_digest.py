import asyncio
import json
import threading
import time
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from mewcode.base import paths
from mewcode.journal.sqlite import SqliteStore
from mewcode.scheduler.digest import collect_digest
from mewcode.scheduler.records import Slot
from mewcode.scheduler.registry import Registry
from mewcode.scheduler.schedule_file import schedule_from
from mewcode.scheduler.schedules import add_schedule, pause_schedule, remove_schedule
from mewcode_cli.commands.digest import _post
from support.repos import make_repo

NIGHTS = {
    "changes": "[{id: a, run: touch new}, {id: b, publish: {branch: {name: night, message: Add}}}]",
    "quiet": "[{id: check, run: touch cache}, {id: a, stop: 'Nothing to do: <!channel> `[x](y)`'}]",
    "denied": "[{id: a, execute: Go, permissions: {deny: WriteFile}}]",
    "asks": "[{id: a, ask: 'Ship it?'}]",
    "fails": "[{id: a, run: 'echo broken >&2; false'}]",
    "stuck": "[{id: a, stop: 'Left to you: the tests fail.'}]",
    "reads": "[{id: a, plan: Go, tools: []}]",
    "poor": "[{id: a, agent: Go}]",
}


def register(project, name):
    with Registry() as registry:
        schedule = schedule_from({"name": name, "workflow": "review", "cron": "0 2 * * *"})
        return add_schedule(registry, schedule, project.path)


@pytest.fixture
def webhook():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(json.loads(self.rfile.read(int(self.headers["content-length"]))))
            self.send_response(200 if self.path == "/good" else 404)
            self.end_headers()

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.01}, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}", received
        server.shutdown()


@pytest.mark.exhaustive
async def test_each_job_has_its_result_cost_links_and_next_command(engine, project, webhook):
    make_repo(project.path, {"a": ""})
    turns = [{"calls": [{"WriteFile": {"file_path": "b", "content": ""}}]}, "Denied."]
    model = engine.script({"price": {"input": 100, "output": 100}, "replies": [{"turns": turns}]})
    for name, phases in NIGHTS.items():
        register(project, name)
        slot = Slot(name, int(time.time()), "running", recorded=time.time())
        budget = "tokens=10" if name == "poor" else None
        await engine.run(f"phases: {phases}", run_id=slot.run_name, schedule=name, model=model, budget=budget)
        with Registry() as registry:
            registry.save(slot)

    jobs = {job["name"]: job["items"][0] for job in project.run("schedule", "digest", "--json").json}
    assert {name: (item["result"], item["next_command"].split()[2:3]) for name, item in jobs.items()} == {
        "changes": ("changed", ["diff"]),
        "quiet": ("nothing to do", []),
        "denied": ("blocked", ["show"]),
        "asks": ("blocked", ["answer"]),
        "fails": ("failed", ["show"]),
        "stuck": ("blocked", ["show"]),
        "reads": ("reported", ["show"]),
        "poor": ("out of budget", ["resume"]),
    }
    assert jobs["changes"]["links"] == ["branch night"] and jobs["denied"]["usage"]["usd"] > 0
    project.run(*jobs["asks"]["next_command"].split()[1:])

    url, received = webhook
    text = project.run("schedule", "digest", "--webhook", f"{url}/good").stdout
    assert "The command exited with 1. broken" in text and "<!channel>" in text
    assert received[0]["text"] == text.strip().replace("<", "&lt;").replace(">", "&gt;")
    failed = project.run(
        "schedule", "digest", "quiet", "--format", "markdown", "--webhook", f"{url}/secret", expect=1
    )
    assert "`` Nothing to do: <!channel> `[x](y)` ``" in failed.stdout and "fails" not in failed.stdout
    assert "404" in failed.stderr and "secret" not in failed.stderr


def test_the_digest_is_posted_under_the_rules_for_proxies(project, webhook, monkeypatch):
    url, received = webhook
    monkeypatch.setenv("ALL_PROXY", "socks4://127.0.0.1:1")
    asyncio.run(_post(f"{url}/good", "All quiet."))
    assert [each["text"] for each in received] == ["All quiet."]


async def test_a_removed_schedule_is_reported_while_its_runs_are_news(engine, project):
    for name in ("asked", "unused"):
        register(project, name)
    slot = Slot("asked", int(time.time()), "running", recorded=time.time())
    await engine.run("phases: [{id: a, ask: Ship it?}]", run_id=slot.run_name, schedule="asked")
    with Registry() as registry:
        registry.save(replace(slot, run_id=slot.run_name))
        for name in ("asked", "unused"):
            remove_schedule(registry, name)
        store = SqliteStore(paths.home())
        [job] = await collect_digest(registry, store, datetime.now(UTC) - timedelta(days=1))
        await store.close()
    assert [(item.result, item.detail) for item in job.items] == [
        ("blocked", "Ship it?"),
        ("removed", "The schedule has been removed."),
    ]


@pytest.mark.exhaustive
def test_silence_is_not_reported_as_a_quiet_night(project):
    _, forgotten, broken = [register(project, name) for name in ("new", "forgotten", "broken")]
    register(project, "resting")
    with Registry() as registry:
        registry.save(replace(forgotten, served_until=time.time() - 3 * 86400))
        registry.save(Slot(broken.name, int(time.time()), "broken", "No key.", recorded=time.time()))
        pause_schedule(registry, "resting")
    jobs = project.run("schedule", "digest", "--json").json
    assert {job["name"]: [item["result"] for item in job["items"]] for job in jobs} == {
        "broken": ["failed"],
        "forgotten": ["did not run"],
        "new": ["not due"],
        "resting": ["paused"],
    }


@pytest.mark.exhaustive
def test_idle_polls_fold_into_one_line(project):
    project.write("poll.yaml", "phases: [{id: a, run: test ! -e broken}, {id: b, stop: Nothing to do.}]")
    project.run("schedule", "add", "poll.yaml", "--cron", "* * * * *", "--no-rehearse")
    for minutes in (3, 2, 1):
        if minutes == 1:
            project.write("broken", "")
        slot = (datetime.now(UTC) - timedelta(minutes=minutes)).replace(second=0, microsecond=0)
        project.run("schedule", "run", "poll", "--slot", slot.isoformat(), expect=None)
    digest = project.run("schedule", "digest").stdout
    assert digest.count("nothing to do") == 1 and "nothing to do, 2 times" in digest and "failed" in digest
    _, failed, idle = project.run("flow", "runs").stdout.splitlines()
    assert "failed" in failed and idle.endswith("nothing, in 2 runs")
    assert len(project.run("flow", "runs", "--json").json) == 3


@pytest.mark.exhaustive
def test_a_name_means_this_projects_schedule_though_another_had_it_first(project):
    other = type(project)(project.path.parent / "other")
    for each in (project, other):
        make_repo(each.path, {"a": ""})
        each.run(
            "schedule",
            "add",
            "fix-tests",
            "-i",
            "test_command=true",
            "--no-rehearse",
            "--model",
            f"script:{each.write('../replies.yaml', '[Hi]')}",
        )
    assert other.run("schedule", "run", "fix-tests", "--json").json["run_id"].startswith("fix-tests-other-")
    assert other.run("schedule", "digest", "fix-tests", "--json").json[0]["name"] == "fix-tests-other"
    other.run("schedule", "remove", "fix-tests")
    assert [each["name"] for each in other.run("schedule", "list", "--json").json] == ["fix-tests"]
