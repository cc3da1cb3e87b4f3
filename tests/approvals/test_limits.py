"""Limits add up what was approved, and rules can ask which tools have succeeded."""

import itertools
import json

import pytest

from accounts import services as accounts
from approvals import policy_dry_run
from approvals.core import policy_file
from tests.approvals.helpers import claim, rule
from tests.formats import spans
from tests.support.api import Api, refusal
from tests.support.console import HTMX, INBOX, answer, approval_url, current, field, words

SMALL = rule("allow", tool="refund", when="args.amount < 100")
NO_MAIL = rule("deny", tool="mail", when='"read_secret" in succeeded') + rule("allow", name="mail", tool="mail")
_ids = itertools.count()


def limit(**settings):
    given = {"name": "daily", "tool": "refund", "sum": "args.amount", "max": 200, "within": "24h", **settings}
    return "\n".join(
        ["[[limit]]", *(f"{key} = {json.dumps(value)}" for key, value in given.items() if value is not None), ""]
    )


def refund(api, amount=99, run="r", **fields):
    return api.ask(run, f"a{next(_ids)}", tool="refund", args={"amount": amount}, **fields)


def statuses(api, *amounts, **fields):
    return [refund(api, amount, **fields)["status"] for amount in amounts]


def call(api, tool, ok=True, run="r"):
    id = f"c{next(_ids)}"
    called = {"type": "tool.called", "correlation_id": id, "data": {"tool": tool}}
    api.append(run, called, {"type": "tool.result", "correlation_id": id, "data": {"ok": ok}})


def test_forty_refunds_of_99_stop_at_the_limit(runtime, approver, set_policy):
    set_policy(SMALL + limit(max=1000))
    asked = [refund(runtime, run=f"r{number}") for number in range(40)]
    assert [each["status"] for each in asked] == ["approved"] * 10 + ["pending"] * 30
    assert (asked[-1]["rule"], asked[-1]["over_limits"]) == ("daily", ["daily"])
    assert "Limit daily: 990 of 1,000 so far, in 24 hours. With this one: 1,089, which is over." in words(
        approver.pages.get(INBOX)
    )
    approver.decide(asked[10])
    assert runtime.post(f"runs/r10/approvals/{asked[10]['id']}/claim", {"claimant": "x"}).status_code == 200
    assert "1,089 of 1,000 so far" in words(approver.pages.get(INBOX))


def test_one_batch_is_counted_request_by_request(runtime, set_policy):
    set_policy(SMALL + limit(action="deny"))
    request = {"type": "approval.requested", "data": {"tool": "refund", "args": {"amount": 99}}}
    runtime.append("r", *({**request, "id": id} for id in "abc"))
    assert [each["status"] for each in runtime.read("approvals")["approvals"]] == ["rejected", "approved", "approved"]


def test_a_refused_batch_reserves_nothing(runtime, set_policy):
    set_policy(SMALL + limit(max=99))
    request = {"type": "approval.requested", "id": "a", "data": {"tool": "refund", "args": {"amount": 99}}}
    assert runtime.post("runs/r/events", [request, {"type": "approval.requested", "id": "b"}]).status_code == 422
    assert statuses(runtime, 99) == ["approved"]


def test_totals_are_exact(runtime, set_policy):
    set_policy(rule("allow") + limit(max=0.3))
    assert statuses(runtime, 0.1, "0.20", 0.000001, decimal_args=["/amount"]) == ["approved", "approved", "pending"]


@pytest.mark.parametrize("amount", [-500, "99", None, True, [1], 1e308, 10**40])
def test_a_negative_unreadable_or_huge_amount_is_over_and_never_lowers_the_total(runtime, approver, set_policy, amount):
    set_policy(rule("allow") + limit())
    statuses(runtime, 150)
    for _ in range(2):
        asked = refund(runtime, amount)
        assert asked["status"] == "pending"
        assert approver.pages.get(INBOX).status_code == 200
        approver.decide(asked)
    assert statuses(runtime, 51) == ["pending"]


def test_it_only_tightens(runtime, set_policy):
    set_policy(rule("deny", when="args.amount > 900") + rule("review", approvers=2, group="finance") + limit())
    asked = refund(runtime, 500)
    assert (asked["needed"], asked["group"], asked["rule"]) == (2, "finance", "review")
    assert statuses(runtime, 1, 901) == ["pending", "rejected"]


@pytest.mark.parametrize(("per", "expected"), [("project", "pp"), ("key", "pa"), ("run", "ap")])
def test_calls_are_counted_for_the_project_a_key_or_a_run(project, runtime, set_policy, per, expected):
    set_policy(rule("allow") + limit(sum=None, max=1, per=per))
    other = Api(accounts.add_key(project=project, name="other", by="cli"))
    refund(runtime)
    assert refund(runtime, run="elsewhere")["status"][0] + refund(other)["status"][0] == expected


def test_only_what_was_never_claimed_is_given_back(runtime, set_policy, later):
    set_policy(SMALL + limit(max=400, action="deny"))
    withdrawn, _lapsing, failing, unclaimed_call = (refund(runtime, expires_in=60) for _ in range(4))
    assert statuses(runtime, 99) == ["rejected"]
    runtime.send(f"runs/r/approvals/{withdrawn['id']}/cancel")
    claim(runtime, id=failing["id"])
    for asked, ok in ((failing, False), (unclaimed_call, True)):
        data = {"tool": "refund", "args": asked["args"], "approval": asked["id"]}
        result = {"type": "tool.result", "correlation_id": asked["id"], "data": {"ok": ok}}
        runtime.append("r", {"type": "tool.called", "correlation_id": asked["id"], "data": data}, result)
    later(minutes=2)
    assert statuses(runtime, 99, 99, 99, expires_in=60) == ["approved", "approved", "rejected"]
    later(hours=24, minutes=1)
    assert statuses(runtime, *[99] * 5) == ["approved"] * 4 + ["rejected"]


def test_an_approval_counts_from_its_claim(runtime, set_policy, later):
    set_policy(SMALL + limit(max=100, within="1h"))
    asked = refund(runtime)
    later(hours=3)
    assert statuses(runtime, 99) == ["pending"]
    claim(runtime, id=asked["id"])
    later(hours=3, minutes=59)
    assert statuses(runtime, 99) == ["pending"]


def test_it_is_checked_again_at_an_approval_an_edit_and_a_claim(runtime, approver, set_policy):
    set_policy(limit(action="deny"))
    first, second = refund(runtime, 150), refund(runtime, 150)
    approver.decide(first)
    assert refusal(approver.decide(second)) == (403, "denied")
    assert "It cannot be approved as it is" in words(approver.pages.get(INBOX))
    assert refusal(approver.decide(second, args={"amount": 51})) == (403, "denied")
    assert "with 150 used, and this would add 51" in words(
        answer(approver, second, "review", args='{"amount": 51}'), 403
    )
    assert approver.decide(second, args={"amount": 50}).json()["status"] == "approved"
    assert claim(runtime, id=first["id"]).status_code == 200

    set_policy(limit(action="deny", max=160))
    assert refusal(claim(runtime, id=second["id"])) == (409, "stale")


def test_a_batch_stops_at_a_limit_that_no_card_was_over(runtime, approver, set_policy):
    set_policy(limit(max=1000))
    asked = [refund(runtime, amount) for amount in (400, 400, 400, 1100)]

    form = {"action": "approve", "card": [f"r/{each['id']}/{each['digest']}" for each in asked]}
    said = words(approver.pages.post(f"{INBOX}answers/", form, headers=HTMX))

    assert "logged on 2 of 4. It would go over a limit. The limit 'daily' is 1,000, with 800 used" in said
    assert [(each["status"], each["over_limits"]) for each in runtime.read("approvals")["approvals"]] == [
        *[("pending", ["daily"])] * 2,
        *[("approved", [])] * 2,
    ]


@pytest.mark.parametrize("where", ["api", "card", "edit"])
def test_going_over_takes_having_been_told_and_is_then_said_everywhere(runtime, approver, set_policy, where):
    set_policy(limit())
    first, asked = refund(runtime, 150), refund(runtime, 1 if where == "edit" else 150)
    approver.decide(first)

    if where == "api":
        assert refusal(approver.decide(asked)) == (409, "over_limit")
        approver.decide(asked, over_limits=current(runtime, asked)["over_limits"])
    elif where == "card":
        refused = answer(approver, asked)
        assert "Not recorded. It would go over a limit" in words(refused, 409)
        answer(approver, asked, over=field(refused, "over"))
    else:
        assert refusal(approver.decide(asked, args={"amount": 150})) == (409, "over_limit")
        shown = answer(approver, asked, "review", args='{"amount": 150}')
        assert "As edited, it goes over a limit" in words(shown)
        answer(approver, asked, args='{"amount": 150}', reviewed=field(shown, "reviewed"), over=field(shown, "over"))

    note = "The limit 'daily' is 200, with 150 used, and this would add 150."
    assert [current(runtime, asked)[key] for key in ("status", "over_limits")] == ["approved", ["daily"]]
    assert f"Approved over a limit. {note}" in words(approver.pages.get(approval_url(asked)))
    rows = approver.get("audit.csv", decision="approved").getvalue().decode().splitlines()[1:]
    assert [note in row for row in rows] == [False, True]


def test_being_over_when_asked_does_not_cover_an_edit(runtime, approver, set_policy):
    set_policy(limit())
    assert refusal(approver.decide(refund(runtime, 201), args={"amount": 90_000})) == (409, "over_limit")


def test_what_people_approve_later_does_not_push_out_what_was_allowed(runtime, approver, set_policy):
    set_policy(SMALL + limit())
    allowed = refund(runtime)
    approver.decide(refund(runtime, 500))
    assert claim(runtime, id=allowed["id"]).status_code == 200


def test_a_new_or_renamed_limit_counts_what_was_approved_before(runtime, set_policy):
    set_policy(SMALL)
    claim(runtime, id=refund(runtime)["id"])
    refund(runtime)
    for name in ("daily", "renamed"):
        set_policy(SMALL + limit(name=name))
        assert statuses(runtime, 3) == ["pending"]
    set_policy(SMALL + limit(tool="refund*"))
    assert statuses(runtime, 3, 2) == ["pending", "approved"]


def test_a_fork_counts_nothing_again(runtime, set_policy):
    set_policy(SMALL + limit())
    refund(runtime)
    runtime.send("runs/r/fork", {"at": 2, "run": "copy"})
    assert statuses(runtime, 99, 99, run="copy") == ["approved", "pending"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (limit(max=None), "needs 'max'"),
        (limit(max=-1), "must be a number"),
        (limit(action="allow"), "must be one of"),
        (limit(per="user"), "must be one of"),
        (limit(sum="amount"), "amount"),
        (limit(maximum=3), "Did you mean"),
        (limit() + limit(), "Another rule or limit"),
        (rule("review", group="a", escalate_to="b"), "without escalate_after"),
        (rule("deny", when='succeeded.startsWith("a")'), "succeeded is a list"),
    ],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(policy_file.BadPolicy, match=cause):
        policy_file.check(text)


def test_no_mail_after_reading_secrets_even_if_it_was_allowed_before(runtime, set_policy):
    set_policy(NO_MAIL)
    call(runtime, "read_secret", ok=False)
    call(runtime, "read_secret", run="other")
    assert runtime.ask("r", "a", tool="mail")["status"] == "approved"
    call(runtime, "read_secret")
    assert runtime.ask("r", "b", tool="mail")["status"] == "rejected"
    assert refusal(claim(runtime)) == (409, "stale")
    runtime.send("runs/r/fork", {"at": runtime.read("runs/r")["last_seq"], "run": "copy"})
    assert runtime.ask("copy", "c", tool="mail")["status"] == "rejected"


def test_a_traced_call_counts_as_succeeded_only_if_it_did(runtime, set_policy):
    set_policy(NO_MAIL)
    for number, code, status in ((1, 2, "approved"), (2, 1, "rejected")):
        span = spans.tool(number, "read_secret", {"n": number}, "x", status={"code": code})
        runtime.send("/v1/traces", spans.request(span, resource={"foldline.run": "r"}))
        assert runtime.ask("r", f"a{number}", tool="mail")["status"] == status


def test_no_deploy_before_the_tests(runtime, set_policy):
    set_policy(rule("deny", tool="deploy", when='!("test" in succeeded)'))
    call(runtime, "test", ok=False)
    assert runtime.ask("r", "a", tool="deploy")["status"] == "rejected"
    call(runtime, "test")
    assert runtime.ask("r", "b", tool="deploy")["status"] == "pending"


def test_the_preview_gives_what_the_draft_would_have_done(project, runtime, set_policy, monkeypatch):
    def work(run):
        asked = [refund(runtime, run=run) for _ in range(4)] + [runtime.ask(run, "before", tool="mail")]
        call(runtime, "read_secret", run=run)
        return [*asked, runtime.ask(run, "after", tool="mail")]

    draft = NO_MAIL + SMALL + limit(per="run")
    set_policy(rule("allow"))
    work("r")
    monkeypatch.setattr(policy_dry_run, "RECENT", 5)  # So the first refund only counts towards the others.
    tried = sorted(policy_dry_run.dry_run(project, policy_file.check(draft)), key=lambda each: each.case.seq)
    previewed = [each.draft.action for each in tried if each.case.is_request]

    set_policy(draft)
    actions = {"approved": "allow", "pending": "review", "rejected": "deny"}
    assert previewed == [actions[each["status"]] for each in work("again")][1:]
    assert previewed == ["allow", "review", "review", "allow", "deny"]
