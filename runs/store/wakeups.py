"""Wake-ups: after a commit, this process and every other one learn which topics have changed.

A wake-up carries no data. Readers read again from their own cursor, so one that is lost only delays them.
"""

import secrets
import selectors
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial

from django.db import connection, transaction

from runs.models import PROJECT_LOG, Run
from runs.store import database, outages

# The topics of a project, besides `run_topic`. Every reader gets ACCESS, and then checks its own access again.
RUNS, APPROVALS, ACCESS = "runs", "approvals", "access"
Wakeup = tuple[int, set[str]]  # A project's id, and its topics that changed.

# Each is called with the two parts of a `Wakeup` after a commit in this process.
listeners: list[Callable[[int, set[str]], None]] = []

_CHANNEL = "foldline"
_process = secrets.token_hex(4)
_POLL_SECONDS = 0.05
_LOOK_BACK = 5_000_000  # A writer reads the clock before it commits, so its `updated` can be older than the last poll.
# A request may have changed if its run is paused or waiting, or if one of the run's latest records is about it.
_RECENT = """
    SELECT id, last_seq, project_id, slug, status IN ('waiting', 'paused') OR EXISTS (
        SELECT 1 FROM runs_entry WHERE run_id = run.id AND seq > last_seq - 20 AND approval IS NOT NULL
    ) FROM runs_run run WHERE updated >= %s
"""
# The last seq that this process wrote to each run, so that `poll_sqlite` does not wake its readers a second time.
# Each poll empties it, and a process that does not poll leaves it empty.
_own_writes: dict[int, int] = {}
_is_polling = threading.Event()


def run_topic(slug: str) -> str:
    return f"run:{slug}"


def topics_of(slug: str) -> set[str]:
    return set() if slug == PROJECT_LOG else {RUNS, run_topic(slug)}


def announce(run: Run, extra: set[str]) -> None:
    """Wake the readers of `run` and of the `extra` topics. Call it in the transaction: a rollback wakes nobody."""
    topics = topics_of(run.slug) | extra
    if not database.is_sqlite():
        database.fetch("SELECT pg_notify(%s, %s)", [_CHANNEL, " ".join([_process, str(run.project_id), *topics])])
    # The poll skips a run that ends as written here, even if another process revoked a key just before.
    elif _is_polling.is_set() and (run.slug != PROJECT_LOG or ACCESS in topics):
        transaction.on_commit(partial(_own_writes.__setitem__, run.pk, run.last_seq))
    for listener in listeners:
        transaction.on_commit(partial(listener, run.project_id, topics))


def poll_sqlite() -> Iterator[Wakeup]:
    """Yield what other processes write, for ever. It queries only when the database's version has moved."""
    _is_polling.set()
    seen, version = dict[int, int](), None
    while True:
        if version != (version := database.fetch("PRAGMA data_version", [])):
            own = {pk: _own_writes.pop(pk) for pk in list(_own_writes)}
            rows = database.fetch(_RECENT, [time.time_ns() // 1000 - _LOOK_BACK])
            for pk, last_seq, project_id, slug, has_approvals in rows:
                if last_seq not in (own.get(pk), _own_writes.get(pk), seen.get(pk)):
                    # The run's row does not say what was written to the project log, so readers check their access.
                    extra = {ACCESS} if slug == PROJECT_LOG else {APPROVALS} if has_approvals else set()
                    yield project_id, topics_of(slug) | extra
            seen = {pk: last_seq for pk, last_seq, *_ in rows}
        time.sleep(_POLL_SECONDS)


def listen_postgresql(on_connected: Callable[[], None], on_alive: Callable[[], None]) -> Iterator[Wakeup]:
    """Yield what other processes write, until the connection fails or goes silent."""
    from runs.store.postgres import seconds, watchdog  # Imported late, since SQLite has no use for psycopg.
    from runs.store.postgres.link import Link

    watchdog.start(connection.get_connection_params)
    with (
        Link.connect(**connection.get_connection_params()) as listener,
        listener.within(2 * seconds.ANSWER),
        selectors.DefaultSelector() as selector,
    ):
        listener.execute(f"LISTEN {_CHANNEL}")
        selector.register(listener.fileno(), selectors.EVENT_READ)
        on_connected()
        while True:
            if selector.select(seconds.ANSWER):
                listener.pgconn.consume_input()
            else:
                listener.ping()
            on_alive()
            while notice := listener.pgconn.notifies():
                process, project_id, *topics = notice.extra.decode().split(" ")
                if process != _process:
                    yield int(project_id), set(topics)


def _hear_own_notices() -> None:
    """Take a new name. A commit that this process gave up on may yet happen, and its notice must wake us too."""
    global _process
    _process = secrets.token_hex(4)


outages.on_unknown_commit.append(_hear_own_notices)
