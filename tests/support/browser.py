"""Fixtures that drive the machine's own Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]


def find_chromium():
    return next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)


# For one module at a time: while Playwright runs, its event loop makes Django refuse database calls.
@pytest.fixture(scope="module")
def chromium():
    # The same engine with no window around it, which the whole browser builds anew for each visit.
    program = shutil.which("chromium-headless-shell") or find_chromium()
    if program is None:
        pytest.skip("Chromium was not found on PATH")
    expect.set_options(timeout=20_000)
    os.environ["PLAYWRIGHT_SKIP_BROWSER_DOWNLOAD"] = "1"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=program, args=FLAGS)
        yield browser
        browser.close()


@pytest.fixture
def visit(chromium):
    """`visit(server, path, "approver")` opens a browser of its own. A script or policy error fails the test."""
    contexts, errors = [], []

    def open_page(server, path, user="approver", **options):
        context = chromium.new_context(base_url=server.url, **{"viewport": {"width": 1440, "height": 900}, **options})
        contexts.append(context)
        if user:
            context.add_cookies([{"name": "foldline_session", "value": server.site.sessions[user], "url": server.url}])
        page = context.new_page()
        page.on("pageerror", lambda error: errors.append(str(error)))
        page.on("console", lambda note: "Content Security Policy" in note.text and errors.append(note.text))
        page.goto(path)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert errors == []
