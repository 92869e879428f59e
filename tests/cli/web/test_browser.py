"""The page in Chromium, against the real server and real runs."""

import re

import pytest
from playwright.sync_api import expect

from support.cli import finish
from support.pages import HOSTILE, OnPort, arguments, button, expect_status, open_run
from support.repos import make_repo
from support.serving import Server

pytestmark = pytest.mark.exhaustive
EDITING = [
    {
        "text": HOSTILE,
        "calls": [{"ReadFile": {"file_path": "合 计.py"}}, {"ReadFile": {"file_path": "gone"}}],
    },
    {"calls": [{"EditFile": {"file_path": "合 计.py", "old_string": "b = 2", "new_string": f"# {HOSTILE}"}}]},
    "Done \u202e.",
]


def read_the_edit(page):
    """The same for the served page and the saved one."""
    panel = page.locator(".panel")
    expect(page.locator("h1")).to_contain_text(HOSTILE)
    page.locator("[data-key=fix]").click()
    expect(panel.locator(".diff summary code")).to_have_text("合 计.py")
    panel.locator("button.step").first.click()
    expect(panel.locator("pre")).to_contain_text("Mend it")
    panel.get_by_text("System prompt").click()
    expect(panel.locator("details pre")).to_contain_text("MewCode")
    page.keyboard.press("j")
    expect(panel.locator("pre")).to_have_text(HOSTILE)
    page.keyboard.press("Escape")
    expect(panel).to_be_hidden()

    page.keyboard.press("2")
    page.get_by_label("Failed only").check()
    expect(page.get_by_role("treeitem")).to_have_text([re.compile("fix"), re.compile("ReadFile.*gone")])
    page.get_by_label("Failed only").uncheck()
    page.get_by_role("tree").press("End")
    expect(panel.locator("pre")).to_have_text("Done \\u202e.")
    page.keyboard.press("ArrowUp")
    expect(panel.locator(".line")).to_have_text(["b = 2", f"# {HOSTILE}"])
    page.reload()
    expect(panel.locator("h2")).to_have_text("EditFile")

    page.keyboard.press("3")
    expect(page.locator(".stage .line.added")).to_have_text(f"2# {HOSTILE}")
    expect(page.locator("main img")).to_have_count(0)


def test_a_run_reads_the_same_from_the_server_and_from_a_file(project, visit):
    make_repo(project.path, {"合 计.py": "a = 1\nb = 2\n"})
    project.run(*arguments(project, [{"id": "fix", "execute": "Mend it"}], EDITING))
    with Server(project) as server:
        page = open_run(visit, server)
        assert server.token not in page.url
        read_the_edit(page)
        page.get_by_role("link", name="Spend").click()
        usd = server.get("/runs/one")["usage"]["usd"]
        expect(page.locator(".tile strong").first).to_have_text(f"${usd:.2f}")
        expect(page.locator("td.main").first).to_have_text(HOSTILE)

    project.run("flow", "show", "--html", "../saved.html")
    piped = project.run("flow", "show", "one", "--html").stdout
    assert piped.startswith("<!doctype html>") and piped.endswith("</html>\n")
    page = visit((project.path.parent / "saved.html").as_uri(), offline=True)
    read_the_edit(page)
    assert page.evaluate("performance.getEntriesByType('resource').length") == 0


def test_pause_resume_answer_and_cancel_as_the_run_goes(project, visit):
    phases = [
        {"id": "held", "run": "until [ -e go ]; do sleep 0.05; done"},
        {"id": "name", "ask": "Which name?"},
        {"id": "keep", "run": 'printf %s "$NAME" > name', "env": {"NAME": "{{ phases.name.text }}"}},
        {"id": "last", "ask": "More?", "choices": ["yes", "no"]},
    ]
    with Server(project) as server:
        page = visit(server.link)
        expect(page.get_by_text("No runs yet")).to_be_visible()
        process = project.start(*arguments(project, phases))
        try:
            page.locator("a.cover").click()
            expect(page.locator("[data-key=held]")).to_contain_text("running")
            expect(page.locator("[data-key=keep]")).to_contain_text("pending")
            button(page, "Pause").click()
            expect(page.get_by_text("Pausing after")).to_be_visible()
        finally:
            project.write("go", "")
            finish(process, None)
        expect_status(page, "paused")
        button(page, "Resume").click()
        page.get_by_label("Your answer").fill("小猫 1")
        page.keyboard.press("Enter")
        expect(button(page, "yes")).to_be_visible()
        assert project.read("name") == "小猫 1"
        expect_status(page, "waiting")
        page.locator("[data-key=keep]").click()
        button(page, "Cancel").click()
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_have_count(0)
        expect(page.locator(".panel")).to_be_visible()
        button(page, "Cancel").click()
        button(page, "Cancel the run").click()
        expect_status(page, "cancelled")
        expect(page.locator(".question")).to_have_count(0)


def test_a_tool_call_is_approved(project, visit):
    phase = {"id": "work", "agent": "Write", "permissions": {"mode": "default", "on_ask": "park"}}
    turns = [{"calls": [{"WriteFile": {"file_path": "new.txt", "content": "new"}}]}, "Done."]
    project.run(*arguments(project, [phase], turns), expect=3)
    with Server(project) as server:
        page = open_run(visit, server)
        expect(page.get_by_role("region", name="Approval needed")).to_contain_text("new.txt")
        page.locator(".choice").first.click()
        expect_status(page, "succeeded")
    assert project.read("new.txt") == "new"


def test_a_spent_budget_is_raised_and_a_wrong_one_is_explained(project, visit):
    project.run(*arguments(project, [{"id": "a", "agent": "Hi"}]), "--budget", "tokens=10", expect=None)
    with Server(project) as server:
        page = open_run(visit, server)
        expect_status(page, "out of budget")
        button(page, "Resume").click()
        page.get_by_role("textbox").fill("plenty")
        page.keyboard.press("Enter")
        expect(page.locator("dialog [role=alert]")).to_contain_text("plenty")
        page.get_by_role("textbox").fill("tokens=1M")
        page.keyboard.press("Enter")
        expect_status(page, "succeeded")


def test_an_outage_is_shown_and_keeps_a_half_typed_answer(project, visit):
    project.run(*arguments(project, [{"id": "name", "ask": "Which name?"}]), expect=3)
    with Server(project) as server:
        page = open_run(visit, server)
        page.get_by_label("Your answer").fill("half")
    expect(page.locator(".banner")).to_contain_text("may be out of date")
    again = OnPort(project.path, server.url.rstrip("/").rpartition(":")[2])
    with Server(again, MEWCODE_SERVE_TOKEN=server.token):
        expect(page.locator(".banner")).to_be_empty()
        expect(page.get_by_label("Your answer")).to_have_value("half")
    with Server(again) as renewed:
        page.get_by_label("Link or token").fill(renewed.link)
        page.keyboard.press("Enter")
        expect_status(page, "waiting")
        project.run("flow", "answer", "one", "whole")
        expect_status(page, "succeeded")
        page.goto(f"{renewed.url}/#/runs/absent")
        expect(page.locator(".empty")).to_contain_text("absent")


@pytest.mark.parametrize(("last", "code"), [({"ask": "More?"}, 3), ({"set": {"x": 1}}, 0)])
def test_steps_that_a_resume_takes_back_leave_the_timeline(project, visit, last, code):
    phases = [{"id": "a", "agent": "Hi"}, {"id": "b", **last}]
    project.run(*arguments(project, phases, [{"calls": [{"Glob": {"pattern": "*"}}]}, "First."]), expect=code)
    with Server(project) as server:
        page = open_run(visit, server)
        page.get_by_role("tab", name="Timeline").click()
        expect(page.get_by_role("tree")).to_contain_text("First.")
        arguments(project, phases, ["Second."])
        project.run("flow", "resume", "one", "--from", "a", expect=code)
        expect(page.get_by_role("tree")).to_contain_text("Second.")
        expect(page.get_by_role("tree")).not_to_contain_text("First.")


def test_a_long_run_draws_only_what_is_in_sight(project, visit):
    inner = [{"id": "step", "set": {"x": "{{ 1 // (item - 700) }}"}}]
    each = {"items": "range(1500) | list", "max_failures": 1, "phases": inner}
    project.run(*arguments(project, [{"id": "each", "for_each": each}]))
    with Server(project) as server:
        page = open_run(visit, server)
        expect(page.locator("[data-key='each/700/step']")).to_contain_text("failed")
        page.keyboard.press("2")
        expect(page.get_by_text("3,001 rows")).to_be_visible()
        page.get_by_role("tree").press("End")
        expect(page.locator(".panel h2")).to_contain_text("each/1499/step")
        expect(page.get_by_role("treeitem", selected=True)).to_be_in_viewport()
        assert page.locator("*").count() < 1000


@pytest.mark.parametrize(("locale", "failed"), [("zh-CN", "失败"), ("en-US", "failed")])
def test_every_view_fits_a_phone(project, visit, locale, failed):
    phases = [{"id": "a" * 60, "agent": "Hi"}, {"id": "b", "fail": "x" * 300}]
    project.run(*arguments(project, phases), expect=1)
    project.write("../fails.yaml", "phases: [{id: a, fail: Broken.}]")
    project.run("schedule", "add", project.write("../night.yaml", "{workflow: fails.yaml, cron: '@daily'}"))
    project.run("schedule", "run", "night", expect=1)
    views = {"runs/one": ".node", "": "table", "spend": ".chart", "schedules": ".slots a", "digest": ".job"}
    with Server(project) as server:
        page = visit(server.link, locale=locale, color_scheme="dark", viewport={"width": 360, "height": 700})
        expect(page.locator("table")).to_be_visible()
        for view, drawn in views.items():
            page.goto(f"{server.url}/#/{view}")
            expect(page.locator(drawn).first).to_be_visible()
            assert page.evaluate("document.documentElement.scrollWidth") == 360, view
        expect(page.locator(".job .badge").first).to_contain_text(failed)
