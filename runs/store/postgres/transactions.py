"""The start of a write transaction, and what becomes of one whose server has vanished.

A live server's write transaction is never quiet for long, however busy it is, since the watchdog pings for it. So
PostgreSQL may end one that is quiet for `seconds.LOST`, and until then nobody need queue behind it.
"""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.db import connection

from runs.store.postgres import seconds

_MOST_PATIENT = 2  # Fewer than the threads that serve decisions.

# Foldline's sessions that have locked a run and are waiting for their server. A row changes when its session moves.
_HOLDERS = """
    SELECT pid, state_change, bytes_processed, state = 'active' FROM pg_stat_activity a
    LEFT JOIN pg_stat_progress_copy USING (pid)
    WHERE a.datname = current_database() AND usename = session_user AND backend_xid IS NOT NULL
        AND application_name = current_setting('application_name') AND wait_event IN ('ClientRead', 'ClientWrite')
        AND clock_timestamp() - state_change > interval '0.5s' AND EXISTS (
            SELECT FROM pg_locks WHERE pid = a.pid AND relation = 'runs_run'::regclass AND mode <> 'AccessShareLock'
        )
"""
_WAITERS = "SELECT pid, pg_blocking_pids(pid) FROM pg_stat_activity WHERE wait_event_type = 'Lock' ORDER BY xact_start"
_END = "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE pid = %s AND state_change = %s"

logger = logging.getLogger("foldline")
_manner: ContextVar[tuple[float | None, bool]] = ContextVar("manner", default=(None, False))
_first_seen: dict[tuple[Any, ...], float] = {}


@contextmanager
def waiting(*, at_most: float | None = None, is_patient: bool = False) -> Iterator[None]:
    """How the block's transactions wait for a lock. A patient one waits out a vanished server, as a person would."""
    token = _manner.set((at_most, is_patient))
    try:
        yield
    finally:
        _manner.reset(token)


def longest_wait(usual: float) -> float:
    return _manner.get()[0] or usual


def was_locked(error: Exception) -> bool:
    """Whether a statement gave up waiting for a lock, or was turned away by `free_lost_runs`."""
    return getattr(error.__cause__, "sqlstate", None) in ("55P03", "57014")


def begin_writing(lock_seconds: float) -> None:
    """In one statement: set the time-outs, read the clock, and get the id by which a lost COMMIT is looked up."""
    link = connection.connection
    link.is_patient = _manner.get()[1]
    columns = f"""pg_current_xact_id()::text,
        set_config('lock_timeout', '{longest_wait(lock_seconds) * 1000:.0f}', true),
        set_config('idle_in_transaction_session_timeout', '{seconds.LOST * 1000:.0f}', true)"""
    connection.validate_no_broken_transaction()
    with connection.wrap_database_errors:
        link.transaction_id = link.timed(columns)


def free_lost_runs() -> None:
    """A background job. It turns away the requests that wait for a vanished server, since each holds a thread.

    It also ends a session that was lost in the middle of a statement, such as a COPY. PostgreSQL does not call that
    idle, and would wait for ever.
    """
    if connection.vendor != "postgresql":
        return
    with connection.cursor() as cursor:
        cursor.execute(_HOLDERS)
        now, holders = time.monotonic(), cursor.fetchall()
        seen = {holder: _first_seen.get(holder, now - 0.5) for holder in holders}
        _first_seen.clear()
        _first_seen.update(seen)
        if suspects := {pid for (pid, *_), since in seen.items() if now - since > seconds.SUSPECT}:
            cursor.execute(_WAITERS)
            for pid in _to_turn_away(_behind(suspects, cursor.fetchall())):
                cursor.execute("SELECT pg_cancel_backend(%s)", [pid])
        for (pid, changed, _, is_in_statement), since in seen.items():
            if is_in_statement and now - since > seconds.LOST:
                logger.warning("A server vanished while it held a run. Its transaction is rolled back.")
                cursor.execute(_END, [pid, changed])


def _behind(holders: set[int], waiters: list[tuple[int, list[int]]]) -> list[int]:
    """The waiters that these sessions hold up, directly or through other waiters."""
    stuck = set(holders)
    while more := {pid for pid, blockers in waiters if pid not in stuck and stuck.intersection(blockers)}:
        stuck |= more
    return [pid for pid, _ in waiters if pid in stuck]


def _to_turn_away(stuck: list[int]) -> list[int]:
    from runs.store.postgres.link import shared  # Imported late, since SQLite has no use for psycopg.

    ours = {link.session.pid: link for link in shared.links() if link.session and link.transaction_id}
    patient = [pid for pid in stuck if pid in ours and ours[pid].is_patient][:_MOST_PATIENT]
    return [pid for pid in stuck if pid in ours and pid not in patient]
