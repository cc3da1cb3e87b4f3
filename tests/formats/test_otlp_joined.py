"""Spans and log records join a run that has events of its own, through the real routes and pages."""

import json
import re
from datetime import timedelta

import jsonpatch
import pytest
from django.test import Client
from django.utils import timezone
from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest, ExportLogsServiceResponse

from runs.importing import otlp_logs
from runs.models import Entry, Run, WaitingLog
from runs.store.refold import rebuild
from tests.formats.spans import FIXTURES, NOON, asks, model, pairs, request, says, span, tool
from tests.support.markup import words

SECRET = "sk-" + "Test0" * 6
OURS = {"foldline.run": "r"}


def send(runtime, *spans, resource=OURS):
    assert runtime.send("/v1/traces", request(*spans, resource=resource)) == {}


def slugs():
    return set(Run.objects.exclude(slug__startswith="~").values_list("slug", flat=True))


def rows(person, run="r", query=""):
    """The timeline's rows as depth and words."""
    page = person.pages.get(f"/p/default/runs/{run}/{query}").text
    found = re.findall(r'<a id="row-\d+" class="entry \w+ depth-(\d)[^>]*><span class="what"[^>]*>(.*?)</span>', page)
    return [(int(depth), " ".join(words(text).split())) for depth, text in found]


def test_a_root_span_does_not_switch_off_the_budget(runtime):
    runtime.append("r", {"type": "run.started", "budget": {"tokens": 100}})
    send(runtime, span(1))
    reply = runtime.append("r", {"type": "model.responded", "usage": {"input_tokens": 5000}})
    assert reply["control"] == "halt"


@pytest.mark.parametrize("spans_first", [False, True])
def test_the_timeline_reads_in_order_with_the_approval_beside_its_call(runtime, approver, monkeypatch, spans_first):
    def at(second):
        now = timezone.datetime.fromtimestamp(NOON / 10**9 + second, timezone.get_fixed_timezone(0))
        monkeypatch.setattr(timezone, "now", lambda: now)

    spans = [
        model(1, [says("user", "Go.")], asks("c1", "refund", amount=100)),
        tool(5, "refund", {"amount": 40}, "no", "c1", status={"code": 2}),
        model(7, [], says("assistant", "Done.")),
        span(99, start=0.1, end=9),
    ]
    at(0)
    runtime.append("r", {"type": "run.started", "name": "Ticket"})
    at(2)
    asked = runtime.ask("r", "a", tool="refund", args={"amount": 100}, correlation_id="c1")
    at(3)
    approver.decide(asked, args={"amount": 40})
    own = [
        {"type": "tool.called", "call_id": "c1", "tool": "refund", "args": {"amount": 40}, "approval": "a"},
        {"type": "tool.result", "call_id": "c1", "ok": False},
    ]
    at(5.1)
    for each in [*spans, *own] if spans_first else [*own, *spans[::-1]]:
        send(runtime, each) if "spanId" in each else runtime.append("r", each)
    at(10)
    runtime.append("r", {"type": "run.completed"})

    assert [row for row in rows(approver) if not row[1].startswith("Service")] == [
        (0, "Run started Ticket"),
        (0, "span 99"),
        (1, "User Go."),
        (1, "span 1"),
        (1, "Approval asked refund"),
        (1, "Approved user:approver edited: amount 100 → 40"),
        (1, "refund failed amount: 40"),
        (1, "span 7 Done."),
        (0, "Run completed"),
    ]
    assert runtime.read("runs/r")["errors"] == 1
    view = runtime.read("runs/r/state", at=0)
    for record in runtime.records("r"):
        changes = runtime.read("runs/r/diff", to=record["seq"])["changes"]
        view = jsonpatch.apply_patch(view, [{"value": change.get("after"), **change} for change in changes])
        assert approver.pages.get(f"/p/default/runs/r/?at={record['seq']}").status_code == 200
    assert view | {"seq": record["seq"]} == runtime.read("runs/r/state")
    stored = list(Entry.objects.order_by("run", "seq").values())
    rebuild(Run.objects.get(slug="r"))
    assert list(Entry.objects.order_by("run", "seq").values()) == stored


def test_a_span_is_marked_until_its_parent_arrives(runtime, viewer):
    send(runtime, model(1), span(2, parent=99), span(3, parent=2))
    assert [text for _, text in rows(viewer) if "span" in text] == [
        "span 1 parent missing",
        "span 2 parent missing",
        "span 3",
    ]
    assert runtime.read("runs/r/findings")["findings"] == []
    send(runtime, span(99, start=0, end=9))
    assert "parent missing" not in str(rows(viewer))


def test_a_result_has_its_calls_actor(runtime, viewer):
    runtime.append(
        "r",
        {"type": "tool.called", "call_id": "c", "tool": "pay", "actor": "billing"},
        {"type": "tool.result", "call_id": "c", "change": {"merge": {"paid": True}}},
    )
    assert [text for _, text in rows(viewer, query="?actor=billing&changed=1")] == ["pay"]


@pytest.mark.parametrize(
    ("name", "status", "tokens"),
    [("otlp-remote-parent", "completed", 440), ("otlp-same-response-twice", "completed", 1000)],
)
def test_cases(runtime, name, status, tokens):
    runtime.send("/v1/traces", (FIXTURES.parent / "cases" / f"{name}.json").read_text())
    view = runtime.read(f"runs/{slugs().pop()}/state")
    assert (view["status"], view["usage"]["input_tokens"]) == (status, tokens)


def scoped(run, number, **options):
    each = model(number, **options)
    return each | {"attributes": each["attributes"] + pairs({"foldline.run": run, "foldline.scope": "span"})}


def log(number, name, second=0, **body):
    values = {"kvlistValue": {"values": pairs(body)}} if name != "gen_ai.choice" else None
    message = {"key": "message", "value": {"kvlistValue": {"values": pairs(body)}}}
    ids = {
        "traceId": f"{1:032x}",
        "spanId": f"{number:016x}",
        "timeUnixNano": str(NOON + (number * 100 + second) * 10**7),
    }
    return ids | {"eventName": name, "body": values or {"kvlistValue": {"values": [message]}}}


def logs(*records):
    return {"resourceLogs": [{"scopeLogs": [{"logRecords": list(records)}]}]}


def said(runtime, run):
    return [message["content"] for message in runtime.read(f"runs/{run}/state")["messages"]]


@pytest.mark.parametrize("order", ["prompt reply spans", "prompt spans reply", "spans prompt reply prompt reply"])
def test_two_runs_in_one_trace_each_get_their_own_spans_and_log_records(runtime, viewer, order):
    send(runtime, span(9, parent=99), resource=None)  # The job around them has fixed the trace's run.
    bodies = {
        "prompt": logs(*(log(n, "gen_ai.user.message", content=f"Ticket {n} {SECRET}") for n in (1, 2))),
        "reply": logs(*(log(n, "gen_ai.choice", 1, content=f"Answer {n}") for n in (1, 2))),
    }
    for name in order.split():
        assert all(SECRET.encode() not in bytes(row.encrypted) for row in WaitingLog.objects.all())
        if name == "spans":
            send(runtime, scoped("one", 1), scoped("two", 2), resource=None)
        else:
            assert runtime.send("/v1/logs", bodies[name]) == {}

    for number, run in enumerate(("one", "two"), 1):
        assert [text.partition(" [masked:")[0] for text in said(runtime, run)] == [
            f"Ticket {number}",
            f"Answer {number}",
        ]
    assert [depth for depth, _ in rows(viewer, "one")] == [0, 1, 1]
    assert (slugs(), WaitingLog.objects.count()) == ({"one", "two", f"{1:032x}"}, 0)


def test_log_records_whose_span_never_comes_go_to_their_trace(runtime):
    runtime.send("/v1/logs", logs(log(1, "gen_ai.user.message", content="Hello"), log(1, "cache miss", key="a")))
    otlp_logs.release_overdue()
    assert slugs() == set()

    WaitingLog.objects.update(received=timezone.now() - timedelta(minutes=11))
    otlp_logs.release_overdue()

    assert [record["type"] for record in runtime.records(f"{1:032x}")] == ["message", "log"]
    assert not WaitingLog.objects.exists()


def test_a_file_gives_what_the_routes_give(runtime):
    lines = [json.dumps(logs(log(1, "gen_ai.user.message", content="Hi"), log(1, "gen_ai.choice", 1, content="Yes?")))]
    runtime.send("imports", "\n".join([*lines, request(scoped("one", 1))]))
    assert said(runtime, "one") == ["Hi", "Yes?"]


def test_a_log_record_with_no_span_is_a_partial_success(runtime, viewer):
    body = logs({"body": {"stringValue": "Starting."}})
    assert runtime.send("/v1/logs", body)["partialSuccess"]["rejectedLogRecords"] == "1"
    encoded = ParseDict(body, ExportLogsServiceRequest()).SerializeToString()
    reply = Client().post("/v1/logs", encoded, "application/x-protobuf", headers=runtime.headers)
    assert ExportLogsServiceResponse.FromString(reply.content).partial_success.rejected_log_records == 1
    assert [api.post("/v1/logs", '{"resourceLogs": 3}').status_code for api in (runtime, viewer)] == [400, 403]
