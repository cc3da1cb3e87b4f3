"""The order of work when many readers wait: a write goes before routine checks."""

import asyncio
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import combinations
from types import SimpleNamespace

import pytest

from accounts import services
from approvals import policies
from runs.live import hub, threads
from runs.store import wakeups
from tests.live import launcher
from tests.support.console import TWO_ABOVE_500
from tests.support.wire import GUARD, await_waiters

RUN = wakeups.run_topic("r")


@pytest.fixture(scope="module")
def server(seeded_site, tmp_path_factory):
    with launcher.serving(seeded_site, tmp_path_factory.mktemp("server"), launcher.NO_FALLBACK_TIMER) as server:
        yield server


@pytest.fixture(autouse=True)
def no_fallback_timer(monkeypatch):
    monkeypatch.setattr(hub, "FALLBACK_SECONDS", 3600)


def run_async(steps):
    asyncio.run(asyncio.wait_for(steps(), GUARD))


async def is_stuck(task):
    await asyncio.wait([task], timeout=0.05)
    return not task.done()


@contextmanager
def low_priority_pool_busy():
    released = threading.Event()
    for _ in range(threads.LOW_PRIORITY_THREADS):
        threads._low_priority_pool.submit(released.wait)
    try:
        yield
    finally:
        released.set()


def test_a_check_of_access_waits_its_turn_and_a_request_does_not():
    async def steps():
        with hub.subscribe(1, RUN) as reader:
            with low_priority_pool_busy():
                hub.wake(1, {wakeups.ACCESS})
                waiting = asyncio.ensure_future(reader.wait())
                assert await threads.in_pool(str.upper, "answered") == "ANSWERED"
                assert await is_stuck(waiting)
            assert await waiting == {wakeups.ACCESS}

    run_async(steps)


def test_a_write_ends_that_wait_and_is_returned_with_the_access_check():
    async def steps():
        with hub.subscribe(1, RUN) as reader, low_priority_pool_busy():
            hub.wake(1, {wakeups.ACCESS})
            waiting = asyncio.ensure_future(reader.wait())
            assert await is_stuck(waiting)
            hub.wake(1, {RUN})
            assert await waiting == {wakeups.ACCESS, RUN}

    run_async(steps)


@pytest.mark.parametrize(("first", "second"), list(combinations(hub.Turn, 2)))
def test_a_reader_is_held_back_only_while_one_with_an_earlier_turn_is_answered(monkeypatch, first, second):
    monkeypatch.setattr(hub, "_HEAD_START", 3600)

    async def steps():
        with hub.subscribe(1, RUN, turn=first) as runtime, hub.subscribe(1, wakeups.APPROVALS, turn=second) as page:
            hub.wake(1, {wakeups.run_topic("other"), wakeups.APPROVALS})
            assert await page.wait() == {wakeups.APPROVALS}

            hub.wake(1, {RUN, wakeups.APPROVALS})
            assert await runtime.wait() == {RUN}
            waiting = asyncio.ensure_future(page.wait())
            assert await is_stuck(waiting)

            monkeypatch.setattr(hub, "_HEAD_START", 0.01)
            hub.wake(1, {RUN, wakeups.APPROVALS})
            assert await waiting == {wakeups.APPROVALS}

    run_async(steps)


def test_a_burst_of_appends_wakes_a_run_list_once_and_then_at_intervals(monkeypatch):
    monkeypatch.setattr(hub, "_RUN_LIST_SECONDS", 3600)

    async def steps():
        with hub.subscribe(1, wakeups.RUNS, RUN) as page:
            page._run_list_due = -3600  # The loop's clock may start near zero.
            hub.wake(1, {wakeups.RUNS})
            assert await page.wait() == {wakeups.RUNS}
            hub.wake(1, {wakeups.RUNS})
            waiting = asyncio.ensure_future(page.wait())
            assert await is_stuck(waiting)
            hub.wake(1, {RUN})
            assert await waiting == {wakeups.RUNS, RUN}

    run_async(steps)


def test_with_every_wake_up_lost_the_fallback_timer_wakes_a_reader_repeatedly(monkeypatch):
    monkeypatch.setattr(hub, "FALLBACK_SECONDS", 0.01)

    async def steps():
        with hub.subscribe(1, RUN) as reader:
            assert [await reader.wait(), await reader.wait()] == [{wakeups.ACCESS, RUN}] * 2

    run_async(steps)


def test_only_a_change_to_members_or_keys_has_readers_check(project, monkeypatch, django_capture_on_commit_callbacks):
    topics = []
    monkeypatch.setattr(wakeups, "listeners", [lambda project_id, woken: topics.append(woken)])
    with django_capture_on_commit_callbacks(execute=True):
        policies.save(project, TWO_ABOVE_500, by="cli")
        services.add_member(project=project, name="new", role="viewer", by="cli")
    assert topics == [set(), {wakeups.ACCESS}]


@pytest.mark.once  # Only SQLite has this poll: PostgreSQL sends each commit's own topics.
def test_the_poll_skips_own_writes_and_forgets_them_but_hides_no_change_of_access(
    project, runtime, monkeypatch, django_capture_on_commit_callbacks
):
    def stop(seconds):
        raise InterruptedError

    monkeypatch.setattr(wakeups, "_is_polling", threading.Event())
    monkeypatch.setattr(wakeups, "time", SimpleNamespace(time_ns=lambda: 0, sleep=stop))
    with django_capture_on_commit_callbacks(execute=True):  # Nothing polls yet, so this is as another process's.
        services.add_member(project=project, name="new", role="viewer", by="cli")
    wakeups._is_polling.set()
    with django_capture_on_commit_callbacks(execute=True):
        policies.save(project, TWO_ABOVE_500, by="cli")
        runtime.append("own", {"type": "message"})
    assert len(wakeups._own_writes) == 1

    woken = []
    with pytest.raises(InterruptedError):
        woken.extend(topics for _, topics in wakeups.poll_sqlite())

    assert woken == [{wakeups.ACCESS}]
    assert wakeups._own_writes == {}


def test_many_polls_are_answered_whether_decided_or_out_of_time(server):
    api = server.api()
    decided, *others = [api.ask("crowd", f"a{number}", tool="refund") for number in range(3)]
    with ThreadPoolExecutor(61) as pool:
        patient = pool.submit(api.read, "runs/crowd/approvals/a0", wait=60)
        await_waiters(server, 1)
        hasty = [pool.submit(api.read, f"runs/crowd/approvals/{each['id']}", wait=0.5) for each in others * 30]
        server.api("approver").decide(decided)

        assert patient.result(GUARD)["status"] == "approved"
        assert [poll.result() for poll in hasty] == others * 30
    await_waiters(server, 0)
