"""The pages over many runs, in Chromium."""

import json
import re
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from mewcode.base.units import format_dollars, format_duration, format_tokens
from support.cli import configure, finish, wait_until
from support.model_server import ModelServer, Say, in_order
from support.pages import arguments, button, expect_status
from support.repos import make_repo
from support.serving import Server

pytestmark = pytest.mark.exhaustive


def add_schedule(project, phases, **more):
    _, _, workflow, _, model, *_ = arguments(project, phases, name="job")
    schedule = {"workflow": str(workflow), "model": model, "cron": "0 * * * *", **more}
    project.run("schedule", "add", project.write("../job.yaml", json.dumps(schedule)), "--no-rehearse")


def test_the_digest_begins_with_what_needs_attention(project, visit):
    make_repo(project.path, {"a": ""})
    add_schedule(project, [{"id": "a", "agent": "Hi"}, {"id": "b", "run": "test ! -e broken; echo x >> a"}])
    hour = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    for ago in range(13, 0, -1):
        if ago == 3:
            project.write("broken", "")
        project.run(
            "schedule", "run", "job", "--slot", (hour - timedelta(hours=ago)).isoformat(), expect=None
        )
    heading, _, _, first, *_ = project.run("schedule", "digest").stdout.splitlines()
    assert "paused" in first
    with Server(project) as server:
        page = visit(server.link)
        page.get_by_role("link", name="Digest").click()
        results = ["paused", *["failed"] * 3, *["changed"] * 6]
        expect(page.locator(".digest-item .badge")).to_have_text([re.compile(each) for each in results])
        expect(page.locator(".tile strong").nth(1)).to_have_text(heading.split()[-1])


def test_the_page_writes_figures_as_the_commands_do(project, visit):
    cases = {
        "dollars": (format_dollars, [0, 0.00004, 0.00125, 0.0999, 0.125, 1.005, 1.93, 1234.5]),
        "short": (format_tokens, [0, 999, 1000, 1234, 999_949, 999_960, 2_540_000]),
        "duration": (format_duration, [1, 2.34, 59.96, 65, 120, 3599.7, 3725, 86_400, 93_784]),
    }
    with Server(project) as server:
        page = visit(server.link)
        script = page.locator("script[type=module]").get_attribute("src").replace("main.js", "format.js")
        for name, (write, numbers) in cases.items():
            on_the_page = "async ([script, name, numbers]) => numbers.map((await import(script))[name])"
            assert page.evaluate(on_the_page, [script, name, numbers]) == list(map(write, numbers))


def test_a_schedule_shows_its_time_is_steered_and_misses_its_daemon_at_once(project, visit):
    add_schedule(project, [{"id": "a", "set": {"x": 1}}], cron="0 2 * * sun", timezone="Asia/Tokyo")
    daemon = project.start("schedule", "daemon")
    try:
        with Server(project) as server:
            wait_until(lambda: server.get("/schedules")["served"])
            page = visit(server.link)
            page.get_by_role("link", name="Schedules").click()
            row, warning = page.locator("tbody tr"), page.get_by_text("No scheduler is running")
            expect(row).to_contain_text(re.compile(r"Sun \d{4}-\d\d-\d\d 02:00 JST"))
            expect(warning).to_have_count(0)
            daemon.send_signal(signal.SIGTERM)
            daemon.wait(60)
            expect(warning).to_be_visible()

            for action in ("run", "pause"):
                server.post(f"/schedules/absent/{action}", expect=404)
            button(page, "Pause").click()
            expect(row.locator(".badge")).to_contain_text("paused")
            assert project.run("schedule", "list", "--json").json[0]["paused"]
            button(page, "Resume").click()
            expect(row).to_contain_text("02:00 JST")
            button(page, "Run now").click()
            expect_status(page, "succeeded")
            page.go_back()
            expect(row.locator(".slots a")).to_have_count(1)
            assert [run["trigger"] for run in server.get("/runs")["runs"]] == ["schedule"]
    finally:
        daemon.terminate()
        finish(daemon, None)


def test_spend_is_a_lower_bound_when_a_call_has_no_price(project, visit):
    given = arguments(project, [{"id": "a", "agent": "Hi"}], name="job")
    project.run(*given)
    other = type(project)(project.path.parent / "other")
    with ModelServer("anthropic", in_order(Say("Hello."))) as models:
        configure(providers=[models.provider(model="home-made", price=None)])
        other.run(*given[:3], "--budget", "tokens=1M")
    (cost,) = re.findall(r"at least \$[\d.]+", project.run("stats", "--all").stdout)[:1]
    with Server(project) as server:
        page = visit(server.link)
        page.get_by_role("link", name="Spend").click()
        total = page.locator(".tile strong").first
        expect(total).to_have_text(cost)
        expect(page.locator("tr", has_text="job")).to_contain_text(cost)
        with page.expect_request(re.compile("/stats")) as asked:
            page.get_by_label("Period").select_option("7")
        expect(page.locator(".chart").first.locator(".column")).to_have_count(7)
        first_day = (datetime.now() - timedelta(days=6)).replace(hour=0, minute=0, second=0)
        assert first_day.astimezone(UTC).strftime("%Y-%m-%dT%H") in asked.value.url
        page.get_by_label("Project").select_option(str(project.path))
        expect(total).to_have_text(cost.removeprefix("at least "))


def test_the_printed_link_works_beside_a_given_token_and_in_a_new_tab(project, visit):
    project.run(*arguments(project, [{"id": "a", "set": {"x": 1}}]))
    with Server(project, MEWCODE_SERVE_TOKEN="a-token-of-my-own") as server:
        assert server.token not in server.link and server.get("/runs")["runs"]
        page = visit(server.link)
        with page.context.expect_page() as opened:
            page.locator("a.cover").click(modifiers=["ControlOrMeta"])
        expect_status(opened.value, "succeeded")
        expect(visit(f"{server.url}/#/runs/one").get_by_label("Link or token")).to_be_visible()


def test_filters_know_every_run_and_back_keeps_the_place(project, visit):
    project.run(*arguments(project, [{"id": "a", "fail": "No."}], run_id="oldest", name="rare"), expect=1)
    arguments(project, [{"id": "a", "set": {"x": 1}}], name="usual")
    many = "import asyncio, mewcode\nfor _ in range(60): asyncio.run(mewcode.run('../flow.yaml'))"
    subprocess.run([sys.executable, "-c", many], cwd=project.path, check=True)
    with Server(project) as server:
        page = visit(server.link)
        rows = page.locator("tbody tr")
        expect(rows).to_have_count(50)
        page.get_by_label("Any workflow").select_option("rare")
        expect(rows).to_have_text([re.compile(r"oldest.*failed.*command.*\d(ms|s)")])
        page.get_by_label("Any workflow").select_option("")
        page.get_by_label("Search").fill("OLD")
        expect(rows).to_have_text([re.compile("oldest")])
        page.get_by_label("Search").fill("")
        button(page, "Show older runs").click()
        page.locator("[data-key=oldest]").click()
        expect_status(page, "failed")
        page.go_back()
        expect(page.locator("[data-key=oldest]")).to_be_in_viewport()
