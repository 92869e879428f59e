"""What a run's page says in Chromium is what happened."""

import json
import re
import shutil
import signal
import time

import pytest
from playwright.sync_api import expect

from support import CHECKOUT
from support.cli import configure, finish, wait_until
from support.pages import OnPort, arguments, button, expect_status, open_run
from support.repos import git, make_repo
from support.serving import Server

pytestmark = pytest.mark.exhaustive
ASKING = {"permissions": {"mode": "default", "on_ask": "park"}}


def call(tool, **given):
    return {"calls": [{tool: given}]}


def node(page, path):
    return page.locator(f".node[data-key='{path}']")


def test_a_double_click_approves_one_call_and_each_is_shown_whole(project, visit):
    make_repo(project.path, {"a.py": "a = 1\nb = 2\n"})
    command = f"echo {'long ' * 80}\ntouch the_end"
    given = arguments(
        project, [{"id": "both", "parallel": [{"id": n, "agent": "Go", **ASKING} for n in "ab"]}]
    )
    edit = call("EditFile", file_path="a.py", old_string="b = 2", new_string="b = 3")
    replies = [
        {"phase": "a", "turns": [call("ReadFile", file_path="a.py"), edit, "Done."]},
        {"phase": "b", "turns": [call("Bash", command=command), "Done."]},
    ]
    project.write("../script.yaml", json.dumps({"replies": replies}))
    project.run(*given, expect=3)
    with Server(project) as server:
        page = open_run(visit, server)
        cards = page.locator(".question")
        expect(cards).to_have_count(2)
        expect(cards.locator(".line.added")).to_have_text("2b = 3")
        expect(cards.locator("pre.code")).to_contain_text(command)
        first = cards.first.get_attribute("data-id")
        area = page.locator(".choice").first.bounding_box()
        page.mouse.click(area["x"] + 5, area["y"] + 5)
        # The worst case: the second click lands on the other card's "yes", just as that has moved up.
        page.wait_for_function(
            """first => {
              const cards = document.querySelectorAll(".question");
              if (cards.length !== 1 || cards[0].dataset.id === first) return false;
              const { x, y } = cards[0].querySelector(".choice").getBoundingClientRect();
              document.elementFromPoint(x + 5, y + 5).click();
              return true;
            }""",
            arg=first,
        )
        expect(page.get_by_text(re.compile("^Allow .* · The answer is taken: yes"))).to_be_visible()
        expect(page.locator(".settling")).to_have_count(0)
        assert len(server.run_when("one", "waiting")["questions"]) == 1
        assert (project.path / "the_end").exists() != ("b = 3" in project.read("a.py"))
        page.locator(".choice").first.click()
        expect_status(page, "succeeded")


def test_an_answer_that_the_server_cannot_follow_up_says_why(project, visit, monkeypatch):
    provider = {"name": "own", "protocol": "openai", "base_url": "http://127.0.0.1:9/v1", "model": "m"}
    configure(providers=[provider | {"api_key": "${OWN_KEY}", "price": {"input": 1, "output": 1}}])
    monkeypatch.setenv("OWN_KEY", "a-placeholder")
    workflow = project.write(
        "../flow.yaml", "phases: [{id: a, ask: 'Go?', choices: [yes]}, {id: b, agent: Hi}]"
    )
    project.run("flow", "run", workflow, expect=3)
    with Server(project) as server:
        page = open_run(visit, server)
        button(page, "yes").click()
        expect(page.get_by_role("alert")).to_contain_text(re.compile("answer is recorded.*OWN_KEY", re.S))
        expect(page.get_by_text("The answer 'yes' is taken")).to_be_visible()
        page.reload()
        expect(page.get_by_text("The answer 'yes' is taken")).to_be_visible()
        expect(page.locator(".question")).to_have_count(0)


def test_work_under_way_and_its_files_show_while_it_runs_and_after_a_kill(project, visit, monkeypatch):
    monkeypatch.setenv("GITHUB_TOKEN", "a-placeholder-token")
    make_repo(project.path, {"a": "a-\x1b[31mplaceholder-token\n"})
    command = "echo made > by_command; cat a; until [ -e .git/go ]; do sleep 0.05; done"
    turns = [call("WriteFile", file_path="by_tool", content="new\n"), call("Bash", command=command), "Done."]
    phase = {"id": "work", "execute": "Go", "permissions": {"allow": ["Bash"]}}
    process = project.start(*arguments(project, [phase], turns))
    try:
        wait_until((project.path / "by_command").exists)
        with Server(project) as server:
            page = open_run(visit, server)
            under_way = page.get_by_role("region", name="Under way")
            expect(under_way.locator("code")).to_have_text(command)
            expect(under_way.locator("pre")).to_have_text("[REDACTED:GITHUB_TOKEN]")
            clock = page.locator(".tile", has_text="Running time")
            for _ in range(2):
                expect(clock).not_to_have_text(clock.text_content())
            page.keyboard.press("3")
            expect(page.locator(".stage .diff summary code")).to_have_text(["by_command", "by_tool"])
            assert "+made" in project.run("flow", "diff").stdout

            process.send_signal(signal.SIGKILL)
            expect_status(page, "interrupted")
            expect(under_way).to_be_hidden()
            page.reload()
            expect(page.locator(".stage .diff summary code")).to_have_text(["by_command", "by_tool"])
            patch = project.run("flow", "diff").stdout
            assert "+made" in patch and "+new" in patch
    finally:
        project.write(".git/go", "")
        finish(process, None)


def test_the_graph_shows_what_came_to_nothing(project, visit):
    make_repo(project.path, {"a": ""})
    tried = {"max": 3, "keep_if": "iteration != 2", "phases": [{"id": "add", "run": "echo x >> a"}]}
    in_vain = {"max": 2, "phases": [{"id": "tests", "run": "false", "allow_failure": True}]}
    nested = {
        "max": 2,
        "phases": [{"id": "both", "parallel": [{"id": "lint", "run": "false", "allow_failure": True}]}],
    }
    each = {"items": ["north", "south"], "phases": [{"id": "greet", "run": "echo hello"}]}
    phases = [
        {"id": "tried", "loop": tried},
        {"id": "in_vain", "loop": in_vain},
        {"id": "nested", "loop": nested},
        {"id": "unneeded", "if": "false", "call": "review"},
        {"id": "each", "for_each": each},
        {"id": "early", "stop": "Enough."},
        {"id": "late", "run": "true"},
    ]
    project.run(*arguments(project, phases))
    assert re.search(r"tried/2/add .*rolled back", project.run("flow", "show").stdout)
    with Server(project) as server:
        page = open_run(visit, server)
        expect(node(page, "tried")).to_contain_text("1 rolled back")
        expect(button(page, "2: rolled back")).to_be_visible()
        expect(page.locator(".box.bad > [data-key=in_vain]")).to_contain_text("2 failed")
        expect(page.locator(".box.bad > [data-key=nested]")).to_contain_text("2 failed")
        expect(node(page, "unneeded")).to_contain_text("skipped")
        expect(page.locator(".node", has_text="pending")).to_have_count(0)
        expect(node(page, "late")).to_contain_text("not reached")
        node(page, "each/1/greet").click()
        expect(page.locator(".panel pre").first).to_have_text("south")
        expect(page.locator(".panel")).to_contain_text("echo hello")


def test_a_resume_says_what_it_pays_for_again_and_keeps_the_attempt(project, visit):
    def phases(most):
        rounds = [{"id": "work", "agent": "Hi"}, {"id": "mark", "run": "echo x >> rounds"}]
        return [{"id": "again", "loop": {"until": "iteration == 3", "max": most, "phases": rounds}}]

    project.run(*arguments(project, phases(2), ["First."]), expect=1)
    with Server(project) as server:
        page = open_run(visit, server)
        button(page, "Resume").click()
        dialog = page.locator("dialog")
        expect(dialog).to_contain_text(re.compile(r"run again.*again.*has cost \$.*raise its max", re.S))
        arguments(project, phases(3), ["Second."])
        dialog.get_by_label("Use the workflow file as it is now").check()
        expect(dialog).to_contain_text("is reused")
        dialog.get_by_role("button", name="Resume").click()
        expect_status(page, "succeeded")
        assert len(project.lines("rounds")) == 3

        project.run("flow", "resume", "one", "--from", "again")
        page.get_by_role("link", name=re.compile("^succeeded, ")).click()
        expect(page.get_by_text("This is an earlier attempt.")).to_be_visible()
        page.get_by_role("tab", name="Timeline").click()
        expect(page.get_by_role("tree")).to_contain_text("First.")
        page.get_by_role("link", name="Show the latest").click()
        page.get_by_role("tab", name="Timeline").click()
        expect(page.get_by_role("tree")).to_contain_text("Second.")
        expect(page.get_by_role("tree")).not_to_contain_text("First.")


def test_a_resume_asks_before_it_repeats_a_loop_of_commands(project, visit):
    rounds = {"until": "false", "max": 2, "phases": [{"id": "mark", "run": "echo x >> rounds"}]}
    project.run(*arguments(project, [{"id": "again", "loop": rounds}]), expect=1)
    with Server(project) as server:
        page = open_run(visit, server)
        button(page, "Resume").click()
        expect(page.locator("dialog")).to_contain_text("raise its max")
        assert len(project.lines("rounds")) == 2


def test_a_wait_says_until_when_and_a_question_who_answered(project, visit):
    phases = [
        {"id": "late", "ask": "Ship it?", "timeout": "1s", "default": "no"},
        {"id": "name", "ask": "Which name?"},
        {"id": "rest", "wait": "3h"},
    ]
    project.run(*arguments(project, phases), expect=3)
    time.sleep(1)
    with Server(project) as server:
        page = open_run(visit, server)
        expect(page.locator(".question")).to_contain_text("The time to answer has passed")
        button(page, "Resume").click()
        page.get_by_label("Your answer").fill("half")
    # The restart brings a new token, so the page is drawn anew.
    with Server(OnPort(project.path, server.url.rpartition(":")[2])) as server:
        page.get_by_label("Link or token").fill(server.link)
        page.keyboard.press("Enter")
        expect(page.get_by_label("Your answer")).to_have_value("half")
        button(page, "Send").click()
        expect(
            page.get_by_text(re.compile(r"rest waits until \w+ \d{4}-\d\d-\d\d \d\d:\d\d"))
        ).to_be_visible()
        panel = page.locator(".panel")
        node(page, "rest").click()
        expect(panel).to_contain_text("Waiting until")
        expect(panel).not_to_contain_text("Error")
        node(page, "late").click()
        expect(panel).to_contain_text(re.compile(r"Ship it\?.*Nobody answered.*default", re.S))
        node(page, "name").click()
        expect(panel).to_contain_text(re.compile(r"Which name\?.*Answered by", re.S))


def test_a_review_is_started_from_the_form_and_its_findings_stand_beside_their_lines(project, visit):
    make_repo(project.path, {"README": ""})
    shutil.copy(CHECKOUT / "examples/shop/pricing.py", project.path)
    git(project.path, "add", ".")
    with Server(project) as server:
        page = visit(server.link)
        button(page, "Start a workflow").click()
        dialog = page.locator("dialog")
        dialog.locator("[name=fail_on]").select_option("high")
        dialog.locator("[name=angles]").fill("logic,style")
        dialog.get_by_label("Model").fill(f"script:{CHECKOUT}/examples/scripts/review.yaml")
        dialog.get_by_label("Budget").fill("plenty")
        button(page, "Start").click()
        expect(dialog.get_by_role("alert")).to_contain_text("plenty")
        dialog.get_by_label("Budget").fill("usd=1")
        button(page, "Start").click()
        expect_status(page, "failed")
        expect(node(page, "reviewers/security")).to_contain_text("skipped")
        page.get_by_role("tab", name="Result").click()
        above = page.locator(".finding .lines").first.locator(".line").last
        expect(above).to_have_text("10    if quantity > BULK_QUANTITY:")
        expect(page.locator(".finding .notice")).to_contain_text("exactly ten misses the discount")
        assert [run["trigger"] for run in server.get("/runs")["runs"]] == ["web"]
