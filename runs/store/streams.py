"""One query whose rows are made as they are read, so that a reader who stops early pays for no more."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any

from django.db import connection, transaction

from runs.store.database import is_sqlite

_ROWS_A_TRIP = 16  # Few, since one row may hold megabytes.


@contextmanager
def stream(sql: str, parameters: Sequence[Any] | Mapping[str, Any]) -> Iterator[Iterator[Any]]:
    if is_sqlite():
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            yield iter(cursor.fetchone, None)
        return
    # Outside a transaction, PostgreSQL would work the whole result out at once.
    with nullcontext() if connection.in_atomic_block else transaction.atomic(), connection.chunked_cursor() as cursor:
        cursor.execute(sql, parameters)
        yield chain.from_iterable(iter(lambda: cursor.fetchmany(_ROWS_A_TRIP), []))
