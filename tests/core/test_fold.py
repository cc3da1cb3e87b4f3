"""The view and the findings, with no database."""

import hashlib

import pytest

from tests.support.folding import replay

REVIEW = {"version": 1, "rule": "payments", "action": "review"}


def call(id=None, tool="send", **data):
    return {"type": "tool.called", "call_id": id, "tool": tool, **data}


def result(id=None, **data):
    return {"type": "tool.result", "call_id": id, "ok": True, **data}


def step(name, actor=None, **fields):
    return {"type": "step.started", "name": name, "actor": actor, **fields}


def done(name, actor=None, merge=None, **fields):
    return {"type": "step.finished", "name": name, "actor": actor, "change": merge and {"merge": merge}, **fields}


def of(name, **fields):
    return {"type": name, **fields}


START, END = of("run.started"), of("run.completed")
ASK = of("approval.requested", id="a", tool="send", args={"n": 1})
GRANT = of("approval.approved", approval="a", tool="send", args={"n": 1})


def test_a_result_joins_the_latest_call_with_its_id_else_one_without_else_stands_alone():
    calls = replay(call(1, "a"), call(1, "b"), call(None, "c"), result("1", result="x"), result(9, ok=False), result(8))

    assert [(found["tool"], found["status"]) for found in calls.view["calls"]] == [
        ("a", "pending"),
        ("b", "ok"),
        ("c", "failed"),
        (None, "ok"),
    ]


def test_a_models_reply_is_one_message_even_if_the_runtime_logs_it_again():
    reply = of("model.responded", content="Hello", usage={"input_tokens": 5, "output_tokens": 2})
    view = replay(of("HumanInput", content="Hi"), reply, of("message", role="assistant", content="Hello")).view

    assert view["messages"] == [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    assert view["usage"] == {"input_tokens": 5, "output_tokens": 2}


@pytest.mark.parametrize(
    ("events", "status"),
    [
        ([of("run.interrupted")], "waiting"),
        ([of("run.interrupted"), START], "running"),
        ([END, of("message")], "completed"),
        ([of("run.failed"), START], "running"),
        ([ASK], "waiting"),
        ([of("reported.approval.requested", id="a")], "waiting"),
        ([ASK, of("reported.approval.approved", approval="a")], "waiting"),
        ([of("console.paused"), END, START], "paused"),
        ([of("console.halted"), of("reported.console.resumed")], "halted"),
        ([of("reported.console.halted"), of("reported.console.resumed")], "running"),
    ],
)
def test_status(events, status):
    assert replay(*events).view["status"] == status


def test_a_revert_restores_the_state_and_nothing_else():
    view = replay(done("a", merge={"n": 1}), call(1, change={"merge": {"n": 2}}), of("x", change={"revert_to": 1})).view
    assert (view["state"], len(view["calls"])) == ({"n": 1}, 1)


def checkpoint(canonical):
    return of("checkpoint", state_sha256=hashlib.sha256(canonical.encode()).hexdigest())


@pytest.mark.parametrize(
    ("events", "found"),
    [
        ([of("x", change={"patch": [{"op": "remove", "path": "/a"}]})], (1, "change_failed")),
        ([of("x", change={"revert_to": 1})], (1, "change_failed")),
        ([done("a", merge={"n": 1}), checkpoint('{"n":2}')], (2, "state_mismatch")),
        ([call(1), END], (1, "in_doubt")),
        ([START, call(1), START], (2, "in_doubt")),
        ([call(1, idempotency_key="k"), result(1), call(2, idempotency_key="k"), result(2)], (3, "duplicate_effect")),
        ([step("x", "a"), step("y", "b"), done("y", "b", {"n": 1}), done("x", "a", {"n": 2})], (4, "lost_update")),
        (
            [call(1, actor="a"), done("y", "b", {"o": {"n": 1}}), result(1, change={"merge": {"o": 0}})],
            (3, "lost_update"),
        ),
        ([call(n, args={"q": 1}) for n in range(5)], (3, "loop")),
        ([step("a"), done("a"), step("b"), START, step("a"), done("a"), step("c")], (7, "step_drift")),
        ([step("a", index=0), done("a"), START, step("z", index=0)], (4, "step_drift")),
        ([step("a"), START, step("z")], (3, "step_drift")),
        ([call(1, policy=REVIEW), result(1)], (1, "ungated")),
        ([of("x", change={"merge": {"n": 1}}, policy=REVIEW)], (1, "ungated")),
        ([ASK, GRANT, call(1, args={"n": 1}, policy=REVIEW), call(2, args={"n": 1}, policy=REVIEW)], (4, "ungated")),
        ([ASK, GRANT, call(1, approval="a", args={"n": 2})], (3, "args_differ")),
        ([ASK, call(1, approval="a", args={"n": 1})], (2, "ran_unapproved")),
        ([call(1, policy=REVIEW), ASK | {"call_id": 1}, result(1)], (3, "ran_unapproved")),
        (
            [*(real | {"type": f"reported.{real['type']}"} for real in (ASK, GRANT)), call(1, approval="a")],
            (3, "ran_unapproved"),
        ),
    ],
)
def test_each_fault_is_found_once_at_its_step(events, found):
    assert list(replay(*events).findings) == [found]


@pytest.mark.parametrize(
    "events",
    [
        [done("a", merge={"é": 1.0, "a": 1e30}), checkpoint('{"a":1e+30,"é":1}')],
        [done("a", merge={"n": 2**60}), checkpoint("beyond RFC 8785")],
        [done("a", merge={"key": "[masked:0123456789abcdef01234567]"}), checkpoint("masked")],
        [call(1), END, result(1)],
        [call(1), of("run.interrupted"), START],
        [call(1, idempotency_key="k"), result(1, ok=False), call(2, idempotency_key="k"), result(2)],
        [step("y", "b"), done("y", "b", {"n": 1}), step("x", "a"), done("x", "a", {"n": 2})],
        [step("x", "a"), step("y", "b"), done("y", "b", {"m": 1}), done("x", "a", {"n": 2})],
        [step("x", "a", call_id="s"), done("y", "b", {"n": 1}, parent_id="s"), done("x", "a", {"n": 2}, call_id="s")],
        [call(n, args={"q": n % 2}) for n in range(6)],
        [call(n, attempt=n + 1) for n in range(3)],
        [step("a"), done("a"), START, step("b")],
        [step("a"), done("a"), step("b"), START, step("b"), done("b"), step("c")],
        [ASK, GRANT, call(1, approval="a", args={"n": 1.0}, policy=REVIEW), result(1, change={"merge": {"n": 1}})],
        [call(1, policy=REVIEW), ASK | {"call_id": 1}, GRANT, result(1), END],
        [call(1, policy=REVIEW), result(1, ok=False, rejected=True)],
        [call(1, args={"other": 1}), ASK | {"call_id": 1, "parent_id": 1}, GRANT, result(1)],
    ],
)
def test_no_false_alarm(events):
    assert replay(*events).findings == {}


def test_a_lost_update_shows_both_values():
    events = step("x", "a"), done("y", "b", {"total": 90}), done("x", "a", {"total": 120})
    [detail] = replay(*events).findings.values()
    assert detail == "b wrote 90 to /total at step 2. a, at work since step 1, then wrote 120 over it."
