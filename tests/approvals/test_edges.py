"""Approvals at the edges: odd arguments, lists that shift, forks of forks and large batches."""

import json
from datetime import timedelta

import pytest
from django.utils import timezone

from approvals import policies
from approvals.core import model
from approvals.core.request import Request, dependencies_of
from runs.core.json import values
from tests.support.api import refusal

REFUND = {"tool": "refund", "args": {"amount": 10}}


def patch(*operations):
    """Each operation as "op PATH" or "op FROM PATH"."""
    steps = map(str.split, operations)
    return {"patch": [{"op": op, "from": paths[0], "path": paths[-1], "value": 0} for op, *paths in steps]}


def request(id):
    return {"type": "approval.requested", "id": id, "data": REFUND}


@pytest.mark.parametrize(
    ("operations", "paths"),
    [
        (["remove /l/0"], ["/l/0"]),
        (["add /l/0", "add /l/-", "add /l/1"], []),
        (["add /l/-", "replace /l/1"], ["/l/1"]),
        (["replace /l/1", "remove /l/0"], ["/l/0", "/l/1"]),
        (["remove /l/0", "remove /l/0"], ["/l", "/l/0"]),
        (["add /l/0", "replace /l/1"], ["/l"]),
        (["add /l/0", "copy /l/1 /x"], ["/l", "/x"]),
        (["move /l/0 /l/1/a"], ["/l", "/l/0"]),
        (["move /l/0 /l/2"], ["/l/0"]),
        (["add /l/0", "add /l/3/0"], ["/l"]),
    ],
)
def test_a_patch_that_reaches_into_a_list_it_has_shifted_rests_on_the_whole_list(operations, paths):
    assert dependencies_of(Request(change=patch(*operations)), {"l": [{}, {}, {}, []]}) == paths


def test_a_row_that_the_reviewer_never_saw_is_not_removed(runtime, approver):
    runtime.append("r", {"type": "checkpoint", "change": {"snapshot": {"rows": ["old", "older"]}}})
    asked = runtime.ask("r", "a", change=patch("remove /rows/0", "remove /rows/0"))
    runtime.append("r", {"type": "state.changed", "change": {"merge": {"rows": ["old", "precious", "older"]}}})

    assert refusal(approver.decide(asked)) == (409, "stale")


@pytest.mark.parametrize("summary", ["Add a note", "Add a note, with the token ghp_" + "a1" * 18])
def test_a_change_that_comes_to_write_a_denied_path_cannot_be_approved(project, runtime, approver, summary):
    policies.save(project, """[[rule]]\nname = "keep"\nwhen = "'/limit' in paths"\naction = "deny"\n""", by="cli")
    runtime.append("r", {"type": "checkpoint", "change": {"snapshot": {"limit": 900}}})
    asked = runtime.ask("r", "a", change={"snapshot": {"limit": 900, "note": "hi"}}, summary=summary)
    assert asked["masked"] == ["/summary"] * ("token" in summary)
    runtime.append("r", {"type": "state.changed", "change": {"merge": {"limit": 5}}})

    assert refusal(approver.decide(runtime.read("runs/r/approvals/a"))) == (409, "stale")
    assert runtime.read("runs/r/state")["state"] == {"limit": 5}


@pytest.mark.parametrize(("logged", "edit", "kinds"), [(10, None, []), (10, 5, []), (1000, None, ["args_differ"])])
def test_a_call_logged_before_its_request_is_held_to_what_was_asked(runtime, approver, logged, edit, kinds):
    runtime.append("r", {"type": "tool.called", "tool": "refund", "args": {"amount": logged}, "approval": "a"})
    approver.decide(runtime.ask("r", "a", **REFUND), args=edit and {"amount": edit})
    runtime.append("r", {"type": "tool.result", "ok": True})

    assert [finding["kind"] for finding in runtime.read("runs/r/findings")["findings"]] == kinds


@pytest.mark.parametrize("args", ["", 0, False, []])
def test_arguments_may_be_edited_to_an_empty_value(runtime, approver, args):
    decided = approver.decide(runtime.ask("r", "a", tool="shell", args="rm -rf build"), args=args, halt=None).json()

    assert (decided["status"], json.dumps(decided["args"])) == ("approved", json.dumps(args))


@pytest.mark.parametrize("decision", ["approve", "reject"])
def test_past_the_deadline_a_decided_request_is_refused_as_expired_and_stays_decided(
    runtime, approver, second, monkeypatch, decision
):
    asked = runtime.ask("r", "a", **REFUND, expires_in=60)
    decided = approver.decide(asked, decision).json()
    late = timezone.now() + timedelta(seconds=61)
    monkeypatch.setattr(timezone, "now", lambda: late)

    refused = second.decide(asked)

    assert refusal(refused) == (409, "expired")
    assert f"{decided['status']} by user:approver" in refused.json()["detail"]
    assert runtime.read("runs/r/approvals/a") == decided | {"outcome": "not run" if decision == "approve" else None}


def test_a_call_that_names_no_approval_counts_against_the_one_that_was_claimed(runtime, approver):
    for id in "ab":
        approver.decide(runtime.ask("r", id, **REFUND))
    runtime.send("runs/r/approvals/b/claim", {"claimant": "one"})
    runtime.append("r", {"type": "tool.called", **REFUND}, {"type": "tool.result", "ok": True})

    assert [runtime.read(f"runs/r/approvals/{id}")["outcome"] for id in "ab"] == ["unclaimed", "succeeded"]


def test_an_ending_with_a_span_field_of_its_own_still_cancels_requests(runtime):
    runtime.append("r", request("a"), {"type": "run.completed", "span": "3 days"})

    assert runtime.read("runs/r/approvals/a")["status"] == "cancelled"


def test_a_fork_that_asked_again_can_be_forked_and_imported(runtime):
    runtime.append("first", request("a"))
    runtime.send("runs/first/fork", {"run": "second"})
    runtime.append("second", request("a"))

    assert runtime.send("runs/second/fork", {"run": "third"})["last_seq"] == 4
    exported = b"".join(runtime.get("runs/second/log.jsonl").streaming_content)
    runtime.send("imports", exported.splitlines()[0], run="copy")
    assert runtime.send("imports", exported, run="copy")["runs"] == [{"run": "copy", "appended": 2, "duplicates": 1}]
    assert [approval["run"] for approval in runtime.read("approvals")["approvals"]] == ["second", "first"]


def test_a_batch_is_not_gone_through_again_for_each_request(runtime, monkeypatch):
    calls = []
    for module, name in ((values, "_parse_slowly"), (model, "digest_of")):
        real = getattr(module, name)
        monkeypatch.setattr(module, name, lambda *a, real=real, **k: calls.append(real.__name__) or real(*a, **k))
    changes = [{"type": "state.changed", "change": {"merge": {"n": n}}} for n in range(20)]

    runtime.append("r", *map(request, range(20)), *changes)

    assert (calls.count("_parse_slowly"), calls.count("digest_of")) == (1, 20)


def test_only_the_request_in_an_array_has_to_be_exact(runtime):
    inexact = {"type": "approval.requested", "id": "b", "tool": "refund", "args": float("nan")}
    runtime.append("r", {"type": "message", "content": float("nan")}, request("a"))

    refused = runtime.post("runs/r/events", [request("c"), inexact])

    assert refusal(refused) == (422, "inexact_json")
    assert "Event 2" in refused.json()["detail"]
