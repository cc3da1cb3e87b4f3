"""Streams a query's rows, so that a reader that stops early pays only for what it has read."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from itertools import chain
from typing import Any, Literal

from django.db import connection, transaction

from runs.store.database import is_sqlite

_ROWS_A_TRIP = 16  # Few, since one row may hold megabytes.


@contextmanager
def planner_hint(step: Literal["sort", "seqscan"], *, then_resets: bool = False) -> Iterator[None]:
    """A transaction in which PostgreSQL uses an index in place of a sort or a scan. On SQLite it does nothing.

    Its planner misjudges a run that has grown since it last looked, and what it costs to split a block into words.
    Inside another transaction the hint lasts to the end of that one, unless `then_resets` is set.
    """
    if is_sqlite():
        yield
        return
    with nullcontext() if connection.in_atomic_block else transaction.atomic():
        with connection.cursor() as cursor:
            # It would also spend longer compiling a long query than reading the few rows that are wanted.
            cursor.execute(f"SET LOCAL enable_{step} = off; SET LOCAL jit = off")
        yield
        if then_resets:
            with connection.cursor() as cursor:
                cursor.execute(f"SET LOCAL enable_{step} = DEFAULT")


@contextmanager
def stream(sql: str, parameters: Sequence[Any]) -> Iterator[Iterator[Any]]:
    """One query, whose rows are made as they are taken."""
    if is_sqlite():
        with connection.cursor() as cursor:
            cursor.execute(sql, parameters)
            yield iter(cursor.fetchone, None)
        return
    # Outside a transaction, PostgreSQL would work the whole result out at once.
    with planner_hint("seqscan"), connection.chunked_cursor() as cursor:
        cursor.execute(sql, parameters)
        yield chain.from_iterable(iter(lambda: cursor.fetchmany(_ROWS_A_TRIP), []))
