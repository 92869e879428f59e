"""Making runs for the web view to show, and finding things on it."""

import json

from playwright.sync_api import expect

from support.cli import Project

HOSTILE = "</script><img src=x onerror=alert(1)><!-- 购物车"


class OnPort(Project):
    """Starts a server where an earlier one was."""

    def __init__(self, path, port):
        super().__init__(path)
        self.port = port

    def start(self, *given, **options):
        return super().start(*given, "--port", self.port, **options)


def arguments(project, phases, turns=("Done.",), run_id="one", name=HOSTILE):
    script = {"price": {"input": 100, "output": 100}, "replies": [{"turns": list(turns)}]}
    workflow = project.write("../flow.yaml", json.dumps({"name": name, "phases": phases}))
    model = f"script:{project.write('../script.yaml', json.dumps(script))}"
    return ["flow", "run", workflow, "--model", model, "--run-id", run_id]


def button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def expect_status(page, status):
    expect(page.locator("h1 .badge")).to_contain_text(status)


def open_run(visit, server, **options):
    page = visit(server.link, **options)
    page.locator("a.cover").first.click()
    return page
