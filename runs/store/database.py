"""Write transactions and raw queries, on either database."""

import fcntl
import os
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction

from runs.core.problems import unavailable
from runs.store.postgres.transactions import begin_writing
from runs.store.write_queue import WriteQueue

LOCK_SECONDS = 10  # Seconds that a writer waits for a lock.
_RETRY_SECONDS = 0.001
_thread_lock = WriteQueue()


def is_sqlite() -> bool:
    return connection.vendor == "sqlite"


def is_outage(error: Exception) -> bool:
    """Whether storage is busy, full or down, as opposed to asked for something wrong."""
    return isinstance(error, OperationalError | InterfaceError) or type(error) is DatabaseError


@contextmanager
def write_transaction() -> Iterator[None]:
    """A transaction that writes. On SQLite, writers queue for it: threads on a lock, processes on the data folder.

    SQLite's own waiters sleep ever longer until they happen to find it free.
    A decision could then miss every gap in an import.
    """
    must_queue = is_sqlite() and not connection.in_atomic_block
    with _sqlite_write_lock() if must_queue else nullcontext(), transaction.atomic():
        if not is_sqlite():
            begin_writing(LOCK_SECONDS)
        yield


@contextmanager
def _sqlite_write_lock() -> Iterator[None]:
    deadline = time.monotonic() + LOCK_SECONDS
    with ExitStack() as held:
        if not _thread_lock.acquire(timeout=LOCK_SECONDS):
            raise unavailable()
        held.callback(_thread_lock.release)
        # Whoever waits holds the turnstile, so that a process in a long job cannot take the folder twice in a row.
        with _locked(settings.FOLDLINE_DATA / "turnstile.lock", os.O_CREAT, deadline):
            held.enter_context(_locked(settings.FOLDLINE_DATA, 0, deadline))
        yield


@contextmanager
def _locked(path: Path, flags: int, deadline: float) -> Iterator[None]:
    file = os.open(path, os.O_RDONLY | flags, 0o644)
    try:
        while not _try_lock(file):
            if time.monotonic() > deadline:
                raise unavailable()
            time.sleep(_RETRY_SECONDS)
        yield
    finally:
        with suppress(OSError):
            fcntl.flock(file, fcntl.LOCK_UN)  # A child that is being started may hold a copy.
        os.close(file)


def _try_lock(file: int) -> bool:
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # Where files cannot be locked, SQLite's own lock must do.
    return True


def execute_many(sql: str, rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)


def fetch(sql: str, parameters: Sequence[Any]) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())


def fetch_among(sql: str, parameters: Sequence[Any], values: Sequence[Any]) -> Iterator[Any]:
    """The rows of `sql IN (values)`, for any number of values."""
    for start in range(0, len(values), 500):
        chunk = values[start : start + 500]
        yield from fetch(f"{sql} IN ({', '.join(['%s'] * len(chunk))})", [*parameters, *chunk])


def among(numbers: Iterable[int]) -> str:
    """Integers as an SQL list for `IN`. They are written out, so that no limit on parameters applies."""
    return f"({', '.join(f'{number:d}' for number in numbers) or 'NULL'})"
