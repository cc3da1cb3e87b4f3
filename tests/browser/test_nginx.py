"""The pages behind the shipped nginx example, with TLS and under /ops/."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.nginx import proxied  # noqa: F401
from tests.support.seed import PASSWORD

pytestmark = pytest.mark.once


def test_a_person_signs_in_sees_live_updates_and_downloads(proxied, visit):  # noqa: F811
    page = visit(proxied, "/ops", None, ignore_https_errors=True)
    failed = []
    page.on("response", lambda response: response.status >= 400 and failed.append(response.url))
    page.get_by_label("Username").fill("admin")
    page.get_by_label("Password").fill(PASSWORD)
    page.get_by_role("button", name="Sign in").click()
    expect(page.locator("#connection")).to_have_text("Live")

    proxied.api().ask("refund-1", "a", tool="refund", args={"amount": 5})
    expect(page.locator("#pending")).to_have_text("1")

    for path in ("runs/", "runs/refund-1/", "approvals/", "audit/", "settings/members/"):
        page.goto(f"/ops/p/default/{path}")
        targets = re.findall(r' (?:href|src|action|formaction|hx-get|hx-post)="(/[^"]*)"', page.content())
        assert targets
        assert [target for target in targets if not target.startswith("/ops/")] == []
    page.goto("/ops/p/default/approvals/", wait_until="networkidle")
    expect(page.locator("#connection")).to_have_text("Live")
    page.route("**/updates/**", lambda route: route.abort())  # So that only the socket can bring the card.
    proxied.api().ask("refund-1", "b", tool="mail")
    expect(page.get_by_role("link", name="mail")).to_have_attribute("href", "/ops/p/default/approvals/refund-1/b/")
    page.goto("/ops/p/default/audit/")
    assert "refund-1" in page.request.get(page.locator("a[href*='audit.csv']").first.get_attribute("href")).text()
    page.get_by_label("Sections").get_by_role("link", name="Settings").click()
    page.get_by_role("link", name="Members").click()
    page.get_by_role("button", name="Edit viewer").click()
    page.get_by_role("button", name="Password link").click()
    expect(page.locator("#link")).to_contain_text(f"{proxied.url}/accounts/link/")
    assert failed == []
    assert {(cookie["path"], cookie["secure"]) for cookie in page.context.cookies()} == {("/ops", True)}
