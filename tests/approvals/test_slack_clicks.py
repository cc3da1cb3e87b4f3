"""Linking an account, and deciding by buttons and forms."""

import copy

import pytest

from accounts.models import Membership, User
from approvals.models import ApprovalRow, Target
from approvals.slack import links
from approvals.slack.models import SlackCode, SlackLink
from tests.approvals.helpers import LARGE_REFUNDS, PAID, REFUND, change, current, rule, types
from tests.approvals.slack_helpers import (
    PAGE,
    add_channel,
    code_of,
    errors,
    link,
    project_log,
    send,
    shown,
    told,
)
from tests.approvals.test_right_person import name
from tests.support import block_kit
from tests.support.console import words
from tests.support.slack import buttons

pytestmark = pytest.mark.once


@pytest.fixture
def ask(slack, admin, runtime):
    """Ask, and return the message."""
    add_channel(admin)

    def ask(id="a", **request):
        runtime.ask("r", id, **(request or REFUND))
        send()
        return slack.messages[-1]

    return ask


def logged(type):
    return [record.type for record in project_log()].count(f"project.user.{type}")


def test_a_code_links_one_account_once(slack, ask, approver):
    earlier, code = code_of(approver), code_of(approver)
    assert code[5:9] not in str(list(SlackCode.objects.values()))
    assert "wrong, used or expired" in told(slack, slack.command("U1", earlier))
    for _ in range(2):
        assert "is linked to approver" in told(slack, slack.command("U1", code.lower()))
    assert "wrong, used or expired" in told(slack, slack.command("U2", code))
    assert (list(SlackLink.objects.values_list("workspace", "slack_user")), logged("slack_linked")) == (
        [("T0ACME", "U1")],
        1,
    )
    assert "no longer linked" in told(slack, slack.command("U1", "unlink"))
    assert "Get a code" in told(slack, slack.command("U1", ""))
    assert logged("slack_unlinked") == 1


def test_a_code_expires_is_throttled_and_needs_a_project_in_that_workspace(slack, ask, approver, outsider, later):
    code = code_of(approver)
    for _ in range(links.MOST_ATTEMPTS):
        assert "wrong" in told(slack, slack.command("U1", "link AAAA-\0"))
    assert "too many" in told(slack, slack.command("U1", code))
    assert "None of that user's projects" in told(slack, slack.command("U2", f"link {links.new_code(outsider.user)}"))
    later(minutes=11)
    assert "wrong, used or expired" in told(slack, slack.command("U3", code))
    assert not SlackLink.objects.exists()


def test_a_link_is_undone_by_its_owner_or_an_admin(slack, ask, approver, second, admin):
    for person, remain in ((second, 1), (approver, 0), (admin, 0)):
        link(slack, approver)
        assert ("UAPPROVER" in words(person.pages.get(PAGE))) == (not remain)
        person.pages.post(PAGE, {"action": "unlink", "link": SlackLink.objects.get().pk})
        assert SlackLink.objects.count() == remain
    assert logged("slack_unlinked") == 2


def test_a_click_is_one_decision_under_the_persons_name(slack, ask, runtime, approver, second):
    message = ask()
    click, late = (slack.click(link(slack, person), message, "Approve") for person in (approver, second))
    assert [told(slack, click), told(slack, click)] == ["", ""]
    assert told(slack, late) == "This request was already approved by approver."
    decided = current(runtime)
    assert (decided["decided_by"], decided["channel"]) == ("user:approver", "slack:T0ACME/C0APPROVALS")
    assert types(runtime) == ["approval.requested", "approval.approved"]


def test_two_accounts_of_one_person_are_one_vote(slack, ask, runtime, approver, set_policy):
    set_policy(rule("review", approvers=2))
    message = ask()
    told(slack, slack.command("U2", code_of(approver)))
    assert [told(slack, slack.click(user, message, "Approve")) for user in (link(slack, approver), "U2")] == ["", ""]
    assert (current(runtime)["status"], current(runtime)["votes"]) == ("pending", ["user:approver"])


@pytest.mark.parametrize("label", ["Approve", "Reject"])
def test_each_click_is_checked_afresh(slack, ask, runtime, approver, set_policy, label):
    set_policy(rule("review", group="finance"))
    message, own, user = ask(), ask("own", **REFUND, on_behalf_of="approver"), link(slack, approver)
    member, account = Membership.objects.filter(user=approver.user), User.objects.filter(pk=approver.user.pk)
    assert "/p/default/settings/slack/" in told(slack, slack.click("U0STRANGER", message, label))
    assert "by you or for you" in told(slack, slack.click(user, own, label))
    for take_away, refusal in (
        (lambda: member.update(groups=[]), "Only members of the group finance"),
        (lambda: member.update(role="viewer"), "approver role"),
        (lambda: account.update(is_active=False), "is disabled"),
        (lambda: (account.update(is_active=True), member.delete()), "not in the project default"),
    ):
        take_away()
        assert refusal in told(slack, slack.click(user, message, label))
    assert (types(runtime), slack.views) == (["approval.requested"] * 2, [])


def test_a_click_decides_only_what_was_shown_and_could_be_read(slack, ask, runtime, approver, later):
    runtime.append("r", PAID)
    message, user = ask(**REFUND, depends_on=["/order/total"]), link(slack, approver)
    old = slack.click(user, message, "Approve")
    change(runtime, order={"total": 5000})
    assert "changed after you read it" in told(slack, old)
    send()
    assert "changed after you read it" in told(slack, old)
    assert "changed a moment ago" in told(slack, slack.click(user, message, "Approve"))
    later(seconds=6)
    assert told(slack, slack.click(user, message, "Approve")) == ""
    assert current(runtime)["status"] == "approved"


def test_nobody_goes_over_a_limit_by_more_than_they_were_told(slack, ask, runtime, approver, set_policy):
    set_policy('[[limit]]\nname = "daily"\nsum = "args.amount"\nmax = 5\nwithin = "24h"')
    first, second, user = ask(), ask("b"), link(slack, approver)
    assert told(slack, slack.click(user, first, "Approve")) == ""
    assert "with 10 used" in told(slack, slack.click(user, second, "Approve"))
    assert current(runtime, "b")["status"] == "pending"


def test_a_stand_in_decides_for_the_group(slack, ask, runtime, approver, admin, set_policy):
    set_policy(rule("review", group="finance"))
    name(approver, "admin")
    assert told(slack, slack.click(link(slack, admin), ask(), "Approve")) == ""
    assert "by admin (for approver) in Slack" in words(admin.pages.get("/p/default/approvals/r/a/"))


def test_only_a_message_that_we_posted_with_buttons_decides(slack, ask, runtime, admin, approver, second, set_policy):
    set_policy(LARGE_REFUNDS + 'risk = "high"')
    message, user = ask(), link(slack, approver)
    pristine = copy.deepcopy(message)

    def click(id="a", on=message, **payload):
        kind, sent = slack.click(user, on | {"blocks": pristine["blocks"]}, "Approve")
        sent["actions"][0]["value"] = current(runtime, id)["digest"]
        return told(slack, (kind, sent | payload))

    assert "does not know this message" in click(on=message | {"ts": "1.2"})
    assert "does not know this message" in click(on=message | {"channel": "C0FINANCE"})
    assert "does not know this message" in click(team={"id": "T0OTHER"})
    assert "cannot read" in click(team={"id": "T\0"})
    assert "too long" in click("long", ask("long", tool="mail", args={"body": "x" * 9000}))
    slack.failures = ["msg_blocks_too_long"]
    assert "does not show the request whole" in click("refused", ask("refused"))
    second.decide(current(runtime), args={"amount": 900})
    assert "high risk" in click()
    other = ask("other")
    admin.pages.post(f"{PAGE}channels/{Target.objects.get().pk}/", {"interactive": "off"})
    assert "turned off" in click("other", other)
    assert set(ApprovalRow.objects.values_list("status", flat=True)) == {"pending"}


def test_reject_asks_for_a_reason(slack, ask, runtime, approver, second):
    message, user, other = ask(), link(slack, approver), link(slack, second)
    click = slack.click(user, message, "Reject")
    assert [told(slack, click), told(slack, click), len(slack.views)] == ["", "", 1]
    assert "does not know" in errors(slack.submit(other, slack.views[0], "Not my form"))["0"]

    form = slack.submit(user, slack.views[0], "Wrong customer")
    assert [errors(form), errors(form)] == [None, None]
    assert "already rejected" in errors(slack.submit(user, slack.views[0], "Another reason"))["0"]
    assert "rejected already" in told(slack, slack.click(other, message, "Reject"))
    send()
    assert (types(runtime).count("approval.rejected"), current(runtime)["reason"]) == (1, "Wrong customer")
    assert "Reason: Wrong customer" in shown(message)


def test_a_form_is_checked_again_when_it_is_sent(slack, ask, runtime, approver):
    user = link(slack, approver)
    told(slack, slack.click(user, ask(), "Reject"))
    Membership.objects.filter(user=approver.user).update(role="viewer")
    assert "approver role" in errors(slack.submit(user, slack.views[0]))["0"]
    assert current(runtime)["status"] == "pending"


def test_a_question_is_a_form_with_errors_on_its_fields(slack, ask, runtime, approver):
    long = "Move everything to the new cluster tonight, and keep the old one for a week in case " + "😀" * 40
    properties = {
        "note": {"type": "string", "title": "Note", "description": "For <!here>", "default": "none"},
        "count": {"type": "integer", "minimum": 1},
        "sure": {"type": "boolean", "default": False},
        "plan": {"enum": ["wait", long]},
        "tags": {"type": "array", "items": {"enum": ["a", "b", "c"]}, "default": ["b"]},
        "zone": {"enum": list(range(11))},
        "zones": {"type": "array", "items": {"enum": list(range(11))}},
    }
    schema = {"type": "object", "properties": properties, "required": ["note", "count"]}
    message, user = ask(question="How many?", schema=schema), link(slack, approver)
    assert list(buttons(message)) == ["Answer", "Decline"]
    assert told(slack, slack.click(user, message, "Answer")) == ""
    [view] = slack.views
    assert (long in block_kit.words(view), "<!here>" in str(view)) == (True, False)

    refused = errors(slack.submit(user, view, " ", "0"))
    assert (refused.keys(), refused["0"], "minimum of 1" in refused["1"]) == ({"0", "1"}, "Note needs an answer.", True)
    assert "must be a number" in errors(slack.submit(user, view, "x", "many"))["1"]
    form = slack.submit(user, view, "Soon", "3", "No", "1. wait", ["a", "c"], "0", None)
    assert [errors(form), errors(form)] == [None, None]
    answer = {"note": "Soon", "count": 3, "sure": False, "plan": "wait", "tags": ["a", "c"], "zone": 0}
    assert (current(runtime)["status"], current(runtime)["answer"]) == ("answered", answer)
    send()
    assert ('"note":"Soon"' in shown(message), buttons(message)) == (True, {})


def test_a_question_cannot_be_approved_and_can_be_declined(slack, ask, runtime, approver):
    message, user = ask(question="Which branch?"), link(slack, approver)
    kind, forged = slack.click(user, message, "Answer")
    forged["actions"][0]["action_id"] = "approve"
    assert "This is a question" in told(slack, (kind, forged))
    told(slack, slack.click(user, message, "Answer"))
    assert "The answer is empty" in errors(slack.submit(user, slack.views[0], " "))["0"]
    told(slack, slack.click(user, message, "Decline"))
    assert errors(slack.submit(user, slack.views[1])) is None
    send()
    assert (current(runtime)["status"], message["text"]) == ("rejected", "Declined: Which branch?")


def test_a_form_that_came_too_late_to_open_says_so(slack, ask, approver):
    click = slack.click(link(slack, approver), ask(), "Reject")
    slack.failures = ["expired_trigger_id"]
    assert "Foldline was too slow. Click again" in told(slack, click)
