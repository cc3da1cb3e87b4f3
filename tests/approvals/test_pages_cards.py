"""What a card says, and what its buttons do."""

import html
import re
from datetime import timedelta

import pytest
from django.test import Client
from django.utils import timezone

from approvals import policies
from approvals.models import ApprovalRow
from tests.support.console import HTMX, INBOX, TWO_ABOVE_500, answer, approval_url, current, field, words

ORDER = {"type": "state.changed", "change": {"snapshot": {"order": {"status": "paid", "total": 120}}}}
REFUNDED = {"merge": {"order": {"status": "refunded"}}}


@pytest.fixture
def policy(project):
    policies.save(project, TWO_ABOVE_500, by="cli")


def test_a_card_answers_from_the_top(policy, runtime, approver, second):
    runtime.append("r", ORDER, {"type": "message", "data": {"role": "user", "content": "It came broken"}})
    second.decide(runtime.ask("r", "first", tool="refund", args={"amount": 900}), "reject")
    asked = runtime.ask(
        *("r", "a"),
        tool="refund",
        args={"amount": 900},
        summary="Refund Dana",
        change=REFUNDED,
        preview={"before": {"balance": 1000}, "after": {"balance": 100}},
    )
    second.decide(asked)

    in_order = [
        *("Refund Dana", "high risk", "refund", "amount: 900", 'order.status"paid" → "refunded"'),
        *("The runtime's claim", "balance1000 → 100", "Rule large refunds", "1 of 2 approvals from the group finance"),
        *("second approved", "It came broken", "rejectedby second · same arguments", "Expires", "Runtime is waiting"),
        *("Approve", "Edit", "Reject"),
    ]
    for path in (approval_url(asked), INBOX, "/p/default/runs/r/"):
        rest = words(approver.pages.get(path))
        for phrase in in_order:
            _, found, rest = rest.partition(phrase)
            assert found, (path, phrase)


def test_a_card_says_what_moved_and_that_its_runtime_has_left(runtime, approver):
    runtime.append("r", ORDER)
    asked = runtime.ask("r", "a", tool="refund", depends_on=["/order/total"])
    runtime.append("r", {"type": "state.changed", "change": {"merge": {"order": {"total": 5}}}})
    ApprovalRow.objects.update(heard_at=timezone.now() - timedelta(minutes=1))

    said = words(approver.pages.get(approval_url(asked)))
    assert "order.total120 → 5" in said
    assert "Runtime is not listening" in said


def test_a_card_gives_the_policys_doubt_and_lapsed_votes(project, runtime, approver, second):
    rule = '[[rule]]\nname = "big"\nwhen = "args.amount > 5"\naction = "review"\napprovers = 2'
    policies.save(project, rule, by="cli")
    asked = runtime.ask("r", "a", tool="refund", depends_on=["/order"])
    second.decide(asked)
    runtime.append("r", ORDER)

    said = words(approver.pages.get(approval_url(asked)))
    assert "The rule 'big' could not be evaluated" in said
    assert "0 of 2 approvals" in said
    assert "The vote of second lapsed" in said


def test_a_decided_card_says_who_decided_what_was_edited_and_whether_it_ran(runtime, approver, viewer):
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 90})
    approver.decide(asked, args={"amount": 45}, reason="Half")
    said = words(viewer.pages.get(approval_url(asked)))
    assert all(phrase in said for phrase in ("Approved by approver", "amount90 → 45", "Half", "Not started yet"))

    runtime.send("runs/r/approvals/a/claim", {"claimant": "x"})
    assert "Started, no result yet" in words(viewer.pages.get(approval_url(asked)))
    call = {"type": "tool.called", "data": {"tool": "refund", "args": {"amount": 45}, "approval": "a"}}
    runtime.append("r", call, {"type": "tool.result", "data": {"ok": False, "error": "declined"}})
    assert "Ran and failed" in words(viewer.pages.get(approval_url(asked)))


def test_a_card_says_why_this_person_may_not_decide(policy, runtime, admin, approver, viewer):
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 900}, on_behalf_of="approver")
    for person, why in ((viewer, "takes the approver role"), (admin, "group finance may"), (approver, "or for you")):
        page = person.pages.get(approval_url(asked))
        assert why in words(page)
        assert 'name="action"' not in page.text
        assert why in words(answer(person, asked), 403)
    assert current(runtime, asked)["votes"] == []


def test_a_change_that_does_not_apply_can_only_be_rejected(runtime, approver):
    asked = runtime.ask("r", "a", change={"patch": [{"op": "remove", "path": "/absent"}]})
    page = approver.pages.get(approval_url(asked))
    assert "it can only be rejected" in words(page)
    assert 'value="approve" disabled' in page.text
    assert answer(approver, asked).status_code == 409
    assert answer(approver, asked, "reject").status_code == 302


def test_the_form_carries_the_digest_and_the_decision_is_logged_under_the_signed_in_name(runtime, approver):
    runtime.append("r", ORDER)
    asked = runtime.ask("r", "a", tool="refund", change=REFUNDED)
    digest = field(approver.pages.get(INBOX), "digest")

    posted = answer(approver, asked, digest=digest, reason='"Yes",\r\n返金\0', by="user:admin")

    assert posted.url == approval_url(asked)
    record = runtime.records("r")[-1]
    assert (record["type"], record["by"]) == ("approval.approved", "user:approver")
    assert record["data"]["reason"] == '"Yes",\n返金\0'
    assert runtime.read("runs/r/state")["state"]["order"]["status"] == "refunded"
    assert "返金NUL" in words(approver.pages.get(posted.url))


def test_the_loser_learns_who_won_and_keeps_their_reason(runtime, approver, second):
    asked = runtime.ask("r", "a", tool="refund")
    answer(second, asked)
    for headers, status in ((None, 409), (HTMX, 200)):
        lost = answer(approver, asked, "reject", headers, reason="Looks wrong")
        assert "Not recorded. This request was already approved by user:second" in words(lost, status)
        assert field(lost, "reason") == "Looks wrong"


def test_a_decision_on_an_old_digest_is_refused(runtime, approver):
    asked = runtime.ask("r", "a", tool="refund", depends_on=["/order"])
    runtime.append("r", ORDER)
    for digest in (asked["digest"], ""):
        assert "changed after you read it" in words(answer(approver, asked, digest=digest), 409)
    assert current(runtime, asked)["status"] == "pending"


def test_reject_and_halt_reverts_to_the_checkpoint(runtime, approver):
    runtime.append("r", ORDER, {"type": "checkpoint"}, {"type": "state.changed", "change": REFUNDED})
    answer(approver, runtime.ask("r", "a", tool="refund"), "halt", reason="Rogue")
    view = runtime.read("runs/r/state")
    assert (view["status"], view["state"]["order"]["status"]) == ("halted", "paid")


def test_an_edit_keeps_types_and_digits_and_is_seen_before_it_is_approved(runtime, approver):
    args = {"id": 9007199254740992, "rate": 1.0, "urgent": True, "to": "ab\u202ecd\0 返金\U000e0041"}
    asked = runtime.ask("r", "a", tool="refund", args=args)
    text = field(answer(approver, asked, "edit"), "args")
    assert r'"ab\u202ecd\u0000 返金\udb40\udc41"' in text
    text = text.replace("9007199254740992", "9007199254740993")

    shown = answer(approver, asked, args=text)
    assert "id9007199254740992 → 9007199254740993" in words(shown)
    # Changed once more after it was shown: that is shown in turn, and still nothing is approved.
    assert "urgenttrue → 1" in words(
        answer(approver, asked, args=text.replace("true", "1"), reviewed=field(shown, "reviewed"))
    )
    assert current(runtime, asked)["status"] == "pending"

    answer(approver, asked, args=text, reviewed=field(shown, "reviewed"))
    approved = current(runtime, asked)
    assert approved["status"] == "approved"
    assert repr(approved["args"]) == repr(args | {"id": 9007199254740993})


def test_the_review_of_an_edit_says_that_it_now_needs_two(policy, runtime, approver):
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 50})
    shown = answer(approver, asked, "review", args='{"amount": 5000}')
    assert "it is high risk and needs 2 approvals from the group finance" in words(shown)
    answer(approver, asked, args='{"amount": 5000}', reviewed=field(shown, "reviewed"))
    assert "You have approved" in words(approver.pages.get(approval_url(asked)))
    assert current(runtime, asked)["status"] == "pending"


def test_a_bad_edit_says_why_and_is_kept(policy, runtime, approver):
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 50})
    for text, why in {
        '{\n"amount": }': "Line 2: Not valid JSON",
        "": "Not valid JSON",
        '{"amount": NaN}': "NaN",
        '{"amount": 1, "amount": 2}': "repeated key",
        "null": "cannot be null",
        "[1]": "must be a JSON object",
        '{"a":' * 200 + "1" + "}" * 200: "nested",
        '{"amount": 50.0}': "Nothing differs",
        '{"amount": 200000}': "denies the edited arguments",
    }.items():
        refused = answer(approver, asked, headers=HTMX, args=text)
        assert why in words(refused).partition("Not recorded.")[2]
        assert field(refused, "args") == text
    assert len(runtime.records("r")) == 1


def test_nothing_that_will_run_is_hidden(runtime, approver):
    secret = "sk-ant-api03-" + "abcdEFGH1234" * 4
    args = {
        "command": "ls" + " " * 10_000 + "; rm -rf ~",
        "file": "a\u202egpj.exe",
        "html": "<img src=x>",
        "token": secret,
    }
    asked = runtime.ask("r", "a", tool="sh\u200b<i>", summary="Tidy\u202e <b>up</b>", args=args)
    for path in (INBOX, approval_url(asked), f"{approval_url(asked)}full/", "/p/default/runs/r/"):
        page = approver.pages.get(path)
        said = words(page)
        assert all(
            seen in said for seen in ("ls10,000 blanks; rm -rf ~", "aU+202Egpj.exe", "61 characters", "shU+200B")
        )
        assert not re.findall("[\u202e\u200b]", said)
        assert not re.findall(f"<img|<b>up|{secret}", page.text)


def test_whatever_is_cut_short_opens_in_full(runtime, approver):
    def long(name):
        return f"{'x' * 100_000} hidden-in-{name} {'y' * 100_000}"

    asked = runtime.ask(
        *("r", "a"),
        tool="write",
        summary=long("summary"),
        args={"text": long("args")},
        change={"merge": {"doc": [long("change")]}},
        preview={"after": long("preview")},
    )
    page = approver.pages.get(INBOX)
    assert "hidden-in" not in page.text
    links = re.findall(r'<a class="cut" href="([^"]+)"', page.text)
    opened = [re.findall(r"hidden-in-(\w+)", approver.pages.get(html.unescape(link)).text) for link in links]
    assert opened == [["summary"], ["args"], ["change"], ["preview"]]
    assert approver.pages.get(f"{approval_url(asked)}full/?path=/absent").status_code == 404


@pytest.mark.parametrize("args", ["text", [1, {"a": None}], 0, False, {"\0": "\0", "n": 10**30}])
def test_arguments_of_any_shape_are_shown_and_can_be_decided(runtime, approver, args):
    asked = runtime.ask("r", "a", tool="t\0", args=args, actor="x\0", preview={"before": None, "path": "\0"})
    assert "no arguments" not in words(approver.pages.get(INBOX))
    assert answer(approver, asked, "edit").status_code == 200
    assert answer(approver, asked).status_code == 302
    assert "approver" in words(approver.pages.get(INBOX, {"view": "history"}))


def test_no_get_stranger_or_forged_form_decides(runtime, approver, outsider):
    asked = runtime.ask("r", "a", tool="refund")
    form = {"action": "approve", "digest": asked["digest"], "card": f"r/a/{asked['digest']}"}
    guarded = Client(enforce_csrf_checks=True)
    guarded.force_login(approver.user)
    for path in (f"{approval_url(asked)}answer/", f"{INBOX}answers/"):
        assert approver.pages.get(path, form).status_code == 405
        assert outsider.pages.post(path, form).status_code == 404
        assert guarded.post(path, form).status_code == 403
        assert Client().post(path, form, headers=runtime.headers).url.startswith("/accounts/login/")
    for path in (approval_url(asked), f"{approval_url(asked)}full/", INBOX, f"{INBOX}updates/", f"{INBOX}alerts/"):
        assert approver.pages.get(path, form).status_code == 200
        assert outsider.pages.get(path).status_code == 404
    assert answer(approver, asked, "").status_code == 422
    assert len(runtime.records("r")) == 1


def test_what_led_here_shows_a_refused_gate_as_not_run_and_a_failed_one_as_failed(runtime, approver):
    def gate(name, **refused):
        step, call = {"correlation_id": name}, {"correlation_id": f"call-{name}", "parent_id": name}
        return [
            {"type": "step.started", "data": {"name": name}, **step},
            {"type": "tool.called", "data": {"tool": name, **refused}, **call},
            {"type": "tool.result", "data": {"ok": False, "error": "No.", **refused}, **call},
            {"type": "step.finished", "data": {"name": name, "ok": False, "error": "No."}, **step},
        ]

    runtime.append("r", *gate("refund", rejected=True), *gate("ship"))
    page = words(approver.pages.get(approval_url(runtime.ask("r", "a", tool="refund"))))
    assert ("refund not run" in page, "refund failed" in page, "ship failed" in page) == (True, False, True)
