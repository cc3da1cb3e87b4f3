"""One cause is one group and counts once, whatever passes it on and in whichever order its spans arrive."""

import random

import pytest
from django.core.management import call_command

from tests.core.accounts import at
from tests.formats.spans import model, request, span, tool
from tests.support.logs import call, result, say

DECLINED = "PaymentError: card 4242 was declined"
REFUND = "refund: PaymentError: card <number> was declined"


def fails(id="c", error=DECLINED, name="refund"):
    return [call(id, name), result(id, None, error=error, ok=False)]


def works(id, name="refund"):
    return [call(id, name), result(id)]


def step(name, *inside, error=None):
    return [
        {"type": "step.started", "name": name},
        *inside,
        {"type": "step.finished", "name": name, "ok": False, "error": error},
    ]


def ended(error=None):
    return {"type": "run.failed", "error": error}


def logged(message):
    return {"type": "error", "message": message}


SORRY = say("Sorry.", "assistant")
# The events, and each group's count and whether the run failed of it.
OWN = {
    "the same error": (
        [*step("a", *step("b", *fails(), error=DECLINED), error=DECLINED), ended(DECLINED)],
        {REFUND: (1, 1)},
    ),
    "wrapped": ([*fails(), *works("n", "notify"), ended(f"Gave up on ticket 7: {DECLINED!r}")], {REFUND: (1, 1)}),
    "no text": ([*step("a", *fails(), SORRY), *works("n", "notify"), ended()], {REFUND: (1, 1)}),
    "vague": ([*fails(), SORRY, ended("ActivityError: Activity task failed")], {REFUND: (1, 1)}),
    "names the tool": ([*fails(), SORRY, ended("Could not refund the order")], {REFUND: (1, 1)}),
    "raises its own at once": ([*fails(), ended("Ticket 7 stays open")], {REFUND: (1, 1)}),
    "only the run has the text": ([*fails(error=None), ended(DECLINED)], {REFUND: (1, 1)}),
    "an error event after": ([*fails(), logged(DECLINED), ended(DECLINED)], {REFUND: (1, 1)}),
    "an error event inside": ([call("c"), logged(DECLINED), fails()[1], ended()], {REFUND: (1, 1)}),
    "an error event alone": ([logged("Disk full"), ended("Disk full")], {"Disk full": (1, 1)}),
    "retries": ([*fails("a"), *fails("b"), *fails("c"), ended(DECLINED)], {REFUND: (3, 1)}),
    "got over": ([*fails(), *works("d"), ended()], {REFUND: (1, 0), "No error was logged": (1, 1)}),
    "another cause": ([*fails(), SORRY, ended("KeyError: 'total'")], {REFUND: (1, 0), "KeyError: 'total'": (1, 1)}),
    "out of turns": ([*fails(), ended("Max turns exceeded")], {REFUND: (1, 0), "Max turns exceeded": (1, 1)}),
    "the earlier of two": (
        [*fails(), *fails("n", "Mailbox full", "notify"), ended(DECLINED)],
        {REFUND: (1, 1), "notify: Mailbox full": (1, 0)},
    ),
    "steps in a row": (
        [*step("a", error="Busy"), *step("b", error="Busy"), ended("Busy")],
        {"a: Busy": (1, 0), "b: Busy": (1, 1)},
    ),
}


def figures(api, **query):
    return {each["title"]: (each["count"], each["fatal_runs"]) for each in api.read("failures", **query)["failures"]}


@pytest.mark.parametrize(("events", "expected"), OWN.values(), ids=OWN)
def test_a_runs_own_events(runtime, events, expected):
    runtime.append("r", *events)
    assert figures(runtime) == expected


def error(message=""):
    return {"status": {"code": 2, "message": message}}


def refund(number=3, **options):
    return tool(number, "refund", {}, None, f"c{number}", **{"parent": 2, **error(DECLINED), **options})


def root(message=DECLINED, **options):
    return span(1, start=0, end=9, **error(message), **options)


AGENT = {"gen_ai.operation.name": "invoke_agent"}
NODE = span(2, parent=1, end=8, **error(f"Node failed: {DECLINED}"))
OWN_CALL = [call("c3", time=at(3.1)), result("c3", None, error=DECLINED, time=at(3.4))]
TRACED = {
    "wrapped twice": ([], [root(), NODE, refund()], {REFUND: (1, 1)}),
    "no text": ([], [root(""), span(2, parent=1, end=8, **error()), refund()], {REFUND: (1, 1)}),
    "a span between went well": ([], [root(), span(2, parent=1, end=8), refund()], {REFUND: (1, 1)}),
    "side by side": ([], [root(), NODE, refund(end=7), refund(4)], {REFUND: (2, 1)}),
    "no root": ([], [span(2, AGENT, parent=1, end=8, **error(DECLINED)), refund()], {REFUND: (1, 1)}),
    "an agent as a tool": (
        [],
        [
            root(),
            tool(5, "billing", {}, None, parent=1, start=1, end=8.5, **error(DECLINED)),
            NODE | {"parentSpanId": f"{5:016x}"},
            refund(),
        ],
        {REFUND: (1, 1)},
    ),
    "a model": (
        [],
        [root("HTTP 529"), model(3, parent=1, name="small", **error("HTTP 529"))],
        {"small: HTTP 529": (1, 1)},
    ),
    "the client too": ([*OWN_CALL, ended(DECLINED) | {"time": at(9)}], [root(), NODE, refund()], {REFUND: (1, 1)}),
    "the client knows better": ([OWN_CALL[0], result("c3", time=at(3.4))], [refund()], {}),
}


@pytest.mark.parametrize(("events", "spans", "expected"), TRACED.values(), ids=TRACED)
def test_spans_in_any_order(runtime, events, spans, expected):
    chance = random.Random(1)
    for turn in range(1, 6):
        run, order = f"r{turn}", list(events)
        placed = [each | {"traceId": f"{turn:032x}"} for each in chance.sample(spans, len(spans))]
        for each in [placed] if turn == 1 else [[each] for each in placed]:
            order.insert(chance.randint(0, len(order)), each)
        for each in order:
            if isinstance(each, list):
                runtime.send("/v1/traces", request(*each, resource={"foldline.run": run}))
            else:
                runtime.append(run, each)
        assert figures(runtime, q=run) == expected, turn
    call_command("verify")
