"""Fixtures that drive the machine's own Chromium."""

import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.support.servers import eventually

FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost",
]
# A test can click before a page's scripts have run. Playwright waits for as long as the page takes no clicks.
_NO_EARLY_CLICKS = """{
    const sheet = new CSSStyleSheet();
    sheet.replaceSync("* { pointer-events: none !important }");
    document.adoptedStyleSheets = [sheet];
    addEventListener("DOMContentLoaded", () => (document.adoptedStyleSheets = []));
}"""


def find_chromium():
    programs = ("chromium", "chromium-browser", "google-chrome", "chromium-headless-shell")
    return next(filter(None, map(shutil.which, programs)), None)


def until(page, check):
    """`eventually`, while Playwright handles the page's events."""
    return eventually(lambda: page.evaluate("false") or check())


class HeldReplies:
    """Holds back the server's replies to the page's next `times` requests that match `pattern`."""

    def __init__(self, page, pattern, times=1):
        self.page, self.held = page, []
        page.route(pattern, lambda route: self.held.append((route, route.fetch())), times=times)

    def wait_for(self, count=1):
        until(self.page, lambda: len(self.held) >= count)

    def release(self):
        for route, response in self.held:
            route.fulfill(response=response)

    def assert_aborted(self):
        """The page has given up on each of them, so none can arrive late."""
        until(self.page, lambda: all(route.request.failure for route, _ in self.held))


def count_events(page, selector, name):
    """A function that gives how often the element has had the event since now."""
    script = "(element, name) => { const seen = []; element.addEventListener(name, () => seen.push(1)); return seen; }"
    seen = page.locator(selector).evaluate_handle(script, name)
    return lambda: seen.evaluate("seen => seen.length")


def visit_live(visit, server, path, user="approver"):
    """Open a page, and wait until the reloads that follow its socket's first frame are over."""
    page = visit(server, path, user)
    expect(page.locator("#connection")).to_have_text("Live")
    page.wait_for_load_state("networkidle")
    return page


# For one module at a time: while Playwright runs, its event loop makes Django refuse database calls.
@pytest.fixture(scope="module")
def chromium():
    # The headless shell is the same engine without a window, which the full browser would build for each visit.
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
        context.add_init_script(_NO_EARLY_CLICKS)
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


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def card(page, summary):
    return page.get_by_role("article", name=summary, exact=True)
