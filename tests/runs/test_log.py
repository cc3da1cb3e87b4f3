"""Appending and reading back, through the API."""

import gzip
import hashlib
import json

import pytest
from django.db import IntegrityError, connection, transaction

from runs.models import StoredRecord
from tests.support.api import Api, refusal

EVENT = {"id": "e1", "type": "message", "data": {"role": "user", "content": "hi"}}


def lines(*events):
    return "\n".join(map(json.dumps, events))


@pytest.mark.parametrize(
    "body",
    [
        json.dumps([EVENT, {"type": "x"}]),
        json.dumps([EVENT, {"type": "x"}], indent=2),
        lines(EVENT, {"type": "x"}),
        "\ufeff\r\n" + lines(EVENT, {"type": "x"}).replace("\n", "\r\n\r\n") + "\r\n",
        gzip.compress(lines(EVENT, {"type": "x"}).encode()),
    ],
)
def test_a_batch_comes_as_an_array_or_as_lines(runtime, body):
    reply = runtime.send("runs/r/events", body)
    assert reply == {"appended": 2, "duplicates": 0, "last_seq": 2, "state_seq": 0, "control": "continue"}


@pytest.mark.parametrize("body", [json.dumps(EVENT, indent=2), '{"data": {}\n, "type": "x"}', '{"type": "a\u2028b"}'])
def test_one_event_may_span_lines(runtime, body):
    assert runtime.send("runs/r/events", body)["appended"] == 1


def test_records_are_chained_and_say_who_really_sent_them(runtime):
    runtime.append("r", EVENT, {"type": "x", "by": "user:boss", "seq": 9})
    runtime.append("r", {"type": "y"})

    records, previous = runtime.records("r"), "0" * 64
    stored = StoredRecord.objects.filter(run__slug="r").order_by("seq").values_list("line", flat=True)
    for seq, (record, line) in enumerate(zip(records, stored, strict=True), 1):
        assert json.loads(line) | {"hash": hashlib.sha256(line.encode()).hexdigest()} == record
        assert (record["v"], record["seq"], record["by"], record["prev"]) == (1, seq, "key:runtime", previous)
        previous = record["hash"]
    assert records[1]["data"] == {"by": "user:boss", "seq": 9}


def test_the_database_refuses_to_update_a_record(runtime):
    runtime.append("r", EVENT)
    with pytest.raises(IntegrityError, match="never updated"), transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("UPDATE runs_record SET line = '{}'")


@pytest.mark.parametrize("id", ["e1", "x" * 5000, "nul\0", 7])
def test_an_id_makes_a_retry_harmless_and_other_content_a_conflict(runtime, id):
    runtime.append("r", {"id": id, "type": "x", "a": 1, "b": 2})

    reply = runtime.append("r", *[{"type": "x", "data": {"b": 2.0, "a": 1}, "id": id}, {"id": "new", "type": "x"}] * 2)
    assert (reply["appended"], reply["duplicates"]) == (1, 3)

    clash = runtime.post("runs/r/events", lines({"type": "x"}, {"id": id, "type": "x", "a": True, "b": 2}))
    assert (*refusal(clash), clash.json()["line"]) == (409, "conflict", 2)
    assert runtime.read("runs/r")["last_seq"] == 2


def test_expect_seq(runtime):
    assert refusal(runtime.post("runs/r/events", EVENT, expect_seq=1)) == (409, "conflict")
    assert runtime.get("runs/r").status_code == 404
    assert runtime.append("r", EVENT, expect_seq=0)["appended"] == 1
    assert runtime.append("r", EVENT, expect_seq=0)["duplicates"] == 1
    assert refusal(runtime.post("runs/r/events", [EVENT, {"type": "x"}], expect_seq=0)) == (409, "conflict")


@pytest.mark.parametrize(
    ("bad", "status", "code"),
    [
        ('{"type": "x", ', 400, "bad_json"),
        ("[]", 422, "bad_event"),
        ('{"data": {}}', 422, "bad_event"),
        ('{"type": "x", "data": []}', 422, "bad_event"),
        ('{"type": "x", "actor": {}}', 422, "bad_event"),
        ('{"type": "x", "time": "soon"}', 422, "bad_time"),
        ('{"type": "x", "change": {"set": 1}}', 422, "bad_change"),
        ('{"type": "x", "id": "~1"}', 403, "reserved_id"),
        ('{"type": "Approval_Approved"}', 403, "reserved_type"),
        pytest.param('{"type": "x", "n": ' + "9" * 4001 + "}", 422, "number_too_long", id="digits"),
        pytest.param('{"type": "x", "data": {"n": ' + "[" * 127 + "]" * 127 + "}}", 422, "too_deep", id="129 deep"),
        pytest.param('{"type": "x", "n": ' + "[" * 50_000 + "]" * 50_000 + "}", 422, "too_deep", id="50,000 deep"),
        pytest.param('{"type": "x", "s": "' + "s" * 2**24 + '"}', 413, "too_large", id="16 MiB"),
    ],
)
def test_a_bad_line_is_named_and_nothing_of_its_batch_is_stored(runtime, bad, status, code):
    response = runtime.post("runs/r/events", f'{{"type": "ok"}}\n\n{bad}\n{{"type": "ok"}}')

    assert (*refusal(response), response.json()["line"]) == (status, code, 3)
    assert runtime.get("runs/r").status_code == 404


@pytest.mark.parametrize("first", ['{"type": "cut"', '{"type": "a",', "[1]", "7"])
def test_a_bad_first_line_is_not_blamed_on_the_second(runtime, first):
    assert runtime.post("runs/r/events", f'{first}\n{{"type": "ok"}}\n').json()["line"] == 1


def test_what_is_just_inside_the_limits_is_kept(runtime):
    nested = json.loads("[" * 126 + "]" * 126)
    runtime.append("r", {"type": "x", "data": {"nested": nested, "n": int("9" * 4000), "s": "9" * 5000}})
    assert runtime.records("r")[0]["data"] == {"nested": nested, "n": int("9" * 4000), "s": "9" * 5000}


def test_a_bad_item_of_an_array_is_named_by_its_line(runtime):
    response = runtime.post("runs/r/events", json.dumps([{"type": "a"}, {"type": 1}], indent=1))
    assert response.json()["line"] == 5
    assert "Event 2 of the array" in response.json()["detail"]


@pytest.mark.parametrize("body", [b"", b"\xff\xfe{}", b"\x1f\x8bcut", b"7"])
def test_a_body_with_no_event_creates_no_run(runtime, body):
    assert runtime.post("runs/r/events", body).status_code in (400, 422)
    assert runtime.read("runs")["runs"] == []


def test_an_empty_array_tells_where_a_run_stands_and_creates_none(runtime):
    assert runtime.append("r")["last_seq"] == 0
    assert runtime.read("runs")["runs"] == []
    runtime.append("r", EVENT)
    assert runtime.append("r")["last_seq"] == 1


@pytest.mark.parametrize("run", ["-x", "~project", "a%20b", "a%00", "x" * 201])
def test_a_bad_run_id(runtime, run):
    assert refusal(runtime.post(f"runs/{run}/events", EVENT)) == (422, "bad_run_id")
    assert refusal(runtime.get(f"runs/{run}/events")) == (404, "not_found")


def test_keys_roles_and_projects(runtime, viewer, approver, outsider):
    runtime.append("r", EVENT)

    assert refusal(Api("wrong").get("runs/r")) == (401, "unauthorized")
    assert viewer.read("runs/r")["last_seq"] == 1
    assert refusal(viewer.post("runs/r/events", EVENT)) == (403, "forbidden")
    assert approver.append("r", {"type": "x"})["last_seq"] == 2
    assert refusal(outsider.get("runs/r")) == (404, "not_found")
    assert outsider.append("r", EVENT)["last_seq"] == 1


def test_events_are_paged(runtime):
    runtime.append("r", *[{"type": "x"}] * 30)
    page = runtime.read("runs/r/events", after=5, limit=20)
    assert ([record["seq"] for record in page["events"]], page["last_seq"]) == (list(range(6, 26)), 30)
    assert runtime.read("runs/r/events", after=10**30)["events"] == []


def test_runs_are_listed_filtered_and_paged(runtime):
    for number in range(5):
        runtime.append(f"r{number}", {"type": "run.started", "name": f"Refund {number}%"})
    runtime.append("r1", {"type": "run.failed"})

    def listed(**query):
        page = runtime.read("runs", **query)
        return [run["run"] for run in page["runs"]], page["next"]

    first, cursor = listed(limit=3)
    assert (first, listed(limit=3, cursor=cursor)) == (["r4", "r3", "r2"], (["r1", "r0"], None))
    assert (listed(status="failed")[0], listed(q="refund 2%")[0], listed(q="_\0")[0]) == (["r1"], ["r2"], [])


@pytest.mark.parametrize(
    "route",
    [
        *("runs?status=odd", "runs?cursor=x", "runs?limit=0", "runs/r/events?after=-1", "runs/r/events?wait=soon"),
        *(
            "runs/r/state?at=2",
            "runs/r/state?path=state",
            "runs/r/diff?from=-1",
            "runs/r/blame",
            "runs/r/blame?path=/x",
        ),
    ],
)
def test_a_bad_parameter_is_explained(runtime, route):
    runtime.append("r", EVENT)
    assert refusal(runtime.get(route))[0] == 422
