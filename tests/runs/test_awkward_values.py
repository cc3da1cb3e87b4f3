"""Values that trace viewers are known to lose, followed from the way in to the page and the CSV."""

import csv
import io
import json

import pytest

from tests.support.console import words

BIG = "x" * 5_000_000 + "THE END"
# The middle one of three events as it is sent, and what the API, the step's page and its CSV row then hold.
CASES = {
    "NUL": (r'"change": {"merge": {"k\u0000": "v\u0000"}}', {"k\0": "v\0"}, "vNUL", r'{"k\u0000":"v\u0000"}'),
    "2^53 + 1": (
        '"change": {"merge": {"n": 9007199254740993}}',
        {"n": 2**53 + 1},
        "9007199254740993",
        ":9007199254740993}",
    ),
    "30 digits": (f'"change": {{"merge": {{"n": {"7" * 30}}}}}', {"n": int("7" * 30)}, "7" * 30, "7" * 30),
    "NaN": ('"change": {"merge": {"n": NaN}}', {"n": "NaN"}, "NaN", '"NaN"'),
    "surrogate": (r'"change": {"merge": {"n": "a\ud800b"}}', {"n": "a\ufffdb"}, "a\ufffdb", "a\ufffdb"),
    "5 MB": (f'"change": {{"merge": {{"n": "{BIG}"}}}}', {"n": BIG}, "THE END", "cut"),
    "markup": (
        '"change": {"merge": {"n": "<script>x</script>"}}',
        {"n": "<script>x</script>"},
        "<script>x",
        "<script>x",
    ),
    "zone": ('"time": "2026-01-01T00:30:00+09:00"', {}, "2025-12-31 15:30:00", "2025-12-31T15:30:00Z"),
}


@pytest.mark.parametrize("route", ["runs/r/events", "imports?run=r"])
@pytest.mark.parametrize("case", CASES)
def test_a_value_survives(runtime, viewer, route, case):
    fields, state, on_page, in_csv = CASES[case]
    first = {"type": "run.started", "change": {"snapshot": {"n": 2**53}}}
    body = "\n".join([json.dumps(first), f'{{"type": "state.changed", {fields}}}', '{"type": "run.completed"}'])

    runtime.send(route, body)

    assert runtime.read("runs/r/state")["state"] == {"n": 2**53} | state
    assert {change["path"]: change["after"] for change in runtime.read("runs/r/diff", to=2)["changes"]} == {
        f"/state/{key}": value for key, value in state.items()
    }
    page = viewer.pages.get("/p/default/runs/r/?at=2")
    assert on_page in words(page)
    assert "<script>x" not in page.text
    assert len(page.content) < 500_000
    assert "script-src 'self';" in page.headers["Content-Security-Policy"]
    sheet = b"".join(viewer.get("runs/r/audit.csv").streaming_content).decode("utf-8-sig")
    rows = list(csv.DictReader(io.StringIO(sheet, newline="")))
    assert [row["seq"] for row in rows] == ["1", "2", "3"]
    assert in_csv in rows[1]["changes"] + rows[1]["time"]


@pytest.mark.parametrize("reason", ['He said "no", twice\n返金', "=1+1"])
def test_a_reason_survives(runtime, approver, reason):
    approver.decide(runtime.ask("r", "a", tool="refund"), "reject", reason=reason)

    assert runtime.read("runs/r/approvals/a")["reason"] == reason
    for page in ("runs/r/?at=2", "approvals/r/a/", "audit/"):
        assert " ".join(reason.split()) in words(approver.pages.get(f"/p/default/{page}"))
    sheet = b"".join(approver.get("runs/r/audit.csv").streaming_content).decode("utf-8-sig")
    assert list(csv.DictReader(io.StringIO(sheet, newline="")))[1]["reason"] == reason.replace("=", "'=")
