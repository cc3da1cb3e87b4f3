"""Inserts rows of plain values in bulk. Making model instances would cost several times what the inserts do."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from functools import cache
from typing import Any, NamedTuple

from django.db import connection
from django.db.models import Model

from runs.store.database import execute_many, is_sqlite, write_transaction

_MOST_ROWS = 128
_FEWEST_COPIED = 4  # On PostgreSQL, COPY makes a batched append about a sixth quicker.

Rows = Sequence[Sequence[Any]]


class Table(NamedTuple):
    model: type[Model]
    columns: tuple[str, ...]
    if_new: bool = False  # Pass over a row whose key is taken.

    @property
    def target(self) -> str:
        return f"""{self.model._meta.db_table} ("{'", "'.join(self.columns)}")"""

    @property
    def on_conflict(self) -> str:
        return " ON CONFLICT DO NOTHING" * self.if_new


class InsertBuffer:
    """Collects a transaction's inserts. It sends them before any other statement, so every query finds them."""

    def __init__(self) -> None:
        self._rows: dict[Table, list[Sequence[Any]]] = {}
        self._statements: list[tuple[str, Rows]] = []
        self._is_outside = False

    @contextmanager
    def open(self, *, outside_a_transaction: bool = False) -> Iterator[None]:
        self._is_outside = outside_a_transaction
        with connection.execute_wrapper(self._send_first):
            yield
            self.send()

    def add(self, table: Table, rows: Rows) -> None:
        if rows:
            self._rows.setdefault(table, []).extend(rows)

    def add_statement(self, sql: str, rows: Rows) -> None:
        """Add a statement to run for each row of parameters, after the inserts."""
        if rows:
            self._statements.append((sql, rows))

    def send(self) -> None:
        if not (self._rows or self._statements):
            return
        tables, statements, self._rows, self._statements = self._rows, self._statements, {}, []
        with write_transaction() if self._is_outside else nullcontext():
            for table, rows in tables.items():
                _insert(table, rows)
            for sql, parameters in statements:
                execute_many(sql, parameters)

    def _send_first(self, execute: Callable[..., Any], *statement: Any) -> Any:
        self.send()
        return execute(*statement)


def _insert(table: Table, rows: Rows) -> None:
    link, on_sqlite = connection.connection, is_sqlite()
    with connection.wrap_database_errors:
        if not (on_sqlite or table.if_new or len(rows) < _FEWEST_COPIED):
            with link.cursor() as cursor, cursor.copy(f"COPY {table.target} FROM STDIN") as copy:
                for row in rows:
                    copy.write_row(row)
            return
        # SQLite stores NaN as NULL. sqlite3 looks for an adapter for each None, which adds 8% to a batched append.
        start, null = 0, math.nan if on_sqlite else None
        # `executemany` would give up the interpreter for each row, and wait for it again behind any busy thread.
        # Powers of two keep the statements few enough to stay prepared.
        while start < len(rows):
            count = min(1 << (len(rows) - start).bit_length() - 1, _MOST_ROWS)
            values = [null if value is None else value for row in rows[start : start + count] for value in row]
            link.execute(_from_values(table, count, on_sqlite), values)
            start += count


@cache
def _from_values(table: Table, rows: int, on_sqlite: bool) -> str:
    # A failure undoes the whole transaction, so SQLite need keep no journal with which to undo the statement alone.
    verb, mark = ("INSERT OR FAIL", "?") if on_sqlite else ("INSERT", "%s")
    row = f"({', '.join([mark] * len(table.columns))})"
    return f"{verb} INTO {table.target} VALUES {', '.join([row] * rows)}{table.on_conflict}"
