"""A trace and the run's own events report the same things. In any order of arrival, each is counted once."""

import pytest

from runs.core.fold.usage import COST_SCALE
from tests.core.accounts import (
    QUESTION,
    account,
    ask,
    asked,
    by,
    deny,
    folded,
    grant,
    own,
    ran,
    refused,
    replying,
    told,
    traced,
)
from tests.formats.spans import asks, model, says, span
from tests.support.folding import Replay, record

GRANTED = [ask(2, call_id="c1"), grant(3)]
OK, REJECTED = ("refund", 100, "ok"), ("refund", 100, "rejected")
CALLS = {
    "by call id": ([*GRANTED, *ran(4.1)], [asked(), traced(4), told()], [OK], ["succeeded"], []),
    "only the trace reports the call": (GRANTED, [asked(), traced(4), told()], [OK], ["succeeded"], []),
    "edited": (
        [ask(2, call_id="c1"), grant(3, 40), *ran(4.1, 40)],
        [asked(), traced(4, 40), told()],
        [("refund", 40, "ok")],
        ["succeeded"],
        [],
    ),
    "edited inside the span": (
        [ask(2.1), grant(3, 40), *ran(4, 40, "own", span_id=f"{2:016x}")],
        [asked(), traced(2, end=5), told()],
        [("refund", 40, "ok")],
        ["succeeded"],
        [],
    ),
    "inside a span that it cannot name": (
        [ask(2.1), grant(3), *ran(4, ref="own")],
        [asked(), traced(2, end=5), told()],
        [OK],
        ["succeeded"],
        [],
    ),
    "rejected inside the span": (
        [ask(2.1), deny(3), *refused(4, ref="own", parent_id=f"{2:016x}")],
        [asked(), traced(2, end=5), told(text="No.")],
        [REJECTED],
        [None],
        [],
    ),
    "rejected": ([ask(2, call_id="c1"), deny(3), *refused(4)], [asked(), told(text="No.")], [REJECTED], [None], []),
    "rejected, with no call of its own": (
        [ask(2, call_id="c1"), deny(3)],
        [asked(), told(text="No.")],
        [REJECTED],
        [None],
        [],
    ),
    "only asked for": ([], [asked()], [("refund", 100, "pending")], [], []),
    "ungated": ([], [asked(), traced(4), told()], [OK], [], ["ungated"]),
    "no tool span": ([ask(2), grant(3), *ran(4, ref="own")], [asked(), told()], [OK], ["succeeded"], []),
    "two instrumentations": (
        [*GRANTED, *ran(4.1)],
        [asked(), traced(4), by("other", traced(5, start=4))],
        [OK],
        ["succeeded"],
        [],
    ),
    "a second execution": (
        [*GRANTED, *ran(4.1)],
        [asked(), traced(4), traced(6)],
        [OK, OK],
        ["ran differently"],
        ["duplicate_effect"],
    ),
    "a second that only the trace reports": (
        GRANTED,
        [traced(4), traced(6)],
        [OK, OK],
        ["ran differently"],
        ["duplicate_effect"],
    ),
    "a second of its own": (
        [*GRANTED, *ran(4.1), *ran(6.1)],
        [traced(4), traced(6)],
        [OK, OK],
        ["ran differently"],
        ["duplicate_effect"],
    ),
    "other arguments in the span": (
        [*GRANTED, *ran(4.1)],
        [asked(), traced(4, 9000)],
        [OK, ("refund", 9000, "ok")],
        ["ran differently"],
        ["args_differ"],
    ),
    "the edit was ignored": (
        [ask(2, call_id="c1"), grant(3, 40)],
        [asked(), traced(4)],
        [OK],
        ["ran differently"],
        ["args_differ"],
    ),
    "another tool": (GRANTED, [traced(4, name="wire")], [("wire", 100, "ok")], ["ran differently"], ["args_differ"]),
    "ran after its rejection": (
        [ask(2, call_id="c1"), deny(3), *refused(3.5)],
        [asked(), traced(4), told()],
        [OK],
        ["ran unapproved"],
        ["ran_unapproved"],
    ),
    "ran before its approval": (
        [ask(2, call_id="c1"), grant(9)],
        [traced(4)],
        [OK],
        ["ran unapproved"],
        ["ran_unapproved"],
    ),
    "the span settles a crash": (
        [*GRANTED, ran(4.1)[0], own("run.started", 9)],
        [traced(4)],
        [OK],
        ["succeeded"],
        [],
    ),
    "an id that the model uses again": (
        [
            ask(2, call_id="c1"),
            deny(3),
            *refused(3.5),
            ask(5, id="b", call_id="c1"),
            grant(6, id="b"),
            *ran(7.1, approval="b"),
        ],
        [traced(7)],
        [OK, REJECTED],
        [None, "succeeded"],
        [],
    ),
    "an id that another tool had": (
        [ask(5, call_id="c1"), grant(6), *ran(7.1)],
        [traced(2, name="quote"), traced(7)],
        [("quote", 100, "ok"), OK],
        ["succeeded"],
        [],
    ),
    "two at once": (
        [ask(2.1), ask(2.2, 5, "b"), grant(3), grant(3, 5, "b"), *ran(4, ref="x"), *ran(4, 5, "y", "b")],
        [asked(), traced(2, end=5), traced(3, 5, "c2", start=2, end=5)],
        [("refund", 5, "ok"), OK],
        ["succeeded", "succeeded"],
        [],
    ),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_one_call_whoever_reports_it(name):
    events, spans, *expected = CALLS[name]
    # A span cannot be told from an earlier call's under its id before its own request is known.
    found = account(events, spans, first=6 if name == "an id that the model uses again" else 0)
    assert [found["calls"], found["outcomes"], found["findings"]] == expected


def test_a_request_that_a_crash_cut_off_is_not_taken_for_the_call_after_the_restart():
    again = model(5, [QUESTION], asks("c1", "refund", amount=100))
    replay = folded([asked("c0"), ask(2.1), grant(3), *ran(9, ref="own"), again, told()])
    assert (sorted(call["status"] for call in replay.view["calls"]), replay.findings) == (["ok", "pending"], {})


def reply(second, tokens=10, **data):
    usage = {"input_tokens": tokens}
    asked = own("model.requested", second, call_id=str(second))
    return [asked, own("model.responded", second + 0.4, call_id=str(second), content="Done.", usage=usage, **data)]


SAID = model(1, [QUESTION], says("assistant", "Done."))
HELLO = own("message", 0, role="user", content="Refund it.")


@pytest.mark.parametrize(
    ("events", "spans", "replies"),
    [
        ([HELLO, *reply(50, response_id="r")], [replying(SAID, "r")], 1),
        ([HELLO, *reply(50, span_id=f"{1:016x}")], [SAID], 1),
        ([HELLO, *reply(1)], [SAID], 1),
        ([HELLO, *reply(1, response_id="r")], [replying(SAID, "r"), by("b", replying(model(2, parent=1), "r"))], 1),
        ([], [replying(SAID, "r"), by("b", replying(model(2), "r"))], 1),
        ([], [replying(SAID, "r"), replying(model(2), "r")], 2),
        ([HELLO, *reply(1, response_id="q")], [replying(SAID, "r")], 2),
        ([HELLO, *reply(50)], [SAID], 2),
    ],
    ids=["id", "span", "tokens and time", "nested", "two tracers", "one tracer twice", "other ids", "another time"],
)
def test_a_reply_is_counted_once(events, spans, replies):
    found = account(events, spans)
    assert (found["tokens"], found["steps"], found["messages"]) == (10 * replies, replies, ["Done.", "Refund it."])


ROOT, FAILED_ROOT = span(99, start=0, end=30), span(99, start=0, end=30, status={"code": 2})
AGENT = {"gen_ai.operation.name": "invoke_agent"}


@pytest.mark.parametrize(
    ("events", "spans", "status"),
    [
        ([own("run.started", 0), own("run.failed", 9)], [ROOT], "failed"),
        ([own("run.started", 0), own("run.completed", 9)], [FAILED_ROOT], "completed"),
        ([own("run.started", 0)], [ROOT], "running"),
        (GRANTED, [ROOT], "running"),
        (GRANTED, [ROOT, traced(4)], "completed"),
        ([own("console.paused", 1), own("run.completed", 9)], [], "completed"),
        ([], [SAID, span(99, AGENT, parent=7, start=0, end=30)], "completed"),
        ([], [SAID, span(99, AGENT, parent=7, start=0, end=30, status={"code": 2})], "failed"),
        ([], [SAID, span(99, AGENT, parent=7, start=0, end=30, flags=0x100)], "running"),
        ([], [SAID, span(5, AGENT, parent=99, end=8), model(6, parent=5)], "running"),
    ],
)
def test_the_runs_own_events_outrank_a_trace_on_status(events, spans, status):
    found = account(events, spans)
    assert (found["status"], found["findings"]) == (status, [])


def test_a_parents_cost_counts_where_its_children_state_none():
    parent = span(99, {"gen_ai.usage.cost": "0.25", "gen_ai.usage.input_tokens": 20}, start=0, end=30)
    found = account([], [parent, model(1), model(2)])
    assert (found["tokens"], found["cost"]) == (20, 0.25)


def test_tiny_costs_add_up():
    replies = [own("model.responded", 0, usage={"cost": 0.0000004})] * 1000
    assert (
        Replay(record(seq, each) for seq, each in enumerate(replies, 1)).fold.folded.usage.cost / COST_SCALE == 0.0004
    )


@pytest.mark.parametrize(("stated", "total"), [("0.5", 0.5), ("0.2", 0.5)])
def test_a_parents_cost_does_not_count_beside_an_own_report_of_its_childs(stated, total):
    answered = own("model.responded", 1.4, response_id="r", usage={"input_tokens": 10, "cost": 0.5})
    found = account([answered], [span(99, {"gen_ai.usage.cost": stated}, start=0, end=30), replying(SAID, "r")])
    assert (found["tokens"], found["cost"]) == (10, total)


def test_content_that_was_not_captured_is_no_message():
    blank = [{"role": role, "parts": [{"type": "text"}]} for role in ("user", "assistant")]
    assert account([HELLO], [model(1, blank[:1], blank[1])])["messages"] == ["Refund it."]
    stored = own("message", 1, role="user", content=[{"type": "text"}], span={"id": "s"})
    assert account([HELLO, stored], [])["messages"] == ["Refund it."]
