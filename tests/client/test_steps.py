import asyncio
import contextlib
import dataclasses
import threading

import pytest

from client.tests.console import POLICY, SECRET, approve, edit, eventually, reject
from foldline_client import (
    Budget,
    Halted,
    InDoubt,
    Run,
    StepDrift,
    StepTimeout,
    Unavailable,
    Unrestorable,
    ValidationFailed,
)


class Crash(BaseException):
    """Leaves a step begun and never finished. test_kill.py does the same with SIGKILL."""


def crash():
    raise Crash


def never():
    raise AssertionError("This step must not run.")


def crash_in(watched, name, **options):
    with contextlib.suppress(Crash), Run(watched.id) as run:
        run.step(name, crash, **options)


def test_a_resume_repeats_no_step_no_message_and_no_write(watched):
    def agent(last):
        with Run(watched.id) as run:
            run.message("user", "Count.")
            for name in "abc":
                run.set_state({**run.state, "outside": run.state.get("outside", 0) + 1})
                run.step(name, lambda: run.set_state({**run.state, "inside": run.state.get("inside", 0) + 1}))
                run.message("assistant", run.state)
            return run.step("last", last, repeatable=True)

    with pytest.raises(Crash):
        agent(crash)
    assert agent(lambda: "done") == agent(never) == "done"
    assert watched.view()["state"] == {"outside": 3, "inside": 3}
    assert (len(watched.events("state.changed")), len(watched.events("message")), watched.findings()) == (6, 4, [])


def test_a_repeatable_step_keeps_its_idempotency_key(watched):
    keys = []

    def charge(idempotency_key):
        keys.append(idempotency_key)
        if len(keys) == 1:
            raise Crash

    for _ in range(2):
        with contextlib.suppress(Crash), Run(watched.id) as run:
            run.step("charge", charge, repeatable=True)
            run.step("charge", charge, repeatable=True)
    assert keys[0] == keys[1] != keys[2]


@pytest.mark.parametrize(("found", "result"), [("receipt", "receipt"), (0, 0), (None, "again"), (False, "again")])
def test_a_check_settles_a_step_in_doubt(watched, found, result):
    crash_in(watched, "charge")
    with Run(watched.id) as run:
        assert run.step("charge", lambda: "again", check=lambda key: found) == result


@pytest.mark.parametrize(("answer", "result"), [(approve, "again"), (edit(landed=True, result="receipt"), "receipt")])
def test_otherwise_a_person_settles_it(watched, answer, result):
    crash_in(watched, "charge")
    watched.answers(answer)
    with Run(watched.id) as run:
        assert run.step("charge", lambda: "again") == result
    assert [approval["args"]["step"] for approval in watched.asked] == ["charge"]


def test_a_person_who_says_no_is_asked_again_at_the_next_start(watched):
    crash_in(watched, "charge")
    watched.answers(reject)
    with pytest.raises(InDoubt, match="photo"), Run(watched.id) as run:
        run.step("charge", never)
    watched.answers(approve)
    with Run(watched.id) as run:
        assert run.step("charge", lambda: "again") == "again"


def test_a_policy_that_allows_everything_is_not_a_person(console, watched):
    crash_in(watched, "charge")
    console.set_policy('[[rule]]\nname = "all"\naction = "allow"\n')
    try:
        with pytest.raises(InDoubt, match="only a person"), Run(watched.id) as run:
            run.step("charge", never)
    finally:
        console.set_policy(POLICY)


def test_another_name_stops_the_resume_unless_the_rename_is_declared(watched):
    with Run(watched.id) as run:
        run.step("plan", lambda: 1)
    with pytest.raises(StepDrift, match="renamed_from='plan'"), Run(watched.id) as run:
        run.step("think", never)
    assert watched.findings() == ["step_drift"]
    with Run(watched.id) as run:
        assert run.step("think", never, renamed_from="plan") == 1


def test_a_failure_that_was_caught_is_met_again_and_one_that_ended_the_run_is_tried_again(watched):
    def agent(primary, fallback):
        with Run(watched.id) as run:
            try:
                return run.step("primary", primary)
            except ZeroDivisionError:
                return run.step("fallback", fallback)

    with pytest.raises(ValueError, match="invalid literal"):
        agent(lambda: 1 / 0, lambda: int("x"))
    assert agent(never, lambda: "fixed") == "fixed"


def test_retries_are_events_and_do_not_repeat_an_inner_step(watched):
    effects, failures = [], [ConnectionError("reset")]

    def flaky():
        if failures:
            raise failures.pop()
        return "ok"

    with Run(watched.id) as run:

        def outer():
            run.step("effect", lambda: effects.append(1))
            return run.step("flaky", flaky)

        assert run.step("outer", outer, retries=1) == "ok"
    finished = [(each["step"], each["data"]["attempt"], each["data"]["ok"]) for each in watched.events("step.finished")]
    assert finished == [
        ("effect", 1, True),
        ("flaky", 1, False),
        ("outer", 1, False),
        ("flaky", 2, True),
        ("outer", 2, True),
    ]
    assert effects == [1]


def test_a_step_that_timed_out_is_in_doubt_and_is_not_retried(watched):
    release = threading.Event()
    with pytest.raises(StepTimeout), Run(watched.id) as run:
        run.step("slow", release.wait, timeout=0.05, retries=3)
    release.set()
    assert len(watched.events("step.started")) == 1
    watched.answers(reject)
    with pytest.raises(InDoubt), Run(watched.id) as run:
        run.step("slow", never)


def test_async_steps_time_out_retry_and_resume_by_key_in_any_order(watched):
    delays = [60, 0]

    async def agent(names, fn):
        async with Run(watched.id) as run:
            await run.astep("slow", lambda: asyncio.sleep(delays.pop(0)), timeout=0.5, retries=1, repeatable=True)
            return await asyncio.gather(*(run.astep("fetch", lambda n=name: fn(n), key=name) for name in names))

    assert asyncio.run(agent("ab", str.upper)) == ["A", "B"]
    assert asyncio.run(agent("ba", lambda name: never())) == ["B", "A"]


def test_a_result_that_fails_validation_reverts_to_the_checkpoint(watched):
    with Run(watched.id) as run:
        run.set_state({"token": SECRET, "total": 1})
        run.checkpoint()
        run.set_state({**run.state, "total": 2})
        with pytest.raises(ValidationFailed):
            run.step("add", lambda: run.set_state({"total": -5}) or -5, validate=lambda total: total > 0)
        assert run.state == {"token": SECRET, "total": 1}
    (evaluation,) = watched.events("evaluation")
    assert evaluation["change"] == {"revert_to": watched.events("checkpoint")[0]["seq"]}
    assert (evaluation["data"]["ok"], watched.view()["state"]["total"]) == (False, 1)


def test_without_a_checkpoint_a_retry_starts_from_the_state_before_the_step(watched):
    drafts = ["good", "bad"]

    def draft():
        run.set_state([*run.state, drafts.pop()])
        return run.state[-1]

    with Run(watched.id) as run:
        run.set_state(["brief"])
        run.step("draft", draft, validate=lambda text: text == "good", retries=1)
    assert watched.view()["state"] == ["brief", "good"]


@dataclasses.dataclass
class Plan:
    amount: int


def test_a_result_that_the_log_altered_is_never_returned_as_real(watched):
    with Run(watched.id) as run:
        run.step("login", lambda: {"token": SECRET})
        run.step("plan", lambda: Plan(5))
    with pytest.raises(Unrestorable, match="masks"), Run(watched.id) as run:
        run.step("login", never)
    with Run(watched.id) as run:
        assert run.step("login", lambda: "fresh", repeatable=True) == "fresh"
        with pytest.raises(Unrestorable, match="decode"):
            run.step("plan", never)
    with Run(watched.id) as run:
        run.step("login", never)
        assert run.step("plan", never, decode=lambda plan: Plan(**plan)) == Plan(5)


def test_a_person_pauses_reverts_and_resumes(watched, background, caplog):
    def agent():
        with Run(watched.id) as run:
            run.set_state({"total": 1})
            run.step("wrong", lambda: run.set_state({"total": 999}))
            watched.control("pause")
            return run.step("read", lambda: run.state)

    result = background(agent)
    eventually(lambda: "is paused" in caplog.text)
    watched.control("revert", to=watched.events("state.changed")[0]["seq"])
    assert len(watched.events("step.started")) == 1
    watched.control("resume")
    assert result.result() == {"total": 1}


def test_a_halted_run_takes_no_step_until_a_person_resumes_it(watched):
    def agent(second):
        with Run(watched.id) as run:
            run.step("first", lambda: watched.control("halt") and None)
            return run.step("second", second)

    for _ in range(2):
        with pytest.raises(Halted):
            agent(never)
    watched.control("resume")
    assert agent(lambda: "done") == "done"


@pytest.mark.parametrize("budget", [Budget(steps=3), {"tokens": 25}, Budget(repeats=2), Budget(cost=0.3)])
def test_a_spent_budget_stops_cleanly_and_a_restart_does_not_renew_it(watched, budget):
    def think():
        run.event("tool.called", {"tool": "search", "args": {}}) if budget == Budget(repeats=2) else None
        run.model_response("m", "…", input_tokens=10, cost=0.1)

    for _ in range(2):
        with Run(watched.id, budget=budget) as run:
            for number in range(10):
                run.step("think", think)
                run.result = number + 1
        assert run.partial
        assert run.result == 3
    ending = watched.events("run.completed")[-1]["data"]
    assert (ending["partial"], ending["result"]) == (True, 3)


def test_a_fork_keeps_earlier_steps_takes_its_change_and_asks_afresh(console, watched):
    def agent(run_id, plan):
        with Run(run_id) as run:
            run.set_state({"amount": run.step("plan", plan)})
            return run.gate(lambda amount: amount, name="refund")(run.state["amount"])

    watched.answers(approve)
    assert agent(watched.id, lambda: 120) == 120
    fork = console.run(f"{watched.id}-fork")
    watched.api(
        "/fork", {"at": watched.events("state.changed")[0]["seq"], "run": fork.id, "change": {"merge": {"amount": 7}}}
    )
    fork.answers(approve)
    try:
        assert agent(fork.id, never) == agent(fork.id, never) == 7
    finally:
        fork.stop_answering()
    assert ([each["args"] for each in fork.asked], fork.findings()) == ([{"amount": 7}], [])


def test_a_replay_runs_nothing_and_notices_other_steps(console, watched, tmp_path):
    with Run(watched.id) as run:
        run.step("one", lambda: run.set_state({"n": 1}))
        run.step("two", lambda: 2)
    log = tmp_path / "log.jsonl"
    log.write_bytes(console.fetch(f"/api/v1/runs/{watched.id}/log.jsonl"))
    recorded = watched.events()

    with Run.replay(log) as run:
        run.step("one", never)
        assert (run.state, run.step("two", never)) == ({"n": 1}, 2)
        for call in (lambda: run.step("three", never), run.tool(never), lambda: run.ask("refund")):
            with pytest.raises(StepDrift, match="replay runs nothing"):
                call()
    with pytest.raises(StepDrift, match="ended before step 2"), Run.replay(log) as run:
        run.step("one", never)
    assert watched.events() == recorded


def test_of_two_processes_on_one_run_only_one_takes_the_step(watched):
    with Run(watched.id) as first, Run(watched.id) as second:
        first.flush(), second.flush()
        first.step("charge", lambda: 1)
        with pytest.raises(InDoubt, match="Another process"):
            second.step("charge", never)


def test_a_resume_that_begins_while_the_server_is_unreachable_ends_with_the_right_state(watched, monkeypatch):
    def agent(last, once_begun=lambda: None):
        with Run(watched.id) as run:
            run.set_state({"seen": []})
            assert run.state == {"seen": []}
            once_begun()
            run.step("a", lambda: run.set_state({"seen": ["a"]}))
            run.step("b", last, repeatable=True)
            run.set_state({"seen": [*run.state["seen"], "b"]})

    def unreachable(*args):
        raise Unavailable("The network is down.")

    with pytest.raises(Crash):
        agent(crash)
    with monkeypatch.context() as network:
        network.setattr("foldline_client.connection.Connection._send", unreachable)
        agent(lambda: None, once_begun=network.undo)
    assert (watched.view()["state"], watched.findings()) == ({"seen": ["a", "b"]}, [])
