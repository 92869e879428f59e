"""Headless Chromium, for the web view."""

import os
import shutil

import pytest

# Chromium otherwise contacts its makers.
QUIET = "disable-gpu disable-quic no-first-run disable-background-networking disable-component-update disable-sync"
PATIENCE_MS = 120_000


@pytest.fixture(scope="module")
def chromium():
    """Not for the session: Playwright keeps an event loop running, which async tests cannot share."""
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    if not executable:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium is not on PATH")
    from playwright.sync_api import expect, sync_playwright

    expect.set_options(timeout=PATIENCE_MS)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=executable, args=[f"--{x}" for x in QUIET.split()])


@pytest.fixture
def visit(chromium):
    """Opens an address. The test fails on a script error, an alert or a breach of the page's policy."""
    contexts, faults = [], []

    def open_page(address, **options):
        contexts.append(chromium.new_context(**{"locale": "en-US"} | options))
        page = contexts[-1].new_page()
        page.set_default_timeout(PATIENCE_MS)
        page.on("pageerror", lambda error: faults.append(error.stack))
        page.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert faults == []
