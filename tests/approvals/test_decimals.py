"""Amounts that are sent as text to keep their digits, and that `decimal_args` names as numbers."""

import pytest

from approvals.core.policy import Subject
from approvals.core.policy_file import check
from tests.approvals.helpers import LARGE_REFUNDS, claim, rule
from tests.support.console import HTMX, answer, words

SMALL = rule("allow", when="args.amount <= 50")


def refund(amount, named=("/amount",)):
    return {"tool": "refund", "args": {"amount": amount}, "decimal_args": named}


@pytest.mark.parametrize(
    ("when", "amount", "action"),
    [
        ("args.amount <= 50", "12.50", "allow"),
        ("args.amount <= 50", "5E+1", "allow"),
        ("args.amount <= 50", "50.01", "review"),
        ("args.amount * 2.0 <= 50.0", "25", "allow"),
        ("args.amount == 0", "0.00", "allow"),
        ("args.amount != 0", "0.00", "review"),
        # A float would round these to the limit.
        ("args.amount <= 50", "50.00000000000000000001", "review"),
        ("args.amount <= 0", "1E-999", "review"),
        *[("args.amount <= 50", text, "review") for text in ("NaN", "-Infinity", "1_0", " 1", "١", "")],
        # Rules that were written for the text.
        ("double(args.amount) <= 50.0", "12.50", "allow"),
        ("args.amount == '12.50'", "12.50", "allow"),
        ("args.amount != '12.50'", "12.50", "review"),
        ("args.amount.startsWith('-')", "-1.00", "allow"),
        ("!string(args.amount).endsWith('0')", "12.50", "review"),
    ],
)
def test_a_condition_reads_a_decimal_as_it_was_written_for(when, amount, action):
    subject = Subject("refund", {"amount": amount}, "key:agent", "", "r", [], ["/amount", "/absent"])
    assert check(rule("allow", when=when)).terms_for(subject).action == action
    assert subject.args == {"amount": amount}


def test_the_documented_rule_tells_small_from_large_and_the_digits_stay(runtime, set_policy):
    set_policy(LARGE_REFUNDS)
    small, large = runtime.ask("r", "a", **refund("12.50")), runtime.ask("r", "b", **refund("500.10"))
    assert (small["needed"], small["policy_note"], small["args"]) == (1, None, {"amount": "12.50"})
    assert (large["needed"], large["policy_note"]) == (2, None)


def test_text_that_is_not_named_satisfies_no_numeric_allow_rule(runtime, set_policy):
    set_policy(SMALL)
    assert runtime.ask("r", "a", **refund("1"))["status"] == "approved"
    assert runtime.ask("r", "b", **refund("1", None))["status"] == "pending"
    assert runtime.ask("r", "c", **refund("1", ["/other"]))["status"] == "pending"


@pytest.mark.parametrize("named", ["/amount", ["amount"], [1], 2])
def test_a_malformed_list_is_refused_in_a_request_and_ignored_in_a_call(runtime, set_policy, named):
    set_policy(SMALL + rule("deny"))
    assert runtime.post("runs/r/approvals", {"id": "a", **refund("1", named)}).status_code == 422
    runtime.append("r", {"type": "tool.called", "data": refund("1", named)})
    assert runtime.records("r")[-1]["policy"]["action"] == "deny"


def test_an_edit_a_claim_and_the_call_are_judged_like_the_request(runtime, approver, set_policy):
    policy = rule("deny", when="args.amount > 10000") + LARGE_REFUNDS
    set_policy(policy)
    asked = runtime.ask("r", "a", **refund("900.00"))

    assert "denies" not in words(answer(approver, asked, "review", args='{"amount": "20.10"}'))
    assert approver.decide(asked, args={"amount": "20.10"}).json()["status"] == "approved"
    set_policy(policy + "\n")
    assert claim(runtime).json()["args"] == {"amount": "20.10"}
    runtime.append("r", {"type": "tool.called", "data": {**refund("20.10", None), "approval": "a"}})
    assert "policy" not in runtime.records("r")[-1]


def test_the_preview_reads_decimals_too(runtime, admin):
    runtime.ask("r", "a", **refund("12.50"))
    runtime.append("r", {"type": "tool.called", "data": refund("1.00")})
    assert "allow 0 → 2" in words(admin.pages.post("/p/default/settings/policy/", {"text": SMALL}, headers=HTMX))


def test_a_request_that_was_made_without_the_list_is_still_the_same_request(runtime):
    secret = {"amount": "12.50", "token": "ghp_" + "a1" * 18}
    asked = runtime.ask("r", "a", tool="refund", args=secret)
    assert asked["masked"]
    assert runtime.ask("r", "a", tool="refund", args=secret, decimal_args=["/amount"]) == asked
    assert runtime.post("runs/r/approvals", {"id": "a", **refund("12.51")}).status_code == 409
