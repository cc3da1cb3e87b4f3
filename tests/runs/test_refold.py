"""Runs whose projections are of another version are brought up to date, and nothing is shown wrongly meanwhile."""

import itertools
import time
from contextvars import copy_context
from types import SimpleNamespace

import pytest
from django.core.management import CommandError
from hypothesis import given, settings
from hypothesis import strategies as st

from approvals import projection
from approvals.models import ApprovalDraft, ApprovalRow, Delivery, Target
from approvals.projection import Approvals
from runs.core.fold import fold
from runs.models import Entry, Finding, Refold, Run, SearchBlock
from runs.store import fold_cache, refold
from runs.store.database import is_sqlite
from runs.store.projections import registry
from runs.store.projections.entries import Entries
from runs.store.projections.facets import Facets
from runs.store.projections.findings import Findings
from runs.store.projections.search_index import SearchIndex
from tests.audit.helpers import body, foldline, notes, overwrite, rows, set_policy, sql
from tests.support.api import refusal
from tests.support.logs import call, result, write

pytestmark = pytest.mark.usefixtures("story")


@pytest.fixture
def story(runtime, approver, monkeypatch):
    """A run with a claimed request and a pending one, whose calls, results and reverts fall in different batches."""
    monkeypatch.setattr(refold, "_BATCH_RECORDS", 3)
    monkeypatch.setattr(projection, "_PUBLISHED_AT_ONCE", 1)
    runtime.append("r", {"type": "run.started", "tags": ["t"]}, write({"n": 1}), call("slow"), call("lost", "email"))
    approver.decide(runtime.ask("r", "claimed", tool="pay", args={"n": 1}))
    runtime.append("r", *notes(4), {"type": "run.started"}, result("slow"))
    runtime.send("runs/r/approvals/claimed/claim", {"claimant": "one"})
    runtime.ask("r", "pending", change={"merge": {"n": 9}})
    runtime.append("r", write({"n": 2}), *notes(3), {"type": "x", "change": {"revert_to": 2}})


@pytest.fixture
def upgrade(monkeypatch):
    def raise_versions(*projections):
        fold_cache.forget()
        for each in projections or [fold]:
            monkeypatch.setattr(each, "VERSION", each.VERSION + 1)

    return raise_versions


@pytest.fixture
def limit(monkeypatch):
    """`limit(n)` has a request's time run out after n transactions of a refold."""

    def set_limit(transactions):
        ticks = itertools.count(0, refold.time_limit.get() / (transactions + 0.5))
        monkeypatch.setattr(refold, "time", SimpleNamespace(monotonic=lambda: next(ticks)))

    return set_limit


def stored(*tables):
    tables = tables or (
        "runs_record",
        "runs_entry",
        "runs_snapshot",
        "runs_finding",
        "runs_facet",
        "approvals_approval",
    )
    return [sorted(map(repr, sql(f"SELECT * FROM {table}"))) for table in tables]


def is_up_to_date(slug="r"):
    return Run.objects.get(slug=slug).versions == registry.versions()


@pytest.mark.parametrize("raised", [fold, *registry.PROJECTIONS], ids=lambda each: getattr(each, "NAME", "fold"))
def test_a_refold_gives_what_the_appends_gave(runtime, upgrade, raised):
    before, summary = stored(), runtime.read("runs")["runs"]
    upgrade(raised)

    refold.catch_up()

    assert (stored(), runtime.read("runs")) == (before, {"runs": summary, "next": None})
    assert "its projections equal a fresh fold" in foldline("verify")
    assert not Refold.objects.exists()
    assert not ApprovalDraft.objects.exists()


def test_only_what_is_out_of_date_is_rewritten_and_the_rest_is_still_verified(upgrade):
    blocks = stored("runs_searchblock")
    Finding.objects.update(detail="The old wording.")
    Entry.objects.filter(seq=3).update(title="Forged")
    upgrade(Findings)
    with pytest.raises(CommandError, match="runs_entry at seq 3 does not match"):
        foldline("verify")

    refold.catch_up()

    assert "has no result" in Finding.objects.get().detail
    assert Entry.objects.filter(title="Forged").exists()
    assert stored("runs_searchblock") == blocks


def test_verify_tells_out_of_date_from_not_matching_and_changes_nothing(upgrade):
    Finding.objects.update(detail="The old wording.")
    with pytest.raises(CommandError, match="runs_finding at seq 4 does not match"):
        foldline("verify")
    upgrade(Findings)

    assert "default: out of date in 1 run, and so not compared: findings." in foldline("verify")
    assert not is_up_to_date()


USES = {
    "read": lambda api, person: api.get("runs/r/findings"),
    "append": lambda api, person: api.post("runs/r/events", {"type": "message"}),
    "ask": lambda api, person: api.post("runs/r/approvals", {"id": "new", "tool": "x"}),
    "poll": lambda api, person: api.get("runs/r/approvals/pending"),
    "claim": lambda api, person: api.post("runs/r/approvals/claimed/claim", {"claimant": "one"}),
    "halt": lambda api, person: person.post("runs/r/control", {"action": "halt"}),
    "fork": lambda api, person: api.post("runs/r/fork", {"at": 3}),
    "import": lambda api, person: api.post("imports", '{"type": "message", "id": "i"}\n', run="r"),
    "page": lambda api, person: person.pages.get("/p/default/runs/r/"),
    "card": lambda api, person: person.pages.get("/p/default/approvals/r/pending/"),
    "run's CSV": lambda api, person: api.get("runs/r/audit.csv"),
    "project's CSV": lambda api, person: api.get("audit.csv"),
    "evidence": lambda api, person: person.get("evidence.zip"),
}


@pytest.mark.parametrize("use", USES)
def test_first_use_helps_for_a_while_keeps_what_it_did_and_then_succeeds(runtime, approver, upgrade, limit, use):
    Finding.objects.update(detail="The old wording.")
    upgrade()
    refold.up_to_date(Run.objects.get(slug="~project"))
    limit(3)

    first = USES[use](runtime, approver)

    assert (first.status_code, b"catching up" in first.content) == (503, True)
    assert Refold.objects.get().columns["last_seq"] == 6
    limit(100)
    assert USES[use](runtime, approver).status_code == 200
    assert "has no result" in Finding.objects.get(run__slug="r", seq=4).detail
    assert "its projections equal a fresh fold" in foldline("verify")


def test_at_every_point_of_a_refold_requests_and_lists_stand_as_before(project, runtime, upgrade, limit):
    Target.objects.create(project=project, name="t", kind="webhook", notify_on=Target.CHANGES)
    approvals, runs = runtime.read("approvals")["approvals"], runtime.read("runs")["runs"]
    records = runtime.records("r")
    assert [(each["status"], each["outcome"]) for each in approvals] == [("pending", None), ("approved", "running")]
    upgrade()
    limit(1)

    points = 0
    while runtime.get("runs/r").status_code == 503:
        points += 1
        fold_cache.forget()  # As if each transaction were another server's.
        assert runtime.read("approvals") == {"approvals": approvals, "next": None, "catching_up": 2}
        assert runtime.read("runs")["runs"][0]["status"] == runs[0]["status"]
        assert runtime.read("search", q="note")["catching_up"] == 2
        assert runtime.records("r") == records
        assert "out of date" in foldline("verify")

    assert points > len(records) / 3
    assert runtime.read("approvals")["approvals"] == approvals
    assert refusal(runtime.post("runs/r/approvals/claimed/claim", {"claimant": "two"})) == (409, "already_claimed")
    assert not Delivery.objects.exists()


def test_a_second_upgrade_in_the_middle_starts_the_refold_again(runtime, upgrade, limit):
    before = stored()
    upgrade(Entries)
    limit(3)
    assert runtime.get("runs/r").status_code == 503
    sql("DELETE FROM runs_facet")
    upgrade(Facets)
    limit(100)

    assert runtime.get("runs/r").status_code == 200
    assert stored() == before


@pytest.mark.parametrize("is_at_work", [True, False])
def test_on_sqlite_the_background_job_takes_over_a_refold_only_once_it_has_stopped(upgrade, monkeypatch, is_at_work):
    def meanwhile(seconds):
        if is_at_work:
            refold._advance(Run.objects.get(slug="r"))

    upgrade()
    refold._begin(Run.objects.get(slug="r"))
    monkeypatch.setattr(refold, "time", SimpleNamespace(monotonic=time.monotonic, sleep=meanwhile))

    copy_context().run(refold.catch_up_in_background)

    assert is_up_to_date() == (not (is_at_work and is_sqlite()))


def test_the_records_can_be_exported_before_any_refold(runtime, upgrade):
    upgrade()

    assert body(runtime.get("runs/r/log.jsonl")).count(b"\n") == Run.objects.get(slug="r").last_seq
    assert not is_up_to_date()


def test_a_run_with_a_broken_chain_is_left_as_it_is_and_can_still_be_halted(runtime, approver, project, upgrade):
    run = Run.objects.get(slug="r")
    line = run.records.get(seq=8).line
    overwrite(run, 8, line.replace("note", "NOTE"))
    entries = set(run.entries.values_list("seq", "title"))
    upgrade()

    refold.catch_up()

    assert refold.count_out_of_date(project) == (0, 1)
    assert set(run.entries.values_list("seq", "title")) == entries
    assert "1 run cannot be brought up to date" in approver.pages.get("/p/default/runs/").text
    assert approver.send("runs/r/control", {"action": "halt"})["control"] == "halt"
    with pytest.raises(CommandError, match="Run r, seq 8"):
        foldline("verify")
    overwrite(run, 8, line)
    foldline("rebuild")
    assert refold.count_out_of_date(project) == (0, 0)


def test_a_run_that_fails_to_refold_keeps_no_other_back(runtime, upgrade, monkeypatch):
    runtime.append("later", *notes(1))
    monkeypatch.setattr(Findings, "apply", lambda self, applied: 1 / (self.run.slug != "r"))
    upgrade(Findings)

    with pytest.raises(ZeroDivisionError):
        refold.catch_up()

    assert (is_up_to_date("r"), is_up_to_date("later")) == (False, True)


def test_an_older_server_leaves_a_newer_ones_runs_alone_until_they_are_rebuilt(runtime, upgrade, monkeypatch):
    ours = Findings.VERSION
    upgrade(Findings)
    refold.catch_up()
    monkeypatch.setattr(Findings, "VERSION", ours)

    response = runtime.post("runs/r/events", {"type": "message"})

    assert (refusal(response), "A newer Foldline" in response.json()["detail"]) == ((503, "catching_up"), True)
    foldline("rebuild")
    assert runtime.append("r", {"type": "message"})["appended"] == 1


def test_a_new_projection_is_filled_in_for_old_runs(runtime):
    Run.objects.update(versions=registry.versions().replace(f" search={SearchIndex.VERSION}", ""))
    SearchBlock.objects.all().delete()
    assert runtime.read("search", q="note") == {"hits": [], "next": None, "catching_up": 2}

    refold.catch_up()

    assert len(runtime.read("search", q="note")["hits"]) == 7


def test_a_rebuild_puts_back_a_lost_approval_and_drops_a_forged_one(runtime):
    approvals = {each["id"]: each for each in runtime.read("approvals")["approvals"]}
    ApprovalRow.objects.filter(slug="claimed").update(slug="forged")

    foldline("rebuild", "r")

    assert set(ApprovalRow.objects.values_list("slug", flat=True)) == {"claimed", "pending"}
    assert {each["id"]: each for each in runtime.read("approvals")["approvals"]} == approvals


def test_retention_goes_by_the_corrected_status(upgrade):
    Run.objects.filter(slug="r").update(status="completed", updated=0)
    upgrade()

    assert "Removed 0 runs" in foldline("retention", "--days", 1)


def test_a_second_withdrawal_is_a_duplicate_and_a_stored_one_loses_its_say(runtime, upgrade):
    def withdrawal(reason, **fields):
        return {"type": "approval.cancelled", "data": {"approval": "pending", "reason": reason}, **fields}

    counts = runtime.append("r", withdrawal("first"), withdrawal("second"))
    assert (counts["appended"], counts["duplicates"]) == (1, 1)

    # One that carries a change is stored, as every second withdrawal was in format version 1.
    assert runtime.append("r", withdrawal("third", change={"merge": {"n": 3}}))["appended"] == 1
    assert runtime.read("runs/r/approvals/pending")["reason"] == "first"
    sql("UPDATE approvals_approval SET document = REPLACE(document, 'first', 'third')")
    upgrade(Approvals)
    assert runtime.read("runs/r/approvals/pending")["reason"] == "first"
    assert [row["reason"] for row in rows(runtime, decision="cancelled")] == ["first", "third"]


def test_a_vote_that_the_last_record_voided_stays_void(runtime, approver, tmp_path):
    set_policy(tmp_path)
    asked = runtime.ask("r", "two", tool="refund", args={"amount": 900}, depends_on=["/n"])
    approver.decide(asked)
    runtime.append("r", write({"n": 5}))
    moved = runtime.read("runs/r/approvals/two")
    assert (moved["votes"], moved["moved"][0]["after"]) == ([], 5)

    foldline("verify")
    foldline("rebuild")

    assert runtime.read("runs/r/approvals/two") == moved


EVENTS = st.one_of(
    st.builds(write, st.dictionaries(st.sampled_from("ab"), st.integers(0, 2), min_size=1)),
    st.builds(lambda to: {"type": "x", "change": {"revert_to": to}}, st.integers(0, 5)),
    st.sampled_from([{"change": {"merge": {"a": 9}}}, {"tool": "pay", "depends_on": ["/b"]}]).map(
        lambda request: {"type": "approval.requested", **request}
    ),
    st.sampled_from([call("c", "pay"), result("c"), {"type": "run.started"}, {"type": "run.failed"}]),
)
numbers = itertools.count()


@settings(max_examples=25)
@given(events=st.lists(EVENTS, min_size=2, max_size=9), batch=st.integers(1, 9))
def test_projections_do_not_depend_on_where_a_transaction_ends(runtime, monkeypatch, events, batch):
    def read(run):
        rows = ApprovalRow.objects.filter(run__slug=run).order_by("pk")
        fields = [(row.slug, row.status, row.approval.digest, row.approval.moved, row.approval.changes) for row in rows]
        return fields, runtime.read(f"runs/{run}/findings"), runtime.read(f"runs/{run}/state")

    events = [{**event, "id": f"e{number}"} for number, event in enumerate(events)]
    singly, together = f"s{next(numbers)}", f"t{next(numbers)}"
    for event in events:
        runtime.append(singly, event)
    runtime.append(together, *events)
    assert read(together) == read(singly)

    monkeypatch.setattr(refold, "_BATCH_RECORDS", batch)
    refold.rebuild(Run.objects.get(slug=together))
    assert read(together) == read(singly)
