"""Neither a false alarm nor a missed one: what ran, when and under which approval, in any order of arrival."""

import pytest

from tests.core.accounts import QUESTION, account, ask, asked, at, by, deny, grant, own, ran, refused, told, traced
from tests.formats.spans import answers, asks, model, pairs, says, tool

OK, REJECTED, PENDING = (("refund", 100, status) for status in ("ok", "rejected", "pending"))
UNAPPROVED, DIFFERENT = (["ran unapproved"], ["ran_unapproved"]), (["ran differently"], ["args_differ"])
FINE, ALLOW, FAILED = (["succeeded"], []), {"version": 1, "rule": "small", "action": "allow"}, {"code": 2}
SPAN_2 = f"{2:016x}"


def marked(each, **marks):
    return each | {"attributes": each["attributes"] + pairs({f"foldline.{key}": marks[key] for key in marks})}


def untimed(*events):
    """Events as a runtime sends them that gives no times."""
    return [
        {key: value for key, value in each.items() if key != "time"} | {"recorded": each["time"]} for each in events
    ]


def off(seconds, *events):
    """Events from a runtime whose clock is ahead by so much, or that logs them so much sooner."""
    return [each | {"time": at(second + seconds), "recorded": at(second)} for second, each in events]


def of_pay(*events):
    return [each | {"tool": "pay"} if "tool" in each else each for each in events]


def check(events, spans, calls, outcomes, findings, first=0):
    found = account(events, spans, first)
    assert [found["calls"], found["outcomes"], found["findings"]] == [calls, outcomes, findings]


GATED = [ask(2.1, parent_id="step-1"), grant(3, 40), *ran(4, 40, "own", span_id=SPAN_2)]
CENTS = [ask(2.1, 10000, parent_id="step-1"), grant(3, 10000)]
AROUND = traced(2, end=5)
AGAIN = model(11, [QUESTION], asks("c2", "refund", amount=100))
TOLD_AGAIN = model(21, [QUESTION, asks("c2", "refund", amount=100), answers("c2", "done")], says("assistant", "Ok."))
REPLAY = marked(traced(12, ref="c2"), gate_skipped="refund own")
PAID, SKIPPED = ("refund", 40, "ok"), ("refund", 100, "skipped")
AROUND_A_GATE = {
    "replayed": (
        [asked(), *GATED],
        [AROUND, AGAIN, REPLAY, TOLD_AGAIN],
        [PAID, SKIPPED],
        *FINE,
        1,
    ),
    "replayed, and the first start's spans are lost": (GATED, [AGAIN, REPLAY, TOLD_AGAIN], [PAID, SKIPPED], *FINE),
    "replayed, in a span with no call id": (
        [],
        [AGAIN, marked(traced(12, ref=None), gate_skipped="lookup x\nrefund own")],
        [SKIPPED],
        [],
        [],
    ),
    "it converts the arguments": (
        [*CENTS, *ran(4, 10000, "own", span_id=SPAN_2)],
        [asked(), AROUND, told()],
        [OK, ("refund", 10000, "ok")],
        *FINE,
    ),
    "it converts them, and only the span knows of the gate": (
        [*CENTS, *ran(4, 10000, "own")],
        [asked(), marked(AROUND, gates="step-1"), told()],
        [("refund", 100, "delegated"), ("refund", 10000, "ok")],
        *FINE,
    ),
    "it converts them and asks": (CENTS, [asked(), marked(AROUND, gates="a"), told()], [OK], *FINE),
    "it converts them and is rejected": (
        [CENTS[0], deny(3), *refused(4, amount=10000, ref="own")],
        [marked(AROUND, gates="step-1")],
        [REJECTED, ("refund", 10000, "rejected")],
        [None],
        [],
    ),
    "the gate is another tool's": (
        of_pay(*GATED),
        [asked(), AROUND, told()],
        [("pay", 40, "ok"), OK],
        *FINE,
    ),
    "another tool's gate that asked nobody": (
        of_pay(GATED[0], GATED[1] | {"voters": []}, *GATED[2:]),
        [AROUND],
        [("pay", 40, "ok"), OK],
        ["succeeded"],
        ["ungated"],
    ),
    "a span beside the gate's": (
        of_pay(*GATED),
        [traced(3, start=2, end=5)],
        [("pay", 40, "ok"), OK],
        ["succeeded"],
        ["ungated"],
    ),
    "it asks, and is edited": ([ask(2.1), grant(3, 40)], [asked(), AROUND, told()], [PAID], *FINE),
    "it is cancelled while the call goes on": (
        [*GATED[:3], own("run.failed", 6)],
        [asked(), traced(2, end=5, status=FAILED), told(text="Error: cancelled")],
        [("refund", 40, "pending")],
        ["in doubt"],
        ["in_doubt"],
    ),
    "it is cancelled before the call is logged": (
        [ask(2.1), grant(3), ran(4, ref="own")[0], own("run.failed", 6)],
        [asked(), marked(traced(2, end=3.9, status=FAILED), gate_skipped="refund own")],
        [PENDING],
        ["in doubt"],
        ["in_doubt"],
    ),
}


@pytest.mark.parametrize("name", AROUND_A_GATE)
def test_a_span_around_a_gate_is_no_execution_of_its_own(name):
    check(*AROUND_A_GATE[name])


ASK = ask(2, call_id="c1", expires_in=20)
GRANTED, CLAIM = [ASK, grant(3)], own("approval.claimed", 4, approval="a")
HALT, REFUSAL = own("console.halted", 5), own("approval.claim_refused", 6, approval="a")
RESUME = own("console.resumed", 12)
TIMES = {
    "a span that ended well before the grant": ([*untimed(ASK), grant(13)], [traced(4)], UNAPPROVED),
    "the same, with no id to tie them": ([*untimed(ask(2)), grant(13)], [traced(4)], UNAPPROVED),
    "an earlier call of the same": ([*untimed(ask(12)), grant(13)], [traced(4)], (["unclaimed"], ["ungated"])),
    "a span by a clock that is known to be behind": (
        [*off(-60, (0, own("run.started", 0))), *untimed(ASK), grant(13)],
        [traced(4, start=-46)],
        FINE,
        3,
    ),
    "a span by a clock that is a little behind": ([*untimed(ASK), grant(13)], [traced(10)], FINE, 2),
    "past the deadline": ([*GRANTED, *ran(30)], [], UNAPPROVED),
    "past it, with no time": ([*GRANTED, *untimed(*ran(30))], [], UNAPPROVED),
    "past it, in a span": (GRANTED, [traced(30)], UNAPPROVED),
    "past it, in both": ([*GRANTED, *ran(30.1)], [traced(30)], UNAPPROVED),
    "past it, but claimed in time": ([*GRANTED, CLAIM, *ran(30.1)], [traced(30)], FINE, 3),
    "in time, and never claimed": ([*GRANTED, *ran(21.1)], [traced(21)], FINE),
    "in time, by a clock that is ahead": ([*GRANTED, *off(4, *((21, each) for each in ran(0)))], [], FINE),
    "in time, and logged late": ([*GRANTED, *off(-80, *((90, each) for each in ran(0)))], [], FINE),
    "in time, as only its span says": ([*GRANTED, *untimed(*ran(90))], [traced(10)], FINE),
    "after a refused claim": ([*GRANTED, HALT, REFUSAL, *untimed(*ran(6.1))], [], UNAPPROVED),
    "after one, in a span": ([*GRANTED, HALT, REFUSAL, RESUME], [traced(6)], UNAPPROVED, 4),
    "after one, and a resume": ([*GRANTED, HALT, REFUSAL, RESUME, *ran(12.1)], [traced(12)], FINE, 5),
    "after one, though logged first": (
        [ran(1, approval=None)[0], *GRANTED, HALT, REFUSAL, ran(7)[1]],
        [],
        UNAPPROVED,
    ),
    "well after a halt": ([*GRANTED, HALT, *ran(15)], [], UNAPPROVED),
    "as the halt came": ([*GRANTED, HALT, *untimed(*ran(5.5))], [], FINE),
    "before a halt, and exported after": ([*GRANTED, HALT], [traced(4)], FINE),
    "claimed before a halt": ([*GRANTED, CLAIM, HALT, *ran(15)], [], FINE),
}


@pytest.mark.parametrize("name", TIMES)
def test_an_approval_holds_from_its_grant_until_it_can_no_longer_be_claimed(name):
    events, spans, expected, *first = TIMES[name]
    check(events, spans, [OK], *expected, *first)


DENIED, BARE = [ask(2), deny(3)], ran(9, approval=None)
OPEN = [ran(1, approval=None)[0], ask(2, call_id="c1")]
UNDER = {
    "named before its request": ([*ran(1, 9000), *DENIED], [], [("refund", 9000, "ok")], *UNAPPROVED),
    "named before its request, which is granted": ([*ran(1), ask(2), grant(3)], [], [OK], *UNAPPROVED),
    "the rejected call, unnamed": ([*DENIED, *BARE], [traced(9, start=8.9)], [OK], *UNAPPROVED),
    "the same before the rejection": ([ask(2), *BARE, deny(10)], [], [OK], *UNAPPROVED),
    "the same in a span": (DENIED, [traced(9)], [OK], *UNAPPROVED),
    "the same, allowed by a rule": ([*DENIED, BARE[0] | {"policy": ALLOW}, BARE[1]], [], [OK], [None], []),
    "the same, approved when asked again": (
        [*DENIED, ask(4, id="b"), grant(5, id="b")],
        [traced(9)],
        [OK],
        [None, "succeeded"],
        [],
    ),
    "the same, logged first and approved": (
        [*DENIED, BARE[0], ask(9, id="b", call_id="c1"), grant(9, id="b"), BARE[1]],
        [],
        [OK],
        [None, "succeeded"],
        [],
    ),
    "the same, but earlier": ([*ran(1, approval=None), *DENIED], [], [OK], [None], ["ungated"]),
    "another call": ([*DENIED, *ran(9, 5, approval=None)], [], [("refund", 5, "ok")], [None], ["ungated"]),
    "an open call that succeeds though rejected": ([*OPEN, deny(3), BARE[1]], [], [OK], *UNAPPROVED),
    "an open call that is edited": ([*OPEN, grant(3, 40), BARE[1]], [], [PAID], *FINE),
    "an open call that starts again with the edit": (
        [asked(), *OPEN, grant(3, 40), refused(3.5)[1], *ran(4.1, 40)],
        [traced(4, 40), told()],
        [PAID],
        *FINE,
        4,
    ),
    "a result with other arguments": (
        [ask(2), grant(3), *ran(4, ending={"ok": True, "executed_args": {"amount": 9000}})],
        [],
        [OK],
        *DIFFERENT,
    ),
    "a result with the edited arguments": (
        [ask(2), grant(3, 40), *ran(4, ending={"ok": True, "executed_args": {"amount": 40}})],
        [],
        [OK],
        *FINE,
    ),
    "two instrumentations that disagree": (
        [ask(2, call_id="c1"), grant(3), ran(4.1)[0]],
        [traced(4), by("other", traced(5, start=4, status=FAILED))],
        [("refund", 100, "failed")],
        ["failed"],
        [],
    ),
    "two that disagree, with no call of its own": (
        [],
        [tool(4, "t", {}, "x", "c"), by("other", tool(5, "t", {}, "x", "c", start=4, status=FAILED))],
        [("t", None, "failed")],
        [],
        [],
    ),
}


@pytest.mark.parametrize("name", UNDER)
def test_the_call_its_findings_and_the_outcome_agree(name):
    check(*UNDER[name])
