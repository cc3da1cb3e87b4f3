"""Requests, policies and short ways to call the API, all about the run "r"."""

import json

REFUND = {"tool": "refund", "args": {"amount": 10}}
PAID = {"type": "checkpoint", "change": {"snapshot": {"order": {"status": "paid", "total": 120}, "notes": []}}}
MARK_REFUNDED = {"merge": {"order": {"status": "refunded"}}}
LARGE_REFUNDS = """
[[rule]]
name = "large refunds"
tool = "refund*"
when = "args.amount > 500"
action = "review"
approvers = 2
"""


def rule(action, **settings):
    lines = [f"{key} = {json.dumps(value)}" for key, value in {"name": action, "action": action, **settings}.items()]
    return "\n".join(["[[rule]]", *lines, ""])


def types(api, run="r"):
    return [record["type"] for record in api.records(run)]


def claim(api, claimant="one", id="a", **body):
    return api.post(f"runs/r/approvals/{id}/claim", {"claimant": claimant, **body})


def current(api, id="a"):
    return api.read(f"runs/r/approvals/{id}")


def change(api, **merge):
    api.append("r", {"type": "state.changed", "change": {"merge": merge}})
