"""The few things that SQLite and PostgreSQL do differently."""

import fcntl
import math
import os
import sqlite3
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

from django.conf import settings
from django.db import DatabaseError, InterfaceError, OperationalError, connection, transaction
from django.db.models import Model

from runs.core.problems import Problem

_PATIENCE = 10  # Seconds that a writer waits for its turn.
_MOST_ROWS = 128
_FEWEST_COPIED = 4
RETRY_SECONDS = 0.001
_sqlite_turn = threading.Lock()


def is_sqlite() -> bool:
    return connection.vendor == "sqlite"


def is_outage(error: Exception) -> bool:
    """Whether storage is busy, full or down, as opposed to asked for something wrong."""
    return isinstance(error, OperationalError | InterfaceError) or type(error) is DatabaseError


def unavailable() -> Problem:
    return Problem("unavailable", "Storage is busy or down, and nothing was changed. Try again shortly.", status=503)


@contextmanager
def write_transaction() -> Iterator[None]:
    """SQLite has one writer, and the others sleep ever longer until they happen to find it free.

    A decision could then miss every gap in an import. So threads queue on a lock, and processes on the data folder.
    """
    with _turn() if is_sqlite() and not connection.in_atomic_block else nullcontext(), transaction.atomic():
        if not is_sqlite():
            with connection.cursor() as cursor:
                cursor.execute(f"SET LOCAL lock_timeout = '{_PATIENCE}s'")
        yield


@contextmanager
def _turn() -> Iterator[None]:
    deadline = time.monotonic() + _PATIENCE
    with ExitStack() as held:
        if not _sqlite_turn.acquire(timeout=_PATIENCE):
            raise unavailable()
        held.callback(_sqlite_turn.release)
        folder = os.open(settings.FOLDLINE_DATA, os.O_RDONLY)
        held.callback(os.close, folder)
        while not _try_lock(folder):
            if time.monotonic() > deadline:
                raise unavailable()
            time.sleep(RETRY_SECONDS)
        held.callback(fcntl.flock, folder, fcntl.LOCK_UN)
        yield


def _try_lock(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        return not isinstance(error, BlockingIOError)  # Where folders cannot be locked, SQLite's own lock must do.
    return True


class Table(NamedTuple):
    """Where rows of plain values go. Model instances would cost several times what the database does."""

    model: type[Model]
    columns: tuple[str, ...]
    if_new: bool = False  # Pass over a row whose key is taken.

    @property
    def target(self) -> str:
        return f"""{self.model._meta.db_table} ("{'", "'.join(self.columns)}")"""


def insert(table: Table, rows: Sequence[Sequence[Any]]) -> None:
    with connection.cursor(), connection.wrap_database_errors:
        insert_through(connection.connection, table, rows)


def insert_through(link: Any, table: Table, rows: Sequence[Sequence[Any]]) -> None:
    """`link` is the driver's own connection, which unlike Django's may be used from another thread."""
    is_postgresql = not isinstance(link, sqlite3.Connection)
    if is_postgresql and len(rows) >= _FEWEST_COPIED and not table.if_new:
        with link.cursor() as cursor, cursor.copy(f"COPY {table.target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
        return
    # `executemany` would give up the interpreter for each row, and wait for it again behind any busy thread.
    # Powers of two keep the statements few enough to stay prepared.
    # SQLite stores NaN as NULL. sqlite3 would search each None for an adapter, which doubles the cost of an entry.
    start, null = 0, None if is_postgresql else math.nan
    while start < len(rows):
        count = min(1 << (len(rows) - start).bit_length() - 1, _MOST_ROWS)
        values = [null if value is None else value for row in rows[start : start + count] for value in row]
        link.execute(_insert_statement(table, count, is_postgresql), values)
        start += count


@cache
def _insert_statement(table: Table, rows: int, is_postgresql: bool) -> str:
    # A failure undoes the whole transaction, so SQLite need keep no journal with which to undo the statement alone.
    verb, mark = ("INSERT", "%s") if is_postgresql else ("INSERT OR FAIL", "?")
    row = f"({', '.join([mark] * len(table.columns))})"
    return f"{verb} INTO {table.target} VALUES {', '.join([row] * rows)}{' ON CONFLICT DO NOTHING' * table.if_new}"


def execute_many(sql: str, rows: Sequence[Sequence[Any]]) -> None:
    if rows:
        with connection.cursor() as cursor:
            cursor.executemany(sql, rows)


def fetch(sql: str, parameters: Sequence[Any]) -> list[Any]:
    with connection.cursor() as cursor:
        cursor.execute(sql, parameters)
        return list(cursor.fetchall())
