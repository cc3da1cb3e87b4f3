"""A psycopg connection that knows its session on the database and how long it has heard nothing, and can be cut."""

import os
import socket
import threading
import time
import weakref
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from typing import Any, NamedTuple, Self

import psycopg
from psycopg.pq import TransactionStatus

from accounts import clock
from runs.store.postgres import seconds

# Both change when PostgreSQL restarts, or another machine takes over. A crash of one session changes only the second.
BOOT = "concat(extract(epoch FROM pg_postmaster_start_time()), ' ', extract(epoch FROM stats_reset))"
# The settings make PostgreSQL end the session of a machine that is gone, which may hold the lock for migrations.
_INTRODUCE = f"""
    SELECT pid, backend_start, {BOOT}, set_config('tcp_keepalives_idle', '10', false),
        set_config('tcp_keepalives_interval', '5', false), set_config('tcp_keepalives_count', '3', false)
    FROM pg_stat_get_activity(pg_backend_pid()), pg_stat_bgwriter
"""


class Session(NamedTuple):
    pid: int
    started: datetime  # Pids are used again.


class Shared:
    """What this process knows of its connections together."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self._links: weakref.WeakSet[Link] = weakref.WeakSet()
        # Seconds as the watchdog counts them. They stand still while this process does, which is not silence.
        self.time = 0.0
        self.last_silence = -1.0
        self._failures: tuple[float, float] | None = None  # The first and last failure to connect since any answer.

    def add(self, link: "Link") -> None:
        with self.lock:
            self._links.add(link)

    def links(self) -> list["Link"]:
        with self.lock:
            return [link for link in self._links if not link.closed]

    def note_failure(self) -> None:
        now = time.monotonic()
        self._failures = ((self._failures or (now, now))[0], now)

    def note_answer(self) -> None:
        self._failures = None

    def is_down(self) -> bool:
        failures, now = self._failures, time.monotonic()
        return failures is not None and now - failures[0] > seconds.DOWN and now - failures[1] < seconds.DOWN_REMEMBERED


shared = Shared()


class Link(psycopg.Connection[Any]):
    session: Session | None = None
    boot = ""
    transaction_id: str | None = None  # Of the write transaction that is open.
    is_patient = False  # See `transactions.waiting`.
    silent_since: float | None = None  # In `shared.time`. None unless it is waiting for the database.
    limit: float | None = None  # Seconds of silence after which it is cut, with no question asked.

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.opened_at, self.last_used = shared.time, time.monotonic()
        self._socket_lock, self._ping_lock = threading.Lock(), threading.Lock()
        shared.add(self)

    @classmethod
    def connect(cls, *arguments: Any, **options: Any) -> Self:
        link, options["autocommit"] = None, True
        try:
            link = super().connect(*arguments, **options)
            with link.within(2 * seconds.ANSWER):
                pid, started, link.boot, *_ = link.execute(_INTRODUCE).fetchall()[0]
        except psycopg.Error:
            shared.note_failure()
            if link:
                link.close()
            raise
        link.session = Session(pid, started)
        return link

    def wait(self, gen: Any, *arguments: Any, **options: Any) -> Any:
        """Every exchange with the database passes through here (psycopg 3.2 and 3.3)."""
        self.silent_since = shared.time
        try:
            return super().wait(self._noting_traffic(gen), *arguments, **options)
        finally:
            self.silent_since, self.last_used = None, time.monotonic()

    def _noting_traffic(self, exchange: Generator[Any, Any, Any]) -> Generator[Any, Any, Any]:
        try:
            wanted = next(exchange)
            while True:
                if ready := (yield wanted):
                    self.silent_since = shared.time
                wanted = exchange.send(ready)
        except StopIteration as end:
            if not self.closed:
                shared.note_answer()
            return end.value

    def silence(self) -> float:
        since = self.silent_since
        return 0 if since is None else shared.time - since

    @contextmanager
    def within(self, limit: float) -> Iterator[None]:
        self.limit = limit
        try:
            yield
        finally:
            self.limit = None

    def timed(self, columns: str = "NULL") -> Any:
        """Select `columns` and return the first. The database's time comes with them, and sets our clock."""
        asked = datetime.now(UTC)
        time_there, first, *_ = self.execute(f"SELECT clock_timestamp(), {columns}").fetchall()[0]
        clock.adjust(asked=asked, database=time_there, answered=datetime.now(UTC))
        return first

    def answers(self) -> bool:
        """Whether it is fit to be taken from the pool. Connections go silent together, so none older is tried."""
        if self.opened_at < shared.last_silence:
            return False
        try:
            with self.within(seconds.ANSWER):
                self.timed()
        except psycopg.Error:
            return False
        return True

    def ping(self) -> None:
        """Send an empty statement. It takes no snapshot, and leaves notifications where they are."""
        with self._ping_lock:
            self.silent_since = shared.time
            try:
                self.pgconn.exec_(b"")
            finally:
                self.silent_since, self.last_used = None, time.monotonic()

    def keep_transaction_alive(self) -> None:
        """Tell the database that the transaction's owner is busy, not gone. Another thread calls this."""
        if self.lock.acquire(blocking=False):
            try:
                with suppress(psycopg.Error):  # The owner meets the error at its next statement.
                    if self.pgconn.transaction_status == TransactionStatus.INTRANS:
                        self.ping()
            finally:
                self.lock.release()

    def cut(self) -> None:
        """Make the thread that waits on it fail. Only that thread may close it."""
        shared.last_silence = shared.time
        with self._socket_lock, suppress(OSError, psycopg.Error), socket.socket(fileno=os.dup(self.fileno())) as copy:
            copy.shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        with self._ping_lock, self._socket_lock:
            super().close()
