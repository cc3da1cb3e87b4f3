"""Passes each wake-up to the sockets and long polls of this process that subscribe to it."""

import asyncio
import random
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from enum import IntEnum

from runs.live.threads import first_of, wait_for_low_priority_slot
from runs.store import database, outages, wakeups
from runs.store.wakeups import ACCESS, APPROVALS, RUNS

FALLBACK_SECONDS = 20.0  # Every 1 to 1.5 times this, a reader rereads and checks its access, woken or not.
# Every append changes the run list, so its readers are woken at most this often. With 100 pages open, waking
# them each time makes an append take 70% more CPU.
_RUN_LIST_SECONDS = 0.5
# Seconds between two turns after an approval changes. With 100 pages open, a decision otherwise takes 35 ms and not 23.
_HEAD_START = 0.02


class Turn(IntEnum):
    """Who hears of an approval first. A turn that has no reader takes no time."""

    RUNTIME = 0
    INBOX = 1  # Its card must be read and rendered, which would compete with telling all the other pages.
    PAGE = 2


class Subscription:
    def __init__(self, topics: Iterable[str], *, turn: Turn = Turn.RUNTIME) -> None:
        self.topics, self.turn = {*topics, ACCESS}, turn
        self._pending: set[str] = set()
        self._event = asyncio.Event()
        self.loop = asyncio.get_running_loop()
        self._run_list_due = 0.0
        self._schedule_recheck()

    def _schedule_recheck(self) -> None:
        """Start the fallback timer, with jitter so that readers do not all poll at once."""
        self._timer = self.loop.call_later(FALLBACK_SECONDS * random.uniform(1, 1.5), self._recheck)

    def _recheck(self) -> None:
        self.notify(None)
        self._schedule_recheck()

    def close(self) -> None:
        self._timer.cancel()

    def notify(self, topics: set[str] | None) -> None:
        """Wake the reader for these topics. None means every topic."""
        topics, now = self.topics if topics is None else topics & self.topics, self.loop.time()
        self._pending |= topics
        if topics != {RUNS}:
            self._event.set()
        elif self._run_list_due <= now:
            self._run_list_due = max(now, self._run_list_due + _RUN_LIST_SECONDS)
            self.loop.call_at(self._run_list_due, self._event.set)

    async def wait(self) -> set[str]:
        """Return the topics notified since the last call. The fallback timer notifies all, however busy the run is."""
        await self._event.wait()
        if self._pending == {ACCESS}:
            # All of a project's readers get ACCESS at once, so they queue, and any other wake-up ends the wait.
            # With 500 waiting, a decision just after a change of keys arrives in 60 ms, and not in 340 to 740.
            self._event.clear()
            await first_of(woken=self._event.wait(), slot=wait_for_low_priority_slot())
        self._event.clear()
        topics, self._pending = self._pending, set()
        return topics


_subscriptions: dict[tuple[int, str], set[Subscription]] = {}
_lock = threading.Lock()
stopping = threading.Event()


@contextmanager
def subscribe(project_id: int, *topics: str, turn: Turn = Turn.RUNTIME) -> Iterator[Subscription]:
    """Subscribe to topics. Do this before reading, so that no write is missed between the two."""
    subscription = Subscription(topics, turn=turn)
    keys = [(project_id, topic) for topic in subscription.topics]
    with _lock:
        for key in keys:
            _subscriptions.setdefault(key, set()).add(subscription)
    try:
        yield subscription
    finally:
        subscription.close()
        with _lock:
            for key in keys:
                _subscriptions[key].discard(subscription)
                if not _subscriptions[key]:
                    del _subscriptions[key]


def wake(project_id: int, topics: set[str]) -> None:
    with _lock:
        woken = {found for topic in topics for found in _subscriptions.get((project_id, topic), ())}
    _notify_from_thread(woken, topics)


def wake_all() -> None:
    with _lock:
        woken = {found for group in _subscriptions.values() for found in group}
    _notify_from_thread(woken, None)


def _notify_from_thread(woken: set[Subscription], topics: set[str] | None) -> None:
    """Make one call to the event loop for all. With 100 pages open, a call each makes an append take 25% more CPU."""
    for loop in {subscription.loop for subscription in woken}:
        with suppress(RuntimeError):  # The loop has closed.
            loop.call_soon_threadsafe(_in_turns, [each for each in woken if each.loop is loop], topics)


def _in_turns(woken: list[Subscription], topics: set[str] | None) -> None:
    if not topics or APPROVALS not in topics:
        _notify_all(sorted(woken, key=lambda each: each.turn), topics)
        return
    first = min(each.turn for each in woken)
    _notify_all([each for each in woken if each.turn == first], topics)
    if later := [each for each in woken if each.turn != first]:
        asyncio.get_running_loop().call_later(_HEAD_START, _in_turns, later, topics)


def _notify_all(woken: list[Subscription], topics: set[str] | None) -> None:
    for subscription in woken:
        subscription.notify(topics)


def stop() -> None:
    """Make every reader finish, because the server is about to exit."""
    stopping.set()
    wake_all()


def waiters() -> int:
    """The number of open sockets and long polls."""
    with _lock:
        return sum(len(group) for (_, topic), group in _subscriptions.items() if topic == ACCESS)


def follow_other_processes(on_alive: Callable[[], None]) -> None:
    """A background job: pass on the wake-ups of other servers and of commands."""
    # After a new connection every reader is woken, since wake-ups may have been missed without one.
    heard = wakeups.poll_sqlite() if database.is_sqlite() else wakeups.listen_postgresql(wake_all, on_alive)
    for project_id, topics in heard:
        wake(project_id, topics)


wakeups.listeners.append(wake)
outages.on_unknown_commit.append(wake_all)
