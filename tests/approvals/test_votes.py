"""Only the votes of people who may decide now count."""

import json

import pytest

from accounts import services as accounts
from approvals import services
from approvals.models import Delivery, Target
from runs.audit.verify import database
from tests.approvals.helpers import REFUND, claim, current, rule
from tests.support.console import INBOX, approval_url, words

LOSSES = {
    "removed": lambda project, user: accounts.remove_member(project=project, name=user.username, by="cli"),
    "demoted": lambda project, user: set_member(project, user, "viewer", ["finance"]),
    "regrouped": lambda project, user: set_member(project, user, "approver", ["sales"]),
    "deactivated": lambda project, user: accounts.set_active(user=user, is_active=False, by="cli"),
}


def set_member(project, user, role, groups):
    accounts.change_member(project=project, name=user.username, role=role, groups=groups, by="cli")


@pytest.fixture
def asked(project, runtime, admin, approver, set_policy):
    """A request that needs two people of finance, and has the vote of `approver`."""
    set_member(project, admin.user, "admin", ["finance"])
    set_policy(rule("review", approvers=2, group="finance"))
    asked = runtime.ask("r", "a", **REFUND)
    assert approver.decide(asked, reason="Trust me").json()["votes"] == ["user:approver"]
    return asked


@pytest.mark.parametrize("loss", LOSSES)
def test_the_vote_of_someone_who_may_no_longer_decide_completes_no_quorum(
    project, runtime, admin, approver, second, asked, loss
):
    LOSSES[loss](project, approver.user)

    for shown in (current(runtime), runtime.read("approvals")["approvals"][0], runtime.ask("r", "a", **REFUND)):
        assert (shown["votes"], shown["uncounted_votes"]) == ([], ["user:approver"])
    for page in (INBOX, approval_url(asked)):
        said = words(second.pages.get(page))
        assert "0 of 2 approvals" in said
        assert "The vote of approver does not count" in said

    voted = second.decide(asked).json()
    assert (voted["status"], voted["votes"]) == ("pending", ["user:second"])
    assert claim(runtime).status_code == 409

    granted = admin.decide(asked).json()
    assert (granted["status"], granted["votes"], granted["reason"]) == ("approved", ["user:second", "user:admin"], None)
    assert granted["uncounted_votes"] == ["user:approver"]


def test_an_escalation_does_not_report_such_a_vote(project, runtime, approver, set_policy, later):
    Target.objects.create(project=project, notify_on=["escalated"])
    set_policy(rule("review", approvers=2, escalate_after="1m"))
    approver.decide(runtime.ask("r", "a", **REFUND))
    LOSSES["removed"](project, approver.user)

    later(minutes=2)
    services.sweep()

    assert json.loads(Delivery.objects.get().payload)["data"]["votes"] == []


def test_someone_who_may_decide_again_can_vote_again(project, runtime, approver, second, asked):
    LOSSES["demoted"](project, approver.user)
    second.decide(asked)
    set_member(project, approver.user, "approver", ["finance"])

    assert current(runtime)["votes"] == ["user:second"]
    granted = approver.decide(asked).json()
    assert (granted["status"], granted["uncounted_votes"]) == ("approved", [])


def test_a_quorum_that_was_complete_stands(project, runtime, approver, second, asked):
    second.decide(asked)
    LOSSES["removed"](project, approver.user)
    assert claim(runtime).json()["votes"] == ["user:approver", "user:second"]


def test_what_is_stored_depends_on_the_records_alone(project, runtime, approver, second, asked):
    LOSSES["demoted"](project, approver.user)
    assert database.check_project(project, None).problems == []
    second.decide(asked)
    set_member(project, approver.user, "approver", ["finance"])
    LOSSES["removed"](project, second.user)
    assert database.check_project(project, None).problems == []
