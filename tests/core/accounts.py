"""Events and spans of one refund, and the account that the fold gives of them in any order of arrival."""

import json
import random
from datetime import UTC, datetime

import msgspec

from runs.core.fold.outcomes import outcome_of_approval
from runs.core.fold.usage import COST_SCALE
from runs.core.json.values import canonical
from runs.formats.readers.otlp import documents
from runs.formats.readers.otlp.events import events_of
from tests.formats.spans import NOON, answers, asks, model, pairs, says, tool
from tests.support.folding import Replay, record

REVIEW = {"version": 1, "rule": "refunds", "action": "review"}
QUESTION = says("user", "Refund it.")


def at(second):
    return datetime.fromtimestamp(NOON / 10**9 + second, UTC).isoformat()


def own(type, second, **fields):
    return {"type": type, "time": at(second), **fields}


def ask(second, amount=100, id="a", **fields):
    return own("approval.requested", second, id=id, tool="refund", args={"amount": amount}, **fields)


def grant(second, amount=100, id="a"):
    return own("approval.approved", second, approval=id, tool="refund", args={"amount": amount})


def deny(second, id="a"):
    return own("approval.rejected", second, approval=id, reason="No.")


def ran(second, amount=100, ref="c1", approval="a", ending=None, **fields):
    called = own(
        "tool.called", second, call_id=ref, tool="refund", args={"amount": amount}, approval=approval, **fields
    )
    return [called, own("tool.result", second + 0.1, call_id=ref, **ending or {"ok": True, "result": "done"})]


def refused(second, **fields):
    return ran(second, ending={"ok": False, "rejected": True}, **fields)


def asked(ref="c1", amount=100):
    return model(1, [QUESTION], asks(ref, "refund", amount=amount))


def told(ref="c1", text="done"):
    return model(20, [QUESTION, asks(ref, "refund", amount=100), answers(ref, text)], says("assistant", "Done."))


def traced(number, amount=100, ref="c1", name="refund", **options):
    return tool(number, name, {"amount": amount}, "done", ref, **options)


def by(scope, each):
    return each | {"scope": scope}


def replying(each, id):
    return each | {"attributes": each["attributes"] + pairs({"gen_ai.response.id": id})}


def fail(problem):
    raise problem


def folded(order):
    raws, seen = [], set()
    for each in order:
        if "spanId" not in each:
            raws.append(each)
            continue
        scoped = {"scope": {"name": each.get("scope", "sdk")}, "spans": [json.loads(json.dumps(each))]}
        for event in events_of(documents.spans_of({"resourceSpans": [{"scopeSpans": [scoped]}]}, fail), fail):
            raws += [msgspec.to_builtins(event)] * (event.id not in seen)
            seen.add(event.id)
    replay = Replay()
    for seq, raw in enumerate(raws, 1):
        recorded, policy = raw.get("recorded") or raw["time"], raw.get("policy")
        event = {key: value for key, value in raw.items() if key not in ("recorded", "policy")}
        is_gated = raw["type"].startswith("tool.") and (raw.get("data") or raw).get("tool") == "refund"
        replay.step(record(seq, event, policy=policy or (REVIEW if is_gated else None), recorded_at=recorded))
        # As a second server would, go on from the saved state.
        replay.fold.folded = msgspec.msgpack.decode(
            msgspec.msgpack.encode(state := replay.fold.folded), type=type(state)
        )
    return replay


def account(events, spans, first=0):
    """The one account that every interleaving gives. A run's own events keep their order, and spans do not."""
    chance, found = random.Random(1), {}
    for turn in range(40 if spans else 1):
        order = list(events)
        for each in chance.sample(spans, len(spans)):
            order.insert({0: first, 1: len(order)}.get(turn, chance.randint(first, len(order))), each)
        replay = folded(order)
        view, state = replay.view, replay.fold.folded
        result = {
            "calls": sorted((call["tool"], call["args"].get("amount"), call["status"]) for call in view["calls"]),
            "outcomes": [outcome_of_approval(each).name for each in state.approvals.by_id.values()],
            "findings": sorted(kind for _, kind in replay.findings),
            "messages": sorted(message["content"] for message in view["messages"]),
            "tokens": view["usage"]["input_tokens"],
            "cost": state.usage.cost / COST_SCALE,
            "steps": state.meter.steps,
            "status": view["status"],
        }
        found.setdefault(canonical(result), (result, [each.get("type") or each["name"] for each in order]))
    assert len(found) == 1, "\n".join(map(str, found.values()))
    return result
