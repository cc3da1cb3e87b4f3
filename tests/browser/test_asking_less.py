"""Questions, grants and limits, used on a phone."""

import pytest
from playwright.sync_api import expect

from tests.approvals.test_questions import FORM
from tests.support.accessibility import assert_accessible
from tests.support.browser import button, card
from tests.support.console import INBOX, current

pytestmark = pytest.mark.once

PHONE = {"viewport": {"width": 360, "height": 740}, "has_touch": True, "is_mobile": True}


def assert_usable(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
    assert_accessible(page)


def test_a_question_keeps_what_was_typed_through_updates_and_a_mistake(server, visit):
    runtime = server.api()
    asked = runtime.ask("booking", "a", question="How many seats?", schema=FORM)
    page = visit(server, f"{INBOX}?only_run=booking", **PHONE)
    question = card(page, "How many seats?")
    question.get_by_role("textbox", name="Seats").fill("0")
    question.get_by_text("Beta").tap()
    server.api("second").decide(runtime.ask("booking", "b", question="Where?"), "answer", answer="Here")
    runtime.ask("booking", "c", question="When?")
    expect(question).to_contain_text("Where?")
    assert_usable(page)

    button(question, "Answer").tap()
    expect(question).to_contain_text("less than the minimum of 1")
    question.get_by_role("textbox", name="Seats").fill("4")
    button(question, "Answer").dblclick()

    expect(question).to_contain_text("Answered by approver")
    expect(question.get_by_role("textbox")).to_have_count(0)
    assert current(runtime, asked)["answer"] == {"seats": 4, "urgent": False, "parts": ["b"]}
    button(card(page, "When?"), "Decline").tap()
    expect(card(page, "When?")).to_contain_text("Declined by approver")


def test_a_total_follows_other_decisions_and_a_grant_is_given_and_revoked(server, visit, tmp_path):
    (policy := tmp_path / "policy.toml").write_text(
        '[[limit]]\nname = "daily refunds"\ntool = "refund"\nsum = "args.amount"\nmax = 1000\nwithin = "24h"'
    )
    server.site.run("policy", "set", policy)
    runtime, refund = server.api(), {"tool": "refund", "args": {"amount": 99}}
    first = runtime.ask("refunds", "a", summary="First", **refund)
    runtime.ask("refunds", "b", summary="Second", **refund)
    page = visit(server, f"{INBOX}?only_run=refunds", **PHONE)
    second = card(page, "Second")
    expect(card(page, "First").get_by_text("Stop asking?")).to_have_count(0)
    second.get_by_text("Stop asking?").tap()
    second.get_by_label("How often").select_option("5")
    server.api("second").decide(first)
    expect(second).to_contain_text("99 of 1,000 so far")
    assert_usable(page)

    button(second, "Approve, and stop asking").tap()

    second.get_by_role("link", name="With a grant").tap()
    expect(page.locator("main")).to_contain_text("0 of 5 times")
    assert_usable(page)
    assert runtime.ask("refunds", "c", **refund)["status"] == "approved"
    button(page, "Revoke the grant for refund").tap()
    expect(page.locator("main")).to_contain_text("No grant is active")
    assert runtime.ask("refunds", "d", **refund)["status"] == "pending"
