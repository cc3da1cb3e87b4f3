"""Asking and deciding, through the API."""

import pytest

from accounts.services import add_key
from approvals import services
from tests.approvals.helpers import LARGE_REFUNDS, MARK_REFUNDED, PAID, REFUND, claim, current, rule, types
from tests.support.api import Api, refusal


def test_approval_commits_the_change_under_the_approvers_name(runtime, approver):
    runtime.append("r", PAID)
    asked = runtime.ask("r", "a", **REFUND, change=MARK_REFUNDED)
    shown = [{"op": "replace", "path": "/state/order/status", "before": "paid", "after": "refunded"}]
    assert (asked["status"], asked["needed"], asked["changes"]) == ("pending", 1, shown)
    view = runtime.read("runs/r/state")
    assert (view["status"], view["state"]["order"]["status"]) == ("waiting", "paid")

    decided = approver.decide(asked, reason="Photos check out").json()

    assert (decided["status"], decided["decided_by"], decided["reason"]) == (
        "approved",
        "user:approver",
        "Photos check out",
    )
    record = runtime.records("r")[-1]
    assert (record["type"], record["by"], record["change"]) == ("approval.approved", "user:approver", MARK_REFUNDED)
    assert (record["data"]["changes"], record["data"]["voters"]) == (shown, ["user:approver"])
    view = runtime.read("runs/r/state")
    assert (view["status"], view["state"]["order"]["status"]) == ("running", "refunded")
    assert claim(runtime).status_code == 200


def test_rejection_leaves_the_state_and_closes_the_call(runtime, approver):
    runtime.append("r", PAID, {"type": "tool.called", "correlation_id": "c", **REFUND})
    approver.decide(runtime.ask("r", "a", **REFUND, change=MARK_REFUNDED, correlation_id="c"), "reject", reason="No")
    runtime.append("r", {"type": "tool.result", "correlation_id": "c", "ok": False}, {"type": "run.completed"})

    view = runtime.read("runs/r/state")
    assert view["state"]["order"]["status"] == "paid"
    assert [(call["status"], call["error"]) for call in view["calls"]] == [("rejected", "No")]
    assert refusal(claim(runtime)) == (409, "not_approved")
    assert runtime.read("runs/r/findings")["findings"] == []


def test_the_events_route_asks_in_the_same_way_and_a_top_level_change_is_only_proposed(runtime):
    runtime.append(
        "r", {"id": "a", **PAID}, {"id": "a", "type": "ApprovalRequested", **REFUND, "change": MARK_REFUNDED}
    )

    assert runtime.ask("r", "a", **REFUND, change=MARK_REFUNDED)["seq"] == 2
    assert runtime.read("runs/r/state", path="/state/order/status")["value"] == "paid"


@pytest.mark.parametrize("other", [{"amount": 1000}, {"amount": "10"}, {"amount": 10, "to": "me"}, {}])
def test_a_claim_with_other_arguments_is_refused_and_closes_nothing(runtime, approver, other):
    approver.decide(runtime.ask("r", "a", **REFUND))

    assert refusal(claim(runtime, args=other)) == (409, "mismatch")
    assert claim(runtime, args={"amount": 10.0}).status_code == 200


def test_identical_requests_with_different_ids_are_answered_separately(runtime, approver):
    first, other = runtime.ask("r", "a", **REFUND), runtime.ask("r", "b", **REFUND)
    approver.decide(first)

    assert [found["id"] for found in runtime.read("approvals", status="pending")["approvals"]] == ["b"]
    assert approver.decide(other, "reject").json()["status"] == "rejected"
    assert current(runtime)["status"] == "approved"


def test_one_request_sent_three_times_is_one_card_one_decision_and_one_claim(runtime, approver):
    runtime.ask("r", "a", **REFUND)
    approver.decide(runtime.ask("r", "a", **REFUND))
    assert claim(runtime).status_code == 200

    assert runtime.ask("r", "a", **REFUND)["claimed_at"]
    assert claim(runtime).status_code == 200
    assert refusal(claim(runtime, "two")) == (409, "already_claimed")
    assert refusal(runtime.post("runs/r/approvals", {"id": "a", "tool": "other"})) == (409, "conflict")
    assert types(runtime) == ["approval.requested", "approval.approved", "approval.claimed"]
    assert "one" not in runtime.records("r")[-1]["data"].values()


def test_the_second_person_to_decide_is_told_who_was_first(runtime, approver, second):
    asked = runtime.ask("r", "a", **REFUND)
    approver.decide(asked, "reject")

    late = second.decide(asked)

    assert refusal(late) == (409, "already_decided")
    assert "user:approver" in late.json()["detail"]


def test_a_quorum_counts_distinct_people_and_one_rejection_ends_it(runtime, approver, second, set_policy):
    set_policy(LARGE_REFUNDS)
    asked, other = (runtime.ask("r", id, tool="refund", args={"amount": 900}) for id in "ab")

    approver.decide(asked)
    again = approver.decide(asked).json()
    assert (again["status"], again["votes"], again["needed"]) == ("pending", ["user:approver"], 2)
    assert second.decide(asked).json()["votes"] == ["user:approver", "user:second"]
    assert current(runtime)["status"] == "approved"

    approver.decide(other)
    assert second.decide(other, "reject").json()["status"] == "rejected"


def test_an_edit_meets_the_policy_again(runtime, approver, second, set_policy):
    set_policy(LARGE_REFUNDS)
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 50})

    edited = approver.decide(asked, args={"amount": 5000}).json()

    assert (edited["status"], edited["needed"], edited["edited"]) == ("pending", 2, True)
    assert refusal(second.decide(asked)) == (409, "stale")
    assert second.decide(edited).json()["status"] == "approved"
    assert refusal(claim(runtime, args={"amount": 50})) == (409, "mismatch")
    assert claim(runtime).json()["args"] == {"amount": 5000}


def test_an_edit_voids_earlier_votes_and_keeps_every_digit(runtime, approver, second, set_policy):
    set_policy(LARGE_REFUNDS)
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 900})
    approver.decide(asked)

    edited = second.decide(asked, args={"amount": 10**30 + 1}).json()

    assert (edited["status"], edited["votes"], edited["args"]) == ("pending", ["user:second"], {"amount": 10**30 + 1})


def test_edits_that_cannot_stand_change_nothing(runtime, approver, set_policy):
    set_policy(rule("deny", when="args.amount > 100"))
    asked, with_change = runtime.ask("r", "a", **REFUND), runtime.ask("r", "b", **REFUND, change=MARK_REFUNDED)
    inexact = f'{{"decision": "approve", "digest": "{asked["digest"]}", "args": {{"amount": 1, "amount": 2}}}}'

    assert refusal(approver.decide(asked, args={"amount": 101})) == (403, "denied")
    assert refusal(approver.decide(asked, args=[1])) == (422, "bad_args")
    assert refusal(approver.decide(with_change, args={"amount": 5})) == (422, "not_editable")
    assert refusal(approver.post("runs/r/approvals/a/decision", inexact)) == (422, "inexact_json")
    assert types(runtime) == ["approval.requested"] * 2


@pytest.mark.parametrize("args", ['{"n": NaN}', '{"n": 1e999}', '{"s": "\\ud800"}', '{"n": 1, "n": 2}'])
def test_a_request_that_would_need_repair_is_refused_on_both_routes(runtime, args):
    fields = f'"id": "a", "tool": "t", "args": {args}'
    event = f'{{"type": "approval.requested", {fields}}}'

    assert refusal(runtime.post("runs/r/approvals", f"{{{fields}}}")) == (422, "inexact_json")
    for body in (event, f'[{{"type": "x"}}, {event}]', f'{{"type": "x"}}\n{event}'):
        assert refusal(runtime.post("runs/r/events", body)) == (422, "inexact_json")
    assert runtime.get("runs/r").status_code == 404


@pytest.mark.parametrize(
    "fields",
    [
        {"tool": "t"},
        {"id": "a b", "tool": "t"},
        {"id": "a"},
        {"id": "a", "tool": 7},
        {"id": "a", "change": {"set": 1}},
        {"id": "a", "tool": "t", "depends_on": ["order"]},
        {"id": "a", "tool": "t", "expires_in": 0},
        {"id": "a", "tool": "t", "expires_in": 10**400},
        {"id": "a", "tool": "t", "preview": {"old": 1}},
    ],
)
def test_a_malformed_request_stores_nothing(runtime, fields):
    assert runtime.post("runs/r/approvals", fields).status_code == 422
    assert runtime.get("runs/r").status_code == 404


def test_policy_outcomes_are_logged_with_rule_and_version(runtime, set_policy):
    set_policy(rule("allow", tool="get_*"))
    set_policy(rule("allow", tool="get_*") + rule("deny", tool="drop_*"))

    allowed, denied = runtime.ask("r", "a", tool="get_order"), runtime.ask("r", "b", tool="drop_table")

    assert (allowed["status"], allowed["decided_by"]) == ("approved", "policy:allow")
    assert (denied["status"], denied["decided_by"]) == ("rejected", "policy:deny")
    request, decision = runtime.records("r")[2:]
    assert {"version": 2, "rule": "deny", "action": "deny"}.items() <= request["policy"].items()
    assert (decision["data"]["rule"], decision["data"]["policy_version"]) == ("deny", 2)
    assert claim(runtime).status_code == 200


def test_a_rejection_outlives_a_later_allow_rule(runtime, approver, set_policy):
    approver.decide(runtime.ask("r", "a", **REFUND), "reject")
    set_policy(rule("allow"))

    assert runtime.ask("r", "a", **REFUND)["status"] == "rejected"


def test_a_rule_on_paths_sees_inside_a_snapshot(runtime, set_policy):
    runtime.append("r", PAID)
    set_policy(rule("deny", when='"/order/total" in paths') + rule("allow"))

    assert runtime.ask("r", "a", change={"snapshot": {}})["status"] == "rejected"
    assert runtime.ask("r", "b", change=MARK_REFUNDED)["status"] == "approved"
    assert runtime.ask("r", "c", change={"patch": [{"op": "remove", "path": "/nope"}]})["status"] == "rejected"


@pytest.mark.parametrize("swept", [False, True])
def test_a_decision_past_the_deadline_is_refused(runtime, approver, later, swept):
    asked = runtime.ask("r", "a", **REFUND, expires_in=60)
    later(seconds=61)
    if swept:
        services.sweep()

    assert current(runtime)["status"] == "expired"
    assert runtime.read("approvals", status="pending")["approvals"] == []
    assert refusal(approver.decide(asked)) == (409, "expired")
    assert refusal(claim(runtime)) == (409, "expired")
    assert [(record["type"], record["by"]) for record in runtime.records("r")[1:]] == [("approval.expired", "system")]


def test_a_request_can_only_shorten_its_time_and_an_unclaimed_approval_runs_out(runtime, approver, set_policy, later):
    set_policy(rule("review", expires_in="1h"))
    approver.decide(runtime.ask("r", "a", **REFUND, expires_in=10**9))
    later(hours=1)

    assert refusal(claim(runtime)) == (409, "expired")
    assert current(runtime)["status"] == "expired"


def test_escalation_is_logged_once(runtime, set_policy, later):
    set_policy(rule("review", escalate_after="30m"))
    runtime.ask("r", "a", **REFUND)
    services.sweep()
    assert not current(runtime)["escalated"]

    later(minutes=31)
    services.sweep()
    services.sweep()

    assert types(runtime) == ["approval.requested", "approval.escalated"]
    assert current(runtime)["status"] == "pending"


def test_the_log_names_the_signed_in_approver_whatever_the_body_says(runtime, approver):
    approver.decide(runtime.ask("r", "a", **REFUND), by="user:boss", decided_by="boss", approver="boss")
    approver.user.is_active = False
    approver.user.save()

    assert (current(runtime)["decided_by"], runtime.records("r")[-1]["by"]) == ("user:approver", "user:approver")
    assert approver.get("runs/r").status_code == 401


def test_who_may_not_decide(runtime, approver, second, admin, viewer, outsider, set_policy):
    set_policy(rule("review", group="finance"))
    own = approver.ask("r", "a", **REFUND, on_behalf_of="SECOND")

    assert refusal(runtime.decide(own)) == (403, "forbidden")
    assert refusal(viewer.decide(own)) == (403, "forbidden")
    assert refusal(approver.decide(own)) == (403, "own_request")
    assert refusal(second.decide(own)) == (403, "own_request")
    assert refusal(admin.decide(own)) == (403, "not_in_group")
    assert refusal(outsider.decide(own)) == (404, "not_found")
    assert types(runtime) == ["approval.requested"]


def test_only_the_key_that_asked_may_claim_or_cancel(project, runtime, approver):
    stranger = Api(add_key(project=project, name="another", by="cli"))
    approver.decide(runtime.ask("r", "a", **REFUND))

    assert refusal(claim(stranger)) == (403, "not_requester")
    assert refusal(stranger.post("runs/r/approvals/a/cancel")) == (403, "not_requester")
    assert refusal(stranger.post("runs/r/events", {"type": "approval.cancelled", "approval": "a"})) == (
        403,
        "not_requester",
    )
    assert runtime.send("runs/r/approvals/a/cancel")["status"] == "cancelled"
    assert refusal(claim(runtime)) == (409, "not_approved")
