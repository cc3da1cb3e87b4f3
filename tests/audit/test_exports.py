import hashlib
import json

import pytest
from django.core.management import CommandError
from django.test import Client
from hypothesis import given
from hypothesis import strategies as st

from runs.evidence import audit_csv
from tests.audit.helpers import body, foldline, notes, rows, rows_in, set_policy
from tests.support.api import refusal

COLUMNS = (
    "project,run,seq,recorded_at,time,type,by,actor,tool,approval,decision,reason,args,changes,prev,hash,"
    "requested_by,approvers,rule,policy_version,risk,digest,requested_args,outcome,data,ran_args"
)


def test_the_log_is_the_stored_lines_and_the_sheet_has_a_row_for_each(runtime, viewer):
    runtime.append("r", *notes(1203))

    lines = body(viewer.get("runs/r/log.jsonl")).split(b"\n")
    response = viewer.get("runs/r/audit.csv")
    content = body(response)

    assert lines.pop() == b""
    hashes = [hashlib.sha256(line).hexdigest() for line in lines]
    assert [json.loads(line)["prev"] for line in lines] == ["0" * 64, *hashes[:-1]]
    assert [row["hash"] for row in rows_in(content)] == hashes == [record["hash"] for record in runtime.records("r")]
    assert content.startswith(b"\xef\xbb\xbf" + COLUMNS.encode() + b"\r\n")
    assert response.headers["Content-Disposition"] == 'attachment; filename="default-r-audit.csv"'


def test_awkward_values_survive(runtime, viewer):
    args = {"a\0b": "c\0d", "big": 10**29 + 1, "near": 9007199254740993, "line": "x\u2028y"}
    call = {"type": "tool.called", "time": "2026-01-01T00:30:00+09:00", "actor": "a\0", "data": {"args": args}}
    runtime.append("r", call, {"type": "state.changed", "change": {"merge": {"doc": "x" * 5_000_000}}})
    runtime.send("runs/r/events", '{"type": "tool.called", "data": {"args": [NaN, "\\ud800"]}}')

    first, second, third = rows(viewer, "runs/r/audit.csv")
    log = [json.loads(line) for line in body(viewer.get("runs/r/log.jsonl")).splitlines()]

    assert json.loads(first["args"]) == log[0]["data"]["args"] == args
    assert (first["time"], first["actor"]) == ("2025-12-31T15:30:00Z", "a␀")
    assert len(second["changes"]) == 32_000
    assert second["changes"].endswith("[cut from 5,000,020 characters: the JSON Lines export is whole]")
    assert len(log[1]["change"]["merge"]["doc"]) == 5_000_000
    assert json.loads(third["args"]) == ["NaN", "\ufffd"]


@pytest.mark.parametrize(
    ("reason", "expected"),
    [('He said "no",\nthen 返金', 'He said "no",\nthen 返金'), ("=1+1", "'=1+1"), ("1+1=2", "1+1=2")],
)
def test_a_reason_reads_as_text(runtime, approver, reason, expected):
    approver.decide(runtime.ask("r", "a1", tool="refund"), "reject", reason=reason)

    row = rows(approver, "runs/r/audit.csv")[-1]

    assert (row["decision"], row["by"], row["reason"], row["outcome"]) == ("rejected", "user:approver", expected, "")


@pytest.mark.parametrize("text", ["=A1", "+1", "-1", "@x", "\tx", "\rx", "   =A1", "\n=A1", "\u3000＝A1"])
def test_what_a_spreadsheet_could_run_is_quoted(text):
    assert audit_csv.cell(text) == "'" + text


@given(st.lists(st.text(st.sampled_from('a=, "\r\n\0返\u2028'), max_size=8), min_size=2, max_size=2))
def test_any_row_reads_back(row):
    assert rows_in(b"a,b\r\n" + audit_csv.encode(row)) == [{"a": audit_csv.cell(row[0]), "b": audit_csv.cell(row[1])}]


def test_one_row_says_who_allowed_what_and_whether_it_ran(runtime, approver, second, tmp_path):
    set_policy(tmp_path)
    asked = runtime.ask("r", "a1", tool="refund", args={"amount": 900})
    edited = approver.decide(asked, args={"amount": 600}).json()
    second.decide(edited, reason="Checked")

    def decision():
        return rows(approver, decision="approved")[0]

    assert decision()["outcome"] == "unclaimed"
    runtime.send("runs/r/approvals/a1/claim", {"claimant": "c" * 32})
    call = {"tool": "refund", "args": {"amount": 600}, "approval": "a1"}
    runtime.append("r", {"type": "tool.called", "correlation_id": "c", "data": call})
    assert decision()["outcome"] == "running"
    runtime.append("r", {"type": "tool.result", "correlation_id": "c", "data": {"ok": True}}, *notes(1))

    assert (
        decision().items()
        >= {
            "by": "user:second",
            "tool": "refund",
            "approval": "a1",
            "reason": "Checked",
            "args": '{"amount":600}',
            "requested_by": "key:runtime",
            "approvers": "user:approver; user:second",
            "rule": "large refunds",
            "policy_version": "1",
            "risk": "high",
            "digest": edited["digest"],
            "requested_args": '{"amount":900}',
            "outcome": "succeeded",
        }.items()
    )
    listed = [(row["decision"], row["tool"], row["approval"], row["outcome"]) for row in rows(second, run="r")]
    assert listed == [
        *((decision, "refund", "a1", "succeeded") for decision in ("", "voted", "approved", "", "", "")),
        ("", "", "", ""),
    ]


def test_a_copied_decision_is_no_decision(runtime, approver):
    approver.decide(runtime.ask("r", "a1", tool="refund"))
    runtime.send("runs/r/fork", {"at": 2, "run": "copy"})
    runtime.ask("copy", "a1", tool="refund")

    copied = [(row["type"], row["decision"], row["requested_by"]) for row in rows(approver, run="copy")]

    assert copied[:2] == [("reported.approval.requested", "", ""), ("reported.approval.approved", "", "")]
    assert copied[-1] == ("approval.requested", "", "key:runtime")
    assert [row["run"] for row in rows(approver, decision="any")] == ["r"]


def test_an_export_ends_where_the_log_stood(runtime, viewer):
    runtime.append("r", *notes(600))
    started = [viewer.get(route) for route in ("runs/r/log.jsonl", "runs/r/audit.csv", "audit.csv")]
    runtime.append("r", *notes(5))

    assert body(started[0]).count(b"\n") == 600
    assert [[row["run"] for row in rows_in(body(each))].count("r") for each in started[1:]] == [600, 600]


def test_exports_are_noted_in_the_projects_own_log(runtime, viewer):
    runtime.append("r", *notes(1))
    assert viewer.pages.head("/p/default/runs/r/log.jsonl").status_code == 200
    body(viewer.pages.get("/p/default/runs/r/log.jsonl"))

    (row,) = rows(viewer, type="project.export.made")

    assert (row["run"], row["by"]) == ("~project", "user:viewer")
    assert json.loads(row["data"]) == {"format": "jsonl", "filter": {"run": "r"}}


def test_who_may_export_what(runtime, viewer, outsider):
    runtime.append("r", *notes(1))

    assert {row["run"] for row in rows(viewer)} == {"r", "~project"}
    assert {row["run"] for row in rows(runtime)} == {"r"}
    assert {row["project"] for row in rows(outsider)} == {"other"}
    assert rows(outsider, run="r") == []
    for file in ("audit.csv", "log.jsonl", "evidence.zip"):
        assert body(runtime.get(f"runs/r/{file}"))
        assert runtime.get(f"runs/~project/{file}").status_code == 403
        assert refusal(outsider.get(f"runs/r/{file}")) == (404, "not_found")
        assert outsider.pages.get(f"/p/default/runs/r/{file}").status_code == 404
        assert Client().get(f"/p/default/audit/{file}").status_code == 302
    assert runtime.get("log.jsonl").status_code == runtime.get("evidence.zip").status_code == 403


def test_the_command_writes_what_the_api_gives(runtime, viewer, tmp_path):
    runtime.append("r", *notes(3))
    runtime.append("s", *notes(2))

    foldline("export", "r", "--format", "csv", "--output", tmp_path / "r.csv")
    foldline("export", "--output", tmp_path / "all.jsonl")

    assert (tmp_path / "r.csv").read_bytes() == body(viewer.get("runs/r/audit.csv"))
    assert (
        body(viewer.get("runs/r/log.jsonl")) + body(viewer.get("runs/s/log.jsonl"))
        in (tmp_path / "all.jsonl").read_bytes()
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["nope"], "has no run 'nope'"),
        (["--since", "yesterday"], "since must be a date"),
        (["--format", "jsonl", "--tool", "refund"], "Only the CSV can be filtered by tool"),
    ],
)
def test_a_refused_export_leaves_the_earlier_file(project, tmp_path, arguments, message):
    (tmp_path / "out").write_text("earlier")

    with pytest.raises(CommandError, match=message):
        foldline("export", *arguments, "--output", tmp_path / "out")

    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("out", "earlier")]
