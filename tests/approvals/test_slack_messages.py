"""Slack targets, and the message that follows each request."""

import json
from datetime import timedelta

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from accounts import clock
from approvals import services
from approvals.models import Delivery, Target
from approvals.notifications.outbox import RETRY_SECONDS
from approvals.slack import sync
from approvals.slack.models import SlackMessage, SlackTarget
from runs.models import Run
from runs.store import hidden, refold
from tests.approvals.helpers import LARGE_REFUNDS, MARK_REFUNDED, PAID, REFUND, change, claim, current, rule
from tests.approvals.slack_helpers import CHANNEL, NOTIFICATIONS, PAGE, add_channel, project_log, send, shown
from tests.support.console import words
from tests.support.slack import APP_TOKEN, BOT_TOKEN, buttons

RAN = {
    "type": "tool.called",
    "correlation_id": "c",
    "data": {"tool": "refund", "args": {"amount": 99}, "approval": "a"},
}


def test_a_channel_is_checked_stored_encrypted_and_logged(slack, admin):
    for field, value, cause in (
        ("bot_token", "xoxb-other", "Slack does not know the token"),
        ("app_token", "xapp-other", "Slack does not know the token"),
        ("bot_token", APP_TOKEN, "This token starts with xoxb-"),
        ("channel", "#a, #b", "Give one channel"),
    ):
        response = admin.pages.post(f"{PAGE}channels/", CHANNEL | {field: value})
        assert cause in words(response, 422)
        assert list(response.context["form"].errors) == [field]
    assert not Target.objects.exists()

    admin.pages.post(f"{PAGE}channels/", CHANNEL)

    stored = str([*Target.objects.values(), *SlackTarget.objects.values(), *project_log()])
    pages = admin.pages.get(PAGE).text + admin.pages.get(NOTIFICATIONS).text
    assert [each for each in (BOT_TOKEN, APP_TOKEN) if each in stored + pages] == []
    assert "#approvals" not in stored
    added = project_log()[-1]
    assert (added.type, added.by, added.data["details_and_decisions"]) == ("project.target.added", "user:admin", False)


def test_the_tests_own_slack_cannot_be_reached(admin, settings, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    assert settings.FOLDLINE_SLACK_API == "http://127.0.0.1:0/"
    assert "Slack cannot be reached" in words(admin.pages.post(f"{PAGE}channels/", CHANNEL), 422)


def test_only_admins_see_the_manifest_which_asks_for_no_more_than_is_used(admin, viewer):
    manifest = json.loads(admin.pages.get(PAGE).context["manifest"])
    assert manifest["oauth_config"]["scopes"] == {"bot": ["chat:write", "commands"]}
    assert manifest["settings"]["socket_mode_enabled"]
    assert "manifest" not in words(viewer.pages.get(PAGE))


def test_without_the_opt_in_there_is_only_a_link(slack, admin, runtime):
    add_channel(admin, is_interactive="")
    runtime.ask("r", "a", tool="refund", args={"card": "4242"})
    assert slack.messages == []
    send()
    [message] = slack.messages
    assert "https://example.com/ops/p/default/approvals/r/a/" in shown(message)
    assert (message["text"], "4242" in str(message), buttons(message)) == ("Approval needed: refund", False, {})

    for choice, has_details in (("on", True), ("off", False)):
        admin.pages.post(f"{PAGE}channels/{Target.objects.get().pk}/", {"interactive": choice})
        send()
        assert ("4242" in str(message), bool(buttons(message))) == (has_details, has_details)
        assert project_log()[-1].data["details_and_decisions"] == has_details
    assert (len(slack.messages), Delivery.objects.count()) == (1, 0)


def test_one_message_follows_a_request_to_its_outcome(slack, admin, runtime, approver, second, set_policy):
    add_channel(admin)
    set_policy(LARGE_REFUNDS)
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 900}, folder="/srv/shop", summary="Refund order 17")
    send()
    [message] = slack.messages
    for part in ("Refund order 17", "/srv/shop", '"amount": 900', "the rule large refunds", "Approvers needed: 2"):
        assert part in shown(message)

    approver.decide(asked, reason="Looks right")
    send()
    assert "1 of 2 approvals: approver\napprover said: Looks right" in shown(message)
    assert list(buttons(message)) == ["Approve", "Reject"]

    second.decide(asked)
    send()
    assert (message["text"], buttons(message)) == ("Approved: Refund order 17", {})
    assert "Outcome: unclaimed" in shown(message)

    claim(runtime)
    runtime.append("r", RAN | {"data": RAN["data"] | {"args": {"amount": 900}}})
    runtime.append("r", {"type": "tool.result", "correlation_id": "c", "data": {"result": "ok"}})
    send()
    assert "Outcome: succeeded" in shown(message)
    assert (len(slack.messages), slack.replies, sync.due_targets()) == (1, [], [])


def test_it_shows_the_diff_the_preview_and_what_moved(slack, admin, runtime):
    add_channel(admin)
    runtime.append("r", PAID)
    preview = {"file": "a.txt", "before": "one\ntwo\n", "after": "one\n2\n"}
    runtime.ask("r", "a", **REFUND, change=MARK_REFUNDED, depends_on=["/order/total"], preview=preview)
    send()
    change(runtime, order={"total": 5000})
    send()
    [message] = slack.messages
    for part in ('/order/status\n- "paid"\n+ "refunded"', "a.txt", "  one\n- two\n+ 2", "/order/total\n- 120\n+ 5000"):
        assert part in shown(message)
    assert buttons(message)["Approve"]["value"] == current(runtime)["digest"]


def test_text_from_a_run_stays_text_and_secrets_stay_masked(slack, admin, runtime):
    add_channel(admin)
    text, secret = "<!channel> *x* <https://example.org|a> a > b\u202e\u3164\0", "ghp_" + "a1B2" * 9
    runtime.ask("r", "a", tool=text, args={text: text, "token": secret}, summary=f"{text}\nTool", folder=text)
    send()
    [message] = slack.messages
    assert "<!channel> *x* <https∶//example.org|a> a > b⟦U+202E⟧⟦U+3164⟧⟦NUL⟧" in shown(message)
    assert "⟦masked " in shown(message)
    sent = json.dumps([message["text"], message["blocks"]], ensure_ascii=False)
    assert [each for each in (secret, "\u202e", "\u3164", "mrkdwn", "https://example.org") if each in sent] == []
    assert "<" not in message["text"]
    assert [message[key] for key in ("mrkdwn", "unfurl_links", "unfurl_media", "parse")] == [False] * 3 + ["none"]


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"tool": "drop", "args": {"table": "private"}}, "high risk"),
        ({"tool": "mail", "args": {"to": "private", "body": "x" * 8000}}, "too long"),
        ({"tool": "mail", "args": {"to": "private", "body": "a\u200b" * 900}}, "too long"),
        ({"tool": "edit", "preview": {"before": "", "after": "private\n" * 2000}}, "too long"),
        ({"question": "Which?", "schema": {"enum": [f"private {n}" for n in range(101)]}}, "too long"),
    ],
)
def test_what_is_high_risk_or_too_long_has_only_a_link(slack, admin, runtime, set_policy, request_, cause):
    add_channel(admin)
    set_policy(rule("review", tool="drop", risk="high"))
    runtime.ask("r", "a", **request_)
    send()
    [message] = slack.messages
    assert (cause in shown(message), "private" in str(message), buttons(message)) == (True, False, {})


def test_the_longest_that_is_shown_fits_and_if_slack_disagrees_there_is_a_link(slack, admin, runtime, approver):
    add_channel(admin)
    asked = runtime.ask("r" * 200, "a" * 200, tool="mail", args={"body": "x" * 6500}, summary="y" * 300)
    approver.decide(asked, "reject", reason="\u3164 " * 3000)
    send()
    assert "x" * 6500 in shown(slack.messages[0])

    runtime.ask("r", "a", **REFUND)
    slack.failures = ["msg_blocks_too_long"]
    send()
    assert ("too long" in shown(slack.messages[1]), buttons(slack.messages[1])) == (True, {})


def test_escalation_and_a_raised_quorum_ping_once(slack, admin, runtime, approver, set_policy, later):
    add_channel(admin)
    set_policy(LARGE_REFUNDS + rule("review", escalate_after="1m"))
    asked = runtime.ask("r", "a", **REFUND)
    send()
    later(minutes=2)
    services.sweep()
    send()
    approver.decide(asked, args={"amount": 900})
    send()
    send()
    [message] = slack.messages
    assert [reply["text"].partition(":")[0] for reply in slack.replies] == [
        "Still waiting for approval",
        "Edited, and waiting for approval",
    ]
    assert {(reply["thread_ts"], reply["reply_broadcast"]) for reply in slack.replies} == {(message["ts"], True)}
    assert "Edited by approver\n/amount\n- 10\n+ 900" in shown(message)


def test_routes_apply_and_what_was_settled_reaches_nobody(slack, admin, runtime, approver, set_policy):
    add_channel(admin)
    add_channel(admin, name="Finance", channel="#finance", groups="finance")
    set_policy(rule("allow", tool="get") + rule("deny", tool="rm") + rule("review", tool="refund", group="finance"))
    approver.decide(runtime.ask("r", "first", tool="test"), grant={"scope": "run"})
    for tool in ("get", "rm", "test", "refund"):
        runtime.ask("r", tool, tool=tool)
    send()
    assert sorted((message["channel"], message["text"]) for message in slack.messages) == [
        ("C0APPROVALS", "Approval needed: refund"),
        ("C0APPROVALS", "Approved: test"),
        ("C0FINANCE", "Approval needed: refund"),
    ]


def test_an_alarm_pings_every_target_after_a_moment_and_shows_no_more(slack, admin, runtime, approver, later):
    add_channel(admin)
    add_channel(admin, name="Finance", channel="#finance", groups="finance")
    approver.decide(runtime.ask("r", "a", **REFUND))
    send()
    runtime.append("r", RAN)
    send()
    assert (len(slack.messages), slack.replies) == (1, [])
    later(seconds=6)
    send()
    assert [each["text"] for each in (*slack.messages, *slack.replies)] == ["Ran differently: refund"] * 3
    assert "amount" not in str(slack.messages[1])


def test_an_alarm_that_clears_pings_nobody(slack, admin, runtime, set_policy, later):
    add_channel(admin)
    set_policy(rule("deny"))
    runtime.ask("r", "a", **REFUND)
    runtime.append("r", RAN)
    send()
    runtime.append("r", {"type": "tool.result", "correlation_id": "c", "data": {"rejected": True}})
    later(seconds=6)
    send()
    assert (SlackMessage.objects.count(), slack.messages, sync.due_targets()) == (1, [], [])


def test_expiry_a_halt_and_a_lapsed_approval_end_the_message(slack, admin, runtime, approver, later):
    add_channel(admin)
    runtime.ask("r", "a", **REFUND)
    runtime.ask("halted", "a", **REFUND)
    approver.decide(runtime.ask("unclaimed", "a", **REFUND))
    send()
    approver.send("runs/halted/control", {"action": "halt"})
    later(days=2)
    services.sweep()
    send()
    assert [message["text"] for message in slack.messages] == [
        "Expired: refund",
        "Cancelled: refund",
        "Approved: refund",
    ]
    assert "Outcome: not run" in shown(slack.messages[2])
    hidden.detach(Run.objects.get(slug="r"))
    assert SlackMessage.objects.count() == 2


def test_failures_are_retried_ever_later_and_shown_with_their_cause(slack, admin, runtime, later):
    add_channel(admin, channel="#closed")
    runtime.ask("r", "a", **REFUND)
    waited, action = 0, f"{NOTIFICATIONS}{Target.objects.get().pk}/"
    for seconds in RETRY_SECONDS:
        send()
        assert SlackMessage.objects.get().due_at > clock.now() + timedelta(seconds=seconds - 2)
        later(seconds=(waited := waited + seconds + 1))
    send()
    assert slack.calls.count("chat.postMessage") == len(RETRY_SECONDS) + 1
    page = words(admin.pages.get(NOTIFICATIONS))
    assert all(part in page for part in ("1 not delivered", "The app is not in the channel", "given up"))
    assert "The test was not sent. The app is not" in words(admin.pages.post(action, {"action": "test"}, follow=True))

    slack.joined.add("C0CLOSED")
    assert "Slack has taken the test" in words(admin.pages.post(action, {"action": "test"}, follow=True))
    send()
    assert [message["text"] for message in slack.messages] == [
        "Requests in default arrive here.",
        "Approval needed: refund",
    ]
    assert "Next try" not in words(admin.pages.get(NOTIFICATIONS))


def test_a_429_pauses_the_whole_target_and_uses_up_no_try(slack, admin, runtime, later):
    add_channel(admin)
    runtime.ask("r", "a", **REFUND)
    runtime.ask("r", "b", **REFUND)
    slack.failures = [429]
    send()
    runtime.ask("r", "c", **REFUND)
    send()
    assert (slack.calls.count("chat.postMessage"), SlackMessage.objects.filter(attempts=0).count()) == (1, 3)
    later(seconds=31)
    send()
    assert len(slack.messages) == 3


def test_a_change_in_mid_send_follows_and_another_server_keeps_off(slack, admin, runtime, approver, monkeypatch):
    add_channel(admin)
    asked, post = runtime.ask("r", "a", **REFUND), sync.api.post

    def post_slowly(*arguments, **message):
        approver.decide(asked, "reject")
        sync.take_turn(Target.objects.get().pk)
        return post(*arguments, **message)

    monkeypatch.setattr(sync.api, "post", post_slowly)
    send()
    send()
    assert [message["text"] for message in slack.messages] == ["Rejected: refund"]


def test_a_deleted_message_comes_back_only_while_people_are_needed(slack, admin, runtime, approver, set_policy):
    add_channel(admin)
    set_policy(rule("review", approvers=2))
    asked = runtime.ask("r", "a", **REFUND)
    for person, decision, count in ((approver, "approve", 1), (admin, "reject", 0)):
        send()
        slack.messages.clear()
        person.decide(asked, decision)
        send()
        assert (len(slack.messages), sync.due_targets()) == (count, [])


def test_with_no_slack_target_a_request_costs_no_query_for_it(runtime, approver):
    with CaptureQueriesContext(connection) as queries:
        approver.decide(runtime.ask("r", "a", **REFUND))
        claim(runtime)
        runtime.append("r", RAN)
    assert [each["sql"] for each in queries if "approvals_slack" in each["sql"]] == []


def test_it_says_which_limit_a_request_is_over(slack, admin, runtime, set_policy):
    add_channel(admin)
    set_policy(
        rule("allow") + '[[limit]]\nname = "daily"\ntool = "refund"\nsum = "args.amount"\nmax = 5\nwithin = "24h"'
    )
    note = runtime.ask("r", "a", **REFUND)["policy_note"]
    send()
    assert "daily" in note
    assert note in shown(slack.messages[0])


def test_a_message_still_follows_after_a_refold(slack, admin, runtime, approver, set_policy):
    add_channel(admin)
    set_policy(rule("review", approvers=2))
    asked = runtime.ask("r", "a", **REFUND)
    send()
    refold.rebuild(Run.objects.get(slug="r"))
    approver.decide(asked)
    send()
    assert "1 of 2 approvals" in shown(slack.messages[0])


def test_tokens_stored_under_another_secret_are_a_failure_with_a_cause(slack, admin, runtime):
    add_channel(admin)
    Target.objects.update(encrypted="unreadable")
    runtime.ask("r", "a", **REFUND)
    send()
    assert "secret has changed" in words(admin.pages.get(NOTIFICATIONS))
