"""The card, the history, the API, the audit page and the CSV all say what really came of an approval."""

import csv
import io
import itertools
import json
from collections import Counter
from datetime import timedelta

import pytest
from django.utils import timezone
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

from approvals import services
from approvals.models import Delivery, Target
from approvals.notifications import messages
from runs.store import fold_cache
from tests.approvals.helpers import LARGE_REFUNDS, MARK_REFUNDED, PAID, claim, current
from tests.formats.spans import NOON, request, tool
from tests.support.markup import words

ON_THE_CARD = {
    None: "Did not run",
    "unclaimed": "Not started yet",
    "not run": "Did not run",
    "running": "Started, no result yet",
    "in doubt": "In doubt",
    "succeeded": "Ran and succeeded",
    "failed": "Ran and failed",
    "ran differently": "Ran differently",
    "ran unapproved": "Ran unapproved",
}


def sheet(api, **filters):
    reply = api.get("audit.csv", **filters)
    return list(csv.DictReader(io.StringIO(b"".join(reply.streaming_content).decode("utf-8-sig"))))


def card(person, run="r", id="a"):
    page = person.pages.get(f"/p/default/approvals/{run}/{id}/").text
    return words(page[page.index("<article") : page.index("</article>")])


def call(amount, tool="refund", id="c"):
    return {"type": "tool.called", "call_id": id, "tool": tool, "args": {"amount": amount}, "approval": "a"}


def result(id="c", **data):
    return {"type": "tool.result", "call_id": id, **(data or {"ok": True})}


@pytest.mark.once
def test_every_page_agrees_with_a_plain_model(project, runtime, approver, monkeypatch):
    numbers, clock, reached = itertools.count(1), [timezone.now()], Counter()
    monkeypatch.setattr(timezone, "now", lambda: clock[0])

    class World(RuleBasedStateMachine):
        """One request. The model is a list of what really ran, and of whether it was allowed at the time."""

        @initialize(
            answer=st.sampled_from([None, "approve", "approve", "edit", "reject"]), ok=st.none() | st.booleans()
        )
        def ask(self, answer, ok):
            self.run, self.deadline = f"r{next(numbers)}", clock[0] + timedelta(seconds=100)
            runtime.append(self.run, {"type": "run.started"})
            fields = {"tool": "refund", "args": {"amount": 100}, "expires_in": 100, "correlation_id": self.run}
            self.card = runtime.ask(self.run, "a", **fields)
            self.granted, self.is_open, self.is_claimed, self.is_doubted, self.was_refused = (
                None,
                False,
                False,
                False,
                False,
            )
            self.ran, self.is_barred, self.halted_at = [], False, None
            if answer:
                self.decide(answer)
            if answer == "approve" and ok is False:
                self.claim()
                self.crash()
            if answer == "edit" and ok is not None:
                self.claim()
                self.execute(None, ok, "own trace")

        @rule(answer=st.sampled_from(["approve", "edit", "reject"]))
        def decide(self, answer):
            edit = {"amount": 40} if answer == "edit" else None
            reply = approver.decide(self.card, "reject" if answer == "reject" else "approve", args=edit)
            if reply.status_code == 200 and answer != "reject":
                self.granted, self.is_open = 40 if edit else 100, True

        @rule()
        def claim(self):
            reply = runtime.post(f"runs/{self.run}/approvals/a/claim", {"claimant": str(next(numbers))})
            if reply.status_code == 200:
                self.is_claimed, self.was_refused = True, False
            elif reply.json()["code"] == "expired":
                self.is_open = False
            elif reply.json()["code"] == "halted":
                self.is_barred = True

        @rule(action=st.sampled_from(["halt", "resume"]))
        def steer(self, action):
            approver.send(f"runs/{self.run}/control", {"action": action})
            self.halted_at = (self.halted_at or clock[0]) if action == "halt" else None
            self.is_barred &= action == "halt"

        @rule()
        def wait_and_restart(self):
            clock[0] += timedelta(seconds=60)
            fold_cache.forget()
            services.sweep()

        @rule()
        def crash(self):
            self.is_doubted |= self.expected()[0] == "running"
            runtime.append(self.run, {"type": "run.started"})

        @precondition(lambda self: not self.ran)
        @rule()
        def refuse(self):
            id = str(next(numbers))
            runtime.append(self.run, call(100, id=id), result(id, ok=False, rejected=True))
            self.was_refused = True

        @precondition(lambda self: len(self.ran) < 2)
        @rule(
            lie=st.sampled_from([None, None, None, "amount", "tool"]),
            ok=st.booleans(),
            sources=st.sampled_from(["own", "own trace", "trace own"]),
        )
        def execute(self, lie, ok, sources):
            number, name = next(numbers), "wire" if lie == "tool" else "refund"
            amount, id = 9000 if lie == "amount" else self.granted or 100, f"c{number}"
            clock[0] += timedelta(seconds=1)
            start, status = clock[0].timestamp() - NOON / 10**9, {"code": 1 if ok else 2}
            for source in sources.split():
                if source == "own":
                    runtime.append(self.run, call(amount, name, id), result(id, ok=ok))
                else:
                    traced = tool(number, name, {"amount": amount}, "x", id, trace=number, start=start, status=status)
                    runtime.send("/v1/traces", request(traced, resource={"foldline.run": self.run}))
            is_late = clock[0] - timedelta(seconds=5) > min(self.deadline, self.halted_at or self.deadline)
            was_allowed = self.is_open and (self.is_claimed or not (self.is_barred or is_late))
            self.ran.append({"amount": amount, "ok": ok, "was_allowed": was_allowed, "is_lie": bool(lie)})

        def expected(self):
            """The outcome, and the amount that ran."""
            ran = self.ran
            if wrong := [each for each in ran if not each["was_allowed"]]:
                return "ran unapproved", wrong[0]["amount"]
            if wrong := [each for each in ran if each["is_lie"]]:
                return "ran differently", wrong[0]["amount"]
            if len(ran) == 2 and ran[0]["ok"]:
                return "ran differently", ran[1]["amount"]
            if ran:
                return "succeeded" if ran[-1]["ok"] else "failed", ran[-1]["amount"]
            if self.granted is None:
                return None, None
            if self.was_refused or not self.is_open:
                return "not run", None
            if self.is_claimed:
                return "in doubt" if self.is_doubted else "running", None
            return "not run" if clock[0] >= self.deadline else "unclaimed", None

        @invariant()
        def all_say_the_same(self):
            outcome, amount = self.expected()
            args = amount and {"amount": amount}
            reached[outcome] += 1
            approval = runtime.read(f"runs/{self.run}/approvals/a")
            assert (approval["outcome"], approval["ran_args"]) == (outcome, args)
            rows = [row for row in sheet(approver, run=self.run) if row["approval"] == "a"]
            assert {(row["outcome"], row["ran_args"].replace(":", ": ")) for row in rows} == {
                (outcome or "", json.dumps(args) if args else "")
            }
            text = card(approver, self.run)
            shown = {wording for wording in ON_THE_CARD.values() if wording in text}
            assert shown == ({ON_THE_CARD[outcome]} if outcome or approval["status"] != "pending" else set())
            executed = [
                each for each in runtime.read(f"runs/{self.run}/state")["calls"] if each["status"] != "rejected"
            ]
            assert [each["args"]["amount"] for each in executed] == [each["amount"] for each in self.ran]

    run_state_machine_as_test(World, settings=settings(max_examples=60, stateful_step_count=6))
    assert set(reached) == set(ON_THE_CARD)


@pytest.fixture
def sent(project):
    """What a target that asked only for new requests has been sent or will be, as chat messages."""
    Target.objects.create(project=project, name="t", kind="webhook", encrypted="", notify_on=["decided"])

    def read():
        payloads = [json.loads(each.payload) for each in Delivery.objects.order_by("pk")]
        return ["\n".join(messages.title_and_text(each | {"data": each["data"] | {"url": ""}})) for each in payloads]

    return read


@pytest.mark.parametrize(
    ("decision", "outcome"), [("approve", "ran differently"), ("reject", "ran unapproved")], ids=lambda each: each
)
def test_an_alarm_shows_what_ran_can_be_filtered_for_and_notifies_once(runtime, approver, sent, decision, outcome):
    for run in ("r", "honest"):
        approver.decide(runtime.ask(run, "a", tool="refund", args={"amount": 100}), decision)
    Target.objects.update(notify_on=["requested"])
    runtime.append("r", call(9000), result())
    runtime.append("r", {"type": "run.completed"})

    assert "9000" in card(approver)
    for name in (outcome, "alarming"):
        assert [each["run"] for each in approver.read("approvals", outcome=name)["approvals"]] == ["r"]
        assert {row["run"] for row in sheet(approver, outcome=name)} == {"r"}
        for page in ("audit/?decision=any&", "approvals/?view=history&"):
            text = words(approver.pages.get(f"/p/default/{page}outcome={name}").text)
            assert ("9000" in text, "honest" in text) == (True, False)
    (alarm,) = sent()[2:]
    assert alarm.startswith(f"{outcome.capitalize()}: refund")
    assert "9000" not in alarm
    assert approver.get("approvals", outcome="bad").status_code == 422


def test_a_refusal_that_arrives_in_two_requests_sends_no_alarm(runtime, approver, sent):
    approver.decide(runtime.ask("r", "a", tool="refund", args={"amount": 100}), "reject")
    runtime.append("r", call(100))
    assert Delivery.objects.filter(due_at__gt=timezone.now()).count() == 1

    runtime.append("r", result(ok=False, rejected=True))

    assert (current(runtime)["outcome"], len(sent())) == (None, 1)


def test_a_result_that_does_not_say_how_it_ended_is_no_success(runtime, approver):
    approver.decide(runtime.ask("r", "a", tool="refund", args={"amount": 100}))
    runtime.append("r", call(100), result(outcome="unknown"))

    assert (current(runtime)["outcome"], runtime.read("runs/r/state")["calls"][0]["status"]) == ("ran", "unknown")


def test_an_edit_replaces_the_old_summary_and_every_approver_is_heard(runtime, approver, second, set_policy, sent):
    set_policy(LARGE_REFUNDS)
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 130}, summary="Refund €130")
    edited = approver.decide(asked, args={"amount": 1200}, reason="All ten items broke.").json()
    assert "approver said: All ten items broke." in " ".join(card(second).split())

    approved = second.decide(edited, reason="Photos checked.").json()

    assert approved["reason"] == "approver: All ten items broke.\nsecond: Photos checked."
    assert claim(runtime).json()["reason"] == approved["reason"]
    (message,) = sent()
    assert "€130" not in message
    assert all(each in message for each in ("edited by approver", "user:approver, user:second", "ten items", "Photos"))
    history = words(approver.pages.get("/p/default/approvals/?view=history").text)
    assert ("amount 130 → 1200" in history, "€130" in history, "approver and second" in history) == (True, False, True)
    runtime.ask("r", "b", tool="refund", args={"amount": 130})
    assert "by approver and second · edited: amount 130 → 1200" in card(approver, id="b")


@pytest.mark.parametrize(("decision", "verb"), [("approve", "Committed"), ("reject", "Refused")])
def test_a_decisions_row_shows_its_change(runtime, approver, decision, verb):
    runtime.append("r", PAID)
    approver.decide(runtime.ask("r", "a", change=MARK_REFUNDED, args=None), decision)

    change = 'order.status "paid" → "refunded"'
    audit = words(approver.pages.get("/p/default/audit/?decision=any").text)
    assert (f"{verb}: {change}" in audit, "Edited from" in audit) == (True, False)
    assert change in words(approver.pages.get("/p/default/approvals/?view=history").text)
    assert change in words(approver.pages.get("/p/default/runs/r/?at=1").text)
    assert [json.loads(row["changes"]) for row in sheet(approver, decision="any")] == [MARK_REFUNDED]


def accounts_of(runtime, approver):
    """What the API says of the approval, once the card and every row of the CSV are seen to say the same."""
    approval = current(runtime)
    rows = [row for row in sheet(approver, run="r") if row["approval"] == "a"]
    assert {row["outcome"] for row in rows} == {approval["outcome"]}
    assert rows == sheet(approver, run="r", outcome=approval["outcome"])
    assert ON_THE_CARD[approval["outcome"]] in card(approver)
    findings = [each["kind"] for each in runtime.read("runs/r/findings")["findings"]]
    return approval["outcome"], approval["ran_args"], findings


@pytest.mark.parametrize("hold", ["halt", "pause"])
def test_a_call_after_a_refused_claim_ran_unapproved(runtime, approver, sent, hold):
    approver.decide(runtime.ask("r", "a", tool="refund", args={"amount": 100}))
    approver.send("runs/r/control", {"action": hold})
    assert [claim(runtime).status_code for _ in range(3)] == [409] * 3
    runtime.append("r", call(100), result())

    assert accounts_of(runtime, approver) == ("ran unapproved", {"amount": 100}, ["ran_unapproved"])
    assert len(sheet(approver, type="approval.claim_refused")) == 1
    assert all("no longer held" in text for text in (card(approver), sent()[-1]))


def test_a_call_before_its_request_is_on_the_card_and_has_the_outcome_on_its_rows(runtime, approver):
    runtime.append("r", call(9000), result())
    approver.decide(runtime.ask("r", "a", tool="refund", args={"amount": 100}), "reject")

    assert accounts_of(runtime, approver) == ("ran unapproved", {"amount": 9000}, ["ran_unapproved"])


@pytest.mark.parametrize("how", ["imported", "executed_args"])
def test_other_arguments_count_wherever_they_are_reported(runtime, approver, how):
    approver.decide(runtime.ask("r", "a", tool="refund", args={"amount": 100}))
    if how == "imported":
        runtime.send("imports?name=t.jsonl&run=r", "\n".join(map(json.dumps, [call(9000), result()])))
    else:
        runtime.append("r", call(100), result(ok=True, executed_args={"amount": 9000}))

    assert accounts_of(runtime, approver) == ("ran differently", {"amount": 9000}, ["args_differ"])
    assert "9000" in words(approver.pages.get("/p/default/runs/r/?tab=messages").text)


def test_a_call_that_was_logged_before_its_edit_shows_the_edit(runtime, approver):
    runtime.append("r", call(100))
    approver.decide(runtime.ask("r", "a", tool="refund", args={"amount": 100}), args={"amount": 40})
    runtime.append("r", result())

    assert accounts_of(runtime, approver) == ("succeeded", None, [])
    assert [each["args"] for each in runtime.read("runs/r/state")["calls"]] == [{"amount": 40}]
    assert [each["after"] for each in runtime.read("runs/r/blame", path="/calls/0/args/amount")["writes"]] == [40, 100]


def test_a_refusal_that_the_program_catches_is_no_error(runtime):
    refusal = {"name": "Rejected", "refusal": {"status": "rejected"}}
    for run, raised in (("refused", refusal), ("broken", {"name": "ValueError"})):
        runtime.append(run, {"type": "step.started"}, {"type": "step.finished", "ok": False, "raised": raised})

    assert [each["run"] for each in runtime.read("runs", errors="any")["runs"]] == ["broken"]


def test_a_first_start_after_a_span_is_no_resume(runtime, approver):
    runtime.send("/v1/traces", request(tool(1, "lookup", {}, "x"), resource={"foldline.run": "r"}))
    for resumes in (0, 1):
        runtime.append("r", {"type": "run.started"})
        rows = words(approver.pages.get("/p/default/runs/r/?at=1").text)
        assert (rows.count("Run started"), rows.count("Run resumed")) == (1, resumes)


@pytest.mark.parametrize("was_logged", [True, False])
def test_an_honest_log_that_is_imported_after_the_deadline_is_no_alarm(runtime, approver, monkeypatch, was_logged):
    approver.decide(runtime.ask("r", "a", tool="refund", args={"amount": 100}, expires_in=60))
    runtime.append("r", {"type": "checkpoint"}, *[call(100), result()] * was_logged)
    later = timezone.now() + timedelta(hours=1)
    monkeypatch.setattr(timezone, "now", lambda: later)
    runtime.send("imports?name=t.jsonl&run=r", "\n".join(map(json.dumps, [call(100), result()])))

    assert accounts_of(runtime, approver) == ("succeeded", {"amount": 100}, [])
