"""What a first visitor does with `make demo`."""

import re

import pytest
from playwright.sync_api import expect

from tests.support.api import Api
from tests.support.servers import Site, eventually


@pytest.mark.once
def test_a_visitor_approves_one_refund_and_rejects_the_next(tmp_path, serve, visit):
    real_data = Site(tmp_path / "real")
    demo = serve(real_data, command="demo", DATABASE_URL="not a database, and never to be opened")
    link, key = eventually(
        lambda: re.search(r"(http://\S+/link/\S+).*KEY=(\S+)", demo.log.read_text(), re.DOTALL)
    ).groups()
    api = Api(key, demo.http)

    page = visit(demo, link, user=None)
    expect(page.get_by_text("Onboard Northwind")).to_be_visible()
    assert demo.http.get(link).status_code == 410
    found = {finding["kind"] for finding in api.read("runs/onboard-northwind/findings")["findings"]}
    assert found == {"lost_update", "in_doubt", "duplicate_effect"}

    page.get_by_role("link", name="Refund for order 4417").click()
    page.get_by_role("button", name="Approve", exact=True).click()
    expect(page.locator("#run-status")).to_contain_text("completed")
    expect(page.locator(".entry", has_text="notify_customer")).to_be_visible()
    assert api.read("runs/refund-4417/state", path="/state/order/status")["value"] == "refunded"

    page.goto("/p/default/approvals/")
    expect(page.locator("article.card", has_text="cancel_subscription")).to_contain_text('"active" → "cancelled"')
    card = page.locator("article.card", has_text="order 4418")
    card.get_by_label("Reason").fill("It was signed for")
    before = api.read("runs/refund-4418/state")["state"]
    card.get_by_role("button", name="Reject", exact=True).click()
    eventually(lambda: api.read("runs/refund-4418")["status"] == "completed")
    view = api.read("runs/refund-4418/state")
    assert view["state"] == before
    assert "It was signed for" in view["messages"][-1]["content"]

    question = page.locator("article.card", has_text="half a cent differently")
    question.get_by_label("to the even cent").check()
    question.get_by_role("button", name="Answer").click()
    tests = page.locator("article.card[data-status=pending]", has_text="npm test")
    tests.get_by_role("button", name="Approve", exact=True).click()
    tests.get_by_text("Stop asking?").click()
    tests.get_by_role("button", name="Approve, and stop asking").click()
    eventually(lambda: api.read("runs/fix-rounding")["status"] == "completed")
    assert [grant["used"] for grant in api.read("grants")["grants"]] == [4, 4]

    assert " INFO " not in demo.log.read_text()
    assert not real_data.folder.exists()
