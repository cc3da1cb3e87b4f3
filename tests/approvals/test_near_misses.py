"""A decision that seems to edit the request, under a name that edits nothing."""

import pytest

from tests.approvals.helpers import MARK_REFUNDED, REFUND, current
from tests.support.api import refusal

LESS = {"amount": 5}


@pytest.mark.parametrize(
    "extra",
    [
        *({name: LESS} for name in ("arguments", "Args", "edited_args", "updatedInput", "tool_input", "parameters")),
        {"arguments": '{"amount": 5}'},
        {"arguments": {}},
        {"tool": "credit"},
        {"tool_name": "credit", "args": LESS},
        {"args": LESS, "arguments": {"amount": 7}},
        {"edited_action": {"name": "refund", "args": LESS}},
        {"change": MARK_REFUNDED},
    ],
)
def test_one_that_differs_approves_nothing(runtime, approver, extra):
    reply = approver.decide(runtime.ask("r", "a", **REFUND), **extra)
    assert refusal(reply) == (422, "bad_body")
    assert next(name for name in extra if name != "args") in reply.json()["detail"]
    assert current(runtime)["status"] == "pending"


@pytest.mark.parametrize(
    ("extra", "args"),
    [
        ({"tool": "refund", "arguments": {"amount": 10.0}, "change": None}, REFUND["args"]),
        ({"arguments": '{"amount": 10}', "ticket": 7, "name": "Dana", "edit": False}, REFUND["args"]),
        ({"edited_action": {"name": "refund", "args": REFUND["args"]}}, REFUND["args"]),
        ({"args": LESS, "arguments": LESS}, LESS),
        ({"args": LESS, "arguments": REFUND["args"]}, LESS),
    ],
)
def test_one_that_agrees_and_any_other_field_is_ignored(runtime, approver, extra, args):
    decided = approver.decide(runtime.ask("r", "a", **REFUND), **extra).json()
    assert (decided["status"], decided["args"]) == ("approved", args)


def test_a_rejection_is_not_held_up_by_one(runtime, approver):
    assert approver.decide(runtime.ask("r", "a", **REFUND), "reject", arguments=LESS).json()["status"] == "rejected"
