"""From a traced agent's call, through the reducers' editor, to blame and to a card that follows an edit."""

import pytest
from playwright.sync_api import expect

from tests.support.accessibility import assert_accessible
from tests.support.browser import button
from tests.support.console import INBOX
from tests.support.orders import EDITOR, GET_ORDER, ORDERS, read_order, traced_order

pytestmark = pytest.mark.once


def test_a_reducer_is_written_and_a_card_follows_it_without_moving(server, runtime, visit):
    runtime.http.post("/v1/traces", json=traced_order("traced"), headers=runtime.headers).raise_for_status()
    runtime.append("other", *read_order(5))
    [seq] = [record["seq"] for record in runtime.records("traced") if record["type"] == "tool.called"]
    runtime.ask("traced", "a", tool="refund", args={"id": 17, "amount": 40})
    inbox = visit(server, INBOX)
    button(inbox, "Approve").hover()
    place = button(inbox, "Approve").bounding_box()

    page = visit(server, EDITOR, "admin")
    editor, check = page.get_by_role("textbox", name="Reducers"), page.locator("#check")
    editor.fill("# mine")
    page.goto("/p/default/runs/traced/")
    page.locator(f"#row-{seq}").click()
    # The step that the page opened on has such a link too.
    page.get_by_role("link", name="Make a reducer").and_(page.locator(f"[href$='at={seq}']")).click()
    expect(editor).to_have_value(GET_ORDER)
    button(page, "Restore it").click()
    expect(editor).to_have_value(f"# mine\n\n{GET_ORDER}")
    editor.fill(ORDERS + "wen = 1")
    expect(page.locator("#line-numbers .wrong")).to_have_text("10")
    editor.fill(ORDERS)
    expect(check).to_contain_text("On execute_tool get_order")
    page.get_by_label("Try on").select_option("other")
    expect(check).to_contain_text("On other")
    assert_accessible(page)
    button(page, "Save").click()
    expect(page.get_by_text("Version 1 is in force, for old runs too.")).to_be_visible()

    page.goto("/p/default/runs/traced/")
    page.get_by_role("region", name="Derived state").get_by_role("link", name='status: "paid"').click()
    expect(page.locator("#history h2")).to_have_text("orders[17].status")
    assert_accessible(page)
    page.locator("#history .write").click()
    expect(page.locator("#reader")).to_contain_text("1 change to the derived state")
    expect(page.locator(f"#row-{seq}")).to_have_attribute("aria-current", "step")

    effect = inbox.locator("[data-part=expected]")
    inbox.evaluate("htmx.trigger('#card-feed', 'live:cards')")  # As its timer does.
    expect(effect).to_contain_text('orders.17.status "paid" → "refunded"')
    assert button(inbox, "Approve").bounding_box() == pytest.approx(place, abs=1)
    assert_accessible(inbox)

    button(inbox, "Edit").click()
    inbox.get_by_label("Arguments, as JSON").fill('{"id": 18, "amount": 5}')
    expect(effect).to_contain_text("never saw orders.18")
    expect(effect).not_to_have_attribute("aria-busy", "true")
    runtime.append("traced", *read_order(18, "lost"))
    inbox.evaluate("htmx.trigger('#card-feed', 'live:cards')")
    expect(effect).to_contain_text('orders.18.status "lost" → "refunded"')
    inbox.route("**/expected/", lambda route: route.abort())
    inbox.get_by_label("Arguments, as JSON").fill('{"id": 19, "amount": 5}')
    expect(effect).to_contain_text("could not be loaded")
    button(inbox, "Cancel edit").click()
    expect(effect).to_contain_text("orders.17.refunded + 40")
    button(inbox, "Approve").click()
    expect(effect).to_be_hidden()
