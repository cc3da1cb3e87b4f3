"""Masks from the request to the disk and back."""

import json
from pathlib import Path

import pytest
from django.apps import apps
from django.db import connection

from runs.core.masking.masker import MASK
from runs.models import ProjectSettings
from runs.store import search_query
from tests.audit.helpers import body, foldline, members, rows, sql
from tests.support.api import refusal
from tests.support.logs import call, result
from tests.support.markup import words

KEY, OTHER = ("sk-" + letters * 8 for letters in ("Zq8Lm", "Xv7Tn"))


def set_rules(project, paths=(), patterns=()):
    ProjectSettings.objects.create(project=project, mask_paths=list(paths), mask_patterns=list(patterns))


@pytest.mark.django_db(transaction=True)
def test_a_secret_is_nowhere(project, runtime, approver):
    set_rules(project, ["/pin"], [r"ACCT\d+"])
    secrets = {"key": f"use {KEY}", "pin": "tangerine", "note": "ACCT778899"}
    paid = {"type": "tool.called", "actor": KEY, "data": {"tool": "pay", "args": secrets}, "change": {"merge": secrets}}
    runtime.append("r", {"type": "run.started", "data": {"name": KEY, "tags": [KEY]}}, paid)
    asked = runtime.ask("r", "a1", tool="pay", args=secrets, summary=KEY, preview={"after": secrets})
    approver.decide(asked, reason=f"Rotate {KEY}")
    runtime.send("runs/r/approvals/a1/claim", {"claimant": "c" * 32, "args": secrets})
    runtime.send("runs/r/fork", {"at": 4, "run": "copy", "change": {"merge": {"more": secrets}}})
    runtime.send("imports", json.dumps(paid), run="imported")

    tables = [model._meta.db_table for model in apps.get_models()]
    places = [repr(sql(f"SELECT * FROM {table}")).encode() for table in tables]
    places += members(body(approver.get("evidence.zip"))).values()
    if connection.vendor == "sqlite":
        database = Path(connection.settings_dict["NAME"])
        places += [path.read_bytes() for path in database.parent.glob(f"{database.name}*")]
    everything = b"".join(places).lower()

    assert b"rotate [masked:" in everything
    for secret in (KEY[3:], "tangerine", "ACCT778899"):
        assert secret.lower().encode() not in everything
        assert search_query.find(project, secret, 1) == []
    assert "intact" in foldline("verify")


def test_a_changed_secret_shows_as_a_change_and_an_unchanged_one_does_not(runtime):
    runtime.append("r", *({"type": "state.changed", "change": {"merge": {"key": key}}} for key in (KEY, KEY, OTHER)))

    (change,) = runtime.read("runs/r/diff", to=3)["changes"]

    assert runtime.read("runs/r/diff", to=2)["changes"] == []
    assert change["path"] == "/state/key"
    assert MASK.fullmatch(change["before"])[1] != MASK.fullmatch(change["after"])[1]
    assert runtime.records("r")[0]["masked"] == ["/change/merge/key"]


def test_changes_still_apply_under_masks(project, runtime):
    set_rules(project, ["/state/vault"])
    changes = [
        {"snapshot": {"vault": {"note": "old words", "codes": [1]}, "env": f"A={KEY}", "keys": {KEY: 1}}},
        {"patch": [{"op": "test", "path": "/vault/codes/0", "value": 1}, {"op": "remove", "path": f"/keys/{KEY}"}]},
        {"patch": [{"op": "add", "path": "/vault/codes/-", "value": 2}]},
        {"edit": {"path": "/env", "old": f"A={KEY}", "new": f"A={OTHER}"}},
        {"edit": {"path": "/vault/note", "old": "old", "new": "newer"}},
    ]
    runtime.append("r", *({"type": "state.changed", "change": change} for change in changes))

    paths = [change["path"] for seq in (3, 4, 5) for change in runtime.read("runs/r/diff", to=seq)["changes"]]
    state = json.loads(MASK.sub("*", json.dumps(runtime.read("runs/r/state")["state"])))

    assert runtime.read("runs/r/findings")["findings"] == []
    assert paths == ["/state/vault/codes/1", "/state/env", "/state/vault/note"]
    assert state == {"vault": {"note": "*", "codes": ["*", "*"]}, "env": "A=*", "keys": {}}
    assert "newer" not in json.dumps(runtime.records("r"))


def test_a_retry_is_a_duplicate_even_once_the_rules_have_changed(project, runtime):
    events = [{"id": "e1", "type": "x", "data": {"key": KEY, "pin": 1}}, {"id": "e2", "type": "x", "data": {"pin": 1}}]
    runtime.append("r", *events)
    set_rules(project, ["/pin"])

    assert runtime.append("r", *events)["duplicates"] == 2
    assert refusal(runtime.post("runs/r/events", events[0] | {"data": {"key": OTHER, "pin": 1}})) == (409, "conflict")


def test_a_claim_is_checked_against_what_was_masked(runtime, approver):
    args = {"command": f"deploy --key {KEY}"}
    asked = runtime.ask("r", "a1", tool="shell", args=args)
    assert asked["masked"] == ["/args/command"]
    assert asked["digest"] != runtime.ask("r", "a2", tool="shell", args={"command": f"deploy --key {OTHER}"})["digest"]
    approver.decide(asked)

    def claim(command):
        return runtime.post("runs/r/approvals/a1/claim", {"claimant": "c" * 32, "args": {"command": command}})

    for wrong in (f"deploy --key {OTHER}", f"deploy --key {KEY}; reboot", asked["args"]["command"]):
        assert refusal(claim(wrong)) == (409, "mismatch")
    assert claim(args["command"]).status_code == 200


def test_a_broad_rule_breaks_neither_approvals_nor_the_fold(project, runtime, approver):
    set_rules(project, ["/tool", "/ok", "/approval", "/digest", "/format"], [r"\d+"])
    asked = runtime.ask("r", "refund-4417", tool="pay2", args={"n": 5}, expires_in=600, change={"revert_to": 0})
    approver.decide(asked)
    runtime.append(
        "r",
        {"type": "tool.called", "correlation_id": "7", "data": {"tool": "pay2", "approval": "refund-4417"}},
        {"type": "tool.result", "correlation_id": "7", "data": {"ok": False}},
        {"type": "model.responded", "data": {"usage": {"input_tokens": 12}}},
    )

    (decision,) = rows(approver, decision="approved")

    assert (decision["tool"], decision["outcome"], decision["digest"]) == ("pay2", "failed", asked["digest"])
    assert runtime.read("runs/r/state")["usage"]["input_tokens"] == 12
    assert json.loads(rows(approver, type="project.export.made")[0]["data"])["format"] == "csv"


def test_a_masked_call_still_runs_under_its_masked_approval(project, runtime, approver):
    set_rules(project, ["/name"], [r"ACCT-\d+"])
    about = {"tool": "pay", "step": "pay ACCT-1"}
    for id, asked_for, ran_with in (("same", "ACCT-1", "ACCT-1"), ("other", "ACCT-2", "ACCT-3")):
        approver.decide(runtime.ask("r", id, args={"name": "Bo", "to": asked_for}, **about))
        args = {"name": "Bo", "to": ran_with}
        runtime.append("r", call(id, args=args, approval=id, **about), result(id))

    found = [(each["kind"], each["seq"]) for each in runtime.read("runs/r/findings")["findings"]]

    assert "ACCT" not in json.dumps(runtime.records("r"))
    assert found == [("args_differ", 7)]


def test_the_settings_page_says_what_is_exempt(admin):
    page = words(body(admin.pages.get("/p/default/settings/data/")).decode())

    assert "a durable step's name, any idempotency_key" in page
