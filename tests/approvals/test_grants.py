"""A grant approves what its giver saw, again, and nothing else."""

import csv
import io
import itertools

import pytest

from accounts import services as accounts
from approvals import services
from runs.upkeep import retention
from tests.approvals.helpers import MARK_REFUNDED, change, claim, current, rule
from tests.support.api import Api, refusal
from tests.support.console import HTMX, INBOX, answer, approval_url, words

TEST = {"tool": "shell", "args": {"command": "npm test"}, "folder": "/shop"}
_ids = itertools.count()


def ask(api, run="r", **differences):
    return api.ask(run, f"a{next(_ids)}", **TEST | differences)


def give(person, asked, **terms):
    reply = person.decide(asked, grant={"scope": "run", **terms})
    assert reply.status_code == 200, reply.content
    return reply.json()["gave_grant"]["id"]


def test_forty_requests_take_one_decision(runtime, approver):
    id = give(approver, ask(runtime))
    for number in range(39):
        asked = ask(runtime, summary=f"Try {number}")
        assert (asked["decided_by"], asked["grant"]) == (f"grant:{id}", {"id": id, "by": "user:approver"})
        assert claim(runtime, id=asked["id"]).status_code == 200
    runtime.ask("r", asked["id"], **TEST, summary="Try 38")  # Sent again after a lost reply.

    [listed] = runtime.read("grants")["grants"]
    assert (listed["status"], listed["used"], listed["args"]) == ("active", 39, TEST["args"])
    exported = approver.get("audit.csv", by="approver", decision="approved").getvalue().decode("utf-8-sig")
    rows = [(row["by"], row["approvers"]) for row in csv.DictReader(io.StringIO(exported))]
    assert rows == [("user:approver", "user:approver")] + [(f"grant:{id}", "user:approver")] * 39
    assert "Approved by a grant from approver" in words(approver.pages.get(approval_url(asked)))


@pytest.mark.parametrize(
    "difference",
    [
        {"tool": "bash"},
        {"args": {"command": "npm test; rm -rf ~"}},
        {"args": {"command": "npm test", "sudo": True}},
        {"folder": "/other"},
        {"folder": None},
        {"preview": {"before": "", "after": "x"}},
        {"depends_on": ["/branch"]},
        {"change": MARK_REFUNDED},
        {"on_behalf_of": "approver"},
        {"run": "other"},
    ],
    ids=str,
)
def test_a_request_that_differs_at_all_waits(runtime, approver, difference):
    give(approver, ask(runtime))
    assert ask(runtime, **difference)["status"] == "pending"


def test_it_covers_one_key_in_all_its_runs_while_the_values_that_it_rests_on_hold(project, runtime, approver):
    change(runtime, branch="fix")
    give(approver, ask(runtime, depends_on=["/branch"]), scope="key")
    runtime.append("other", {"type": "x", "change": {"merge": {"branch": "fix"}}})
    assert ask(runtime, "other", depends_on=["/branch"])["status"] == "approved"
    stranger = Api(accounts.add_key(project=project, name="stranger", by="cli"))
    assert ask(stranger, depends_on=["/branch"])["status"] == "pending"
    change(runtime, branch="main")
    assert ask(runtime, depends_on=["/branch"])["status"] == "pending"


def test_two_secrets_are_not_the_same_argument(runtime, approver):
    one, two = ({"token": "ghp_" + letter * 36} for letter in "ab")
    asked = ask(runtime, args=one)
    assert asked["masked"]
    give(approver, asked)
    assert [ask(runtime, args=args)["status"] for args in (one, two)] == ["approved", "pending"]


def test_one_given_with_an_edit_covers_the_edited_arguments(runtime, approver):
    edited = {"command": "npm test -- --bail"}
    approver.decide(ask(runtime), args=edited, grant={"scope": "run"})
    assert [ask(runtime)["status"], ask(runtime, args=edited)["status"]] == ["pending", "approved"]


def test_it_ends_by_count_and_by_a_clock_that_starts_at_the_approval(runtime, approver, later):
    give(approver, ask(runtime, "counted"), times=2)
    assert [ask(runtime, "counted")["status"] for _ in range(3)] == ["approved", "approved", "pending"]
    asked = ask(runtime)
    later(hours=5)
    give(approver, asked, **{"for": "1h"})
    later(hours=5, minutes=59)
    assert ask(runtime)["status"] == "approved"
    later(hours=6, minutes=1)
    assert ask(runtime)["status"] == "pending"
    assert [each["status"] for each in runtime.read("grants")["grants"]] == ["expired", "used"]
    for status, count in (("active", 0), ("expired", 1), ("used", 1), ("ended", 2)):
        assert len(runtime.read("grants", status=status)["grants"]) == count


def test_the_policy_caps_its_length_also_afterwards(runtime, approver, set_policy, later):
    given = approver.decide(ask(runtime), grant={"scope": "run", "for": "30d"}).json()["gave_grant"]
    assert given["for"] == 24 * 3600
    set_policy('[grants]\nlongest = "1h"')
    later(hours=2)
    asked = ask(runtime)
    assert asked["status"] == "pending"
    set_policy("[grants]\nlongest = 0")
    assert refusal(approver.decide(asked, grant={"scope": "run"})) == (422, "not_grantable")
    assert "Stop asking" not in words(approver.pages.get(INBOX))


@pytest.mark.parametrize(
    ("policy", "status"),
    [
        (rule("deny"), "rejected"),
        (rule("review", risk="high"), "pending"),
        (rule("review", approvers=2), "pending"),
        (rule("review", group="finance"), "pending"),
        ('[[limit]]\nname = "one"\nmax = 2\nwithin = "1h"', "pending"),
    ],
)
def test_it_never_beats_a_stricter_policy_or_a_limit(runtime, approver, set_policy, policy, status):
    give(approver, first := ask(runtime))
    covered = ask(runtime)
    set_policy(policy)
    assert ask(runtime)["status"] == status
    if "limit" not in policy:
        assert refusal(claim(runtime, id=covered["id"])) == (409, "stale")
    assert runtime.read("grants")["grants"][0]["approval"] == first["id"]


@pytest.mark.parametrize(
    ("policy", "request_"),
    [
        (rule("review", risk="high"), {}),
        (rule("review", approvers=2), {}),
        ("", {"change": MARK_REFUNDED}),
        ("", {"tool": "foldline.repeat_step"}),
    ],
)
def test_some_requests_take_no_grant_and_stay_pending(runtime, approver, set_policy, policy, request_):
    set_policy(policy)
    ask(runtime, **request_)
    asked = ask(runtime, **request_)
    assert "stop asking" not in words(approver.pages.get(approval_url(asked))).lower()
    assert refusal(approver.decide(asked, grant={"scope": "run"})) == (422, "not_grantable")
    assert (current(runtime, asked["id"])["status"], current(runtime, asked["id"])["votes"]) == ("pending", [])


def test_it_does_not_repeat_a_call_in_doubt(runtime, approver):
    runtime.append("r", {"type": "run.started"})
    give(approver, first := ask(runtime), scope="key")
    claim(runtime, id=first["id"])
    called = {"type": "tool.called", "data": {"tool": "shell", "args": TEST["args"], "approval": first["id"]}}
    runtime.append("r", called, {"type": "run.started"})
    assert current(runtime, first["id"])["outcome"] == "in doubt"
    runtime.send("runs/r/fork", {"at": runtime.read("runs/r")["last_seq"], "run": "copy"})
    assert [ask(runtime, run)["status"] for run in ("r", "copy", "new")] == ["pending", "pending", "approved"]


def test_it_holds_only_while_its_giver_could_decide(project, runtime, approver, set_policy):
    set_policy(rule("review", group="finance"))
    give(approver, ask(runtime))
    for role, groups, status in (
        ("viewer", ["finance"], "pending"),
        ("approver", [], "pending"),
        ("approver", ["finance"], "approved"),
    ):
        accounts.change_member(project=project, name="approver", role=role, groups=groups, by="cli")
        assert ask(runtime)["status"] == status
        assert runtime.read("grants")["grants"][0]["giver_may_decide"] == (status == "approved")


def test_a_halted_run_uses_none(runtime, approver):
    give(approver, ask(runtime))
    approver.send("runs/r/control", {"action": "halt"})
    assert (ask(runtime)["status"], runtime.read("grants")["grants"][0]["used"]) == ("cancelled", 0)


def test_revoking_is_logged_once_and_a_restore_revokes_all(runtime, approver, second, admin, outsider):
    id = give(approver, ask(runtime))
    assert refusal(outsider.post(f"grants/{id}/revoke")) == (404, "not_found")
    for person in (second, approver):
        assert person.send(f"grants/{id}/revoke")["revoked_by"] == "user:second"
    asked = ask(runtime)
    assert asked["status"] == "pending"
    assert admin.get("audit.csv").getvalue().count(b"project.grant.revoked") == 1
    assert "revoked by second" in words(approver.pages.get(f"{INBOX}grants/", {"id": id}))

    give(approver, asked)
    services.after_restore()
    assert runtime.read("grants", status="active")["grants"] == []


@pytest.mark.parametrize(
    "grant",
    [
        True,
        {},
        {"scope": "project"},
        {"scope": "run", "times": 0},
        {"scope": "run", "for": "soon"},
        {"scope": "run", "tool": "*"},
    ],
)
def test_a_malformed_grant_approves_nothing(runtime, approver, grant):
    asked = ask(runtime)
    assert refusal(approver.decide(asked, grant=grant)) == (422, "bad_body")
    assert current(runtime, asked["id"])["status"] == "pending"


def test_the_card_offers_one_the_second_time_and_a_double_click_gives_one(runtime, approver, viewer):
    first = ask(runtime)
    assert "Stop asking?" not in words(approver.pages.get(INBOX))
    approver.decide(first, "reject")
    asked = ask(runtime)
    assert "The same request was made once before, and rejected once" in words(approver.pages.get(INBOX))
    assert "Stop asking?" not in words(viewer.pages.get(INBOX))

    for _ in range(2):
        shown = words(answer(approver, asked, "grant", HTMX, scope="key", times="5", **{"for": "900s"}))
        assert "Not recorded" not in shown

    [listed] = runtime.read("grants")["grants"]
    assert (listed["scope"], listed["times"]) == ("key", 5)
    assert "0 of 5 times" in words(viewer.pages.get(f"{INBOX}grants/"))


def test_it_goes_with_the_run_that_it_was_given_in(project, runtime, approver):
    give(approver, ask(runtime), scope="key")
    retention.remove(project.runs.get(slug="r"), archive=False, by="cli")
    assert runtime.read("grants")["grants"] == []
    assert ask(runtime, "other")["status"] == "pending"
