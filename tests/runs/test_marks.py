"""What is found through the index of marks equals what a walk through all of a run's entries finds."""

import random
from itertools import pairwise

import pytest

from runs.core.timeline import marks
from runs.core.timeline.filters import TimelineFilters
from runs.models import MarkedRange, Run
from runs.store import entries, marked_entries, timeline_query, writer
from runs.store.refold import rebuild

FILTERS = [
    *(TimelineFilters(kind=kind) for kind in ("tool", "message", "model", "approval", "step")),
    TimelineFilters(actor="rare"),
    TimelineFilters(actor="common"),
    TimelineFilters(tool="rare"),
    TimelineFilters(changed=True),
    TimelineFilters(kind="tool", actor="common", tool="common"),
]


def events(dice, count):
    """Own events, and spans whose times are in no order."""
    for number in range(count):
        name, call = dice.choices(["common", "rare"], [30, 1])[0], f"c{dice.randrange(300)}"
        kind = dice.choice(["tool.called", "tool.result", "message", "model.responded", "step.started", "x"])
        event = {"type": kind, "actor": name, "time": 1772357400 + number, "correlation_id": call}
        event["data"] = {"tool": name, "content": "hello"}
        if dice.random() < 0.3:
            event["time"] = 1772357400 + dice.randrange(count)
            event["data"]["span"] = {"trace": "t", "id": f"s{number}"}
        if dice.random() < 0.02:
            event["change"] = {"merge": {"n": number}}
        yield event


@pytest.fixture
def run(runtime, monkeypatch):
    """Its second batch is a long write, which on SQLite sends its rows on in many parts."""
    monkeypatch.setattr(writer, "_MOST_HELD", 100_000)
    made = list(events(random.Random(0), 1400))
    # Calls that a model's span announces, and that move to their own span's time: within a batch, and across batches.
    for number, (announced, ran) in enumerate([(10, 290), (20, 1000), (295, 1300), (400, 1200), (600, 1390)]):
        call = {"correlation_id": f"moved{number}", "actor": "rare"}
        data = {"tool": "rare", "args": {"n": number}, "span": {"trace": "t", "id": f"model{number}"}}
        made[announced] = call | {"type": "tool.called", "time": 1772358000, "data": data | {"seen_in": "request"}}
        data = data | {"span": {"trace": "t", "id": f"tool{number}"}}
        made[ran] = call | {"type": "tool.result", "time": 1772350000 + 5000 * number, "data": data}
    for start, end in pairwise((0, 300, 1350, 1400)):
        runtime.append("r", *made[start:end])
    return Run.objects.get(slug="r")


def test_filters_and_tabs(run, monkeypatch):
    everything = entries.where(run, "seq > 0 ORDER BY seq DESC")
    cases = [(filters, near) for filters in FILTERS for near in (None, *everything[::233])]
    indexed = [timeline_query.around(run, filters, None, None, near, 12) for filters, near in cases]
    monkeypatch.setattr(marks, "of_filters", lambda filters: [])
    assert indexed == [timeline_query.around(run, filters, None, None, near, 12) for filters, near in cases]

    for at in (3, 256, 257, 900, 1400):
        rows = [entry for entry in everything if entry.seq <= at]
        own = [entry for entry in rows if not entry.duplicate_of]
        turns = [each for each in rows if each.message is not None or (each.type == "tool.called" and each in own)]
        begun = [each for each in own if each.type in ("tool.called", "step.started")]
        unended = [each for each in begun if not each.end_seq or each.end_seq > at]
        ended = [
            each
            for each in own
            if (each.type == "tool.called" and each not in unended)
            or (each.type == "tool.result" and not each.begin_seq)
        ]
        assert marked_entries.messages_and_calls(run, at, 300) == turns[:300]
        assert marked_entries.ended_calls(run, at, at, 100) == ended[:100]
        assert entries.open_operations(run, at, 200) == unended[:200]


def test_the_index_does_not_depend_on_how_records_were_batched(run):
    stored = sorted(MarkedRange.objects.values_list())
    assert entries.at(run, [21])[21].sort_time == 1772355000 * 10**6
    rebuild(run)
    assert sorted(MarkedRange.objects.values_list()) == stored != []
