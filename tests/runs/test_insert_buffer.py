"""Rows that are inserted late belong to the transaction like any other."""

import pytest
from django.db import IntegrityError

from runs import log
from runs.core.events.event import normalise
from runs.core.search.blocks import BLOCK_RECORDS
from runs.models import Entry, Facet, Run, StoredRecord
from runs.store.refold import rebuild

pytestmark = pytest.mark.django_db(transaction=True)

COUNT = 3 * BLOCK_RECORDS + 5


def calls(count):
    """Every call comes before any result, so in short batches most results end a row that is stored."""
    kinds = ["tool.called"] * (count // 2) + ["tool.result"] * (count - count // 2)
    return [
        {
            "type": kind,
            "correlation_id": f"c{number % (count // 2)}",
            "actor": "one",
            "change": {"merge": {"n": number}},
        }
        for number, kind in enumerate(kinds)
    ]


def incoming(raws):
    return [log.Incoming(normalise(raw)) for raw in raws]


def entries(slug):
    return list(
        Entry.objects.filter(run__slug=slug).order_by("seq").values_list("seq", "end_seq", "outcome", "summary")
    )


def test_a_long_batch_is_stored_as_short_ones_are(runtime):
    batch = [*calls(COUNT), {"type": "state.changed", "change": {"revert_to": 200}}]

    runtime.append("long", *batch)
    for start in range(0, len(batch), 100):
        runtime.append("short", *batch[start : start + 100])

    assert entries("long") == entries("short")
    assert len(entries("long")) == COUNT + 1
    assert runtime.read("runs/long/state")["state"] == {"n": 199}


def test_a_query_in_the_transaction_finds_the_rows_that_were_buffered(project):
    with log.writing(project, "test") as transaction:
        transaction.open("r").append(incoming(calls(COUNT)))

        assert StoredRecord.objects.count() == COUNT


def test_a_refusal_late_in_a_long_batch_leaves_nothing(runtime):
    before = [model.objects.count() for model in (StoredRecord, Entry, Run)]

    refused = runtime.post("runs/r/events", [*calls(COUNT), {"type": "approval.cancelled", "data": {"approval": "x"}}])

    assert refused.status_code == 404
    assert [model.objects.count() for model in (StoredRecord, Entry, Run)] == before


def test_an_insert_that_fails_after_it_was_buffered_fails_the_append(runtime, project):
    runtime.append("r", {"type": "message"})
    run = Run.objects.get(slug="r")
    StoredRecord.objects.create(run=run, seq=50, line="in the way")

    with pytest.raises(IntegrityError):
        log.append(project, "r", incoming(calls(COUNT)), by="test")

    assert sorted(run.records.values_list("seq", flat=True)) == [1, 50]


def test_awkward_and_large_values_are_buffered_whole(runtime):
    texts = ['\0 \\u0000 "\\" \u2028 😀 %s', "null", "x " * 5_000_000]
    batch = [
        {"type": "message", "id": f"{n}\0", "actor": texts[n % 2], "data": {"content": texts[0]}} for n in range(COUNT)
    ]
    batch[200]["data"] = {"content": texts[2]}

    runtime.append("r", *batch)

    assert [{key: record[key] for key in batch[0]} for record in runtime.records("r")] == batch
    assert Entry.objects.filter(actor="null", step=None).count() == COUNT // 2


def test_a_facet_outlives_a_refused_append_and_a_rebuild(runtime):
    said = {"type": "message", "actor": "two"}
    runtime.append("r", {"type": "message", "actor": "one"})
    runtime.post("runs/r/events", [*[said] * COUNT, {"type": "approval.cancelled", "data": {"approval": "x"}}])

    runtime.append("r", said)
    appended = set(Facet.objects.values_list("value", flat=True))
    rebuild(Run.objects.get(slug="r"))

    assert appended == set(Facet.objects.values_list("value", flat=True)) == {"one", "two"}
