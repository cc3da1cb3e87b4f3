"""What storage gives from snapshots and indexes equals the plain fold from the start."""

import itertools
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runs.core.events import records
from runs.core.json import pointers
from runs.core.json.pointers import MISSING
from runs.core.json.values import same
from runs.models import Run, SavedFoldState, Snapshot
from runs.store import fold_cache, record_lines, search_query, states
from runs.store.refold import rebuild
from tests.support import strategies
from tests.support.api import refusal
from tests.support.folding import Replay, patched

numbers = itertools.count()
# A value in a list does not keep its place: `test_blame_model.py` follows those.
places = st.lists(st.sampled_from(["a", "a", "b", "-", "a/b"]), max_size=3).map(pointers.join)


@pytest.fixture
def eager(monkeypatch):
    """Snapshots and saved memories after a few records, not thousands."""
    monkeypatch.setattr(states, "LEAST_CREDIT", 500)
    monkeypatch.setattr(fold_cache, "_SAVE_EVERY", 3)


def plain_views(run):
    replay = Replay()
    views = [replay.view]
    for line in record_lines.after(Run.objects.get(slug=run)):
        replay.step(records.decode(line))
        views.append(replay.view)
    return views, replay.findings


@settings(max_examples=30)
@given(st.lists(st.lists(strategies.events, min_size=1, max_size=6), min_size=1, max_size=4), st.data())
@pytest.mark.once
def test_views_diffs_blame_and_findings_equal_the_plain_fold(runtime, eager, batches, data):
    run = f"r{next(numbers)}"
    for batch in batches:
        runtime.append(run, *batch)
        if data.draw(st.booleans(), "restart"):
            fold_cache.forget()
    if data.draw(st.booleans(), "rebuild"):
        rebuild(Run.objects.get(slug=run))
    views, findings = plain_views(run)
    seqs = st.integers(0, len(views) - 1)

    for seq, view in enumerate(views):
        assert same(runtime.read(f"runs/{run}/state", at=seq), view | {"seq": seq})
    for start, end in [*itertools.pairwise(range(len(views))), (data.draw(seqs), data.draw(seqs))]:
        changes = runtime.read(f"runs/{run}/diff", **{"from": start, "to": end})["changes"]
        assert same(patched(views[start], changes), views[end])
    parts = ("/state", "/status", "/usage", "/calls/0/status", "/calls", "/messages/0", "/messages")
    for path in ("/state" + data.draw(places), *parts):
        values = [pointers.resolve(view, path) for view in views]
        writes = [(seq, values[seq]) for seq in range(len(views) - 1, 0, -1) if not same(values[seq - 1], values[seq])]
        blamed = runtime.read(f"runs/{run}/blame", path=path)
        moves = [each["seq"] for each in blamed["moves"] + blamed["writes"] if "from" in each]
        # Before a move or a copy, the value stood elsewhere.
        writes = [(seq, value) for seq, value in writes if seq > max(moves, default=0)]
        blamed = [each for each in blamed["writes"] if each["seq"] > max(moves, default=0)]
        assert same([[w["seq"], w["after"]] for w in blamed], [[s, None if v is MISSING else v] for s, v in writes])
    assert {(found["seq"], found["kind"]) for found in runtime.read(f"runs/{run}/findings")["findings"]} == set(
        findings
    )


def test_a_long_run_is_taken_up_from_its_snapshot_and_saved_memory(runtime):
    grow = [{"type": "x", "change": {"merge": {f"k{n % 50}": n}}} for n in range(2500)]
    runtime.append("r", {"type": "tool.called", "call_id": 1, "tool": "slow"}, *grow)
    fold_cache.forget()

    runtime.append("r", {"type": "tool.result", "call_id": 1, "ok": True, "change": {"revert_to": 1234}})

    assert SavedFoldState.objects.count() == 1
    assert Snapshot.objects.count() > 10
    assert runtime.read("runs/r/state") == plain_views("r")[0][-1] | {"seq": 2502}
    assert runtime.read("runs/r/state", path="/calls/0/status")["value"] == "ok"


def test_snapshots_stay_smaller_than_the_log_while_the_state_grows(runtime):
    add = [{"type": "x", "change": {"merge": {str(n): f"{n * 7919:x}" * 40}}} for n in range(2000)]
    runtime.append("r", *add)
    assert sum(len(snapshot.state) for snapshot in Snapshot.objects.all()) < len(json.dumps(add))


def test_a_refused_batch_leaves_no_trace_in_the_cached_fold(runtime):
    runtime.append("r", {"type": "x", "change": {"merge": {"n": 1}}})
    doomed = [{"type": "message", "change": {"merge": {"n": 2}}}, {"type": "approval.requested", "id": "a"}]
    assert runtime.post("runs/r/events", doomed).status_code == 422

    runtime.append("r", {"type": "message", "change": {"patch": [{"op": "test", "path": "/n", "value": 1}]}})

    assert runtime.read("runs/r/diff")["changes"] == [
        {"op": "add", "path": "/messages/0", "after": {"role": None, "content": None}}
    ]
    assert runtime.read("runs/r/findings")["findings"] == []


def test_blame_counts_writes_to_a_parent_and_pages(runtime):
    for actor, change in [
        ("a", {"snapshot": {"order": {"total": 1}}}),
        ("b", {"merge": {"order": {"note": "x"}}}),
        ("c", {"patch": [{"op": "replace", "path": "/order", "value": {"total": 2}}]}),
    ]:
        runtime.append("r", {"type": "x", "actor": actor, "change": change})

    newest = runtime.read("runs/r/blame", path="/state/order/total", limit=1)
    older = runtime.read("runs/r/blame", path="/state/order/total", at=newest["next"])

    found = [(write["actor"], write["before"], write["after"]) for write in newest["writes"] + older["writes"]]
    assert found == [("c", 1, 2), ("a", None, 1)]


def test_a_fork_names_its_origin_and_leaves_the_original(runtime):
    runtime.append("r", *[{"id": n, "type": "x", "change": {"merge": {"n": n}}} for n in range(3)])
    original = runtime.records("r")

    runtime.send("runs/r/fork", {"at": 2, "run": "f", "change": {"merge": {"m": 0}}})

    copies = runtime.records("f")
    assert [copy["origin"] for copy in copies[:2]] == [
        {key: record[key] for key in ("run", "seq", "hash", "by")} for record in original[:2]
    ]
    assert (copies[2]["type"], runtime.read("runs/f/state")["state"]) == ("console.forked", {"n": 1, "m": 0})
    assert runtime.records("r") == original
    assert refusal(runtime.post("runs/r/fork", {"at": 1, "run": "f"})) == (409, "conflict")
    assert refusal(runtime.post("runs/r/fork", {"at": 4, "run": "g"})) == (422, "bad_seq")
    assert refusal(runtime.post("runs/r/fork", {"at": 1, "run": "g", "change": {"revert_to": 2}})) == (
        422,
        "bad_change",
    )
    assert runtime.get("runs/g").status_code == 404


@pytest.mark.parametrize(
    ("text", "seqs"),
    [
        ("refund", [3, 1]),
        ("DAMAGED refu", [1]),
        ("sao paulo", [2]),
        ("返金", [2]),
        ("damaged paulo", []),
        ('"refund" OR NOT* & (x:', []),
        ("'\0", []),
    ],
)
def test_search_lands_on_records_and_takes_nothing_as_syntax(project, runtime, outsider, text, seqs):
    contents = ["Refund the\ndamaged kettle", "São Paulo 返金済み", "refunded"]
    runtime.append("r", *[{"type": "message", "content": content} for content in contents])
    outsider.append("theirs", {"type": "message", "content": "refund"})

    assert [record.seq for record in search_query.find(project, text, 9) if record.run != "~project"] == seqs
    assert [record.seq for record in search_query.find(project, text, 9, run=Run.objects.get(slug="r"))] == seqs
