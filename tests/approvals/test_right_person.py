"""Escalation to a group, stand-ins, and which targets hear of what."""

from datetime import timedelta

import pytest
from django.utils import timezone

from accounts import services as accounts
from approvals import services
from approvals.models import Delivery, StandIn, Target
from runs.core.json.values import loads
from tests.approvals.helpers import claim, current, rule
from tests.support.api import refusal
from tests.support.console import INBOX, approval_url, cards_in, words

FINANCE = rule("review", group="finance")
TWO_OF_FINANCE = rule("review", group="finance", approvers=2)


@pytest.fixture
def join(project):
    return lambda name, *groups, role="approver": accounts.change_member(
        project=project, name=name, role=role, groups=list(groups), by="cli"
    )


def name(absent, stand_in, first=0, last=1):
    today = timezone.now().date()
    days = {"first_day": today + timedelta(days=first), "last_day": today + timedelta(days=last)}
    return absent.pages.post("/p/default/stand-ins/new/", {"name": stand_in, **days})


def mine(person):
    return cards_in(person.pages.get(INBOX, {"view": "mine"}))


def test_another_group_may_decide_once_it_has_escalated(runtime, second, join, set_policy, later):
    set_policy(rule("review", group="finance", escalate_after="10m", escalate_to="managers"))
    join("second", "managers")
    asked = runtime.ask("r", "a", tool="refund")
    assert (refusal(second.decide(asked)), mine(second)) == ((403, "not_in_group"), [])
    later(minutes=11)
    services.sweep()
    assert mine(second) == ["a"]

    assert "Stop asking?" not in words(second.pages.get(approval_url(asked)))
    assert refusal(second.decide(asked, grant={"scope": "run"})) == (422, "not_grantable")
    assert second.decide(asked).json()["status"] == "approved"

    assert claim(runtime).status_code == 200
    assert runtime.records("r")[1]["data"]["to"] == "managers"


def test_a_stand_ins_grant_says_for_whom_and_ends_with_the_standing_in(runtime, approver, admin, set_policy, later):
    set_policy(FINANCE)
    name(approver, "admin")
    admin.decide(runtime.ask("r", "a", tool="wire"), grant={"scope": "run"})
    assert runtime.ask("r", "b", tool="wire")["stand_ins"] == {"user:admin": "user:approver"}
    assert runtime.records("r")[-1]["data"]["standing_in_for"] == "user:approver"
    approver.pages.post(f"/p/default/stand-ins/{StandIn.objects.get().pk}/end/")
    assert runtime.ask("r", "c", tool="wire")["status"] == "pending"


def test_a_stand_in_decides_on_those_days_only_and_the_log_says_for_whom(runtime, approver, admin, set_policy, later):
    set_policy(rule("review", group="finance", expires_in="9d"))
    assert name(approver, "admin", 2, 3).status_code == 302
    first, last = (runtime.ask("r", id, tool="refund") for id in "ab")
    assert refusal(admin.decide(first)) == (403, "not_in_group")
    later(days=3)
    assert mine(admin) == ["a", "b"]
    assert admin.decide(first).json()["stand_ins"] == {"user:admin": "user:approver"}
    assert "by admin (for approver)" in words(admin.pages.get(approval_url(first)))
    assert b'""standing_in_for"":""user:approver""' in admin.get("audit.csv").getvalue()
    later(days=4)
    assert refusal(admin.decide(last)) == (403, "not_in_group")


@pytest.mark.parametrize("whose", ["approver", "admin"])
def test_a_stand_in_is_barred_wherever_either_is(runtime, approver, admin, whose):
    name(approver, "admin")
    assert refusal(admin.decide(runtime.ask("r", "a", tool="x", on_behalf_of=whose))) == (403, "own_request")
    assert refusal(admin.decide(approver.ask("r", "b", tool="x"))) == (403, "own_request")


def test_it_is_not_passed_on_and_lasts_only_while_the_absent_one_may_decide(
    runtime, approver, admin, second, join, set_policy
):
    set_policy(FINANCE)
    join("second")
    name(approver, "admin")
    name(admin, "second")
    asked = runtime.ask("r", "a", tool="refund")
    assert refusal(second.decide(asked)) == (403, "not_in_group")
    join("approver", "finance", role="viewer")
    assert refusal(admin.decide(asked)) == (403, "not_in_group")


@pytest.mark.parametrize("stand_in_is_first", [True, False])
def test_a_person_and_their_stand_in_are_one_vote(runtime, approver, admin, second, set_policy, stand_in_is_first):
    set_policy(TWO_OF_FINANCE)
    name(approver, "admin")
    asked = runtime.ask("r", "a", tool="refund")
    one, other = (admin, approver) if stand_in_is_first else (approver, admin)
    one.decide(asked)
    assert (refusal(other.decide(asked)), mine(other)) == ((409, "already_voted"), [])
    assert "count as one" in words(other.pages.get(INBOX))
    assert second.decide(asked).json()["status"] == "approved"


def test_one_who_stands_in_for_two_has_one_vote_which_lapses_with_the_standing_in(
    runtime, approver, admin, second, set_policy
):
    set_policy(TWO_OF_FINANCE)
    name(approver, "admin")
    name(second, "admin")
    asked = runtime.ask("r", "a", tool="refund")
    assert [admin.decide(asked).json()["votes"] for _ in range(2)] == [["user:admin"]] * 2
    ending = f"/p/default/stand-ins/{StandIn.objects.get(absent=approver.user).pk}/end/"
    assert (second.pages.post(ending).status_code, approver.pages.post(ending).status_code) == (403, 302)
    assert (current(runtime)["votes"], current(runtime)["uncounted_votes"]) == ([], ["user:admin"])


@pytest.mark.parametrize(
    ("stand_in", "first", "last"),
    [
        ("viewer", 5, 6),
        ("approver", 5, 6),
        ("outsider", 5, 6),
        ("admin", 6, 5),
        ("admin", -3, -2),
        ("admin", 5, 400),
        ("admin", 1, 2),
    ],
)
def test_a_stand_in_that_makes_no_sense_is_refused(approver, second, admin, viewer, outsider, stand_in, first, last):
    name(approver, "second")
    assert (name(approver, stand_in, first, last).status_code, StandIn.objects.count()) == (422, 1)


def test_targets_hear_by_group_rule_and_risk(project, runtime, approver, admin, set_policy, later):
    large = {"when": "args.amount > 500", "risk": "high", "approvers": 2, "group": "finance"}
    set_policy(
        rule("review", name="large", **large, escalate_after="10m", escalate_to="managers")
        + rule("review", name="rest")
    )
    routes = {
        "all": {},
        "finance": {"groups": "finance"},
        "managers": {"groups": "ops\r\nmanagers"},
        "rest": {"rules": "rest"},
        "high": {"risk": "high"},
        "never": {"rules": "rest", "risk": "high"},
    }
    for title, route in routes.items():
        target = Target.objects.create(project=project, name=title, kind="webhook", encrypted="", notify_on=[])
        form = {"action": "route", **dict.fromkeys(Target.CHANGES, "on"), **route}
        assert admin.pages.post(f"/p/default/settings/notifications/{target.pk}/", form).status_code == 302

    def heard():
        told = {(loads(each.payload)["type"], each.target.name) for each in Delivery.objects.all()}
        Delivery.objects.all().delete()
        [type] = {type for type, _ in told}
        return type.removeprefix("approval."), sorted(title for _, title in told)

    asked = runtime.ask("r", "a", tool="refund", args={"amount": 10})
    assert heard() == ("requested", ["all", "rest"])
    asked = approver.decide(asked, args={"amount": 900}).json()
    assert heard() == ("edited", ["all", "finance", "high"])
    later(minutes=11)
    services.sweep()
    assert heard() == ("escalated", ["all", "finance", "high", "managers"])
    approver.decide(asked, "reject")
    assert heard() == ("rejected", ["all", "finance", "high", "managers", "rest"])
    assert "managers is routed by ops, which the policy" in words(admin.pages.get("/p/default/settings/notifications/"))


def test_a_question_is_announced_without_its_answer_and_a_grant_tells_nobody(project, runtime, approver):
    Target.objects.create(project=project, name="chat", kind="webhook", encrypted="", notify_on=Target.CHANGES)
    approver.decide(runtime.ask("r", "q", question="Which port?"), "answer", answer="Rotterdam")
    approver.decide(runtime.ask("r", "a", tool="test"), grant={"scope": "run"})
    runtime.ask("r", "b", tool="test")
    payloads = list(Delivery.objects.order_by("pk").values_list("payload", flat=True))
    assert [loads(each)["type"][9:] for each in payloads] == ["requested", "answered", "requested", "approved"]
    assert "Which port?" in payloads[0]
    assert "Rotterdam" not in str(payloads)
