"""A transaction's inserts, sent in bulk, and on a second thread while the next records are folded."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

from django.db import connection

from runs.store import database
from runs.store.database import Table

Rows = dict[Table, list[Sequence[Any]]]


class Backlog:
    """Any other statement waits for the rows that were added before it, so nothing can tell that they came late."""

    def __init__(self) -> None:
        self._rows: Rows = {}
        self._sender: ThreadPoolExecutor | None = None
        self._sending: Future[None] | None = None

    @contextmanager
    def open(self) -> Iterator[None]:
        """Use it inside the transaction. When it ends, no insert is under way, and without an error none is left."""
        try:
            with connection.execute_wrapper(self._settle_first):
                yield
                self.settle()
        finally:
            if self._sender:
                self._sender.shutdown()

    def add(self, table: Table, rows: Sequence[Sequence[Any]]) -> None:
        if rows:
            self._rows.setdefault(table, []).extend(rows)

    def send_ahead(self) -> None:
        """Start on the rows so far, unless earlier ones are still being sent. The database needs no interpreter."""
        if self._sending is None or self._sending.done():
            # Never after a failure: SQLite may have ended the transaction, and would commit these rows by themselves.
            self._wait()
            self._sender = self._sender or ThreadPoolExecutor(1, "inserts")
            self._sending = self._sender.submit(_send, connection.connection, self._rows)
            self._rows = {}

    def settle(self) -> None:
        if self._sending:
            self._wait()
        if self._rows:
            with connection.wrap_database_errors:
                _send(connection.connection, self._rows)
            self._rows = {}

    def _wait(self) -> None:
        if self._sending:
            with connection.wrap_database_errors:
                self._sending.result()
            self._sending = None

    def _settle_first(self, execute: Callable[..., Any], *statement: Any) -> Any:
        self.settle()
        return execute(*statement)


def _send(link: Any, rows: Rows) -> None:
    for table, values in rows.items():
        database.insert_through(link, table, values)
