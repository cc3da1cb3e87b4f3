"""On SQLite a long batch, a fork or a removal is many short transactions. No part of one is ever seen."""

import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import call_command
from django.db import connection

from accounts import clock
from approvals import services
from approvals.models import ApprovalRow
from runs import log
from runs.core.events.event import Event
from runs.core.problems import unavailable
from runs.models import Entry, HiddenRows, Run, SearchBlock, Snapshot, StoredRecord
from runs.store import database, hidden, record_lines, write_queue, writer
from runs.upkeep import retention
from tests.support.api import refusal
from tests.support.servers import eventually

pytestmark = pytest.mark.django_db(transaction=True)

CALL = {"type": "tool.called", "correlation_id": "open", "data": {"tool": "lookup"}}
RESULT = {"type": "tool.result", "correlation_id": "open", "data": {"ok": False}}


def batch(word, count=1200):
    steps = [
        {"id": f"{word}{n}", "type": "tool.called", "data": {"tool": word}, "change": {"snapshot": {"n": n}}}
        for n in range(count)
    ]
    return [RESULT, {"id": f"ask-{word}", "type": "approval.requested", "data": {"tool": word}}, *steps]


def seen(person, run):
    """All that is shown of a run, and of the project."""
    routes = ["runs", "search?q=zebra", "approvals", "audit.csv?tool=zebra"]
    routes += [f"runs/{run}/{route}" for route in ("events", "state", "blame?path=/state/n", "log.jsonl")]
    replies = [person.get(route.partition("?")[0], **query_of(route)) for route in routes]
    assert {reply.status_code for reply in replies[:4]} == {200}
    pages = [
        person.pages.get(f"/p/default/{route}") for route in ("audit/?type=tool.called", "overview/", f"runs/{run}/")
    ]
    assert {page.status_code for page in pages[:2]} == {200}
    return [reply.getvalue() for reply in replies], [b"zebra" in page.getvalue() for page in pages]


def query_of(route):
    return dict(pair.split("=") for pair in route.partition("?")[2].split("&") if pair)


def rows():
    return [model.objects.count() for model in (Run, StoredRecord, Entry, Snapshot, SearchBlock, HiddenRows)]


@pytest.fixture
def halfway(monkeypatch):
    """`halfway(look)` has another thread call `look` once, when a long write has stored many of its rows."""
    if not database.is_sqlite():
        pytest.skip("PostgreSQL has many writers, so there a long write is one transaction")
    spill, found = writer.Writer.spill, []

    def arrange(look):
        def closing():
            try:
                assert HiddenRows.objects.count() == 1
                return look()
            finally:
                connection.close()

        def spill_and_look(self):
            spill(self)
            monkeypatch.undo()
            with ThreadPoolExecutor(1) as thread:
                found.append(thread.submit(closing).result())

        monkeypatch.setattr(writer.Writer, "spill", spill_and_look)
        return found

    return arrange


@pytest.mark.once
@pytest.mark.parametrize("run", ["old", "new"])
def test_a_long_batch_shows_nowhere_until_all_of_it_does(runtime, admin, halfway, run):
    runtime.append("old", CALL | {"change": {"snapshot": {"n": -1}}})
    before = seen(admin, run)
    during = halfway(lambda: (StoredRecord.objects.count(), seen(admin, run), call_command("verify")))

    runtime.append(run, *batch("zebra"))

    assert during[0][0] > 1000
    assert during[0][1] == before
    assert all(seen(admin, run)[1][::2])
    assert all(b"zebra" in reply for reply in seen(admin, run)[0][1:5])
    assert runtime.read(f"runs/{run}/state")["state"] == {"n": 1199}
    call_command("verify")


@pytest.mark.once
def test_a_decision_is_taken_in_the_middle_of_a_fork_that_nobody_sees_yet(runtime, approver, halfway):
    runtime.append("big", *batch("horse"))
    approval = runtime.ask("other", "a", tool="refund")
    during = halfway(lambda: (approver.decide(approval).status_code, runtime.get("runs/copy").status_code))

    runtime.send("runs/big/fork", {"run": "copy"})

    assert during == [(200, 404)]
    assert runtime.read("runs/copy")["last_seq"] == runtime.read("runs/big")["last_seq"] + 1


@pytest.mark.once
def test_another_write_to_the_same_run_waits_for_a_long_one(runtime, halfway):
    def append():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(database, "LOCK_SECONDS", 0.1)
            return refusal(runtime.post("runs/new/events", CALL))

    during = halfway(append)
    runtime.append("new", *batch("zebra"))

    assert during == [(503, "unavailable")]
    assert runtime.append("new", CALL)["last_seq"] == 1203


@pytest.mark.parametrize("run", ["old", "new"])
@pytest.mark.parametrize(
    ("last", "status"), [({"type": 7}, 422), ({"id": "zebra0", "type": "other"}, 409)], ids=["malformed", "conflict"]
)
def test_a_long_batch_whose_last_event_is_refused_leaves_nothing(runtime, run, last, status):
    runtime.append("old", CALL)
    before = rows()

    assert runtime.post(f"runs/{run}/events", [*batch("zebra"), last]).status_code == status

    assert rows() == before
    assert runtime.append(run, *batch("zebra"))["appended"] == 1202
    call_command("verify")


@pytest.mark.once
def test_a_long_batch_that_fails_halfway_says_that_nothing_was_stored(runtime, halfway):
    def fail():
        raise unavailable()

    halfway(fail)

    assert refusal(runtime.post("runs/r/events", batch("zebra"))) == (503, "unavailable")


@pytest.mark.once
def test_requests_go_on_expiring_beside_a_long_batch(runtime, halfway):
    for run in ("held", "other"):
        runtime.ask(run, "a", tool="refund")

    def sweep():
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(clock, "now", lambda: datetime.now(UTC) + timedelta(days=400))
            services.sweep()
        return list(ApprovalRow.objects.order_by("pk").values_list("status", flat=True))

    during = halfway(sweep)
    runtime.append("held", *batch("zebra"))

    assert during == [["pending", "expired"]]


def test_a_long_batch_can_revert_to_its_own_steps_and_be_sent_again(runtime):
    events = [*batch("zebra")[2:], {"id": "back", "type": "undo", "change": {"revert_to": 1100}}]

    assert runtime.append("r", *events, expect_seq=0)["appended"] == 1201
    assert runtime.append("r", *events, expect_seq=0)["duplicates"] == 1201
    assert runtime.read("runs/r/state")["state"] == {"n": 1099}


def test_a_removal_that_is_cut_short_shows_nothing_and_is_finished_later(runtime, admin, monkeypatch):
    runtime.append("big", *batch("zebra"), {"type": "run.completed"})
    run = Run.objects.get(slug="big")
    with monkeypatch.context() as patch:
        patch.setattr(hidden, "delete_garbage", hidden.delete_some)
        assert retention.remove(run, archive=False, by="test").is_removed

    replies, pages = seen(admin, "big")
    assert StoredRecord.objects.filter(run_id=run.pk).exists()
    assert not any(pages)
    assert not any(b"zebra" in reply for reply in replies)
    call_command("verify")

    hidden.delete_garbage()
    assert not any(model.objects.filter(run_id=run.pk).exists() for model in (*hidden.LARGE_TABLES, HiddenRows))


def test_a_fork_whose_source_is_removed_halfway_is_refused(runtime, monkeypatch):
    runtime.append("big", *batch("zebra"), {"type": "run.completed"})
    copy = writer.Writer.copy

    def copy_and_lose_the_rest(self, originals):
        StoredRecord.objects.filter(run__slug="big", seq__gt=1100).delete()
        return copy(self, originals)

    monkeypatch.setattr(record_lines, "PAGE_ROWS", 16)
    monkeypatch.setattr(writer.Writer, "copy", copy_and_lose_the_rest)

    assert refusal(runtime.post("runs/big/fork", {"run": "copy"})) == (410, "gone")
    assert runtime.get("runs/copy").status_code == 404


@pytest.mark.once
def test_what_an_interrupted_write_left_is_cleared_by_the_next_one(runtime, project):
    runtime.append("r", CALL)
    with suppress(KeyboardInterrupt), log.writing_one(project, "test", "r", is_long=True) as long:
        long.add(Event(type="lost", data={}))
        long.spill()
        raise KeyboardInterrupt

    runtime.append("r", RESULT)

    assert [record["type"] for record in runtime.records("r")] == ["tool.called", "tool.result"]
    call_command("verify")


@pytest.mark.once
def test_urgent_writers_go_first_and_the_others_in_their_order():
    queue, order, threads = write_queue.WriteQueue(), [], []

    def write(name):
        write_queue.is_urgent.set(name.startswith("decision"))
        assert queue.acquire(20)
        order.append(name)
        queue.release()

    queue.acquire(0)
    assert not queue.acquire(0)
    for name in ("batch 1", "decision 1", "batch 2", "decision 2"):
        threads.append(threading.Thread(target=write, args=[name]))
        threads[-1].start()
        eventually(lambda: len(queue._waiting) == len(threads))
    queue.release()
    for thread in threads:
        thread.join()

    assert order == ["decision 1", "decision 2", "batch 1", "batch 2"]
