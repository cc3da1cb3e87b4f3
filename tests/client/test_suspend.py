"""`wait=False`. Each start has an empty spool, as on another machine."""

import asyncio
import contextlib
import runpy
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from uuid import uuid4

import pytest

from client.tests.console import EXAMPLES, SECRET, answer, approve, edit, eventually, reject
from foldline_client import (
    ConfigurationError,
    Halted,
    InDoubt,
    NoAnswer,
    NotApproved,
    Rejected,
    Run,
    Suspended,
    Unavailable,
    other_starts,
)
from foldline_client.connection import Connection


@pytest.fixture
def start(watched, monkeypatch, tmp_path):
    def start(id=None, **options):
        monkeypatch.setenv("FOLDLINE_SPOOL", str(tmp_path / uuid4().hex))
        return Run(id or watched.id, wait=False, **options)

    return start


@pytest.fixture
def paid():
    return []


@pytest.fixture
def refund(paid):
    def refund(order, amount=120):
        paid.append((order, amount))
        return amount

    return refund


def suspends(program):
    with pytest.raises(Suspended) as raised:
        program()
    return raised.value


def decide_all(watched, decision=approve):
    for card in watched.pending():
        watched.decide(card, decision)


def phase(watched):
    return watched.api()["status"]


def work(watched):
    return [each["type"] for each in watched.events() if not each["type"].startswith("run.")]


def test_a_gate_suspends_and_runs_once_however_often_it_is_started(watched, start, refund, paid):
    def program():
        with start() as run:
            run.message("user", "It arrived broken.")
            run.set_state({"status": "paid"})
            with contextlib.suppress(Exception):
                run.result = run.gate(refund, retries=3)(SECRET)
            run.set_state({"status": "refunded"})
        return run.result

    signal = suspends(program)
    before = work(watched)
    assert suspends(program).requests == signal.requests == tuple(card["id"] for card in watched.pending())
    assert work(watched) == before == ["message", "state.changed", "step.started", "approval.requested"]
    assert phase(watched) == "waiting"

    decide_all(watched, edit(amount=80))
    assert program() == 80
    before = work(watched)
    assert program() == 80
    assert (paid, work(watched), phase(watched)) == ([(SECRET, 80)], before, "completed")
    assert not issubclass(Suspended, (Exception, NotApproved))


def test_a_question_and_then_a_gate(watched, start, refund, paid):
    def program():
        with start() as run:
            run.gate(refund)("A", run.question("How much?", {"type": "integer"}))

    assert suspends(program).requests == suspends(program).requests
    decide_all(watched, answer(7))
    suspends(program)
    decide_all(watched)
    program()
    assert paid == [("A", 7)]
    assert len(watched.events("approval.requested")) == len(watched.events("step.finished")) == 2


def test_ask_needs_no_id_and_a_run_with_no_step_records_nothing_twice(watched, start, paid):
    def program():
        with start() as run:
            run.message("user", "Hello")
            run.set_state({"n": 1})
            run.set_state({"n": 2})
            paid.append(run.ask("refund", {"amount": 5}).args)

    for _ in range(3):
        suspends(program)
    assert work(watched) == ["message", "state.changed", "state.changed", "approval.requested"]
    decide_all(watched)
    program()
    with pytest.raises(InDoubt):
        program()
    assert (paid, phase(watched)) == ([{"amount": 5}], "completed")


def test_a_pause_suspends_and_an_approval_waits_for_the_resume(watched, start, refund, paid):
    def program():
        with start() as run:
            run.gate(refund)("A")

    suspends(program)
    watched.control("pause")
    decide_all(watched)
    assert (suspends(program).paused, paid) == (True, [])
    watched.control("resume")
    program()
    assert paid == [("A", 120)]


def test_a_pause_between_two_attempts_keeps_the_retry(watched, start, paid):
    def flaky():
        paid.append("try")
        if len(paid) == 1:
            watched.control("pause")
            raise OSError("Try again.")
        return "done"

    def program():
        with start() as run:
            return run.step("flaky", flaky, retries=1)

    suspends(program)
    watched.control("resume")
    assert program() == "done"


def test_an_error_that_was_caught_is_not_tried_again_at_each_start(start, refund, paid):
    def program():
        with start() as run:
            with contextlib.suppress(ZeroDivisionError):
                run.step("divide", lambda: paid.append("try") or 1 / 0, key="divide")
            run.gate(refund)("A")

    suspends(program)
    suspends(program)
    assert paid == ["try"]


@pytest.mark.parametrize("error", [Rejected, Halted, NoAnswer, NotApproved])
def test_what_happens_while_it_is_away(watched, start, refund, paid, error):
    def program():
        with start() as run:
            run.set_state({"status": "new"})
            run.set_state({"status": "paid"})
            run.gate(refund, depends_on=["/status"], expires_in=1 if error is NoAnswer else 600)("A")

    suspends(program)
    if error is Rejected:
        decide_all(watched, reject)
    elif error is Halted:
        watched.control("halt")
    elif error is NotApproved:
        decide_all(watched)
        watched.control("revert", to=watched.events("state.changed")[0]["seq"])
    eventually(lambda: not watched.pending())
    with pytest.raises(error) as raised:
        program()
    assert (type(raised.value), paid, watched.pending()) == (error, [], [])


def test_a_repeatable_step_is_taken_up_where_its_gate_suspended(watched, start, refund, paid):
    def program():
        def handle():
            run.message("assistant", "Looking into it.")
            run.step("note", lambda: paid.append("note"))
            with contextlib.suppress(BaseException):
                return run.gate(refund)("A")

        with start() as run:
            return run.step("handle", handle, repeatable=True, retries=2)

    suspends(program)
    before = work(watched)
    suspends(program)
    assert work(watched) == before
    decide_all(watched)
    assert (program(), paid) == (120, ["note", ("A", 120)])
    assert [each["data"]["ok"] for each in watched.events("step.finished")] == [True] * 3
    assert len(watched.events("message")) == 1


def test_any_other_step_refuses_to_ask(watched, start, refund):
    with pytest.raises(ConfigurationError, match="repeatable=True"), start() as run:
        run.step("handle", lambda: run.gate(refund)("A"))
    assert watched.events("approval.requested") == []


def test_a_nested_run_suspends_its_parent(console, watched, start, refund, paid):
    inner = console.run(f"{watched.id}-inner")

    def delegate():
        with start(inner.id, parent_run=watched.id) as run:
            return run.gate(refund)("A")

    def program():
        with Run(watched.id) as run:
            return run.step("delegate", delegate, repeatable=True)

    suspends(program)
    assert [phase(watched), phase(inner)] == ["waiting", "waiting"]
    decide_all(inner)
    assert (program(), paid, len(watched.events("step.started"))) == (120, [("A", 120)], 1)


@pytest.mark.parametrize("how", ["gather", "swallowing", "group"])
def test_parallel_gates_are_all_asked_and_an_approved_one_is_not_cut_short(watched, start, paid, how):
    async def refund(order):
        await asyncio.sleep(0.2)
        paid.append(order)

    async def main():
        async with start() as run:
            calls = [run.gate(refund, key=lambda args: args["order"])(order) for order in "AB"]
            if how != "group":
                await asyncio.gather(*calls, return_exceptions=how == "swallowing")
                return
            async with asyncio.TaskGroup() as group:
                for call in calls:
                    group.create_task(call)

    assert len(suspends(lambda: asyncio.run(main())).requests) == 2
    watched.decide(watched.pending()[0], approve)
    assert suspends(lambda: asyncio.run(main())).requests == (watched.pending()[0]["id"],)
    assert len(paid) == 1
    decide_all(watched)
    asyncio.run(main())
    assert sorted(paid) == ["A", "B"]


def test_a_rejected_gate_does_not_cut_short_the_one_beside_it(watched, start):
    async def refund(order):
        await asyncio.sleep(0.3)

    async def main():
        async with start() as run:
            await asyncio.gather(*(run.gate(refund, key=order)(order) for order in "AB"))

    suspends(lambda: asyncio.run(main()))
    for card, decision in zip(watched.pending(), (approve, reject), strict=True):
        watched.decide(card, decision)
    with pytest.raises(Rejected):
        asyncio.run(main())
    assert sorted(status for _, _, status in watched.calls()) == ["ok", "rejected"]


@pytest.mark.parametrize("decision", [approve, reject])
def test_two_starts_at_once(watched, start, refund, paid, decision):
    def program(run, meet=lambda: None):
        with run:
            run.flush()
            meet()
            with contextlib.suppress(Rejected):
                run.gate(refund)("A")
            run.message("assistant", "Done.")

    def twice():
        both = threading.Barrier(2)
        with ThreadPoolExecutor() as pool:
            return [each.exception() for each in [pool.submit(program, start(), both.wait) for _ in "12"]]

    assert sorted(each.elsewhere for each in twice()) == [False, True]
    assert (len(watched.pending()), phase(watched)) == (1, "waiting")
    decide_all(watched, decision)
    assert sorted(map(str, twice())) == ["Another process is running this run.", "None"]
    assert len(paid) == (decision is approve)
    assert [len(watched.events(type)) for type in ("approval.requested", "tool.called", "message")] == [1, 1, 1]
    assert phase(watched) == "completed"


def test_a_start_during_the_action_leaves_it_to_the_other(watched, start, background, paid):
    def refund():
        paid.append(background(program))
        eventually(lambda: len(watched.events("run.started")) == 3)

    def program():
        with start() as run:
            run.gate(refund, check=lambda key: None)()

    suspends(program)
    decide_all(watched)
    program()
    assert [each.exception().elsewhere for each in paid] == [True]
    assert (len(watched.events("approval.requested")), phase(watched)) == (1, "completed")


def test_an_action_that_was_cut_short_goes_to_a_person(watched, start, monkeypatch):
    monkeypatch.setattr(other_starts, "GRACE_SECONDS", 0.1)

    def refund():
        raise KeyboardInterrupt

    def program():
        with start() as run:
            return run.gate(refund)()

    suspends(program)
    decide_all(watched)
    with pytest.raises(KeyboardInterrupt):
        program()
    suspends(program)
    assert [card["tool"] for card in watched.pending()] == ["foldline.repeat_step"]
    decide_all(watched, edit(landed=True, result=3))
    assert program() == 3


@pytest.fixture
def wakes(monkeypatch):
    """The requests that were given a callback URL. The server is not sent it, and `before` happens first."""
    post, wakes = Connection.post, SimpleNamespace(ids=[], before=lambda: None)

    def noting(self, run, route, body, **options):
        if route == "/approvals" and body.pop("callback_url", None):
            wakes.ids.append(body["id"])
            wakes.before()
        return post(self, run, route, body, **options)

    monkeypatch.setattr(Connection, "post", noting)
    return wakes


@pytest.mark.parametrize("is_answered_first", [False, True])
def test_only_a_request_that_it_suspends_on_gets_a_callback(watched, start, refund, paid, wakes, is_answered_first):
    def program():
        with start(callback_url="/wake") as run:
            run.gate(refund, name="credit")("A", 5)
            run.gate(refund)("B")

    if is_answered_first:
        wakes.before = lambda: decide_all(watched)
    else:
        suspends(program)
        decide_all(watched)
    program()
    assert (wakes.ids, paid) == (["step-2-1"], [("A", 5), ("B", 120)])


@pytest.mark.parametrize("is_resumed_first", [False, True])
def test_a_pause_after_an_allowed_call_asks_for_a_callback(watched, start, wakes, is_resumed_first):
    if is_resumed_first:
        wakes.before = lambda: watched.control("resume")
    with contextlib.nullcontext() if is_resumed_first else pytest.raises(Suspended), start(callback_url="/w") as run:
        run.gate(lambda amount: watched.control("pause"), name="credit")(5)
        run.obey()
    assert wakes.ids == ["step-1-1"]


@pytest.mark.parametrize("options", [{}, {"repeatable": True}, {"check": lambda key: None}])
def test_an_action_that_raised_runs_again_only_if_that_is_safe_or_a_person_says_so(watched, start, paid, options):
    def credit(amount):
        paid.append(amount)
        raise TimeoutError("The reply was lost.")

    def program():
        with start() as run:
            run.gate(credit, **options)(5)

    with pytest.raises(TimeoutError):
        program()
    if not options:
        suspends(program)
        decide_all(watched, reject)
        with pytest.raises(InDoubt):
            program()
        assert phase(watched) == "failed"
        assert suspends(program).requests == suspends(program).requests
        (card,) = watched.pending()
        assert (card["tool"], "ran and failed" in card["summary"], paid) == ("foldline.repeat_step", True, [5])
        decide_all(watched)
    with pytest.raises(TimeoutError):
        program()
    assert paid == [5, 5]


def test_after_an_expiry_one_start_raises_and_the_next_asks_anew(watched, start, refund):
    def program(expires_in):
        with start() as run:
            run.gate(refund, expires_in=expires_in)("A")

    with pytest.raises((Suspended, NoAnswer)) as first:
        program(1)
    eventually(lambda: not watched.pending())
    if first.type is Suspended:
        with pytest.raises(NoAnswer):
            program(1)
    assert suspends(lambda: program(600)).requests == ("step-1-2",)


def test_a_start_in_doubt_keeps_a_request_that_is_still_open(watched, start, monkeypatch):
    monkeypatch.setattr(other_starts, "GRACE_SECONDS", 0)

    def program():
        with start() as run:
            run.ask("credit", {"amount": 5})
            run.ask("refund", {"amount": 5})

    suspends(program)
    with pytest.raises(InDoubt):
        program()
    assert (phase(watched), len(watched.pending())) == ("waiting", 1)


def test_it_does_not_suspend_with_events_unsent(start, refund, monkeypatch):
    def down(*args, **options):
        raise Unavailable("It is down.")

    def program():
        with start(timeout=2) as run, contextlib.ExitStack() as stack:
            stack.callback(monkeypatch.setattr, Connection, "post", down)
            run.gate(refund)("A")

    with pytest.raises(Unavailable, match="could not suspend"):
        program()


def test_its_last_events_outlast_an_outage_that_a_waiting_run_would_leave_to_the_spool(watched, start, monkeypatch):
    post, failures = Connection.post, iter(range(3))

    def flaky(*args, **options):
        if next(failures, None) is not None:
            raise Unavailable("It is down.")
        return post(*args, **options)

    with start() as run:
        run.flush()
        monkeypatch.setattr(Connection, "post", flaky)
    assert phase(watched) == "completed"


def test_a_run_that_cannot_be_resumed_cannot_suspend(start):
    with pytest.raises(ConfigurationError, match="resume=False"):
        start(resume=False)


def test_a_check_does_not_repeat_what_a_start_that_never_ended_may_still_be_doing(
    watched, start, background, paid, monkeypatch
):
    monkeypatch.setattr(other_starts, "GRACE_SECONDS", 0.1)

    def program():
        with start() as run:
            run.step("send", lambda: paid.append(background(program).exception()), check=lambda key: None)

    program()
    assert ([each.elsewhere for each in paid], phase(watched)) == ([True], "completed")


def test_the_example(watched, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["suspend.py", watched.id])
    runpy.run_path(str(EXAMPLES / "suspend.py"))
    decide_all(watched)
    runpy.run_path(str(EXAMPLES / "suspend.py"))
    assert capsys.readouterr().out == "Suspended until there is an answer to step-1-1.\nRefunded 120 on A-4417.\n"
