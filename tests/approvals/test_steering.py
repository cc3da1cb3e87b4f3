"""Pausing, halting, reverting and budgets."""

import time

import pytest

from approvals import policies
from tests.support.api import refusal


def steer(api, action, **body):
    return api.post("runs/r/control", {"action": action, **body})


def set_to(value, type="state.changed"):
    return {"type": type, "change": {"merge": {"n": value}}}


def call(number=0):
    return {"type": "tool.called", "tool": "search", "args": {"page": number}}


def test_only_a_persons_resume_lifts_a_pause_or_a_halt(runtime, approver, viewer):
    runtime.append("r", {"type": "run.started"})
    assert refusal(steer(runtime, "pause")) == refusal(steer(viewer, "pause")) == (403, "forbidden")

    for action, status in (("pause", "paused"), ("halt", "halted")):
        steer(approver, action)
        assert runtime.append("r", {"type": "run.started"}, {"type": "reported.console.resumed"})["control"] == action
        assert runtime.read("runs/r")["status"] == status

    assert refusal(steer(approver, "pause")) == (409, "halted")
    assert steer(approver, "resume").json()["control"] == "continue"


@pytest.mark.parametrize(("action", "code"), [("pause", "paused"), ("halt", "halted")])
def test_a_held_run_cannot_claim_until_it_is_resumed(runtime, approver, action, code):
    approver.decide(runtime.ask("r", "a", tool="refund"))
    steer(approver, action)
    assert refusal(runtime.post("runs/r/approvals/a/claim", {"claimant": "x"})) == (409, code)

    steer(approver, "resume")
    assert runtime.post("runs/r/approvals/a/claim", {"claimant": "x"}).status_code == 200


def test_a_halted_run_has_no_open_requests_even_ones_that_policy_would_allow(project, runtime, approver):
    runtime.ask("r", "before", tool="refund")
    steer(approver, "halt")
    policies.save(project, '[[rule]]\nname = "all"\naction = "allow"', by="cli")

    assert runtime.ask("r", "after", tool="refund")["status"] == "cancelled"
    assert runtime.read("runs/r/approvals/before")["status"] == "cancelled"


def test_a_revert_is_an_event_that_the_runtime_learns_of(runtime, approver):
    runtime.append("r", set_to(1), set_to(2, "checkpoint"), set_to(3))

    steer(approver, "revert")
    assert runtime.append("r", {"type": "message"})["state_seq"] == 4
    assert runtime.read("runs/r/state")["state"] == {"n": 2}
    steer(approver, "revert", to=1)
    assert runtime.read("runs/r/state")["state"] == {"n": 1}
    assert refusal(steer(approver, "revert", to=99)) == (422, "bad_seq")


@pytest.mark.parametrize(("first", "state"), [("checkpoint", {"n": 1}), ("state.changed", {"n": 2})])
def test_reject_and_halt_reverts_to_the_last_checkpoint_if_there_is_one(runtime, approver, first, state):
    runtime.append("r", set_to(1, first), set_to(2))

    approver.decide(runtime.ask("r", "a", tool="drop_table"), "reject", halt=True)

    view = runtime.read("runs/r/state")
    assert (view["status"], view["state"]) == ("halted", state)
    assert [record["type"] for record in runtime.records("r")[-2:]] == ["approval.rejected", "console.halted"]


def test_a_note_needs_text_and_changes_nothing(runtime, approver):
    runtime.append("r", set_to(1))

    assert refusal(steer(approver, "note")) == (422, "bad_body")
    assert steer(approver, "note", reason="Looking into it").json()["state_seq"] == 1
    assert runtime.records("r")[-1]["data"] == {"reason": "Looking into it"}


@pytest.mark.parametrize(
    ("name", "spend"),
    [
        ("steps", call),
        ("repeats", lambda _: call()),
        ("tokens", lambda _: {"type": "model.responded", "usage": {"input_tokens": 0, "output_tokens": 1}}),
    ],
)
def test_a_budget_halts_once_passed_and_a_resume_grants_it_again(runtime, approver, name, spend):
    runtime.append("r", {"type": "run.started", "budget": {name: 2}})
    runtime.append("r", {"type": "run.started", "budget": {name: 100}})

    for _ in range(2):
        assert [runtime.append("r", spend(n))["control"] for n in range(3)] == ["continue", "continue", "halt"]
        halt = runtime.records("r")[-1]
        assert (halt["type"], halt["by"], halt["data"]["budget"]) == ("console.halted", "system", name)
        assert steer(approver, "resume").json()["control"] == "continue"


@pytest.mark.parametrize(("name", "spend"), [("steps", call), ("repeats", lambda _: call())])
def test_a_fork_keeps_the_allowance_that_a_resume_granted(runtime, approver, name, spend):
    runtime.append("r", {"type": "run.started", "budget": {name: 2}}, *map(spend, range(3)))
    steer(approver, "resume")
    runtime.append("r", spend(3))
    runtime.send("runs/r/fork", {"run": "fork"})
    runtime.send("runs/fork/fork", {"run": "fork-of-fork"})

    for run in ("fork", "fork-of-fork", "r"):
        assert [runtime.append(run, spend(n))["control"] for n in (4, 5)] == ["continue", "halt"]


def test_a_runtime_cannot_renew_its_own_budget(runtime):
    renewal = [{"type": "reported.console.halted", "budget": "steps"}, {"type": "reported.console.resumed"}]
    runtime.append("r", {"type": "run.started", "budget": {"steps": 2}}, call(1), call(2), *renewal)

    assert runtime.append("r", call(3))["control"] == "halt"


def test_a_budget_of_seconds_counts_from_the_first_record(runtime):
    runtime.append("r", {"type": "run.started", "budget": {"seconds": 0.001}})
    time.sleep(0.002)

    assert runtime.append("r", call())["control"] == "halt"


def test_the_policys_budget_holds_where_it_is_the_tighter(project, runtime):
    policies.save(project, "[budget]\nsteps = 1", by="cli")

    assert runtime.append("r", {"type": "run.started", "budget": {"steps": 50}}, call(1), call(2))["control"] == "halt"
